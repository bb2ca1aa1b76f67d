// Parsing in blocks, on several threads, changes nothing but the speed.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "ingest/input/file_source.h"
#include "ingest/input/input_buffer.h"
#include "tests/tools/process.h"

namespace sluice::cli::test {
namespace {

std::string event_line(int number) {
  return fmt::format(R"({{"n":{0},"tag":"t\u00e9{1}","note":"note {0}"}})", number, number % 7);
}

TEST(Blocks, LeavesALargeMixedFileAsOneThreadWouldReadIt) {
  std::string text;
  std::string bodies;
  std::vector<std::string> rejections;
  int line = 1;
  for (int number = 0; number < 60'000; ++number) {
    if (number % 9001 == 9000) {
      rejections.push_back(fmt::format("\"line\":{},", line++));
      text += "{\"tag\":{}}\n";
    } else if (number % 20'000 == 15'000) {
      // Its inner lines are valid JSON, and so many that a block begins among them.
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

// Several megabytes, with empty lines, and `odd_line` in place of one event.
std::string many_events(int count, int odd_number = -1, const std::string& odd_line = {}) {
  std::string text;
  for (int number = 0; number < count; ++number) {
    text +=
        (number == odd_number ? odd_line : event_line(number)) + (number % 50 == 0 ? "\n\n" : "\n");
  }
  return text;
}

TEST(Blocks, GiveAProducerTheTokensThatALaterRunChecksOneByOne) {
  const Scratch scratch;
  const std::string stream = scratch.path("stream");
  const auto append = [&](const std::string& text) {
    return run_sluice({"append", stream, scratch.write("in.jsonl", text), "--producer", "p",
                       "--key", "n", "--json"});
  };
  ASSERT_EQ(run_sluice({"create", stream, "--partitions", "2"}).status, 0);
  ASSERT_THAT(append(many_events(70'000)).out, testing::HasSubstr("\"appended\":70000"));
  EXPECT_THAT(append(many_events(70'000, 60'000, "{}")).err, testing::HasSubstr("it differs"));
  const Finished grown = append(many_events(120'000));
  EXPECT_THAT(grown.out, testing::HasSubstr("\"appended\":50000"));
  EXPECT_THAT(grown.out, testing::HasSubstr("\"duplicates\":70000"));
  EXPECT_EQ(lines_of(run_sluice({"read", stream}).out).size(), 120'000U);
}

TEST(Blocks, StoreNothingAfterAnIdThatFalls) {
  constexpr int kBad = 55'555;
  const Scratch scratch;
  const std::string stream = scratch.path("stream");
  const Finished appended = run_sluice(
      {"append", stream, scratch.write("in.jsonl", many_events(90'000, kBad, event_line(7))),
       "--producer", "p", "--id", "n"});
  EXPECT_EQ(appended.status, 1);
  EXPECT_THAT(appended.err,
              testing::HasSubstr(fmt::format("line {}: --id n: 7 does not increase on {}",
                                             kBad + 1 + kBad / 50 + 1, kBad - 1)));
  EXPECT_EQ(lines_of(run_sluice({"read", stream}).out).size(), std::size_t{kBad});
}

TEST(Blocks, DoNotTakeAResetConnectionForTheEndOfTheInput) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  // An end that closes with bytes unread resets the other.
  for (const int end : ends) ASSERT_EQ(::write(end, "{}\n", 3), 3);
  ::close(ends[1]);
  InputBuffer input(std::make_unique<FileSource>(io::Descriptor(ends[0]), /*regular=*/false,
                                                 [] { return Outcome<>(); }));
  std::array<char, 1000> block{};
  EXPECT_EQ(input.take_ahead(block).text, "{}\n");
  EXPECT_FALSE(input.require(1).has_value());
}

}  // namespace
}  // namespace sluice::cli::test
