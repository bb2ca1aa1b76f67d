// A compaction of more keys than its memory holds.
#include <map>
#include <random>

#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

using Spill = WithSteeredEngine;

TEST_F(Spill, KeepsEachKeysNewestAndWritesThemOnce) {
  constexpr std::uint64_t kRecords = 30'000;
  // Room for about 500 of the 20,000 keys.
  const Stream stream = ok(start(Background::kOff, {.compaction_memory_bytes = 16 << 10})
                               .create(path, {.segment_bytes = 1 << 20, .compact = true}));
  Producer producer = ok(stream.producer());
  std::mt19937 random(1);
  std::map<std::string, std::uint64_t> newest;
  Batch batch;
  for (std::uint64_t offset = 0; offset < kRecords; ++offset) {
    // One key is a fifth of all, so that its bucket is far larger than the others.
    const std::string key = random() % 5 == 0 ? "hot" : std::to_string(random() % 40'000);
    newest[key] = offset;
    ok(batch.add({.body = live_body(offset), .key = key}));
    if (batch.size() == 1000) ok(producer.append(std::exchange(batch, {})));
  }

  EXPECT_EQ(ok(stream.compact()), kRecords - newest.size());
  std::map<std::string, std::uint64_t> kept;
  for (const OwnedRecord& record : read_all(stream)) {
    EXPECT_TRUE(kept.emplace(record.key.value(), record.offset).second);
    ASSERT_EQ(record.body, live_body(record.offset));
  }
  EXPECT_TRUE(kept == newest);
  const std::uint64_t written_bytes = ok(metrics(stream)).at(0).rewritten_bytes;
  EXPECT_GT(written_bytes, 200 * newest.size());
  EXPECT_LT(written_bytes, first_partition(stream).bytes * 3 / 2);
  EXPECT_TRUE(files_in(path, "spilled-keys").empty());
}

}  // namespace
}  // namespace sluice::test
