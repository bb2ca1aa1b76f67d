// Google Benchmark's command line, with more flags for the streams and the input.
#include <benchmark/benchmark.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <span>
#include <string_view>
#include <system_error>

#include "bench/json_bench.h"
#include "bench/workload.h"

namespace sluice::bench {
namespace {

constexpr std::string_view kDirectoryFlag = "--directory=";
constexpr std::string_view kSizeFlag = "--stream_mb=";
constexpr std::string_view kJsonFlag = "--json_file=";

void print_usage() {
  std::puts(
      "sluice-bench [--directory=DIR] [--stream_mb=N] [--json_file=FILE] [Google Benchmark's "
      "flags]\n"
      "  --directory  where streams are made, and removed afterwards (/var/tmp)\n"
      "  --stream_mb  the size of each stream's bodies (256)\n"
      "  --json_file  JSON Lines for the validate_json benchmarks, which need it\n");
  benchmark::PrintDefaultHelp();
}

void apply_flags(std::span<char*> flags) {
  std::filesystem::path parent = "/var/tmp";  // /tmp is often in memory.
  int stream_mb = 256;
  for (const std::string_view flag : flags) {
    if (flag.starts_with(kDirectoryFlag)) {
      parent = flag.substr(kDirectoryFlag.size());
    } else if (flag.starts_with(kJsonFlag)) {
      register_json_benchmarks(std::string(flag.substr(kJsonFlag.size())));
    } else if (flag.starts_with(kSizeFlag)) {
      const auto [end, error] =
          std::from_chars(flag.begin() + kSizeFlag.size(), flag.end(), stream_mb);
      if (error != std::errc() || end != flag.end() || stream_mb < 1) {
        throw std::invalid_argument("--stream_mb takes a whole number above 0");
      }
    } else {
      throw std::invalid_argument("unknown flag " + std::string(flag) + ": see --help");
    }
  }
  std::string directory = parent / "sluice-bench-XXXXXX";
  if (::mkdtemp(directory.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot make " + directory);
  }
  settings() = {.directory = directory, .stream_bytes = std::int64_t{stream_mb} * 1'000'000};
}

}  // namespace
}  // namespace sluice::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv, sluice::bench::print_usage);
  int status = EXIT_FAILURE;
  try {
    sluice::bench::apply_flags(std::span(argv, argc).subspan(1));
    if (benchmark::RunSpecifiedBenchmarks() > 0) status = EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << "sluice-bench: " << error.what() << '\n';
  }
  benchmark::Shutdown();
  std::error_code ignored;
  std::filesystem::remove_all(sluice::bench::settings().directory, ignored);
  return status;
}
