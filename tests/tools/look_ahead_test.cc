// Parsing on a second thread changes nothing but the speed.
#include "ingest/look_ahead.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "tests/tools/process.h"

namespace sluice::cli::test {
namespace {

std::string event_line(int number) {
  return fmt::format(R"({{"n":{0},"tag":"t\u00e9{1}","note":"note {0}"}})", number, number % 7);
}

TEST(LookAhead, PreparesTheLaterLinesUpToTheFirstBadOne) {
  constexpr int kGoodLines = 5000;
  std::string text;
  for (int number = 0; number < kGoodLines; ++number) text += event_line(number) + '\n';
  const std::size_t good_bytes = text.size();
  text += "{\"tag\":{}}\n" + event_line(0) + '\n';
  LookAhead look_ahead({{.tags = {"tag"}, .key = "n", .headers = {"absent", "note"}}, {}, false},
                       100);

  // It hands over what it has whenever it is asked, so ask later and later until that is all.
  std::span<const LookAhead::Prepared> prepared;
  std::size_t at = 0;
  const auto is_all = [&] {
    return !prepared.empty() && prepared.back().line.text == event_line(kGoodLines - 1);
  };
  for (std::chrono::milliseconds pause(1); !is_all(); pause *= 2) {
    ASSERT_LT(pause, std::chrono::minutes(1));
    at = 0;
    ASSERT_TRUE(look_ahead.advance({text, 0}).empty());
    std::this_thread::sleep_for(pause);
    for (prepared = {}; prepared.empty() && good_bytes - at > text.size() / 2 + 100;) {
      at = text.find('\n', at) + 1;
      prepared = look_ahead.advance({std::string_view(text).substr(at, 1), at});
    }
  }

  auto number = static_cast<int>(std::ranges::count(text.substr(0, at), '\n'));
  for (const auto& [line, attributes] : prepared) {
    ASSERT_EQ(line.text, event_line(number));
    ASSERT_EQ(attributes.key, std::to_string(number));
    ASSERT_EQ(attributes.tags.front(), fmt::format("tag:té{}", number % 7));
    ASSERT_TRUE(attributes.headers.front() == Header("note", fmt::format("note {}", number)));
    ASSERT_EQ(attributes.missing_fields.front(), 2U);
    ++number;
  }
}

TEST(LookAhead, LeavesALargeMixedFileAsOneThreadWouldReadIt) {
  std::string text;
  std::string bodies;
  std::vector<std::string> rejections;
  int line = 1;
  for (int number = 0; number < 60'000; ++number) {
    if (number % 9001 == 9000) {
      rejections.push_back(fmt::format("\"line\":{},", line++));
      text += "{\"tag\":{}}\n";
    } else if (number % 20'000 == 15'000) {
      // Its inner lines are valid JSON, and so many that a share of the text begins among them.
      std::string inside;
      for (int element = 0; element < 150'000; ++element) inside += "1\n,\n";
      text += "{\"n\":0,\"list\":[\n" + inside + "2]}\n";
      line += 300'002;
      std::erase(inside, '\n');
      bodies += R"({"n":0,"list":[)" + inside + "2]}\n";
    }
    const std::string body = number % 100 == 0 ? "{}" : event_line(number);
    text += body + (number % 2 == 0 ? "\n" : "\r\n");
    bodies += body + '\n';
    ++line;
  }
  const Scratch scratch;
  const std::string stream = scratch.path("stream");
  const Finished appended =
      run_sluice({"append", stream, scratch.write("in.jsonl", text), "--tag", "tag", "--time", "n",
                  "--time-unit", "s", "--rejects", scratch.path("rejects")});

  ASSERT_EQ(appended.status, 0) << appended.err;
  EXPECT_THAT(appended.err, testing::HasSubstr("600 records had none"));
  EXPECT_TRUE(run_sluice({"read", stream}).out == bodies);
  const std::vector<std::string> rejects = lines_of(scratch.read("rejects"));
  ASSERT_EQ(rejects.size(), 2 * rejections.size());
  for (std::size_t each = 0; each < rejections.size(); ++each) {
    EXPECT_THAT(rejects[2 * each], testing::HasSubstr(rejections[each]));
  }
}

}  // namespace
}  // namespace sluice::cli::test
