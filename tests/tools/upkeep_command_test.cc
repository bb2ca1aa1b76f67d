// Retention, compression and compaction in the real binary.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <thread>
#include <utility>

#include "tests/tools/stream_commands.h"

namespace sluice::cli::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Upkeep : public StreamCommands {
 protected:
  std::string refusal(std::vector<std::string> words) const {
    return call(std::move(words), {}, 2).err;
  }

  static std::string lines(int first, int end) {
    std::string text;
    for (int n = first; n < end; ++n) text += fmt::format("{{\"n\":{},\"k\":{}}}\n", n, n % 3);
    return text;
  }
};

TEST_F(Upkeep, SettingsAreShownAlteredAndRemoved) {
  call({"create", "--max-age", "36h", "--max-bytes", "2GiB", "--compression", "lz4", "--compact",
        "--tombstone-grace", "90500ms", "--regroup", "off"});
  EXPECT_THAT(call({"info", "--json"}).out,
              HasSubstr(R"("max_age_seconds":129600,"max_bytes":2147483648,"compression":"lz4",)"
                        R"("regroup":false,"compact":true,"tombstone_grace_seconds":90.5})"));
  EXPECT_THAT(call({"info"}).out, AllOf(HasSubstr("1d12h"), HasSubstr("2 GiB"), HasSubstr("lz4"),
                                        HasSubstr("1m30s500ms")));
  call({"alter", "--no-max-age"});
  EXPECT_THAT(call({"info", "--json"}).out,
              HasSubstr(R"("max_age_seconds":null,"max_bytes":2147483648,"compression":"lz4")"));
  call({"alter", "--no-max-bytes", "--compression", "zstd", "--regroup", "on"});
  EXPECT_THAT(call({"info", "--json"}).out,
              HasSubstr(R"("max_bytes":null,"compression":"zstd","regroup":true,"compact":true)"));
}

TEST_F(Upkeep, MalformedSettingsAreWrongCalls) {
  EXPECT_THAT(refusal({"create", "--max-age", "7"}), HasSubstr("--max-age takes a duration"));
  EXPECT_THAT(refusal({"create", "--max-age", "0s"}), HasSubstr("above 0"));
  EXPECT_THAT(refusal({"create", "--max-bytes", "lots"}), HasSubstr("--max-bytes takes a size"));
  EXPECT_THAT(refusal({"create", "--max-bytes", "100"}), HasSubstr("below the limit"));
  EXPECT_THAT(refusal({"create", "--compression", "gzip"}), HasSubstr("none, lz4 or zstd"));
  EXPECT_THAT(refusal({"create", "--tombstone-grace", "1h"}), HasSubstr("--compact"));
  EXPECT_FALSE(std::filesystem::exists(stream));
  call({"create"});
  EXPECT_THAT(refusal({"alter", "--compact"}), HasSubstr("--compact"));
  EXPECT_THAT(refusal({"alter", "--max-age", "1d", "--no-max-age"}), HasSubstr("excludes"));
  EXPECT_THAT(refusal({"append", "--tombstones", "--format", "lines"}), HasSubstr("needs a key"));
}

TEST_F(Upkeep, TrimRemovesExactlyWhatLiesBeforeAnOffset) {
  call({"append"}, lines(0, 10));
  EXPECT_THAT(call({"trim"}).err, HasSubstr("no --max-age or --max-bytes"));
  EXPECT_THAT(refusal({"trim", "--before", "11"}), HasSubstr("it ends at 10"));
  EXPECT_THAT(call({"trim", "--before", "7"}).err, HasSubstr(": 3 records left"));
  const Finished read = call({"read", "--from", "2"});
  EXPECT_EQ(read.out, lines(7, 10));
  EXPECT_THAT(read.err, AllOf(HasSubstr("5 records"), HasSubstr("expired")));
}

TEST_F(Upkeep, TrimNeedsToKnowWhichOfSeveralPartitions) {
  call({"create", "--binding-keys", "0,1,2"});
  call({"append", "--key", "k"}, lines(0, 6));
  EXPECT_THAT(refusal({"trim", "--before", "1"}), HasSubstr("add --partition"));
  EXPECT_THAT(refusal({"trim", "--partition", "1"}), HasSubstr("--before"));
  EXPECT_THAT(refusal({"trim", "--before", "1", "--partition", "3"}), HasSubstr("partition 3"));
  EXPECT_THAT(call({"trim", "--before", "1", "--partition", "1"}).err,
              HasSubstr(": 5 records left"));
  EXPECT_EQ(call({"read", "--partition", "1"}).out, lines(4, 5));
}

