// Changing a setting never applies the one that it replaces.
#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

using std::chrono::days;
using std::chrono::minutes;

class Settings : public WithSteeredEngine {
 protected:
  // A stream whose records are all older than its limit, which nothing has applied yet.
  void SetUp() override {
    append_live(create({.segment_bytes = 30'000, .max_age = minutes(6)}), 10);
    clock.advance(days(1));
  }

  // The engine's one background thread has done all that was asked of it before this.
  void let_background_catch_up(const Engine& engine) {
    const Stream marker = ok(engine.create(scratch / "marker", {.max_age = minutes(1)}));
    append(marker, {"expires"});
    clock.advance(minutes(2));
    ok(marker.alter(marker.config()));
    ASSERT_TRUE(eventually([&] { return first_partition(marker).records == 0; }));
  }

  static void set_max_age(const Stream& stream, std::chrono::nanoseconds max_age) {
    StreamConfig config = stream.config();
    config.max_age = max_age;
    ok(stream.alter(config));
  }
};

TEST_F(Settings, ALimitThatIsReplacedRightAfterOpeningIsNeverApplied) {
  const Engine engine = start(Background::kOn);
  const Stream stream = ok(engine.open(path));
  set_max_age(stream, days(180));
  append_live(stream, 1);
  let_background_catch_up(engine);
  EXPECT_EQ(first_partition(stream).records, 550U);
}

TEST_F(Settings, HeldUpkeepWaitsForTheAlterAndThenAppliesTheNewLimit) {
  const Engine engine = start(Background::kOn);
  const Stream stream = ok(engine.open(path, {.hold_upkeep = true}));
  append_live(stream, 1);
  let_background_catch_up(engine);
  EXPECT_EQ(read_all(stream).size(), 550U);

  set_max_age(stream, std::chrono::hours(1));
  EXPECT_TRUE(eventually([&] { return read_all(stream).size() == 50; }));
}

TEST_F(Settings, ALimitIsAppliedToAStreamThatIsOnlyKeptOpen) {
  const Stream stream = ok(start(Background::kOn).open(path));
  EXPECT_TRUE(eventually([&] { return first_partition(stream).records == 0; }));
}

TEST_F(Settings, WouldRemoveCountsWhatALimitThenRemoves) {
  const Stream stream = ok(start().open(path));
  append_live(stream, 4);
  EXPECT_EQ(ok(open_cold().would_remove({.max_age = days(2)})), 0U);
  EXPECT_EQ(ok(open_cold().would_remove({.max_age = minutes(6)})), 500U);

  const StreamConfig small{.segment_bytes = 30'000, .max_bytes = 100'000};
  const std::uint64_t foretold = ok(stream.would_remove(small));
  EXPECT_GT(foretold, 0U);
  EXPECT_EQ(first_partition(stream).records, 700U);
  ok(stream.alter(small));
  ok(stream.apply_retention());
  EXPECT_EQ(first_partition(stream).records, 700 - foretold);
}

TEST_F(Settings, AWriterWaitsForOneThatOpenedTheStreamBriefly) {
  const Stream brief = ok(start().open(path, {.briefly = true}));
  const std::jthread closer([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    ok(brief.close());
  });
  const Stream lasting = ok(start().open(path));
  EXPECT_EQ(code_of(start().open(path, {.briefly = true})), ErrorCode::kInUse);
}

}  // namespace
}  // namespace sluice::test
