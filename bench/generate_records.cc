// Prints JSON Lines of an exact size, the same on every run: {"value":"7","id":0,"pad":"xx"}
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>
#include <string_view>

namespace {

// Holds both numbers at their longest.
constexpr std::uint64_t kMinRecordBytes = 70;
constexpr std::size_t kWriteBytes = std::size_t{1} << 20;

// 0 if it is not a number.
std::uint64_t parse_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? number : 0;
}

}  // namespace

int main(int argc, char** argv) {
  const auto argument = [&](int number) { return argc == 4 ? parse_number(argv[number]) : 0; };
  const std::uint64_t records = argument(1);
  const std::uint64_t record_bytes = argument(2);
  const std::uint64_t values = argument(3);
  if (records == 0 || record_bytes < kMinRecordBytes || values == 0) {
    std::fputs("usage: sluice-records RECORDS RECORD_BYTES(70 or more) DISTINCT_VALUES\n", stderr);
    return 2;
  }

  std::mt19937_64 random(1);
  std::string lines;
  for (std::uint64_t id = 0; id < records; ++id) {
    const std::size_t pad_end = lines.size() + record_bytes - 2;
    lines.append(R"({"value":")").append(std::to_string(random() % values));
    lines.append(R"(","id":)").append(std::to_string(id)).append(R"(,"pad":")");
    lines.resize(pad_end, 'x');
    lines.append("\"}\n");
    if (lines.size() < kWriteBytes && id + 1 < records) continue;
    if (std::fwrite(lines.data(), 1, lines.size(), stdout) != lines.size()) return 1;
    lines.clear();
  }
  return std::fflush(stdout) == 0 ? 0 : 1;
}
