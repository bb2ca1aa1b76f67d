// The Editor of the crash simulation, on real files and threads, and with runs large enough to be
// grouped.
#include "tests/engine/fixture.h"
#include "tests/support/editor.h"
#include "tests/support/sanitized.h"

namespace sluice::test {
namespace {

class Edits : public testing::TestWithParam<std::uint64_t> {};

TEST_P(Edits, AgreeWithAModel) {
  const std::uint64_t seed = GetParam();
  Dice dice(seed);
  const Scratch scratch;
  const StreamConfig config{
      .partitions = seed % 2 == 0 ? 1U : 3U,
      .segment_bytes = dice.pick<std::uint64_t>({100'000, 2'000'000}),
      .compression = dice.pick({Compression::kNone, Compression::kLz4, Compression::kZstd}),
      .compact = seed % 3 == 0,
      .first_offset = dice.pick<std::uint64_t>({0, 1ULL << 40})};
  EditCounts counts;
  Editor editor(dice, config, seed < 4 && !kSanitized ? 1500 : 100, scratch / "backup", counts);
  for (int life = 0; life < 3; ++life) {
    const Engine engine =
        ok(Engine::start({.cpus = workers(2),
                          .cache_bytes = dice.pick<std::size_t>({0, 32 << 20}),
                          .regroup_delay = std::chrono::milliseconds(1),
                          .key_table_bytes = dice.pick<std::size_t>({0, 1 << 20})}));
    const Stream stream = ok(engine.open(scratch / "s", {.create_if_missing = config}));
    editor.check(stream, /*recovered=*/true);
    const Stream observer = ok(engine.open(scratch / "s", {.read_only = true}));
    editor.attach(stream, life == 1 ? observer : stream);
    for (int step = 0; step < 50; ++step) ok(editor.act());
    editor.check(stream, /*recovered=*/false);
    editor.detach();
    editor.check_backup(engine, scratch / ("restored" + std::to_string(life)));
  }
  EXPECT_GT(std::min({counts.conflicts, counts.truncations, counts.records_erased}), 0U);
}

INSTANTIATE_TEST_SUITE_P(Seeded, Edits, testing::Range<std::uint64_t>(0, 8));

}  // namespace
}  // namespace sluice::test
