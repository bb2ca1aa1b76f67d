// What `append` and `copy` promise of their tags lets --where skip, and never changes its answer.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <random>
#include <string>
#include <vector>

#include "ingest/input/field_extractor.h"
#include "tests/tools/process.h"

namespace sluice::cli::test {
namespace {

std::vector<std::string> promised_fields(const std::vector<std::string>& paths,
                                         const std::string& record) {
  JsonParser parser;
  EXPECT_TRUE(parser.parse(record)) << record;
  FieldExtractor extractor({.tags = paths}, std::nullopt, false);
  std::vector<std::string> faults;
  TaggedFields fields(paths);
  const auto promised = fields.without(extractor.extract(parser, faults).unpromised);
  EXPECT_THAT(faults, testing::IsEmpty()) << record;
  return {promised.begin(), promised.end()};
}

TEST(TagPromise, IsWithheldOnlyForANumberThatItsTagDoesNotSpell) {
  const auto promised_with = [](const std::string& value) {
    return promised_fields({"a", "v", "z"}, R"({"a":1,"v":)" + value + "}");
  };
  for (const char* value :
       {"100", "100.0", "-100.00", "0", "-0", "0.0", "1.5", "15e-1", "1e-7", "true", "null",
        "\"1e2\"", "[1e2]", "9007199254740991.0", "9007199254740993", "18446744073709551616"}) {
    EXPECT_THAT(promised_with(value), testing::ElementsAre("a", "v", "z")) << value;
  }
  for (const char* value :
       {"1e2", "1E0", "1.5e1", "100e-2", "0e0", "-0.0", "1.00000000000000000001",
        "0.99999999999999999999", "4503599627370497.5", "9007199254740993.0", "1e20", "1e999",
        "-1e999", "1e-999"}) {
    EXPECT_THAT(promised_with(value), testing::ElementsAre("a", "z")) << value;
  }
}

TEST(TagPromise, CoversOnlyTheFieldsThatCount) {
  std::vector<std::string> paths(limits::kMaxTags);
  for (std::size_t n = 0; n < paths.size(); ++n) paths[n] = fmt::format("f{}", n);
  EXPECT_THAT(promised_fields(paths, R"({"f31":1e2,"f32":1e2,"f63":1e2})"),
              testing::ElementsAreArray(paths.begin(), paths.begin() + 31));
}

// Members of a record that give the fields `v` and `o.w` awkward values, in awkward ways.
constexpr auto kAwkwardMembers = std::to_array<std::string_view>({R"("v":100)",
                                                                  R"("v":"100")",
                                                                  R"("v":100.0)",
                                                                  R"("v":"100.0")",
                                                                  R"("v":1e2)",
                                                                  R"("v":"1e2")",
                                                                  R"("v":1000e-1)",
                                                                  R"("v":1)",
                                                                  R"("v":1.00000000000000000001)",
                                                                  R"("v":0.99999999999999999999)",
                                                                  R"("v":0)",
                                                                  R"("v":-0)",
                                                                  R"("v":-0.0)",
                                                                  R"("v":1e-999)",
                                                                  R"("v":1e999)",
                                                                  R"("v":-7.00)",
                                                                  R"("v":1.5)",
                                                                  R"("v":1.50)",
                                                                  R"("v":15e-1)",
                                                                  R"("v":9007199254740992)",
                                                                  R"("v":9007199254740993)",
                                                                  R"("v":9007199254740993.0)",
                                                                  R"("v":18446744073709551616)",
                                                                  R"("v":1e20)",
                                                                  R"("v":true)",
                                                                  R"("v":"true")",
                                                                  R"("v":false)",
                                                                  R"("v":null)",
                                                                  R"("v":"")",
                                                                  R"("v":"a:b")",
                                                                  R"("v":[100,"x"])",
                                                                  R"("v":[])",
                                                                  R"("other":100)",
                                                                  R"("v":"x")",
                                                                  R"("v":"\u0078")",
                                                                  R"("\u0076":"x")",
                                                                  R"("v":"\ud83d")",
                                                                  R"("v":"\ude00")",
                                                                  R"("v":"\ud83d\ude00")",
                                                                  R"("\ud83d":1,"v":"x")",
                                                                  R"("v":"x","v":100)",
                                                                  R"("v":null,"v":"x")",
                                                                  R"("v":1e2,"v":1)",
                                                                  R"("big":1e999,"v":100.0)",
                                                                  R"("o":{"w":"x"})",
                                                                  R"("o.w":"x")",
                                                                  R"("o":{"w":100},"o.w":"x")",
                                                                  R"("o.w":100,"o":{"w":"x"})",
                                                                  R"("o":{"w":"x"},"o.w":null)",
                                                                  R"("o":{},"o":{"w":"x"})",
                                                                  R"("o":{"w":100},"o":{"w":"x"})",
                                                                  R"("o":{"w":1e2})",
                                                                  R"("o\u002ew":100)",
                                                                  R"("o":[{"w":"x"}])",
                                                                  R"("o":"x","o":{"w":100})"});

constexpr auto kAwkwardLiterals = std::to_array<std::string_view>({"100",
                                                                   "'100'",
                                                                   "100.0",
                                                                   "1e2",
                                                                   "'1e2'",
                                                                   "'100.0'",
                                                                   "1",
                                                                   "0",
                                                                   "-0.0",
                                                                   "-7",
                                                                   "1.5",
                                                                   "9007199254740992",
                                                                   "9007199254740993",
                                                                   "18446744073709551616",
                                                                   "100000000000000000000",
                                                                   "TRUE",
                                                                   "'true'",
                                                                   "FALSE",
                                                                   "''",
                                                                   "'a:b'",
                                                                   "'x'",
                                                                   "0x78",
                                                                   "'\uFFFD'",
                                                                   "'\U0001F600'"});

class Pruning : public testing::Test {
 protected:
  static Finished succeed(const std::vector<std::string>& words, std::string_view input = {}) {
    Finished run = run_sluice(words, input);
    EXPECT_EQ(run.status, 0) << run.err;
    return run;
  }

