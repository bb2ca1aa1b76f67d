// Prints JSON Lines of an exact size, which does not count the newline. They are the same on every
// run, and each one's id is its line number, from 0.
#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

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

// `begin_record(lines, id)` adds a record as far as its last string, which is then cut or padded to
// fit. Returns the exit status.
int print_records(std::uint64_t records, std::uint64_t record_bytes, auto begin_record) {
  std::string lines;
  for (std::uint64_t id = 0; id < records; ++id) {
    const std::size_t pad_end = lines.size() + record_bytes - 2;
    begin_record(lines, id);
    lines.resize(pad_end, 'x');
    lines.append("\"}\n");
    if (lines.size() < kWriteBytes && id + 1 < records) continue;
    if (std::fwrite(lines.data(), 1, lines.size(), stdout) != lines.size()) return 1;
    lines.clear();
  }
  return std::fflush(stdout) == 0 ? 0 : 1;
}

// {"value":"7","id":0,"pad":"xx"}
int print_values(std::uint64_t records, std::uint64_t record_bytes, std::uint64_t values) {
  std::mt19937_64 random(1);
  return print_records(records, record_bytes, [&](std::string& lines, std::uint64_t id) {
    lines.append(R"({"value":")").append(std::to_string(random() % values));
    lines.append(R"(","id":)").append(std::to_string(id)).append(R"(,"pad":")");
  });
}

// {"region":"APAC","type":"t3","priority":"p1","tenant":"c42","account":"k7","id":0,
//  "amount":1234,"note":"some words"}
// The first four fields are independent and uniform, with 5, 20, 4 and 100 values. Each account
// comes once in each tenth of the records, at a random place. The note is of words, since padding
// would let a peer that compresses store next to nothing, and noise would let it save nothing.
int print_events(std::uint64_t records) {
  constexpr std::uint64_t kEventBytes = 200;
  constexpr std::array kRegions{"AMER", "APAC", "EMEA", "LATAM", "MENA"};
  std::mt19937_64 random(1);
  const auto below = [&](std::uint64_t limit) { return std::to_string(random() % limit); };

  std::vector<std::string> words(256);
  for (std::string& word : words) {
    word.resize(3 + random() % 6);
    std::ranges::generate(word, [&] { return static_cast<char>('a' + random() % 26); });
  }
  std::vector<std::uint64_t> accounts((records + 9) / 10);
  std::ranges::generate(accounts, [next = std::uint64_t{0}]() mutable { return next++; });

  return print_records(records, kEventBytes, [&](std::string& lines, std::uint64_t id) {
    const std::size_t end = lines.size() + kEventBytes;
    // A step of a shuffle. What std::shuffle gives differs between libraries.
    const std::size_t at = id % accounts.size();
    std::swap(accounts[at], accounts[at + random() % (accounts.size() - at)]);

    lines.append(R"({"region":")").append(kRegions[random() % kRegions.size()]);
    lines.append(R"(","type":"t)").append(below(20));
    lines.append(R"(","priority":"p)").append(below(4));
    lines.append(R"(","tenant":"c)").append(below(100));
    lines.append(R"(","account":"k)").append(std::to_string(accounts[at]));
    lines.append(R"(","id":)").append(std::to_string(id));
    lines.append(R"(,"amount":)").append(below(10'000)).append(R"(,"note":")");
    while (lines.size() < end) lines.append(words[random() % words.size()]).push_back(' ');
  });
}

}  // namespace

int main(int argc, char** argv) {
  const auto number = [&](int at) { return parse_number(argv[at]); };
  if (argc == 3 && std::string_view(argv[1]) == "--events" && number(2) > 0) {
    return print_events(number(2));
  }
  if (argc == 4 && number(1) > 0 && number(2) >= kMinRecordBytes && number(3) > 0) {
    return print_values(number(1), number(2), number(3));
  }
  std::fputs(
      "usage: sluice-records RECORDS RECORD_BYTES(70 or more) DISTINCT_VALUES\n"
      "       sluice-records --events RECORDS\n",
      stderr);
  return 2;
}
