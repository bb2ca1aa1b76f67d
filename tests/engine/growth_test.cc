// Costs that must not grow with the number of segments or partitions. Counted, never timed.
#include "engine/api/states.h"
#include "io/linux_disk.h"
#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

// Counts the names that are listed or looked up.
class CountingDisk final : public io::LinuxDisk {
 public:
  explicit CountingDisk(std::atomic<std::uint64_t>& names) : names_(names) {}

  io::Result<std::uint64_t> size_bytes(const std::string& path) override {
    ++names_;
    return LinuxDisk::size_bytes(path);
  }
  io::Result<std::vector<std::string>> list(const std::string& directory) override {
    auto listed = LinuxDisk::list(directory);
    if (listed) names_ += listed->size();
    return listed;
  }

 private:
  std::atomic<std::uint64_t>& names_;
};

// By every thread of this process, so far.
std::uint64_t bytes_read_by_calls() {
  std::string label;
  std::uint64_t bytes = 0;
  std::ifstream("/proc/self/io") >> label >> bytes;
  EXPECT_EQ(label, "rchar:");
  return bytes;
}

class Growth : public WithSteeredEngine {
 protected:
  std::uint64_t names_touched_by_ten_rolls(std::uint64_t segments) const {
    std::atomic<std::uint64_t> names = 0;
    const Engine engine = ok(engine::start_engine(std::make_unique<CountingDisk>(names), {}));
    const Stream stream =
        ok(engine.create(scratch / std::to_string(segments), {.durability = Durability::kWritten,
                                                              .segment_bytes = 4096,
                                                              .max_bytes = segments * 4096,
                                                              .regroup = false}));
    Producer producer = ok(stream.producer());
    const auto roll = [&](std::uint64_t times) {
      for (; times > 0; --times) ok(producer.append(batch_of({std::string(3000, 'x')})));
    };
    roll(segments);
    const std::uint64_t before = names;
    roll(10);
    const std::uint64_t touched = names - before;
    EXPECT_GT(first_partition(stream).first_offset, 0U);
    return touched;
  }

  std::uint64_t bytes_read_to_follow(std::uint32_t partitions) const {
    const std::filesystem::path directory = scratch / std::to_string(partitions);
    const Stream stream = ok(start().create(directory, {.partitions = partitions}));
    Producer producer = ok(stream.producer());
    Reader reader = ok(ok(start().open(directory, {.read_only = true})).reader());
    const auto pass_records = [&](int count) {
      for (; count > 0; --count) {
        Batch batch;
        ok(batch.add({.body = "news", .partition = 7}));
        ok(producer.append(std::move(batch)));
        while (ok(reader.next(kPatience)).empty()) {
        }
      }
    };
    ok(reader.next(std::chrono::milliseconds(1)));
    pass_records(5);
    const std::uint64_t before = bytes_read_by_calls();
    pass_records(50);
    return bytes_read_by_calls() - before;
  }

  // Producers take turns to store an id, and then to send it again.
  std::uint64_t bytes_read_to_resend(std::uint64_t turns) const {
    const Stream stream =
        ok(start().create(scratch / std::to_string(turns),
                          {.durability = Durability::kWritten, .segment_bytes = 8192}));
    std::vector<Producer> producers;
    for (char name = 'a'; name < 'i'; ++name) {
      producers.push_back(ok(stream.producer({.name = {name}})));
    }
    const auto send_all = [&] {
      std::uint64_t stored = 0;
      for (std::uint64_t id = 1; id <= turns; ++id) {
        for (Producer& producer : producers) {
          Batch batch;
          ok(batch.add({.body = "event", .publishing_id = id}));
          stored += ok(producer.append(std::move(batch))).stored();
        }
      }
      return stored;
    };
    EXPECT_EQ(send_all(), turns * producers.size());
    const std::uint64_t before = bytes_read_by_calls();
    EXPECT_EQ(send_all(), 0U);
    return bytes_read_by_calls() - before;
  }

  static Batch batch_for(std::uint32_t partition, int records) {
    Batch batch;
    for (int number = 0; number < records; ++number) {
      const std::string key = std::to_string(number % 5);
      ok(batch.add({.body = live_body(0), .key = key, .partition = partition}, {key}));
    }
    return batch;
  }
};

TEST_F(Growth, ARollUnderASizeLimitTouchesNoMoreFilesAmongManySegments) {
  EXPECT_LE(names_touched_by_ten_rolls(200), 2 * names_touched_by_ten_rolls(20));
}

TEST_F(Growth, AReaderInAnotherEngineReadsNoMoreAmongManyPartitions) {
  EXPECT_LE(bytes_read_to_follow(4000), 3 * bytes_read_to_follow(100));
}

TEST_F(Growth, CompactionKeepsUpWithAppendsFasterThanTheRewriteRate) {
  const Stream stream = ok(start(Background::kOn, {.rewrite_bytes_per_second = 1000})
                               .create(path, {.partitions = 4,
                                              .durability = Durability::kWritten,
                                              .segment_bytes = 50'000,
                                              .compact = true}));
  Producer producer = ok(stream.producer());
  for (std::uint32_t round = 0; round < 80; ++round) ok(producer.append(batch_for(round % 4, 150)));
  EXPECT_TRUE(eventually([&] {
    return std::ranges::all_of(ok(stream.info()).partitions,
                               [](const PartitionInfo& info) { return info.records <= 310; });
  }));
}

TEST_F(Growth, ABusyPartitionDoesNotStarveTheRewritesOfAHigherOne) {
  const Stream stream =
      ok(start(Background::kOn, {.rewrite_bytes_per_second = 50'000})
             .create(path,
                     {.partitions = 2, .durability = Durability::kWritten, .segment_bytes = 4096}));
  Producer producer = ok(stream.producer());
  const auto fill_segment = [&](std::uint32_t partition) {
    for (int run = 0; run < 4; ++run) ok(producer.append(batch_for(partition, 4)));
  };
  for (int count = 0; count < 3; ++count) fill_segment(0);
  for (int count = 0; count < 2; ++count) fill_segment(1);
  EXPECT_TRUE(eventually([&] {
    fill_segment(0);
    return !std::filesystem::exists(path / "partition-1" / "00000000000000000000.log");
  }));
}

TEST_F(Growth, AResendByManyProducersReadsEachPartOfTheLogAsOften) {
  EXPECT_LT(bytes_read_to_resend(200), 6 * bytes_read_to_resend(50));
}

}  // namespace
}  // namespace sluice::test