  template <std::size_t Size>
  std::string_view pick(const std::array<std::string_view, Size>& choices) {
    return choices[random() % Size];
  }

  // Each record fills a chunk, so that it is never read for a neighbour's sake.
  std::string record(std::string_view members) {
    return fmt::format(R"({{"n":{},{},"pad":"{}"}})", records++, members,
                       std::string(17'000, '.')) +
           '\n';
  }

  std::string random_condition(int depth) {
    const std::string_view name = random() % 3 == 0 ? "o.w" : "v";
    const std::string_view literal = pick(kAwkwardLiterals);
    const auto form = random() % (depth > 0 ? 5 : 3);
    if (form == 0) return fmt::format("{} = {}", name, literal);
    if (form == 1) return fmt::format("{} = {}", literal, name);
    if (form == 2) return fmt::format("{} IN ({}, {})", name, literal, pick(kAwkwardLiterals));
    const std::string left = random_condition(depth - 1);
    return fmt::format("({} {} {})", left, form == 3 ? "OR" : "AND", random_condition(depth - 1));
  }

  // NOT never prunes.
  void expect_exact(const std::string& path, const std::string& condition) {
    const auto beginnings = [](const Finished& run) {
      std::vector<std::string> lines = lines_of(run.out);
      for (std::string& line : lines) line.resize(line.find(R"(,"pad")"));
      return lines;
    };
    const Finished pruned = succeed({"read", path, "--stats", "--where", condition});
    const Finished whole =
        succeed({"read", path, "--stats", "--where", "NOT NOT (" + condition + ")"});
    EXPECT_EQ(beginnings(pruned), beginnings(whole)) << condition;
    if (!whole.out.empty() && chunks_read(pruned) < chunks_read(whole)) ++pruned_with_matches;
  }

  static std::uint64_t chunks_read(const Finished& run) {
    constexpr std::string_view kKey = R"("chunks_read":)";
    return std::stoull(run.err.substr(run.err.rfind(kKey) + kKey.size()));
  }

  void expect_exact_for_every_literal(const std::string& path) {
    for (const std::string_view literal : kAwkwardLiterals) {
      expect_exact(path, fmt::format("v = {}", literal));
    }
    for (const char* condition : {"v", "o.w = 100", "[o.w] = 'x'"}) expect_exact(path, condition);
  }

  Scratch scratch;
  std::string stream = scratch.path("stream");
  std::mt19937 random{20'260'114};
  int records = 0;
  int pruned_with_matches = 0;
};

// One append for each, so that a promise that is rightly withheld hides no wrong one.
TEST_F(Pruning, AnswersAsAFullReadDoesForEachAwkwardValue) {
  succeed({"create", stream, "--regroup", "off", "--segment-bytes", "4KiB"});
  for (const std::string_view members : kAwkwardMembers) {
    succeed({"append", stream, "--tag", "v", "--tag", "o.w"}, record(members));
  }
  expect_exact_for_every_literal(stream);
  EXPECT_GE(pruned_with_matches, 15);

  succeed({"alter", stream, "--regroup", "on", "--segment-bytes", "1MiB"});
  succeed({"compact", stream});
  expect_exact_for_every_literal(stream);
}

TEST_F(Pruning, AnswersAsAFullReadDoesForRandomRecordsAndConditions) {
  succeed({"create", stream, "--regroup", "off", "--segment-bytes", "64KiB"});
  for (int batch = 0; batch < 24; ++batch) {
    if (batch == 16) succeed({"alter", stream, "--header", "v"});
    if (batch == 20) succeed({"alter", stream, "--no-tag"});
    std::string input;
    for (auto left = 1 + random() % 4; left > 0; --left) {
      const std::string_view first = pick(kAwkwardMembers);
      input += record(fmt::format("{},{}", first, pick(kAwkwardMembers)));
    }
    // An array is no header.
    std::vector<std::string> words{"append", stream, "--rejects", scratch.path("rejects")};
    if (batch == 2) words.insert(words.end(), {"--tag", "v", "--tag", "o.w"});
    succeed(words, input);
  }
  for (int round = 0; round < 40; ++round) expect_exact(stream, random_condition(2));
  EXPECT_GE(pruned_with_matches, 10);
}

// Far into a large file, records are parsed on a second thread.
TEST_F(Pruning, FindsEachOddNumberInALargeFile) {
  std::string input;
  for (int n = 0; n < 60'000; ++n) {
    input += fmt::format("{{\"v\":{},\"n\":{}}}\n", n % 9'973 == 9'972 ? "1e2" : "7", n);
  }
  succeed({"append", stream, scratch.write("input", input), "--tag", "v"});
  EXPECT_EQ(succeed({"read", stream, "--count", "--where", "v = 100"}).out, "6\n");
}

TEST_F(Pruning, WorksOnACopyThatGetsNewTags) {
  std::string input;
  for (int n = 0; n < 20; ++n) input += record(fmt::format(R"("v":{})", 91 + n));
  succeed({"append", stream}, input);
  const std::string copy = scratch.path("copy");
  succeed({"create", copy, "--regroup", "off", "--segment-bytes", "64KiB"});
  succeed({"alter", copy, "--tag", "v"});
  succeed({"copy", stream, copy});
  succeed({"append", stream}, record(R"("v":1e2)"));
  succeed({"copy", stream, copy});

  const Finished read = succeed({"read", copy, "--count", "--stats", "--where", "v = 100"});
  EXPECT_EQ(read.out, "2\n");
  EXPECT_LE(chunks_read(read), 4U);
}

}  // namespace
}  // namespace sluice::cli::test
