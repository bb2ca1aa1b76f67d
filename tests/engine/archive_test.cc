// Uploads, evictions and reads across both tiers.
#include <poll.h>

#include <algorithm>
#include <fstream>

#include "tests/engine/archived.h"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::IsEmpty;

ReaderStats stats_of_cold_read(const fs::path& path, const ReaderOptions& options,
                               std::size_t wanted_records = SIZE_MAX) {
  Reader reader = ok(ok(ok(Engine::start()).open(path, {.read_only = true})).reader(options));
  while (reader.stats().records_matched < wanted_records && !ok(reader.next()).caught_up()) {
  }
  return reader.stats();
}

std::size_t deleted_logs_held_open() {
  return std::ranges::count_if(fs::directory_iterator("/proc/self/fd"), [](const auto& entry) {
    std::error_code gone;
    return fs::read_symlink(entry, gone).native().ends_with(".log (deleted)");
  });
}

TEST_F(Archived, EveryKindOfReadIsAsItWasOnTheDisk) {
  const Stream stream = ok(engine.create(path, {.partitions = 3, .segment_bytes = 200 << 10}));
  fill(stream, 0, 6000);
  const std::vector<ReaderOptions> reads = {
      {},
      {.filter = {.any_tag = {"t:7", "t:8"}}},
      {.filter = {.keys = {"key 17", "key 5000", "none"}}},
      {.filter = {.since = time_of(1000), .until = time_of(1500)}},
      {.from = From::offset(777), .to = 1200},
      {.from = From::time(time_of(4321))},
      {.order = Order::kTime},
      {.filter = {.any_tag = {"t:3"}}, .reverse = true},
      {.last = 25}};
  std::vector<std::vector<OwnedRecord>> expected;
  expected.reserve(reads.size());
  for (const ReaderOptions& options : reads) expected.push_back(read_all(stream, options));
  const Stream observer = ok(engine.open(path, {.read_only = true}));
  EXPECT_EQ(read_all(observer), expected[0]);

  StreamConfig config = evicting(200 << 10);
  config.partitions = 3;
  ok(stream.alter(config));
  ok(stream.archive());
  EXPECT_EQ(files_in(path, ".log").size(), 3U);
  for (const Stream& each : {stream, observer, restored("restored")}) {
    for (std::size_t number = 0; number < reads.size(); ++number) {
      EXPECT_EQ(read_all(each, reads[number]), expected[number]) << number;
    }
    EXPECT_EQ(ok(each.newest("key 9")).begin()->body(), body_of(9));
    const Verification found = ok(each.verify());
    EXPECT_EQ(found.records, 6000U);
    EXPECT_THAT(found.warnings, IsEmpty());
  }
  EXPECT_EQ(deleted_logs_held_open(), 0U);
}

