#include <array>
#include <atomic>
#include <iostream>
#include <map>
#include <ranges>

#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

class Backups : public WithSteeredEngine {
 protected:
  Stream create(const StreamConfig& config = {}) const { return ok(engine.create(path, config)); }

  Stream restore() {
    const fs::path directory = scratch / ("restored" + std::to_string(++restores_));
    ok(engine.restore(backup, directory));
    Stream stream = ok(engine.open(directory, {.hold_upkeep = true}));
    const Verification verification = ok(stream.verify());
    EXPECT_TRUE(verification.damage.empty());
    EXPECT_EQ(verification.warnings, Strings{});
    return stream;
  }

  Engine engine = ok(Engine::start({.cpus = workers(2), .regroup_delay = kNoEarlyRegrouping}));
  const fs::path backup = scratch / "backup";

 private:
  int restores_ = 0;
};

TEST_F(Backups, KeepOffsetsTimesSettingsProducersAndPositions) {
  const Stream stream = create({.partitions = 2, .metadata = {{"a", "b"}}, .first_offset = 5});
  const auto send = [](const Stream& to) {
    Batch batch;
    for (std::uint64_t id = 0; id < 40; ++id)
      ok(batch.add({.body = live_body(id), .publishing_id = id}));
    return ok(ok(to.producer({.name = "p"})).append(std::move(batch))).stored();
  };
  send(stream);
  ok(stream.trim(1, 7));
  ok(store_offset(stream, "c", 1, 9));
  ok(ok(engine.open(path, {.read_only = true})).backup(backup));

  const Stream restored = restore();
  EXPECT_EQ(restored.id(), stream.id());
  EXPECT_EQ(restored.config(), stream.config());
  EXPECT_EQ(read_all(restored), read_all(stream));
  EXPECT_EQ(send(restored), 0U);
  Consumer consumer = ok(Consumer::join(restored, {.name = "c", .reading = {.partitions = {1}}}));
  EXPECT_EQ(ok(consumer.next()).begin()->offset(), 9U);
}

TEST_F(Backups, APositionFromAfterOneIsRewoundInTheRestoredStream) {
  const Stream stream = create();
  append(stream, {"a"});
  ok(stream.backup(backup));
  append(stream, {"lost"});
  const Position later = ok(find_position(stream, 0, From::next()));
  const Stream restored = restore();
  append(restored, {"other", "more"});
  EXPECT_EQ(replay(restored, {.resume = {later}}).rewound, (std::vector{Loss{0, 1, 2, 1}}));
}

TEST_F(Backups, ASecondRunCopiesOnlyWhatIsNewAndDropsWhatHasGone) {
  const Stream stream = create({.segment_bytes = 256 << 10, .regroup = false});
  append_live(stream, 100);
  const BackupTotals first = ok(stream.backup(backup));
  EXPECT_EQ(first.copied_bytes, first.bytes);
  EXPECT_EQ(ok(stream.backup(backup)).copied_bytes, 0U);
  append_live(stream, 1);
  const BackupTotals second = ok(stream.backup(backup));
  EXPECT_EQ(second.copied_bytes, second.bytes - first.bytes);

  ASSERT_TRUE(is_in_a_file(backup, live_body(3000)));
  ok(stream.erase({.any_tag = {live_tag(3000)}}));
  ok(stream.backup(backup));
  EXPECT_FALSE(is_in_a_file(backup, live_body(3000)));
  EXPECT_EQ(read_all(restore()), read_all(stream));
}

TEST_F(Backups, OneThatIsInterruptedAtAnyPointLeavesTheLastGoodOne) {
  const Stream stream = create({.segment_bytes = 64 << 10});
  append_live(stream, 10);
  ok(stream.backup(backup));
  const std::vector<OwnedRecord> saved = read_all(stream);
  append_live(stream, 10);
  ok(stream.erase({.any_tag = {live_tag(0)}}));
  int calls = 0;
  for (;; ++calls) {
    int left = calls;
    if (stream.backup(backup, {.on_progress = [&](std::uint64_t) { return left-- > 0; }})) break;
    EXPECT_EQ(read_all(restore()), saved);
  }
  EXPECT_GT(calls, 0);
  EXPECT_EQ(read_all(restore()), read_all(stream));
}

TEST_F(Backups, NoticeDamageOnEitherSide) {
  append_live(create(), 3, 1);
  const auto back_up = [&](const fs::path& to, const BackupOptions& options = {}) {
    return ok(engine.open(path, {.read_only = true})).backup(to, options);
  };
  ok(back_up(backup));
  damage_record(backup, live_body(1), ".saved");
  EXPECT_EQ(code_of(engine.restore(backup, scratch / "half")), ErrorCode::kDamaged);
  EXPECT_EQ(code_of(engine.open(scratch / "half")), ErrorCode::kNotFound);

  damage_record(path, live_body(1));
  EXPECT_EQ(code_of(back_up(scratch / "second")), ErrorCode::kDamaged);
  EXPECT_EQ(ok(back_up(scratch / "second", {.keep_damaged = true})).damaged_records, 1U);
  EXPECT_EQ(ok(engine.restore(scratch / "second", scratch / "half")).damaged_records, 1U);
}

