// Expiry by age and by size, and trimming to an offset.
#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <set>

#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

using namespace std::chrono_literals;

using Retention = WithSteeredEngine;
using RetentionDeathTest = WithSteeredEngine;
using Trim = WithSteeredEngine;

TEST_F(Retention, AgeGoesByAppendTimeWhateverTheRecordsAreDated) {
  const Stream stream = create({.max_age = 1h});
  const auto append_dated = [&](int year) {
    Batch batch;
    ok(batch.add({.body = std::to_string(year),
                  .time = std::chrono::sys_days(std::chrono::year(year) / 1 / 1)}));
    ok(ok(stream.producer()).append(std::move(batch)));
  };
  append_dated(2100);
  clock.advance(30min);
  append_dated(1999);

  clock.advance(30min);
  ok(stream.apply_retention());
  EXPECT_EQ(read_bodies(stream), (Strings{"2100", "1999"}));
  clock.advance(1ns);
  ok(stream.apply_retention());
  EXPECT_EQ(read_bodies(stream), Strings{"1999"});
  clock.advance(30min);
  ok(stream.apply_retention());
  EXPECT_EQ(read_bodies(stream), Strings());
}

TEST_F(Retention, IdleStreamExpiresInTheBackgroundWithItsActiveSegment) {
  const Stream stream = create({.max_age = 1s}, Background::kOn);
  append_live(stream, 1, 5000);
  ASSERT_EQ(first_partition(stream).segments, 1U);
  ASSERT_GT(allocated_bytes(path), 1'000'000U);

  clock.advance(2s);
  EXPECT_TRUE(eventually([&] { return allocated_bytes(path) < 50'000; }));
  EXPECT_EQ(first_partition(stream).first_offset, 5000U);
  EXPECT_EQ(read_bodies(open_cold()), Strings());
  EXPECT_EQ(append(stream, {"next"}).partitions.at(0).first_offset, 5000U);
}

TEST_F(Retention, LimitsThatAreAlteredApplyWithoutReopening) {
  const Stream stream = create({}, Background::kOn);
  append(stream, {"old"});
  clock.advance(1h);
  append(stream, {"new"});
  ok(stream.alter({.max_age = 1min}));
  EXPECT_TRUE(eventually([&] { return read_bodies(stream) == Strings{"new"}; }));
}

TEST_F(Retention, SizeLimitThatIsSetLaterAppliesToTheSegmentBeingWritten) {
  constexpr std::uint64_t kMaxBytes = 256 << 10;
  const Stream stream = create({.durability = Durability::kWritten});
  append_live(stream, 40, 250);
  ok(stream.alter({.durability = Durability::kWritten, .max_bytes = kMaxBytes}));
  ok(stream.apply_retention());
  // The limit and two segments, each a quarter of it.
  EXPECT_LE(first_partition(stream).records * live_body(0).size(), kMaxBytes * 3 / 2);
}

TEST_F(Retention, SizeLimitCountsTheHeaderOfASegmentThatStaysWhole) {
  const Stream stream = create({});
  append_live(stream, 40, 250);
  ok(stream.compact());
  const std::uint64_t max_bytes = first_partition(stream).bytes - 1;
  ok(stream.alter({.max_bytes = max_bytes}));
  ok(stream.apply_retention());
  EXPECT_LE(first_partition(stream).bytes, max_bytes);
  EXPECT_GT(first_partition(stream).records, 0U);
}

TEST_F(RetentionDeathTest, EmptiedStreamKeepsItsNextOffsetAndProducersThroughKills) {
  constexpr std::uint64_t kNames = 10'000;
  const auto batch_with_id = [](std::uint64_t id) {
    Batch batch;
    ok(batch.add({.body = "record", .publishing_id = id, .token = id + 1}));
    return batch;
  };
  const auto fill_expire_and_die = [&] {
    const Stream stream = create({.max_age = 1h});
    std::vector<Producer> producers;
    for (std::uint64_t id = 0; id < kNames; ++id) {
      producers.push_back(ok(stream.producer({.name = std::to_string(id)})));
      ok(producers.back().append(batch_with_id(id), [](const Result<Receipt>& /*receipt*/) {}));
    }
    for (Producer& producer : producers) ok(producer.wait());
    clock.advance(2h);
    ok(stream.apply_retention());
    std::raise(SIGKILL);
  };
  const auto open_and_die = [&] {
    const Stream stream = ok(start().open(path));
    std::raise(SIGKILL);
  };
  ASSERT_EXIT(fill_expire_and_die(), testing::KilledBySignal(SIGKILL), "");
  for (int round = 0; round < 2; ++round) {
    ASSERT_EXIT(open_and_die(), testing::KilledBySignal(SIGKILL), "");
  }

  const Stream stream = ok(start().open(path));
  const StreamInfo info = ok(stream.info());
  EXPECT_EQ(info.partitions[0].records, 0U);
  for (const auto& file : files_in(path, ".log")) EXPECT_FALSE(read_file(file).contains("record"));
  EXPECT_EQ(info.producers.size(), kNames);
  EXPECT_TRUE(std::ranges::all_of(info.producers, [](const ProducerMark& mark) {
    return mark.name == std::to_string(mark.publishing_id) && mark.token == mark.publishing_id + 1;
  }));
  Producer producer = ok(stream.producer({.name = "77"}));
  EXPECT_EQ(ok(producer.append(batch_with_id(77))).duplicates(), 1U);
  EXPECT_EQ(ok(producer.append(batch_with_id(78))).partitions.at(0).first_offset, kNames);
}

TEST_F(Retention, FilesStayWithinTheSizeLimitAndTwoSegmentsAtFullSpeed) {
  constexpr std::uint64_t kSegmentBytes = 1 << 20;
  constexpr std::uint64_t kMaxBytes = 4 * kSegmentBytes;
  const Stream stream =
      create({.segment_bytes = kSegmentBytes, .max_bytes = kMaxBytes}, Background::kOn);
  std::filesystem::create_directory(path / "partition-0");
  auto appending = std::async(std::launch::async, [&] {
    Producer producer = ok(stream.producer());
    const std::string body(1000, 'x');
    for (int number = 0; number < 300; ++number) {
      Batch batch;
      while (batch.size() < 100) ok(batch.add({.body = body}, {live_tag(batch.size())}));
      ok(producer.append(std::move(batch), [](const Result<Receipt>& /*receipt*/) {}));
    }
    ok(producer.wait());
  });
  std::uint64_t peak_bytes = 0;
  do {
    // Files that were never there together must not be added up.
    const auto names = [&] {
      return std::set<std::filesystem::path>(
          std::filesystem::directory_iterator(path / "partition-0"), {});
    };
    const auto before = names();
    const std::uint64_t sampled_bytes = allocated_bytes(path);
    if (names() == before) peak_bytes = std::max(peak_bytes, sampled_bytes);
  } while (appending.wait_for(200us) != std::future_status::ready);
  appending.get();

  EXPECT_GT(peak_bytes, 0U);
  EXPECT_LE(peak_bytes, kMaxBytes + 2 * kSegmentBytes);
  const PartitionInfo info = first_partition(stream);
  EXPECT_EQ(info.next_offset, 30'000U);
  EXPECT_GE(info.bytes, kMaxBytes - 2 * kSegmentBytes) << "too much was removed";
}

TEST_F(Retention, MalformedLimitsAreRefusedByCreateAndAlter) {
  const Engine engine = start();
  const Stream stream = ok(engine.create(path, {.max_age = 1h}));
  const std::vector<std::pair<StreamConfig, std::string>> cases = {
      {{.max_age = 0s}, "maximum age"},
      {{.max_age = -1s}, "maximum age"},
      {{.max_age = std::chrono::nanoseconds::max()}, "maximum age"},
      {{.max_bytes = 0}, "maximum size"},
      {{.max_bytes = limits::kMinRetainedBytes - 1}, "maximum size"},
      {{.tombstone_grace = -1ns}, "tombstone grace"},
      {{.compression = static_cast<Compression>(3)}, "compression"}};
  for (const auto& [config, cause] : cases) {
    EXPECT_TRUE(error_of(engine.create(scratch / "new", config)).message.contains(cause)) << cause;
    EXPECT_TRUE(error_of(stream.alter(config)).message.contains(cause)) << cause;
  }
  EXPECT_FALSE(std::filesystem::exists(scratch / "new"));
  EXPECT_EQ(open_cold().config().max_age, 1h);
}

TEST_F(Trim, IsExactWithinARunAndPersistent) {
  {
    const Stream stream = create({.durability = Durability::kWritten, .segment_bytes = 64 << 10});
    append_live(stream, 20);
    const std::uint64_t segments = first_partition(stream).segments;
    ok(stream.trim(0, 617));
    ok(stream.trim(0, 5));  // Brings nothing back.
    EXPECT_LT(files_in(path, ".log").size(), segments);
    copy_as_if_killed(path, scratch / "crashed");
  }
  for (const Stream& stream : {open_cold(), ok(start().open(scratch / "crashed"))}) {
    const Replayed replayed = replay(stream, {.from = From::offset(600)});
    EXPECT_EQ(replayed.expired, (std::vector<Loss>{{0, 600, 617, 17}}));
    ASSERT_EQ(replayed.records.size(), 383U);
    EXPECT_EQ(replayed.records.front().body, live_body(617));
    EXPECT_EQ(replay(stream).expired, std::vector<Loss>());
    EXPECT_EQ(first_partition(stream).records, 383U);
  }
}

TEST_F(Trim, IsRefusedPastTheEndAndWithoutAWriter) {
  const Stream stream = create({});
  append(stream, {"a", "b"});
  EXPECT_EQ(code_of(stream.trim(0, 3)), ErrorCode::kInvalidArgument);
  EXPECT_EQ(code_of(stream.trim(1, 0)), ErrorCode::kInvalidArgument);
  EXPECT_EQ(code_of(open_cold().trim(0, 1)), ErrorCode::kReadOnly);
  EXPECT_EQ(code_of(open_cold().apply_retention()), ErrorCode::kReadOnly);
  EXPECT_EQ(code_of(open_cold().compact()), ErrorCode::kReadOnly);
  ok(stream.close());
  EXPECT_EQ(code_of(stream.trim(0, 1)), ErrorCode::kClosed);
  EXPECT_EQ(read_bodies(open_cold()), (Strings{"a", "b"}));
}

// Reads live traffic from offset 0 to the end. Throws unless each offset is either delivered or
// in a range that is said to have expired, and has.
void account_for_every_offset(const Stream& stream, const std::atomic<std::uint64_t>& trimmed_to,
                              std::chrono::microseconds pause) {
  Reader reader = ok(stream.reader({.from = From::offset(0)}));
  std::uint64_t next_offset = 0;
  for (Slice slice = ok(reader.next()); !slice.caught_up(); slice = ok(reader.next())) {
    if (slice.kind() == Slice::Kind::kExpired) {
      const std::uint64_t end_offset = slice.loss().end_offset;
      if (slice.loss() != Loss{0, next_offset, end_offset, end_offset - next_offset} ||
          end_offset > trimmed_to) {
        throw std::runtime_error("a wrong range expired at " + std::to_string(next_offset));
      }
      next_offset = end_offset;
    }
    for (const RecordView& record : slice) {
      if (record.offset() != next_offset || record.body() != live_body(next_offset)) {
        throw std::runtime_error("a wrong record came for " + std::to_string(next_offset));
      }
      ++next_offset;
    }
    if (slice.position().offset != next_offset) throw std::runtime_error("a position is wrong");
    std::this_thread::sleep_for(pause);
  }
}

TEST_F(Trim, ReadersBesideTrimsAndRewritesGoOnOrAreToldWhatExpired) {
  const EngineOptions uncached{.read_budget_bytes = 1, .cache_bytes = 1};
  const Stream stream =
      ok(start(Background::kOn, uncached)
             .create(path, {.durability = Durability::kWritten, .segment_bytes = 128 << 10}));
  const Stream follower = ok(start(Background::kOff, uncached).open(path, {.read_only = true}));
  std::atomic<std::uint64_t> trimmed_to = 0;
  std::vector<std::future<void>> readers;
  std::stop_source stop;
  for (const Stream* source : {&stream, &follower}) {
    for (const auto pause : {100us, 3000us}) {
      readers.push_back(std::async(std::launch::async, [&, source, pause] {
        do {
          account_for_every_offset(*source, trimmed_to, pause);
          std::this_thread::sleep_for(pause);
        } while (!stop.stop_requested());
      }));
    }
  }
  const auto churn = [&] {
    for (int round = 0; round < 8; ++round) {
      append_live(stream, round % 2 == 0 ? 30 : 4);
      ok(stream.trim(0, trimmed_to += 601));
      if (round % 4 != 0) ok(stream.compact());
    }
  };
  EXPECT_NO_THROW(churn());
  stop.request_stop();
  for (std::future<void>& reader : readers) EXPECT_NO_THROW(reader.get());
  EXPECT_EQ(stream.notices(), Strings());
}

}  // namespace
}  // namespace sluice::test