TEST_F(Archived, AColdReadAsksForLittle) {
  constexpr std::uint64_t kRecords = 200'000;
  const Stream stream = ok(engine.create(path, evicting(std::uint64_t{40} << 20)));
  fill(stream, 0, kRecords, 'x', 2000);
  ok(stream.archive());
  const PartitionInfo info = first_partition(stream);
  const std::size_t segments = objects().size();

  const ReaderStats tag = stats_of_cold_read(path, {.filter = {.any_tag = {"t:42"}}});
  EXPECT_EQ(tag.records_matched, kRecords / kTagValues);
  EXPECT_LT(tag.remote_bytes, info.archived_bytes / 25);
  EXPECT_LE(tag.remote_requests, 200 * info.archived_bytes / 1'000'000'000);
  const ReaderStats key = stats_of_cold_read(path, {.filter = {.keys = {"absent"}}});
  EXPECT_LE(key.remote_requests, segments);
  EXPECT_GT(key.remote_requests, 0U);
  EXPECT_LE(stats_of_cold_read(path, {.from = From::time(time_of(150'000))}, 1).remote_requests,
            4U);
}

TEST_F(Archived, AnEventLoopIsWokenForEachFetch) {
  Reader reader = ok(archived_stream(2000).reader({.follow = false}));
  std::vector<std::string> found;
  for (Slice slice; !(slice = ok(reader.try_next())).caught_up();) {
    for (const RecordView& record : slice) found.emplace_back(record.body());
    pollfd wanted{.fd = ok(reader.descriptor()), .events = POLLIN};
    if (slice.kind() == Slice::Kind::kPending) {
      ASSERT_EQ(::poll(&wanted, 1, kPatienceMs), 1);
    }
  }
  EXPECT_EQ(found, bodies(0, 2000));
}

TEST_F(Archived, TheBackgroundKeepsToTheLocalLimit) {
  constexpr std::uint64_t kLimitBytes = 256 << 10;
  const Stream stream = ok(engine.create(path, {.archive = url, .local_max_bytes = kLimitBytes}));
  fill(stream, 0, 5000);
  EXPECT_TRUE(eventually([&] { return first_partition(stream).local_bytes < kLimitBytes; }));
  EXPECT_GT(first_partition(stream).archived_bytes, 4 * kLimitBytes);
  EXPECT_EQ(read_bodies(stream), bodies(0, 5000));
}

TEST_F(Archived, AQuietStreamIsSealedAndUploaded) {
  const Stream stream =
      ok(engine.create(path, {.archive = url, .archive_delay = std::chrono::milliseconds(200)}));
  fill(stream, 0, 3);
  ok(store_offset(stream, "billing", 0, 1));
  EXPECT_TRUE(eventually([&] {
    std::ignore = engine.remove(scratch / "copy");
    if (!engine.restore_archive(url, scratch / "copy")) return false;
    const Stream copy = ok(engine.open(scratch / "copy", {.read_only = true}));
    return read_bodies(copy) == bodies(0, 3) && ok(consumers(copy)).size() == 1;
  }));
  EXPECT_EQ(first_partition(stream).local_bytes, first_partition(stream).bytes);
}

TEST_F(Archived, WhileTheStoreIsDownOnlyArchivedReadsFail) {
  ok(archived_stream(1000).close());
  const Stream stream = ok(ok(Engine::start({.archive_cache_bytes = 0})).open(path));
  Reader reader = ok(stream.reader({.follow = false}));
  const std::size_t read_before = ok(reader.next()).size();
  fs::rename(bucket, scratch / "away");

  fill(stream, 1000, 1000);
  EXPECT_EQ(read_bodies(stream, {.from = From::offset(1000)}), bodies(1000, 1000));
  EXPECT_EQ(first_partition(stream).records, 2000U);
  const Replayed meanwhile = replay(reader);
  ASSERT_TRUE(meanwhile.error);
  EXPECT_EQ(meanwhile.error->code, ErrorCode::kUnavailable);
  EXPECT_THAT(meanwhile.error->message, HasSubstr("the bucket"));
  EXPECT_EQ(replay(stream, {.skip_damaged = true}).error->code, ErrorCode::kUnavailable);
  // Nothing may be put where it should be mounted.
  EXPECT_EQ(error_of(stream.archive()).code, ErrorCode::kUnavailable);
  EXPECT_FALSE(fs::exists(bucket));

  fs::rename(scratch / "away", bucket);
  const Replayed rest = replay(reader);
  EXPECT_EQ(rest.records.front().offset, read_before + meanwhile.records.size());
  EXPECT_EQ(rest.records.back().offset, 999U);
  ok(stream.archive());
  EXPECT_EQ(read_bodies(restored("copy")), bodies(0, 2000));
}

TEST_F(Archived, ALostOrChangedObjectIsDamage) {
  ok(archived_stream(1000).close());
  ASSERT_GE(objects().size(), 4U);
  std::fstream(objects()[0], std::ios::in | std::ios::out).seekp(5000) << "not what it was";
  fs::remove(objects()[2]);

  EXPECT_GT(ok(engine.restore_archive(url, scratch / "copy")).damaged_records, 0U);
  for (const fs::path& each : {path, scratch / "copy"}) {
    const Stream stream = ok(engine.open(each, {.read_only = true}));
    EXPECT_EQ(replay(stream).error->code, ErrorCode::kDamaged);
    const Replayed salvaged = replay(stream, {.skip_damaged = true});
    std::uint64_t lost = 0;
    for (const Loss& loss : salvaged.damaged) lost += loss.records;
    EXPECT_EQ(salvaged.records.size() + lost, 1000U);
    EXPECT_EQ(salvaged.records.back().offset, 999U);
    const Verification found = ok(stream.verify());
    EXPECT_EQ(found.records, salvaged.records.size());
    EXPECT_EQ(found.damage.size(), 2U);
  }
}

TEST_F(Archived, ASegmentWhoseObjectIsLostDoesNotLeaveTheDisk) {
  const Stream stream = ok(engine.create(path, {.segment_bytes = 64 << 10, .archive = url}));
  fill(stream, 0, 1000);
  ok(stream.archive());
  fs::remove(objects()[1]);
  EXPECT_THAT(ok(stream.verify()).warnings,
              testing::ElementsAre(HasSubstr("missing from the archive")));
  ok(stream.alter(evicting()));
  ok(stream.archive());
  EXPECT_EQ(files_in(path, ".log").size(), 1U);
  EXPECT_EQ(read_bodies(stream), bodies(0, 1000));
}

TEST_F(Archived, ALostStubDoesNotCostItsObject) {
  ok(archived_stream(1000).close());
  for (const std::size_t number : {1, 0}) {
    fs::remove(files_in(path, ".stub")[number]);
    EXPECT_THAT(error_of(ok(engine.open(path)).archive()).message, HasSubstr("has lost the files"));
  }
  EXPECT_EQ(read_bodies(restored("copy")), bodies(0, 1000));
}

TEST_F(Archived, ErasedAndTrimmedRecordsLeaveTheStore) {
  const Stream stream = archived_stream(2000);
  const auto is_stored = [&](std::uint64_t number) {
    return std::ranges::any_of(objects(), [&](const fs::path& object) {
      return read_file(object).contains("key " + std::to_string(number) + body_of(number));
    });
  };
  ASSERT_TRUE(is_stored(700) && is_stored(10) && is_stored(1999));
  EXPECT_EQ(ok(stream.erase({.keys = {"key 700"}})), 1U);
  EXPECT_FALSE(is_stored(700));
  EXPECT_EQ(files_in(path, ".log").size(), 1U);
  ok(stream.trim(0, 500));
  ok(stream.truncate(0, 1500));
  ok(stream.archive());
  EXPECT_FALSE(is_stored(10) || is_stored(1999));
  EXPECT_EQ(objects().size(), files_in(path, ".stub").size());
  EXPECT_EQ(read_all(restored("copy")), read_all(stream));
  EXPECT_EQ(read_all(stream).size(), 999U);
}

TEST_F(Archived, WhatATruncationKeepsNeverLeavesTheArchive) {
  {
    const Stream stream = ok(engine.create(path, {.archive = url}));
    fill(stream, 0, 1000);
    ok(stream.archive());
  }
  ok(ok(engine.open(path, {.hold_upkeep = true})).truncate(0, 999));
  ok(ok(engine.open(path)).archive({.seal = false}));
  EXPECT_EQ(read_bodies(restored("copy")), bodies(0, 999));
}

TEST_F(Archived, TheLimitsOfTheWholeStreamCountWhatIsArchived) {
  const Stream stream = archived_stream(3000);
  StreamConfig config = stream.config();
  config.max_bytes = 400 << 10;
  ok(stream.alter(config));
  ok(stream.apply_retention());
  ok(stream.archive());
  EXPECT_THAT(first_partition(stream).bytes,
              testing::AllOf(testing::Le(400U << 10), testing::Gt(250U << 10)));
  config.max_age = std::chrono::nanoseconds(1);
  ok(stream.alter(config));
  ok(stream.apply_retention());
  ok(stream.archive());
  EXPECT_THAT(objects(), IsEmpty());
  EXPECT_EQ(ok(restored("copy").offsets(0)), (OffsetRange{3000, 3000}));
}

TEST_F(Archived, ABackupHasAllUnlessItIsLocalOnly) {
  const Stream stream = archived_stream(1000);
  fill(stream, 1000, 10);
  const BackupTotals whole = ok(stream.backup(scratch / "whole"));
  EXPECT_LT(ok(stream.backup(scratch / "local", {.local_only = true})).bytes, whole.bytes / 10);
  ok(engine.restore(scratch / "local", scratch / "from local"));
  EXPECT_EQ(read_bodies(ok(engine.open(scratch / "from local", {.read_only = true}))),
            bodies(0, 1010));

  ok(stream.close());
  for (const fs::path& object : objects()) fs::remove(object);
  EXPECT_EQ(ok(stream.backup(scratch / "whole")).copied_bytes, 0U);
  ok(engine.restore(scratch / "whole", scratch / "from whole"));
  EXPECT_EQ(read_bodies(ok(engine.open(scratch / "from whole"))), bodies(0, 1010));
  EXPECT_THAT(error_of(engine.restore(scratch / "local", scratch / "again")).message,
              HasSubstr("no longer in the archive"));
}

TEST_F(Archived, BadSettingsAreRefused) {
  const auto refusal = [&](const StreamConfig& config) {
    return error_of(engine.create(path, config)).message;
  };
  EXPECT_THAT(refusal({.compact = true, .archive = url}), HasSubstr("compacted"));
  EXPECT_THAT(refusal({.local_max_bytes = 1 << 20}), HasSubstr("needs an archive"));
  EXPECT_THAT(refusal({.archive = "/mnt/archive"}), HasSubstr("is a URL"));
  EXPECT_THAT(refusal({.archive = "file://relative"}), HasSubstr("absolute"));
  EXPECT_THAT(refusal({.archive = "s3://bucket"}), HasSubstr("no store"));
  EXPECT_THAT(refusal({.archive = "s3://" + std::string(800, 'b')}), HasSubstr("limit of 800"));
  for (const char* secret : {"s3://key:hush@bucket/p", "s3://key:hu/hush@bucket/p"}) {
    EXPECT_THAT(refusal({.archive = secret}),
                testing::AllOf(HasSubstr("credentials"), testing::Not(HasSubstr("hush"))));
  }
  EXPECT_THAT(refusal({.archive = url + "/not/mounted"}), HasSubstr("the mount"));
  EXPECT_THAT(refusal({.archive = "file://" + (path / "inside").native()}),
              HasSubstr("cannot lie in"));
  write_file(scratch / "file", "");
  EXPECT_THAT(refusal({.archive = "file://" + (scratch / "file/below").native()}),
              HasSubstr("file/below"));
  EXPECT_FALSE(fs::exists(path));
}

TEST_F(Archived, ItsUrlChangesOnlyToWhereItsObjectsAre) {
  const Stream stream = archived_stream(500);
  EXPECT_THAT(error_of(stream.alter({})).message, HasSubstr("copy it to a new stream"));
  StreamConfig config = stream.config();
  config.archive = "file://" + (scratch / "moved").native();
  EXPECT_THAT(error_of(stream.alter(config)).message, HasSubstr("copy every object"));
  const Stream observer = ok(engine.open(path, {.read_only = true}));
  ok(observer.get(0, 0));
  fs::copy(bucket, scratch / "moved", fs::copy_options::recursive);
  for (const fs::path& object : objects()) fs::remove(object);
  ok(stream.alter(config));
  ok(stream.archive());
  EXPECT_EQ(read_bodies(observer), bodies(0, 500));
  EXPECT_EQ(read_bodies(stream), bodies(0, 500));
  EXPECT_EQ(ok(stream.archive_copies()).size(), 1U);
}

TEST_F(Archived, AnArchiveThatIsRemovedIsLeftEmpty) {
  const Stream stream = archived_stream(500);
  ok(stream.trim(0, 500));
  ok(stream.alter({}));
  EXPECT_THAT(files_in(bucket), IsEmpty());
}

TEST_F(Archived, NeitherErasureNorDeletionTakesAnEmptyStoreForItsOwn) {
  const Stream stream = ok(engine.create(path, {.archive = url}));
  fill(stream, 0, 100);
  ok(stream.archive());
  fs::rename(bucket, scratch / "unmounted");
  EXPECT_EQ(error_of(stream.erase({.keys = {"key 5"}})).code, ErrorCode::kUnavailable);
  ok(stream.close());
  EXPECT_EQ(error_of(engine.remove(path)).code, ErrorCode::kUnavailable);
  fs::rename(scratch / "unmounted", bucket);
  ok(engine.remove(path));
  EXPECT_THAT(files_in(bucket), IsEmpty());
}

TEST_F(Archived, ADamagedStubIsDamageThatCanBeSkipped) {
  ok(archived_stream(1000).close());
  write_file(files_in(path, ".stub")[1], "");
  const Stream stream = ok(engine.open(path));
  EXPECT_EQ(replay(stream).error->code, ErrorCode::kDamaged);
  const Replayed salvaged = replay(stream, {.skip_damaged = true});
  ASSERT_EQ(salvaged.damaged.size(), 1U);
  EXPECT_EQ(salvaged.records.size() + salvaged.damaged[0].records, 1000U);
  EXPECT_EQ(ok(stream.verify()).records, salvaged.records.size());
  EXPECT_THAT(error_of(stream.archive()).message, HasSubstr(".stub is damaged"));
}

TEST_F(Archived, APrivateStreamHasAPrivateArchive) {
  fs::create_directory(path);
  fs::permissions(path, fs::perms::owner_all);
  ok(archived_stream(10).close());
  ok(restored("copy").close());
  for (const fs::path& directory :
       {objects()[0].parent_path(), files_in(bucket / "copies")[0].parent_path(),
        scratch / "copy"}) {
    EXPECT_EQ(fs::status(directory).permissions(), fs::perms::owner_all) << directory;
  }
}

}  // namespace
}  // namespace sluice::test