TEST_F(Upkeep, TrimAppliesTheAgeLimitAndOffsetsGoOn) {
  call({"append"}, lines(0, 10));
  call({"alter", "--max-age", "0.001ms"});
  EXPECT_THAT(call({"trim"}).err, HasSubstr(": 0 records left"));
  EXPECT_EQ(call({"append", "--acks"}, lines(0, 1)).out, "0 10 10\n");
}

TEST_F(Upkeep, AMistypedLimitCanBeCorrectedWithoutLoss) {
  call({"create", "--segment-bytes", "4KiB"});
  for (int first = 0; first < 3000; first += 500) call({"append"}, lines(first, first + 500));
  EXPECT_THAT(call({"alter", "--max-age", "1ms"}).err,
              HasSubstr("remove 3000 records of the 3000"));
  refusal({"alter", "--max-bytes", "1"});
  EXPECT_THAT(call({"alter", "--max-age", "180d"}).err, Not(HasSubstr("remove")));
  EXPECT_THAT(call({"alter", "--max-bytes", "16KiB"}).err, HasSubstr("will remove"));
  call({"alter", "--no-max-bytes"});
  EXPECT_THAT(call({"trim"}).err, HasSubstr("; 0 removed"));
  EXPECT_EQ(call({"read"}).out, lines(0, 3000));
}

TEST_F(Upkeep, AlterAsksOnATerminalBeforeALimitThatRemovesRecords) {
  call({"append"}, lines(0, 10));
  for (const bool agreed : {false, true}) {
    Terminal terminal;
    Process alter({"alter", stream, "--max-age", "1ms"}, {.terminal_path = terminal.path()});
    EXPECT_THAT(terminal.await("[y/N]"), HasSubstr("remove 10 records"));
    terminal.type(agreed ? "y\n" : "\n");
    EXPECT_EQ(alter.wait().status, agreed ? 0 : 1);
    EXPECT_THAT(call({"trim"}).err, HasSubstr(agreed ? "; 10 removed" : "; 0 removed"));
  }
  call({"alter", "--no-max-age"});
  call({"append"}, lines(0, 1));
  const Terminal unattended;
  const SpawnOptions on_terminal{.terminal_path = unattended.path()};
  EXPECT_EQ(run_sluice({"alter", stream, "--max-age", "1d"}, {}, on_terminal).status, 0);
  EXPECT_EQ(run_sluice({"alter", stream, "--max-age", "1ms", "--yes"}, {}, on_terminal).status, 0);
}

TEST_F(Upkeep, CompactErasesTheBytesOfTrimmedRecords) {
  call({"append"}, "\"a secret\"\n" + lines(0, 2));
  call({"trim", "--before", "1"});
  call({"compact"});
  for (const auto& entry : std::filesystem::recursive_directory_iterator(stream)) {
    if (!entry.is_regular_file()) continue;
    EXPECT_FALSE(scratch.read(entry.path().native()).contains("a secret")) << entry.path();
  }
  EXPECT_EQ(call({"read"}).out, lines(0, 2));
}

TEST_F(Upkeep, AConsumerIsToldOnceOfDeletionsThatItMissed) {
  call({"create", "--compact", "--tombstone-grace", "0s"});
  call({"append", "--key", "k"}, lines(0, 3));
  call({"read", "--consumer", "behind"});
  call({"append", "--tombstones"}, R"({"k":0})");
  call({"read", "--consumer", "current"});
  call({"compact"});
  EXPECT_THAT(call({"read", "--consumer", "behind"}).err, HasSubstr("may have been deleted"));
  for (const char* name : {"behind", "current", "new"}) {
    EXPECT_EQ(call({"read", "--consumer", name}).err, "") << name;
  }
}

TEST_F(Upkeep, CompactKeepsEveryRecordOfAnOrdinaryStreamWhateverItsCodecs) {
  call({"create", "--compression", "zstd"});
  call({"append", "--key", "k", "--tag", "k"}, lines(0, 500));
  call({"alter", "--compression", "lz4"});
  call({"append"}, lines(500, 1000));
  EXPECT_EQ(call({"read"}).out, lines(0, 1000));
  EXPECT_THAT(call({"compact"}).err, AllOf(HasSubstr("regrouped"), HasSubstr("1000 records")));
  EXPECT_EQ(call({"read"}).out, lines(0, 1000));
}

