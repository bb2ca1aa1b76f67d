// What the engine takes from its host: disk, reads, CPUs and descriptors. Counted, never timed.
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <random>

#include "io/cpu_set.h"
#include "io/process_limits.h"
#include "tests/engine/fixture.h"

namespace sluice::test {
namespace {

using Cost = WithEngine;
using CostOnBackend = OnEachBackend;

// By blocks too, since space that is set aside need not show in a size.
std::uint64_t disk_bytes(const std::filesystem::path& directory) {
  std::uint64_t total = 0;
  for (const auto& file : files_in(directory)) {
    struct stat status{};
    EXPECT_EQ(::stat(file.c_str(), &status), 0);
    total += std::max<std::uint64_t>(status.st_size, status.st_blocks * 512);
  }
  return total;
}

ReaderStats cost_of_reading(const Stream& stream, const ReaderOptions& options) {
  Reader reader = ok(stream.reader(options));
  while (!ok(reader.next()).caught_up()) {
  }
  return reader.stats();
}

TEST_F(Cost, TenThousandRecordsConfirmedOneByOneTakeUnderFiveMegabytes) {
  // Runs are packed alike in both modes, and this one spares the device 10,000 flushes.
  const Stream stream = create({.durability = Durability::kWritten});
  Producer producer = ok(stream.producer());
  const Strings bodies = {std::string(100, 'x')};
  for (int number = 0; number < 10'000; ++number) ok(producer.append(batch_of(bodies)));
  ok(stream.close());
  RecordProperty("disk_bytes", std::to_string(disk_bytes(path)));
  EXPECT_LT(disk_bytes(path), 5'000'000U);
  EXPECT_EQ(cost_of_reading(ok(engine.open(path)), {}).records_matched, 10'000U);
}

TEST_F(Cost, ATimeSeekOpensFewOfManySegments) {
  constexpr std::int64_t kSegments = 128;
  const Stream stream =
      create({.durability = Durability::kWritten, .segment_bytes = 4096, .regroup = false});
  Producer producer = ok(stream.producer());
  for (std::int64_t number = 0; number < kSegments; ++number) {
    Batch batch;
    // One record is dated ahead of the nine after it.
    ok(batch.add({.body = std::string(3000, 'x'), .time = at_ns(number == 100 ? 110 : number)}));
    ok(producer.append(std::move(batch)));
  }
  ok(stream.close());
  const auto cold = [&] { return ok(engine.open(path, {.read_only = true})); };
  ASSERT_EQ(ok(cold().info()).partitions.at(0).segments, kSegments);
  Reader by_offset = ok(cold().reader({.from = From::offset(120)}));
  const Time appended = ok(by_offset.next()).records().front().append_time();

  for (const auto& [options, offset] : std::vector<std::pair<ReaderOptions, std::uint64_t>>{
           {{.from = From::time(at_ns(105))}, 100},
           {{.from = From::time(at_ns(110))}, 100},
           {{.from = From::time(at_ns(111))}, 111},
           {{.from = From::append_time(appended)}, 120},
           {{.filter = {.since = at_ns(127)}}, 127}}) {
    Reader reader = ok(cold().reader(options));
    Slice slice = ok(reader.next());
    while (slice.kind() == Slice::Kind::kProgress) slice = ok(reader.next());
    EXPECT_EQ(slice.records().front().offset(), offset);
    EXPECT_LT(reader.stats().bytes_read, 20U * 4096) << offset;
  }
}

// About 8 MB in batches of 1 MB, where record n has the time n. Returns how many have the tag "0".
std::uint64_t append_mixed_tags(const Stream& stream, std::size_t body_bytes,
                                std::uint64_t values) {
  std::mt19937_64 random(values);
  Producer producer = ok(stream.producer());
  const std::string body(body_bytes, 'x');
  std::uint64_t matching = 0;
  std::int64_t number = 0;
  for (int batches = 0; batches < 8; ++batches) {
    Batch batch;
    for (; batch.size_bytes() < 1'000'000; ++number) {
      const std::uint64_t value = number == 1234 ? 0 : random() % values;
      matching += value == 0 ? 1 : 0;
      ok(batch.add({.body = body, .time = at_ns(number)}, {std::to_string(value)}));
    }
    ok(producer.append(std::move(batch)));
  }
  return matching;
}

TEST_F(Cost, AFilteredReplayReadsTheMatchingShareAndAtMostFourPointsMore) {
  for (const std::size_t body_bytes : {100, 1024}) {
    for (const std::uint64_t values : {3, 100, 1'000'000}) {
      const std::string name = std::to_string(body_bytes) + "B_" + std::to_string(values);
      SCOPED_TRACE(name);
      const std::uint64_t matching = append_mixed_tags(create(), body_bytes, values);
      const Stream stream = ok(engine.open(path, {.read_only = true}));
      const ReaderStats stats = cost_of_reading(stream, {.filter = {.any_tag = {"0"}}});
      const PartitionInfo whole = ok(stream.info()).partitions[0];
      const double read = static_cast<double>(stats.bytes_read) / static_cast<double>(whole.bytes);
      const double share = static_cast<double>(matching) / static_cast<double>(whole.records);
      RecordProperty("points_over_" + name, std::to_string(100 * (read - share)));
      EXPECT_EQ(stats.records_matched, matching);
      EXPECT_GE(stats.bytes_read, matching * body_bytes);
      EXPECT_LE(read, share + 0.04);
      EXPECT_LE(stats.bloom_false_positives, 3U);
      EXPECT_EQ(stats.chunks, cost_of_reading(stream, {}).chunks_read);
      ok(engine.remove(path));
    }
  }
}

TEST_F(Cost, SeeksAndTimeRangesReadLittleMoreThanTheyReturn) {
  const std::uint64_t records = append_mixed_tags(create(), 1024, 1);
  const Stream stream = ok(engine.open(path, {.read_only = true}));
  const auto last_ten = static_cast<std::int64_t>(records - 10);
  for (const ReaderOptions& options :
       {ReaderOptions{.from = From::offset(last_ten)},
        ReaderOptions{.from = From::time(at_ns(last_ten))},
        ReaderOptions{.filter = {.since = at_ns(4000), .until = at_ns(4010)}}}) {
    const ReaderStats stats = cost_of_reading(stream, options);
    EXPECT_EQ(stats.records_matched, 10U);
    EXPECT_LE(stats.chunks_read, 3U);
    EXPECT_LT(stats.bytes_read, 150'000U);
  }
}

TEST_P(CostOnBackend, FollowingLiveAppendsReadsNothing) {
  const Stream stream = ok(start().create(path, {.partitions = 2}));
  append(stream, {"opens", "each segment"});
  Reader reader = ok(stream.reader());
  ASSERT_EQ(replay(reader).records.size(), 2U);
  const std::uint64_t for_history = reader.stats().bytes_read;
  for (int round = 0; round < 20; ++round) {
    append(stream, Strings(4, std::string(20'000, 'x')));
    ASSERT_EQ(replay(reader).records.size(), 4U);
  }
  EXPECT_GT(for_history, 0U);
  EXPECT_EQ(reader.stats().bytes_read, for_history);
}

TEST_P(CostOnBackend, FollowingLiveAppendsReadsNothingAcrossRolls) {
  const Stream stream =
      ok(start().create(path, {.partitions = 2, .segment_bytes = 100'000, .regroup = false}));
  Reader reader = ok(stream.reader({.from = From::next()}));
  const std::uint64_t bytes_to_start = reader.stats().bytes_read;
  for (int round = 0; round < 40; ++round) {
    append(stream, Strings(4, std::string(4000, 'x')));
    ASSERT_EQ(replay(reader).records.size(), 4U);
  }
  EXPECT_GT(ok(stream.info()).partitions[0].segments, 2U);
  EXPECT_EQ(reader.stats().bytes_read, bytes_to_start);
}

// The state and the context switches of each of the engines' threads.
Strings activity() {
  Strings lines;
  for (const auto& thread : threads_named("sluice-")) {
    std::ifstream status(thread / "status");
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with("State:") || line.contains("ctxt_switches:")) lines.push_back(line);
    }
  }
  return lines;
}

TEST_F(Cost, AnIdleEngineSleepsWithoutEverWaking) {
  const Engine posix = ok(Engine::start({.cpus = workers(2), .io_backend = IoBackend::kPosix}));
  const Stream synced = create({.partitions = 2});
  const Stream written = ok(posix.create(scratch / "other", {.durability = Durability::kWritten}));
  std::vector<Reader> followers;
  for (const Stream& stream : {synced, written, ok(engine.open(path, {.read_only = true}))}) {
    followers.push_back(ok(stream.reader()));
    EXPECT_TRUE(ok(followers.back().try_next()).caught_up());
  }
  append(synced, {"a", "b"});
  append(written, {"c"});

  // The last flush may come at any time, but then there must be a second with no wake-up at all.
  Strings last;
  const auto sleeping = [&] { return std::ranges::count(last, "State:\tS (sleeping)"); };
  int quiet_samples = 0;
  EXPECT_TRUE(eventually([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    const Strings before = std::exchange(last, activity());
    // One that waits for a CPU or the disk does not change either.
    quiet_samples = before == last && 3 * sleeping() == std::ssize(last) ? quiet_samples + 1 : 0;
    return quiet_samples > 10;
  }));
  EXPECT_GE(sleeping(), 4);
}

std::vector<int> affinity_of(pid_t thread) {
  io::CpuSet mask;
  EXPECT_EQ(::sched_getaffinity(thread, mask.size_bytes(), mask.data()), 0);
  return mask.cpus();
}

TEST(Pinning, GivesEachCpuOneWorkerAndLeavesTheHostsThreadAlone) {
  const std::vector<int> allowed = affinity_of(0);
  for (const std::vector<int>& asked : {std::vector<int>(), std::vector{allowed.back()}}) {
    ASSERT_TRUE(eventually([] { return threads_named("sluice-").empty(); }));
    const Engine engine = ok(Engine::start({.cpus = asked}));
    std::vector<int> pinned;
    for (const auto& thread : threads_named("sluice-worker")) {
      const std::vector<int> cpus = affinity_of(std::stoi(thread.filename()));
      ASSERT_EQ(cpus.size(), 1U);
      pinned.push_back(cpus[0]);
    }
    std::ranges::sort(pinned);
    if (asked.empty()) {
      EXPECT_EQ(pinned.size(), std::min(allowed.size(), io::cpu_quota().value_or(allowed.size())));
      EXPECT_TRUE(std::ranges::includes(allowed, pinned));
    } else {
      EXPECT_EQ(pinned, asked);
    }
    EXPECT_EQ(engine.info().cpus, pinned);
    EXPECT_EQ(affinity_of(0), allowed);
  }
}

class DescriptorLimit {
 public:
  explicit DescriptorLimit(rlim_t count) {
    EXPECT_EQ(::getrlimit(RLIMIT_NOFILE, &before_), 0);
    const rlimit lower{count, before_.rlim_max};
    EXPECT_EQ(::setrlimit(RLIMIT_NOFILE, &lower), 0);
  }
  DescriptorLimit(const DescriptorLimit&) = delete;
  DescriptorLimit& operator=(const DescriptorLimit&) = delete;
  ~DescriptorLimit() { ::setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

TEST_P(CostOnBackend, PartitionsMayOutnumberDescriptors) {
  constexpr std::uint32_t kPartitions = 100;
  const DescriptorLimit limit(80);
  const Engine engine = start({.cpus = workers(2)});
  Strings expected;
  for (std::uint32_t partition = 0; partition < kPartitions; ++partition) {
    expected.insert(expected.end(), {"first", "second", "third"});
  }
  {
    const Stream stream = ok(engine.create(path, {.partitions = kPartitions}));
    Producer producer = ok(stream.producer());
    const auto one_each = [](std::string_view body) {
      Batch batch;
      for (std::uint32_t partition = 0; partition < kPartitions; ++partition) {
        ok(batch.add({.body = body, .partition = partition}));
      }
      return batch;
    };
    ok(producer.append(one_each("first")));
    ok(producer.append(one_each("second"), ConfirmCallback()));
    ok(producer.append(one_each("third")));
    EXPECT_EQ(read_bodies(stream), expected);
    ok(stream.close());
  }
  EXPECT_EQ(read_bodies(ok(engine.open(path))), expected);
  EXPECT_LT(disk_bytes(path), kPartitions * 100'000U);
}

INSTANTIATE_TEST_SUITE_P(, CostOnBackend, OnEachBackend::backends(), OnEachBackend::name);

}  // namespace
}  // namespace sluice::test
