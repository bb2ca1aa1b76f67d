// A compaction of more keys than its memory holds.
#include <sys/resource.h>

#include <map>
#include <random>

#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

class Spill : public WithSteeredEngine {
 protected:
  static constexpr std::uint64_t kRecords = 30'000;

  // They have about 18,000 keys, and a key takes 30 bytes.
  Stream fill(std::size_t memory_bytes) {
    const Stream stream = ok(start(Background::kOff, {.compaction_memory_bytes = memory_bytes})
                                 .create(path, {.segment_bytes = 256 << 10, .compact = true}));
    Producer producer = ok(stream.producer());
    std::mt19937 random(1);
    Batch batch;
    for (std::uint64_t offset = 0; offset < kRecords; ++offset) {
      // One key is a fifth of all, so that its bucket is far larger than the others.
      const std::string key = random() % 5 == 0 ? "hot" : std::to_string(random() % 40'000);
      newest[key] = offset;
      ok(batch.add({.body = live_body(offset), .key = key}));
      if (batch.size() == 500) ok(producer.append(std::exchange(batch, {})));
    }
    return stream;
  }

  void expect_only_the_newest(const Stream& stream) const {
    std::map<std::string, std::uint64_t> kept;
    for (const OwnedRecord& record : read_all(stream)) {
      EXPECT_TRUE(kept.emplace(record.key.value(), record.offset).second);
      ASSERT_EQ(record.body, live_body(record.offset));
    }
    EXPECT_TRUE(kept == newest);
    EXPECT_TRUE(files_in(path, "spilled-keys").empty());
  }

  std::map<std::string, std::uint64_t> newest;
};

TEST_F(Spill, KeepsEachKeysNewestAndWritesThemOnce) {
  const Stream stream = fill(16 << 10);
  EXPECT_EQ(ok(stream.compact()), kRecords - newest.size());
  expect_only_the_newest(stream);
  const std::uint64_t written_bytes = ok(metrics(stream)).at(0).rewritten_bytes;
  EXPECT_GT(written_bytes, 200 * newest.size());
  EXPECT_LT(written_bytes, first_partition(stream).bytes * 3 / 2);
}

TEST_F(Spill, GivesWayToPassesIfItsFileCannotGrow) {
  const Stream stream = fill(256 << 10);
  rlimit before{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small{.rlim_cur = 512 << 10, .rlim_max = before.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small), 0);
  const Result<std::uint64_t> dropped = stream.compact();
  ::setrlimit(RLIMIT_FSIZE, &before);

  ok(dropped);
  expect_only_the_newest(stream);
}

}  // namespace
}  // namespace sluice::test
