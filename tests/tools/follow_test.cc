// Text logs, and files that grow and rotate.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <random>

#include "tests/support/patience.h"
#include "tests/tools/stream_commands.h"

namespace sluice::cli::test {
namespace {

using testing::HasSubstr;
using Words = std::vector<std::string>;

constexpr const char* kLogPattern = R"(^(?P<at>\S+) (?P<level>[A-Z]+) (?P<took>\d+))";

class TextLogs : public StreamCommands {
 protected:
  static Words with_pattern(Words words) {
    words.insert(words.begin(), {"append", "--pattern", kLogPattern, "--tag", "level", "--time",
                                 "at", "--header", "took"});
    return words;
  }
  const std::string error = "2026-03-14 ERROR 250 boom";
  const std::string info = "2026-03-15 INFO 3 50%_done";
};

TEST_F(TextLogs, GroupsAreFieldsAndTheLineIsKept) {
  call(with_pattern({}), error + "\r\n\n" + info + "\n");
  EXPECT_EQ(call({"read", "--tag", "level:ERROR"}).out, error + "\n");
  EXPECT_EQ(call({"read", "--since", "2026-03-15"}).out, info + "\n");
  EXPECT_EQ(call({"read", "--where", "took > 100"}).out, error + "\n");
  EXPECT_EQ(call({"read", "--grep", "%_", "--grep", "it's"}).out, info + "\n");
  EXPECT_EQ(call({"read", "--grep", "o", "--where", "took = 3 OR took = 4"}).out, info + "\n");
  call({"erase", "--grep", "boom"});
  EXPECT_EQ(call({"read"}).out, info + "\n");
}

TEST_F(TextLogs, ALineThatIsNotUtf8StillMatches) {
  call({"append", "--pattern", "^(?P<l>[A-Z]+) .*$", "--tag", "l"}, "ERROR caf\xE9\n");
  EXPECT_EQ(call({"read", "--tag", "l:ERROR"}).out, "ERROR caf\xE9\n");
}

TEST_F(TextLogs, ATimeWithNoYearIsGivenOne) {
  Words append{"append", "--pattern", "^(?P<at>.{15}) ", "--time", "at"};
  const std::string_view log = "Jan  5 10:00:00 host a\nDec 31 23:00:00 host b\n";
  EXPECT_THAT(call(append, log, 1).err, HasSubstr("has no year: give --time-year"));
  append.insert(append.end(), {"--time-year", "2020"});
  call(append, log);
  EXPECT_EQ(call({"read", "--fields", "@time", "--format", "csv"}).out,
            "time\n2020-01-05T10:00:00Z\n2020-12-31T23:00:00Z\n");
  append.back() = "recent";
  call(append, log);
  EXPECT_EQ(
      call({"read", "--count", "--where", "(UTC() - @time) / 86400000 BETWEEN -2 AND 366"}).out,
      "2\n");
}

TEST_F(TextLogs, AWrongPatternIsNamed) {
  EXPECT_THAT(call({"append", "--pattern", "(?=x)"}, {}, 2).err, HasSubstr("RE2"));
  EXPECT_THAT(call({"append", "--pattern", "(?P<a>.)", "--tag", "b"}, {}, 2).err,
              HasSubstr("it has a"));
}

TEST_F(TextLogs, OtherLinesAreRejectedJoinedOrKept) {
  const std::string log = error + "\n  at a\n\n  at b\n" + info + "\n";
  EXPECT_THAT(call(with_pattern({}), log, 1).err, HasSubstr("line 2: '  at a' does not match"));
  call(with_pattern({"--unmatched", "join"}), log);
  EXPECT_EQ(call({"read", "--from", "1", "--tag", "level:ERROR"}).out,
            error + "\n  at a\n\n  at b\n");
  call(with_pattern({"--unmatched", "keep"}), log);
  EXPECT_EQ(call({"read", "--untagged", "--count"}).out, "3\n");
}

TEST_F(TextLogs, ATraceThatWasStoredInPartIsFinishedWithItsFields) {
  const Words append = with_pattern({"--unmatched", "join", "--producer", "p"});
  const std::string log = error + "\n  at a\n  at b\n" + info + "\n";
  call({"create", "--partitions", "2"});
  call(append, error + "\n  at a\n");
  call(append, log);
  call(append, log);
  EXPECT_EQ(call({"read", "--order", "time"}).out, log);
  const Words places =
      lines_of(call({"read", "--tag", "level:ERROR", "--fields", "@partition"}).out);
  ASSERT_EQ(places.size(), 2U);
  EXPECT_EQ(places[0], places[1]);
}

class GrowingFiles : public StreamCommands {
 protected:
  static std::string numbered(int first, int end) {
    std::string text;
    for (int n = first; n < end; ++n) text += fmt::format("{{\"n\":{}}}\n", n);
    return text;
  }
  void add_to(std::string_view name, std::string_view text) const {
    std::ofstream(scratch.path(name), std::ios::app) << text;
  }
  void rename(std::string_view from, std::string_view to) const {
    std::filesystem::rename(scratch.path(from), scratch.path(to));
  }
  void make_old(std::string_view name, std::chrono::seconds age = std::chrono::minutes(5)) const {
    namespace fs = std::filesystem;
    fs::last_write_time(scratch.path(name), fs::last_write_time(scratch.path(name)) - age);
  }
  Finished append_each(std::string_view pattern, Words more = {}, int status = 0) const {
    more.insert(more.begin(), {"append", scratch.path(pattern), "--each-file", "--producer", "p"});
    return call(more, {}, status);
  }
  std::string stored() const { return run_sluice({"read", stream}).out; }
  void await_stored(const std::string& expected) const {
    EXPECT_TRUE(sluice::test::eventually([&] { return stored() == expected; })) << stored();
  }
  Words follow{"append", stream, scratch.path("log"), "--follow"};
};

TEST_F(GrowingFiles, AreFollowedThroughRotationAndTruncation) {
  add_to("log", numbered(0, 2) + "{\"n\":");
  Process append(follow);
  await_stored(numbered(0, 2));
  add_to("log", "2}\n");
  rename("log", "log.1");
  add_to("log", numbered(3, 5));
  await_stored(numbered(0, 5));
  add_to("log.1", numbered(5, 6));  // Its writer has not heard of the rotation yet.
  await_stored(numbered(0, 6));
  scratch.write("log", numbered(6, 9));  // Truncated, and already longer than before.
  await_stored(numbered(0, 9));
  append.signal(SIGTERM);
  const Finished end = append.wait();
  EXPECT_EQ(end.status, 0);
  EXPECT_THAT(end.err, HasSubstr("appended 9 records"));
}

TEST_F(GrowingFiles, WhatWasRotatedBetweenRunsIsFinished) {
  add_to("log.1", numbered(100, 101));
  make_old("log.1");
  add_to("log", numbered(0, 2));
  EXPECT_THAT(append_each("log").err, HasSubstr("left out 1 rotated file"));
  add_to("log", numbered(2, 3));
  rename("log.1", "log.3");
  rename("log", "log.2");
  add_to("log.1", numbered(3, 5));
  add_to("log", numbered(5, 6));
  append_each("log");
  append_each("log");
  EXPECT_EQ(stored(), numbered(0, 6));
}

TEST_F(GrowingFiles, AnEarlierFileOfAPatternMayGrow) {
  add_to("day-1.csv", "a,b\n1,x\n");
  add_to("day-2.csv", "a,b\n2,x\n");
  append_each("day-*.csv");
  add_to("day-1.csv", "3,x\n");
  EXPECT_THAT(append_each("day-*.csv").err, HasSubstr("appended 1 record"));
  EXPECT_EQ(call({"read", "--format", "csv", "--fields", "a"}).out, "a\n1\n2\n3\n");
  EXPECT_THAT(call({"append", scratch.path("day-1.csv"), "--producer", "p"}, {}, 1).err,
              HasSubstr("with --follow or --each-file"));
}

TEST_F(GrowingFiles, FilesThatBeginAlikeAreToldFromCopies) {
  const std::string banner = numbered(0, 1);
  add_to("a", banner + numbered(1, 5));
  append_each("a");
  add_to("shorter-copy", banner + numbered(1, 3));
  append_each("shorter-copy");
  add_to("b", banner + numbered(10, 11) + numbered(2, 3));
  append_each("b");
  append_each("b");
  EXPECT_EQ(stored(), banner + numbered(1, 5) + banner + numbered(10, 11) + numbered(2, 3));

  call({"trim", "--before", "8"});  // Now nothing can show that it is a copy.
  add_to("c", banner + numbered(20, 21));
  append_each("c");
  EXPECT_EQ(stored(), banner + numbered(20, 21));
}

TEST_F(GrowingFiles, AFileThatWasWrittenAndRotatedUnseenIsNoHistory) {
  add_to("a.log", numbered(0, 1));
  append_each("*.log");
  scratch.write("a.log.1", numbered(1, 2));
  rename("a.log", "gone");
  add_to("b.log", numbered(2, 3));
  scratch.write("b.log.9.gz", "\x1F\x8B cut");
  make_old("b.log.9.gz");
  append_each("*.log");
  EXPECT_EQ(stored(), numbered(0, 3));
}

TEST_F(GrowingFiles, ACopyThatEndsInsideARecordIsStillACopy) {
  const Words joined{"--pattern", "^E", "--unmatched", "join", "--partial-line", "keep"};
  std::string log;
  for (int n = 0; n < 12; ++n) log += fmt::format("E {0}\n at {0}\n", n);
  add_to("log", log);
  append_each("log", joined);
  for (const std::size_t cut_bytes : {2, 7, 9}) {
    scratch.write("copy", log.substr(0, log.size() - cut_bytes));
    append_each("copy", joined);
  }
  EXPECT_EQ(stored(), log);
}

TEST_F(GrowingFiles, HalfALineHoldsUpNothingElse) {
  add_to("a.log", "E a\n at 1\n at");
  add_to("b.log", "E b\n");
  EXPECT_THAT(append_each("*.log", {"--pattern", "^E", "--unmatched", "join"}).err,
              HasSubstr("line 3"));
  EXPECT_EQ(stored(), "E a\n at 1\nE b\n");
}

TEST_F(GrowingFiles, TheBadLinesOfAFileThatBeginsLikeAnotherAreSetAside) {
  add_to("log", numbered(0, 5));
  append_each("log");
  rename("log", "log.1");
  add_to("log", numbered(0, 1) + "panic\n");
  append_each("log", {"--rejects", scratch.path("rejects")});
  EXPECT_THAT(scratch.read("rejects"), HasSubstr("\npanic\n"));
}

TEST_F(GrowingFiles, RotatedFilesAreReadOrNamedEvenWithNoSuccessor) {
  add_to("log.7", numbered(0, 1) + numbered(100, 101));
  make_old("log.7");
  add_to("log", numbered(0, 1));
  append_each("log");
  add_to("log", numbered(1, 2));
  rename("log", "log.1");
  add_to("log.2.xz",
         "\xFD"
         "7zXZ");
  EXPECT_THAT(append_each("log").err, HasSubstr("log.2.xz may hold lines that are not stored"));
  EXPECT_EQ(stored(), numbered(0, 2));
}

TEST_F(GrowingFiles, ARotatedFilesLastLineOutlivesASuccessorThatBeginsAlike) {
  follow.insert(follow.end(), {"--producer", "p", "--format", "lines"});
  add_to("log", "start\na\nlast");
  make_old("log", std::chrono::seconds(58));  // It is finished a minute after its last change.
  append_each("log", {"--format", "lines"});
  rename("log", "log.1");
  add_to("log", "start\nb\n");
  const Process append(follow);
  EXPECT_TRUE(sluice::test::eventually([&] { return lines_of(stored()).size() == 5; }));
  EXPECT_THAT(lines_of(stored()),
              testing::UnorderedElementsAre("start", "a", "start", "b", "last"));
}

TEST_F(GrowingFiles, ARejectIsSetAsideOnce) {
  add_to("log", numbered(0, 1) + "bad\n" + numbered(1, 2) + "worse\n");
  for (int run = 0; run < 2; ++run) append_each("log*", {"--rejects", scratch.path("log.rejects")});
  EXPECT_EQ(lines_of(scratch.read("log.rejects")).size(), 4U);
  EXPECT_EQ(stored(), numbered(0, 2));
}

TEST_F(GrowingFiles, EachLineIsStoredOnceThroughKillsAndRotations) {
  call({"create", "--partitions", "3"});
  follow.insert(follow.end(), {"--producer", "p", "--acks"});
  std::mt19937 dice(3);
  int next = 0;
  const auto write_some = [&] {
    const int first = std::exchange(next, next + 1 + static_cast<int>(dice() % 40));
    add_to("log", numbered(first, next));
  };
  for (int round = 0; round < 12; ++round) {
    write_some();
    Process append(follow);
    ASSERT_FALSE(append.read_line().empty());
    write_some();
    if (round % 2 == 0) append.signal(SIGKILL);
    const std::string rotated = fmt::format("log.{}", 20 - round);
    if (dice() % 2 == 0) {
      rename("log", rotated);
    } else {
      scratch.write(rotated, scratch.read("log"));
      scratch.write("log", "");
    }
    write_some();
    if (round % 2 == 1) append.read_line();
  }
  append_each("log");
  EXPECT_THAT(lines_of(stored()), testing::UnorderedElementsAreArray(lines_of(numbered(0, next))));
}

}  // namespace
}  // namespace sluice::cli::test
