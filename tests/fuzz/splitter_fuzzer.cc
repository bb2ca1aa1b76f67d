// Decodes and splits. The first byte picks the format and the record limit, the second the size of
// each read, and the rest is the input.
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "tests/tools/memory_source.h"

namespace sluice::cli::test {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void check(std::string_view input, SplitOptions options, std::size_t small_read_bytes) {
  const Split whole = split(input, options);
  require(std::ranges::is_sorted(whole.lines));
  static JsonParser parser;
  for (const std::string& record : whole.records) {
    require(record.size() <= options.max_record_bytes && !record.contains('\n'));
    if (options.lines) continue;
    require(parser.parse(record));
    const JsonValue value = parser.find("a.a");
    require(value.type != JsonValue::Type::kNumber || !value.text.empty());
    require(parser.elements("a", 3).size() <= 3);
  }

  // How the bytes arrive changes nothing, but for how far a decompressor gets in damaged data.
  options.read_bytes = small_read_bytes;
  const Split pieces = split(input, options);
  if (whole.failure.contains("zstd") || pieces.failure.contains("zstd")) return;
  require(pieces.records == whole.records && pieces.lines == whole.lines);
  require(pieces.bad == whole.bad && pieces.failure == whole.failure);
}

}  // namespace
}  // namespace sluice::cli::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 2) return 0;
  sluice::cli::JsonLayout layout;
  if (data[0] % 8 == 4) layout.arrays = sluice::cli::ArrayUse::kPages;
  if (data[0] % 8 == 5) layout.records_at = "a";
  if (data[0] % 8 == 6) layout.records_at = "a.a";
  std::optional<sluice::cli::CsvLayout> csv;
  if (data[0] % 8 == 2 || data[0] % 8 == 3) csv.emplace().no_quotes = data[0] % 8 == 2;
  sluice::cli::test::check({reinterpret_cast<const char*>(data) + 2, size - 2},
                           {.lines = data[0] % 8 == 7,
                            .layout = layout,
                            .csv = csv,
                            .max_record_bytes = 1U + data[0] / 8U * 8U},
                           1U + data[1] % 16U);
  return 0;
}
