// The two native halves of bench/python. Each prints the seconds that it took, and the bytes.
//   sluice-export-rates replay|arrow STREAM   takes every body, as records or as a table
//   sluice-export-rates libcsv FILE           parses text that is in memory, and keeps nothing
#include <csv.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <stdexcept>
#include <string>

#include "sluice/sluice.h"

namespace {

std::size_t replay(const sluice::Stream& stream) {
  std::size_t bytes = 0;
  sluice::Reader reader = stream.reader({.follow = false}).value();
  for (auto slice = reader.next().value(); !slice.caught_up(); slice = reader.next().value()) {
    for (const sluice::RecordView& record : slice) bytes += record.body().size();
  }
  return bytes;
}

std::size_t export_bodies(const sluice::Stream& stream) {
  sluice::ArrowOptions options;
  options.parts = {{"body"}};
  ArrowArrayStream table;
  sluice::export_arrow(stream, options, table).value();
  std::size_t bytes = 0;
  for (ArrowArray batch;; batch.release(&batch)) {
    if (table.get_next(&table, &batch) != 0) throw std::runtime_error(table.get_last_error(&table));
    if (batch.release == nullptr) break;
    bytes += static_cast<const std::int32_t*>(batch.children[0]->buffers[1])[batch.length];
  }
  table.release(&table);
  return bytes;
}

std::size_t parse_csv(const std::string& text) {
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT);
  const std::size_t bytes = csv_parse(&parser, text.data(), text.size(), nullptr, nullptr, nullptr);
  csv_free(&parser);
  return bytes;
}

void print_time_of(const std::function<std::size_t()>& work) {
  const auto start = std::chrono::steady_clock::now();
  const std::size_t bytes = work();
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()
            << ' ' << bytes << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string work = argc == 3 ? argv[1] : "";
  if (work == "libcsv") {
    std::string text(std::filesystem::file_size(argv[2]), '\0');
    std::ifstream(argv[2]).read(text.data(), static_cast<std::streamsize>(text.size()));
    print_time_of([&] { return parse_csv(text); });
  } else if (work == "replay" || work == "arrow") {
    const auto stream = sluice::Engine::start().value().open(argv[2], {.read_only = true}).value();
    print_time_of([&] { return work == "replay" ? replay(stream) : export_bodies(stream); });
  } else {
    std::cerr << "usage: sluice-export-rates replay|arrow|libcsv PATH\n";
    return 2;
  }
} catch (const std::bad_expected_access<sluice::Error>& failure) {
  std::cerr << failure.error().message << '\n';
  return 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
