// Conditions, truncation, erasure, ordered reads and backups in the real binary.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "tests/tools/stream_commands.h"

namespace sluice::cli::test {
namespace {

using testing::HasSubstr;

class Edit : public StreamCommands {
 protected:
  static std::string lines(std::initializer_list<int> numbers) {
    std::string text;
    for (const int n : numbers) {
      text += fmt::format(R"({{"n":{0},"k":"c{1}","at":"2026-01-01T00:00:0{0}Z"}})"
                          "\n",
                          n, n % 3);
    }
    return text;
  }
};

TEST_F(Edit, AnExpectedOffsetIsMetOrNothingIsStored) {
  call({"create", "--first-offset", "100"});
  call({"append", "--expect-offset", "100"}, lines({0, 1}));
  EXPECT_THAT(call({"append", "--expect-offset", "100"}, lines({2}), 1).err, HasSubstr("is 102"));
  EXPECT_EQ(call({"read", "--from", "101"}).out, lines({1}));
}

TEST_F(Edit, AProducersInputGoesOnAfterATruncation) {
  call({"append", "--producer", "p"}, lines({0, 1, 2, 3}));
  EXPECT_THAT(call({"truncate", "--from", "5"}, {}, 2).err, HasSubstr("4"));
  EXPECT_THAT(call({"truncate", "--from", "2"}).err, HasSubstr("2 records removed"));
  EXPECT_EQ(call({"read"}).out, lines({0, 1}));
  call({"append", "--producer", "p"}, lines({0, 1, 2, 3}));
  EXPECT_EQ(call({"read"}).out, lines({0, 1, 2, 3}));
}

TEST_F(Edit, ReadsGoByTimeBackwardOrToAnOffset) {
  call({"create", "--binding-keys", "c0,c1,c2"});
  call({"append", "--key", "k", "--time", "at"}, lines({0, 1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(call({"read", "--order", "time"}).out, lines({0, 1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(call({"read", "--reverse", "--limit", "3"}).out, lines({6, 5, 4}));
  EXPECT_EQ(call({"read", "--last", "2", "--where", "n < 5"}).out, lines({3, 4}));
  EXPECT_EQ(call({"read", "--to", "2", "--partition", "0"}).out, lines({0, 3}));
  call({"append", "--tombstones"}, lines({7}));
  EXPECT_EQ(call({"read", "--last", "1"}).out, lines({6}));
  call({"read", "--reverse", "--follow"}, {}, 2);
  EXPECT_THAT(call({"truncate", "--from", "1"}, {}, 2).err, HasSubstr("--partition"));
}

TEST_F(Edit, EraseNeedsAFilterAndCanBeTried) {
  call({"append", "--key", "k"}, lines({0, 1, 2, 3}));
  EXPECT_THAT(call({"erase"}, {}, 2).err, HasSubstr("needs --key"));
  EXPECT_EQ(call({"erase", "--key", "c0", "--dry-run", "--json"}).out, "{\"would_erase\":2}\n");
  EXPECT_EQ(call({"read", "--count"}).out, "4\n");
  EXPECT_THAT(call({"erase", "--key", "c0"}).err, HasSubstr("erased 2 records"));
  EXPECT_EQ(call({"read", "--from", "2"}).out, lines({2}));
}

TEST_F(Edit, EraseAsksAtATerminal) {
  call({"append"}, lines({0, 1}));
  Terminal terminal;
  Process erase({"erase", stream, "--where", "n = 1"}, {.terminal_path = terminal.path()});
  terminal.await("erase 1 record");
  terminal.type("n\n");
  EXPECT_EQ(erase.wait().status, 1);
  EXPECT_EQ(call({"read"}).out, lines({0, 1}));
}

TEST_F(Edit, UpkeepAndBackupsWorkBesideARunningAppend) {
  Process writer({"append", stream, "--key", "k", "--acks"});
  writer.write(lines({0, 1, 2, 3}));
  ASSERT_NE(writer.read_line(), "");
  call({"alter", "--compression", "zstd"});
  call({"trim", "--before", "1"});
  call({"erase", "--key", "c2"});
  call({"compact"});
  EXPECT_THAT(call({"truncate", "--from", "3"}, {}, 1).err, HasSubstr("pid"));
  EXPECT_THAT(call({"backup", scratch.path("backup")}).err, HasSubstr("backed up"));
  writer.write(lines({4}));
  EXPECT_EQ(writer.finish().status, 0);
  EXPECT_EQ(call({"read"}).out, lines({1, 3, 4}));
  EXPECT_THAT(call({"info", "--json"}).out, HasSubstr(R"("compression":"zstd")"));

  EXPECT_EQ(run_sluice({"restore", scratch.path("backup"), stream}).status, 1);
  stream = scratch.path("restored");
  EXPECT_THAT(run_sluice({"restore", scratch.path("backup"), stream}).err, HasSubstr("2 records"));
  EXPECT_EQ(call({"read", "--key", "c0"}).out, lines({3}));
}

TEST_F(Edit, ACopyTagsAnew) {
  call({"append", "--tag", "n"}, lines({0, 1, 3}));
  EXPECT_THAT(call({"copy", scratch.path("slip"), "--retag", "kk"}).err,
              HasSubstr("3 records had no such field"));
  call({"copy", scratch.path("copy"), "--retag", "k"});
  EXPECT_THAT(call({"copy", scratch.path("copy")}, {}, 2).err, HasSubstr("--retag k"));
  stream = scratch.path("copy");
  EXPECT_EQ(call({"read", "--tag", "k:c0"}).out, lines({0, 3}));
  EXPECT_EQ(call({"read", "--tag", "n:0"}).out, "");
}

TEST_F(Edit, ACopyFillsWhatWasCutFromItsDestination) {
  const std::string source = stream;
  call({"append"}, lines({0, 1, 2}));
  stream = scratch.path("copy");
  for (const char* cut : {"1", "0"}) {
    ASSERT_EQ(run_sluice({"copy", source, stream}).status, 0);
    call({"truncate", "--from", cut});
    ASSERT_EQ(run_sluice({"copy", source, stream}).status, 0);
    EXPECT_EQ(call({"read"}).out, lines({0, 1, 2}));
  }
}

TEST_F(Edit, ARunningAppendDoesNotUndoAnAlter) {
  Process writer({"append", stream, "--tag", "n", "--acks"});
  writer.write(lines({0}));
  ASSERT_NE(writer.read_line(), "");
  EXPECT_THAT(call({"alter", "--tag", "k"}).err, HasSubstr("keeps its fields"));
  EXPECT_EQ(writer.finish().status, 0);
  call({"append"}, lines({1}));
  EXPECT_EQ(call({"read", "--tag", "k:c1"}).out, lines({1}));
}

TEST_F(Edit, ASuspendedWriterHangsNoOtherCommand) {
  Process writer({"append", stream, "--acks"});
  writer.write(lines({0}));
  ASSERT_NE(writer.read_line(), "");
  writer.signal(SIGSTOP);
  EXPECT_THAT(call({"compact"}, {}, 1).err, HasSubstr("does not answer"));
}

}  // namespace
}  // namespace sluice::cli::test