TEST_F(Upkeep, CompactKeepsTheNewestOfEachKeyAndTombstonesForTheirGrace) {
  call({"create", "--compact"});
  call({"append", "--key", "k"}, lines(0, 9));
  call({"append", "--tombstones"}, R"({"k":0})");
  EXPECT_THAT(call({"compact"}).err, AllOf(HasSubstr("3 records"), HasSubstr("7 dropped")));
  EXPECT_THAT(
      lines_of(call({"read", "--format", "json"}).out),
      testing::ElementsAre(AllOf(HasSubstr(R"("offset":7)"), Not(HasSubstr("tombstone"))),
                           HasSubstr(R"("offset":8)"),
                           AllOf(HasSubstr(R"("key":"0")"), HasSubstr(R"("tombstone":true)"))));
  call({"alter", "--tombstone-grace", "0s"});
  call({"compact"});
  EXPECT_EQ(call({"read"}).out, lines(7, 9));
}

TEST_F(Upkeep, KeylessRecordOfACompactedStreamIsBadAndItsLineIsNamed) {
  call({"create", "--compact"});
  const std::string input = lines(0, 2) + "{}\n" + lines(2, 3);
  EXPECT_THAT(call({"append", "--key", "k"}, input, 1).err,
              AllOf(HasSubstr("line 3: it has no key, which a compacted stream needs"),
                    HasSubstr("2 records before that were stored")));
  EXPECT_EQ(call({"append", "--rejects", scratch.path("rejects"), "--json"}, input).out,
            "{\"appended\":3,\"duplicates\":0,\"rejected\":1}\n");
}

TEST_F(Upkeep, ASizeLimitHoldsWhenAllOfALargeInputHasOneKey) {
  constexpr std::uint64_t kLimitBytes = 200'000;
  const std::string line = fmt::format("{{\"k\":0,\"text\":\"{}\"}}\n", std::string(200, 'x'));
  std::string input;
  while (input.size() < 10 * kLimitBytes) input += line;
  const std::string source = scratch.path("source");
  ASSERT_EQ(run_sluice({"append", source, "--key", "k"}, input).status, 0);
  for (const bool copied : {false, true}) {
    stream = scratch.path(copied ? "copied" : "appended");
    call({"create", "--partitions", "4", "--max-bytes", std::to_string(kLimitBytes)});
    if (copied) {
      ASSERT_EQ(run_sluice({"copy", source, stream}).status, 0);
    } else {
      call({"append", scratch.write("input", input), "--key", "k"});
    }
    EXPECT_THAT(call({"read"}).out.size(),
                AllOf(testing::Gt(kLimitBytes / 4), testing::Lt(kLimitBytes * 3 / 2)))
        << stream;
  }
}

TEST_F(Upkeep, OnlyJsonShowsTombstones) {
  call({"append", "--key", "k"}, lines(0, 2));
  call({"append", "--tombstones"}, R"({"k":0})");
  call({"append"}, lines(2, 3));
  EXPECT_EQ(call({"read"}).out, lines(0, 3));
  EXPECT_EQ(call({"read", "--count"}).out, "3\n");
  EXPECT_EQ(call({"read", "--consumer", "c", "--limit", "3"}).out, lines(0, 3));
  EXPECT_EQ(call({"read", "--consumer", "c"}).out, "");
  EXPECT_EQ(call({"read", "--format", "json", "--count"}).out, "4\n");
}

TEST_F(Upkeep, KeylessTombstoneIsBad) {
  EXPECT_THAT(call({"append", "--tombstones"}, "{}", 1).err,
              HasSubstr("line 1: it has no key, which a tombstone needs"));
}

TEST_F(Upkeep, CompactThatIsStoppedByASignalLeavesTheStreamWhole) {
  // With several partitions the signal usually comes first, but either ending is right.
  call({"create", "--partitions", "8", "--compact"});
  call({"append", "--key", "n"}, lines(0, 500) + lines(0, 500));
  Process compact({"compact", stream});
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  // A second segment shows that it has sealed, and so that it handles signals.
  const auto has_sealed = [&] {
    int segments = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(stream)) {
      segments += entry.path().extension() == ".log" ? 1 : 0;
    }
    return segments > 8;
  };
  while (!has_sealed()) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    std::this_thread::yield();
  }
  compact.signal(SIGTERM);
  const Finished ended = compact.finish();
  EXPECT_THAT(ended.err, HasSubstr(ended.status == 1 ? "stopped by a signal" : "500 dropped"));
  call({"compact"});
  EXPECT_EQ(call({"read", "--count"}).out, "500\n");
}

TEST_F(Upkeep, HelpHasAnExample) {
  EXPECT_THAT(call({"trim", "--help"}).out, HasSubstr("Example:\n  sluice trim "));
  EXPECT_THAT(call({"compact", "--help"}).out, HasSubstr("Example:\n  sluice compact "));
}

}  // namespace
}  // namespace sluice::cli::test
