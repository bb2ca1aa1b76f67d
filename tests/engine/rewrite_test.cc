// Compression, regrouping and compaction by key.
#include <algorithm>
#include <fstream>
#include <iterator>
#include <random>

#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;

using Compressing = WithSteeredEngine;
using Regrouping = WithSteeredEngine;
using Compaction = WithSteeredEngine;

void append_keyed(const Stream& stream, std::string_view key, std::string_view body,
                  bool tombstone = false) {
  Batch batch;
  ok(batch.add({.body = body, .key = key, .tombstone = tombstone}));
  ok(ok(stream.producer()).append(std::move(batch)));
}

// Returns the file's bytes afterwards.
std::string damage_body(const std::filesystem::path& file, std::string_view body) {
  std::string bytes = read_file(file);
  bytes.at(bytes.find(body)) ^= 1;
  write_file(file, bytes);
  return bytes;
}

TEST_F(Compressing, FiltersSkipCompressedChunksUnread) {
  for (const Compression codec : {Compression::kLz4, Compression::kZstd}) {
    append_live(create({.compression = codec}), 2, 5000);
    EXPECT_LT(first_partition(open_cold()).bytes, 10'000 * live_body(0).size() / 4);
    Reader reader = ok(open_cold().reader({.filter = {.any_tag = {live_tag(0)}}}));
    EXPECT_EQ(replay(reader).records.at(0).body, live_body(0));
    EXPECT_LT(reader.stats().chunks_read * 20, reader.stats().chunks);
    ok(start().remove(path));
  }
}

TEST_F(Compressing, IncompressibleDataIsStoredRaw) {
  std::mt19937_64 random(1);
  Strings bodies(100, std::string(1000, '\0'));
  for (std::string& body : bodies) {
    std::ranges::generate(body, [&] { return static_cast<char>(random()); });
  }
  std::vector<std::uint64_t> sizes_bytes;
  for (const Compression codec : {Compression::kNone, Compression::kLz4, Compression::kZstd}) {
    append(create({.compression = codec}), bodies);
    EXPECT_EQ(read_bodies(open_cold()), bodies);
    sizes_bytes.push_back(first_partition(open_cold()).bytes);
    ok(start().remove(path));
  }
  EXPECT_EQ(sizes_bytes, std::vector(3, sizes_bytes[0]));
}

TEST_F(Regrouping, ColdReadOfOneTagInAHundredTakesAtMostFivePercent) {
  const Stream stream = create({.durability = Durability::kWritten});
  append_live(stream, 2000, 50);
  EXPECT_EQ(ok(stream.compact()), 0U);
  ok(stream.close());
  EXPECT_LE(share_read_for_one_tag(), 0.05);
}

TEST_F(Regrouping, HappensInTheBackgroundUnlessSwitchedOff) {
  const Engine engine = start(Background::kOn);
  StreamConfig config{
      .durability = Durability::kWritten, .segment_bytes = 1 << 20, .regroup = false};
  const Stream off = ok(engine.create(scratch / "off", config));
  config.regroup = true;
  const Stream on = ok(engine.create(path, config));
  const auto first_segment = [](const Stream& stream) {
    std::ifstream file;
    // A rewrite may take the name away before the file is open.
    while (!file.is_open()) file.open(files_in(stream.path(), ".log").at(0), std::ios::binary);
    return std::string(std::istreambuf_iterator(file), {});
  };
  const auto fill_one_segment = [](const Stream& stream) {
    while (first_partition(stream).segments < 2) append_live(stream, 1);
  };
  // In arrival order, a record of the last run lies behind all of the first.
  const auto in_arrival_order = [&](const Stream& stream) {
    const std::string bytes = first_segment(stream);
    for (std::uint64_t offset = 0; offset < 1000; offset += 50) {
      if (bytes.find(live_body(offset)) > bytes.find(live_body(offset + 50))) return false;
    }
    return true;
  };
  // One thread does both streams' work, so the first has had its turn when the second is done.
  fill_one_segment(off);
  fill_one_segment(on);
  EXPECT_TRUE(eventually([&] { return !in_arrival_order(on); }));
  EXPECT_TRUE(in_arrival_order(off));
  ok(on.close());
  EXPECT_LE(share_read_for_one_tag(), 0.08);

  ok(off.alter(config));
  EXPECT_TRUE(eventually([&] { return !in_arrival_order(off); })) << "once it is switched on";
}

TEST_F(Regrouping, MergesSmallSegments) {
  const Stream stream = create({.durability = Durability::kWritten});
  for (int round = 0; round < 4; ++round) {
    append_live(stream, 1);
    ok(stream.compact());
  }
  EXPECT_EQ(files_in(path, ".log").size(), 2U) << "one sealed, and the one being written";
  EXPECT_EQ(read_all(open_cold()).size(), 200U);
}

TEST_F(Regrouping, LeavesADamagedSegmentAloneAndDoesTheOthers) {
  append_live(create({.durability = Durability::kWritten, .segment_bytes = 64 << 10}), 15);
  const auto files = files_in(path, ".log");
  const std::string damaged = damage_body(files.at(0), live_body(70));
  const Replayed before = replay(open_cold(), {.skip_damaged = true});
  ASSERT_EQ(before.damaged.size(), 1U);

  const Stream stream = ok(start().open(path));
  ok(stream.compact());
  EXPECT_TRUE(read_file(files[0]) == damaged);
  EXPECT_FALSE(std::filesystem::exists(files.at(1))) << "a rewrite gives it a new name";
  const Replayed after = replay(stream, {.skip_damaged = true});
  EXPECT_EQ(after.records, before.records);
  EXPECT_EQ(after.damaged, before.damaged);
  EXPECT_TRUE(std::ranges::any_of(
      stream.notices(), [](const std::string& line) { return line.contains("not regrouped"); }));
}

TEST_F(Compaction, RefusesABatchWithAKeylessRecord) {
  const Stream stream = create({.compact = true});
  Batch batch;
  ok(batch.add({.body = "keyed", .key = "k"}));
  ok(batch.add({.body = "keyless", .partition = 0}));
  const Error error = error_of(ok(stream.producer()).append(std::move(batch)));
  EXPECT_EQ(error.code, ErrorCode::kInvalidArgument);
  EXPECT_TRUE(error.message.contains("key")) << error.message;
  EXPECT_EQ(first_partition(stream).next_offset, 0U);
  EXPECT_EQ(code_of(stream.alter({.compact = false})), ErrorCode::kInvalidArgument);
}

TEST_F(Compaction, KeepsATombstoneForItsGraceAndNothingThatItDeleted) {
  const Stream stream = create({.compact = true, .tombstone_grace = 1h});
  append_keyed(stream, "kept", "value");
  append_keyed(stream, "deleted", "old");
  append_keyed(stream, "deleted", "tombstone", true);
  clock.advance(1h - 1ns);
  EXPECT_EQ(ok(stream.compact()), 1U);
  EXPECT_EQ(read_bodies(stream), (Strings{"value", "tombstone"}));
  clock.advance(1ns);
  EXPECT_EQ(ok(stream.compact()), 1U);
  EXPECT_EQ(read_bodies(open_cold()), Strings{"value"});
  EXPECT_EQ(first_partition(stream).next_offset, 3U);
}

TEST_F(Compaction, ChangesNoOffsetTimeHeaderOrProducerMark) {
  const auto numbered = [](std::int64_t number) {
    Batch batch;
    ok(batch.add({.body = std::to_string(number),
                  .key = std::to_string(number % 3),
                  .time = number % 2 == 0 ? std::optional(at_ns(-number)) : std::nullopt,
                  .publishing_id = number,
                  .token = 99},
                 {"tag"}, {{"number", number}}));
    return batch;
  };
  Stream stream = create({.compact = true});
  for (std::int64_t number = 0; number < 9; ++number) {
    clock.advance(1s);
    ok(ok(stream.producer({.name = number < 4 ? "superseded" : "last"})).append(numbered(number)));
  }
  const std::vector<OwnedRecord> newest = read_all(stream, {.from = From::offset(6)});
  EXPECT_EQ(ok(stream.compact()), 6U);
  ok(stream.close());

  stream = ok(start().open(path));
  EXPECT_EQ(read_all(stream), newest);
  Reader reader = ok(stream.reader());
  for (const Slice& slice : slices_of(reader)) {
    for (const RecordView& record : slice) {
      EXPECT_TRUE(record.header("number") ==
                  HeaderValue(static_cast<std::int64_t>(record.offset())));
    }
  }
  Producer producer = ok(stream.producer({.name = "superseded"}));
  EXPECT_EQ(ok(producer.marks()).at(0).token, 99U);
  EXPECT_EQ(ok(producer.append(numbered(3))).duplicates(), 1U);
  EXPECT_EQ(ok(producer.append(numbered(4))).partitions.at(0).first_offset, 9U);
}

TEST_F(Compaction, HappensInTheBackground) {
  const Stream stream = create({.segment_bytes = 64 << 10, .compact = true}, Background::kOn);
  const std::string body(20'000, 'x');  // Three fill a segment.
  for (int count = 0; count < 12; ++count) append_keyed(stream, "key", body);
  EXPECT_TRUE(eventually([&] { return first_partition(stream).records == 1 + 3; }));
  EXPECT_EQ(read_all(stream).back().offset, 11U);
}

TEST_F(Compaction, CountsAllThatItsOwnSealLetsItDrop) {
  const Stream stream = create({.partitions = 8, .compact = true}, Background::kOn);
  Batch batch;
  for (std::uint32_t number = 0; number < 80; ++number) {
    ok(batch.add({.body = "value", .key = "key", .partition = number % 8}));
  }
  ok(ok(stream.producer()).append(std::move(batch)));
  EXPECT_EQ(ok(stream.compact()), 72U);
}

TEST_F(Compaction, StoppedAtAnyStepLeavesNoFileBehindAndIsFinishedLater) {
  const Stream stream = create({.compact = true});
  for (const char* body : {"a", "b", "c"}) append_keyed(stream, "key", body);
  int allowed_steps = 0;
  for (;; ++allowed_steps) {
    int steps = 0;
    const auto outcome = stream.compact([&](std::uint64_t) { return steps++ < allowed_steps; });
    if (outcome) break;
    ASSERT_EQ(outcome.error().code, ErrorCode::kClosed);
    EXPECT_EQ(read_bodies(stream).back(), "c");
    const std::filesystem::path partition = files_in(path, ".log").at(0).parent_path();
    EXPECT_EQ(files_in(partition).size(),
              files_in(partition, ".log").size() + files_in(partition, ".idx").size());
  }
  EXPECT_GT(allowed_steps, 2);
  EXPECT_EQ(read_bodies(stream), Strings{"c"});
}

TEST_F(Compaction, FailsAtDamageAndDropsNothingOnItsAccount) {
  {
    const Stream stream = create({.compact = true});
    append_keyed(stream, "key", "the older value");
    append_keyed(stream, "key", "the newer value");
  }
  damage_body(files_in(path, ".log").at(0), "the newer value");
  const Stream stream = ok(start().open(path));
  EXPECT_EQ(code_of(stream.compact()), ErrorCode::kDamaged);
  const Replayed replayed = replay(stream, {.skip_damaged = true});
  EXPECT_EQ(replayed.records.at(0).body, "the older value");
  EXPECT_EQ(replayed.damaged.size(), 1U);
}

class ChangedCodec : public WithSteeredEngine {};

TEST_F(ChangedCodec, IsAppliedByCompactOnce) {
  const Stream stream = create({.segment_bytes = 256 << 10});
  append_live(stream, 4, 1000);
  ok(stream.compact());
  const std::vector<OwnedRecord> records = read_all(stream);
  const auto bytes_with = [&](Compression compression) {
    StreamConfig config = stream.config();
    config.compression = compression;
    ok(stream.alter(config));
    ok(stream.compact());
    EXPECT_EQ(read_all(stream), records);
    return first_partition(stream).bytes;
  };
  const std::uint64_t plain_bytes = first_partition(stream).bytes;
  EXPECT_LT(bytes_with(Compression::kZstd), plain_bytes / 3);
  ok(stream.compact());  // The segments are now small enough to merge.
  const std::uint64_t rewritten_bytes = ok(metrics(stream)).at(0).rewritten_bytes;
  bytes_with(Compression::kZstd);
  EXPECT_EQ(ok(metrics(stream)).at(0).rewritten_bytes, rewritten_bytes);
  EXPECT_GT(bytes_with(Compression::kNone), plain_bytes * 9 / 10);
}

}  // namespace
}  // namespace sluice::test
