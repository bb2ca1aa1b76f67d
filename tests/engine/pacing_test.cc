// How much a reader may have at the device while the engine appends.
#include "engine/base/read_pacer.h"
#include "tests/engine/upkeep_fixture.h"
#include "tests/support/real_runtime.h"

namespace sluice::test {
namespace {

using std::chrono::microseconds;

class Pacer : public testing::Test, public RealRuntime {
 protected:
  ~Pacer() override { stop_threads(); }
  io::Uptime uptime() override { return clock.uptime(); }

  void confirm(int runs, microseconds each) {
    for (; runs > 0; --runs) {
      const io::Duration submitted = clock.uptime().elapsed;
      clock.advance(each);
      pacer.note_confirm(submitted);
    }
  }

  SteeredClock clock;
  engine::ReadPacer pacer{*this};
};

TEST_F(Pacer, LimitsReadsOnlyWhileRunsAreConfirmed) {
  EXPECT_FALSE(pacer.limit_bytes());
  confirm(1, microseconds(200));
  EXPECT_TRUE(pacer.limit_bytes());
  clock.advance(std::chrono::seconds(1));
  EXPECT_FALSE(pacer.limit_bytes());
}

TEST_F(Pacer, GivesWayToSlowConfirmsButNeverStopsAReader) {
  confirm(1000, microseconds(200));
  EXPECT_EQ(pacer.limit_bytes(), 8U << 20);
  confirm(1, microseconds(900));
  EXPECT_EQ(pacer.limit_bytes(), 4U << 20);
  confirm(50, microseconds(900));
  EXPECT_EQ(pacer.limit_bytes(), 512U << 10);
}

TEST_F(Pacer, TakesADriveThatStaysSlowForNormal) {
  confirm(10, microseconds(200));
  confirm(2000, microseconds(900));
  EXPECT_EQ(pacer.limit_bytes(), 8U << 20);
}

using PacedReads = WithSteeredEngine;

// The steered clock stands still, so the engine has always just appended.
TEST_F(PacedReads, ReturnEveryRecordAndMayBeAbandoned) {
  append_live(create({.regroup = false}), 3, 15'000);
  const Stream stream = ok(start().open(path));
  append_live(stream, 1, 1);
  ok(ok(stream.reader()).try_next());

  const std::vector<OwnedRecord> records = read_all(stream);
  ASSERT_EQ(records.size(), 45'001U);
  for (const OwnedRecord& record : records) ASSERT_EQ(record.body, live_body(record.offset));
}

}  // namespace
}  // namespace sluice::test
