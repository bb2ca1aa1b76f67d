#include <iostream>

#include "tests/engine/fixture.h"
#include "tests/support/counted_new.h"
#include "tests/support/editor.h"

namespace sluice::test {
namespace {

class FailedAllocations : public testing::TestWithParam<std::uint64_t> {
 protected:
  ~FailedAllocations() override { refusal_period = 0; }
};

TEST_P(FailedAllocations, OnEngineThreadsFailOnlyTheWorkInHand) {
  is_spared_refusals = true;
  Dice dice(GetParam());
  const Scratch scratch;
  const StreamConfig config{.partitions = 2, .segment_bytes = 30'000, .compact = GetParam() == 0};
  EditCounts counts;
  Editor editor(dice, config, 40, scratch / "backup", counts);
  const Engine engine = ok(Engine::start({.cpus = workers(2),
                                          .regroup_delay = std::chrono::milliseconds(1),
                                          .scrub_interval = std::chrono::milliseconds(50)}));
  for (int life = 0; life < 3; ++life) {
    const Stream stream = ok(engine.open(scratch / "s", {.create_if_missing = config}));
    editor.check(stream, /*recovered=*/true);
    for (int step = 0; step < 100; ++step) {
      refusal_period = dice.between(20, 600);
      const Result<> done = editor.act();
      refusal_period = 0;
      // A flush that another partition has given up counts as failed.
      ASSERT_TRUE(done || done.error().code == ErrorCode::kNoResources ||
                  done.error().message.ends_with("state failed"))
          << done.error().message;
      if (editor.is_in_doubt() && dice.percent(70)) std::ignore = editor.act();
    }
    ASSERT_TRUE(eventually([&] { return !editor.is_in_doubt() || editor.act(); }));
    editor.check(stream, /*recovered=*/false);
    editor.detach();
  }
  std::cout << "measured: " << refusal_count << " allocations failed\n";
  EXPECT_GT(counts.repeats, 0U);
}

INSTANTIATE_TEST_SUITE_P(Seeded, FailedAllocations, testing::Range<std::uint64_t>(0, 4));

}  // namespace
}  // namespace sluice::test
