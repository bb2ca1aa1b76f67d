// Bare simdjson validating JSON Lines that are already in memory: the yardstick for `sluice
// append`.
#include "bench/json_bench.h"

#include <benchmark/benchmark.h>
#include <simdjson.h>

#include <memory>
#include <stdexcept>

namespace sluice::bench {
namespace {

bool valid_by_line(simdjson::dom::parser& parser, const simdjson::padded_string& lines) {
  const std::string_view text = lines;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find('\n', begin), text.size());
    if (parser.parse(&text[begin], end - begin, false).error() != simdjson::SUCCESS) return false;
    begin = end + 1;
  }
  return true;
}

// On two threads, if simdjson was built for that.
bool valid_as_stream(simdjson::dom::parser& parser, const simdjson::padded_string& lines) {
  simdjson::dom::document_stream documents;
  if (parser.parse_many(lines).get(documents) != simdjson::SUCCESS) return false;
  // NOLINTNEXTLINE(readability-use-anyofallof): the stream is not a standard range.
  for (const auto document : documents) {
    if (document.error() != simdjson::SUCCESS) return false;
  }
  return documents.truncated_bytes() == 0;
}

}  // namespace

void register_json_benchmarks(const std::string& path) {
  const auto lines = std::make_shared<simdjson::padded_string>();
  if (simdjson::padded_string::load(path).get(*lines) != simdjson::SUCCESS) {
    throw std::runtime_error("cannot read " + path);
  }
  for (const auto& [name, valid] : {std::pair("validate_json/by_line", &valid_by_line),
                                    std::pair("validate_json/as_stream", &valid_as_stream)}) {
    const auto validate = [lines, path, is_valid = valid](benchmark::State& state) {
      simdjson::dom::parser parser;
      for ([[maybe_unused]] auto iteration : state) {
        if (!is_valid(parser, *lines)) throw std::runtime_error(path + " is not JSON Lines");
      }
      state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(lines->size()));
    };
    benchmark::RegisterBenchmark(name, validate)->UseRealTime();
  }
}

}  // namespace sluice::bench