TEST_F(Backups, OfAStreamThatHasLostAFileKeepTheLastGoodOne) {
  append_live(create({.segment_bytes = 16 << 10, .regroup = false}), 3);
  ok(ok(engine.open(path)).backup(backup));
  fs::remove(files_in(path, ".log").at(0));
  EXPECT_EQ(code_of(ok(engine.open(path, {.read_only = true})).backup(backup)),
            ErrorCode::kDamaged);
  EXPECT_EQ(read_all(restore()).size(), 150U);
}

TEST_F(Backups, ASecondRestoreRewindsTheReadersOfTheFirst) {
  ok(create().backup(backup));
  engine = start_steered(clock, Background::kOff);
  std::vector<Position> resume;
  for (int count = 0; count < 2; ++count) {
    const Stream restored = restore();
    append(restored, {"new"});
    EXPECT_EQ(replay(restored, {.resume = resume}).rewound.size(), resume.size());
    resume = {ok(find_position(restored, 0, From::next()))};
    clock.advance(std::chrono::minutes(1));
  }
}

TEST_F(Backups, AreNoMoreOpenThanTheWayToTheirStream) {
  path = scratch / "closed" / "stream";
  const Stream stream = create();
  fs::permissions(path, fs::perms(0755));
  fs::permissions(path.parent_path(), fs::perms::owner_all);
  ok(stream.backup(backup));
  EXPECT_EQ(fs::status(backup).permissions(), fs::perms::owner_all);
}

TEST_F(Backups, OverwriteNothingThatIsNotTheirs) {
  const Stream stream = create();
  const Stream other = ok(engine.create(scratch / "other"));
  ok(stream.backup(backup));
  EXPECT_EQ(code_of(other.backup(backup)), ErrorCode::kAlreadyExists);
  EXPECT_EQ(code_of(stream.backup(scratch / "other")), ErrorCode::kAlreadyExists);
  EXPECT_EQ(code_of(stream.backup(path)), ErrorCode::kAlreadyExists);
  EXPECT_EQ(code_of(engine.restore(backup, scratch / "other")), ErrorCode::kAlreadyExists);
  EXPECT_EQ(code_of(engine.restore(path, scratch / "new")), ErrorCode::kNotFound);
  EXPECT_EQ(code_of(engine.create(backup)), ErrorCode::kAlreadyExists);
}

// Two records in three are soon superseded, and the third never is.
std::string key_at(std::uint64_t offset) {
  return offset % 3 == 0 ? std::to_string(offset) : "hot " + std::to_string(offset % 50);
}

void expect_whole_up_to(const Stream& stream, std::uint32_t partition, OffsetRange needed) {
  const OffsetRange held = ok(stream.offsets(partition));
  EXPECT_LE(held.first, needed.first);
  EXPECT_GE(held.next, needed.next);
  std::map<std::string, std::uint64_t> newest;
  for (const OwnedRecord& record : read_all(stream, {.partitions = {partition}})) {
    ASSERT_EQ(record.body, live_body(record.offset));
    newest[*record.key] = record.offset;
  }
  for (std::uint64_t offset = held.first; offset < held.next; ++offset) {
    const auto found = newest.find(key_at(offset));
    ASSERT_TRUE(found != newest.end() && found->second >= offset) << offset << " is missing";
  }
}

TEST_F(Backups, FiftyTakenDuringAppendsCompactionAndRetentionAreEachWhole) {
  const Stream stream = create({.partitions = 2, .max_bytes = 512 << 10, .compact = true});
  std::array<std::atomic<std::uint64_t>, 2> confirmed{};
  std::atomic<std::uint64_t> dropped = 0;
  const std::jthread appender([&](const std::stop_token& stop) {
    Producer producer = ok(stream.producer());
    for (std::uint32_t partition = 0; !stop.stop_requested(); partition = 1 - partition) {
      Batch batch;
      for (const std::uint64_t offset :
           std::views::iota(confirmed[partition].load()) | std::views::take(60)) {
        ok(batch.add({.body = live_body(offset), .key = key_at(offset), .partition = partition}));
      }
      confirmed[partition] += ok(producer.append(std::move(batch))).stored();
    }
  });
  const std::jthread compactor([&](const std::stop_token& stop) {
    Consumer consumer =
        ok(Consumer::join(stream, {.name = "c", .auto_store = {{.every_records = 100}}}));
    while (!stop.stop_requested()) {
      dropped += ok(stream.compact());
      for (int step = 0; step < 20; ++step) ok(consumer.next());
    }
  });
  ASSERT_TRUE(eventually([&] { return ok(stream.offsets(0)).first > 0; }));
  const std::uint64_t dropped_before = dropped;
  const std::uint64_t first_before = ok(stream.offsets(0)).first;

  for (int count = 0; count < 50; ++count) {
    const std::array<std::uint64_t, 2> before{confirmed[0], confirmed[1]};
    const Stream observer = ok(engine.open(path, {.read_only = true}));
    ok((count % 2 == 0 ? observer : stream).backup(backup));
    const std::array retained{ok(stream.offsets(0)).first, ok(stream.offsets(1)).first};
    const Stream restored = restore();
    for (const std::uint32_t partition : {0U, 1U}) {
      expect_whole_up_to(restored, partition, {retained[partition], before[partition]});
    }
  }
  const std::uint64_t expired = ok(stream.offsets(0)).first - first_before;
  std::cout << "measured: meanwhile " << dropped - dropped_before
            << " records were compacted away, and " << expired
            << " offsets of one partition expired\n";
  EXPECT_GT(std::min(dropped - dropped_before, expired), 0U);
}

}  // namespace
}  // namespace sluice::test
