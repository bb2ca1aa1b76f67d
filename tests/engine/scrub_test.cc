#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

class Scrub : public WithEngine {
 protected:
  static Engine scrubbing(std::uint64_t bytes_per_second) {
    return ok(Engine::start({.cpus = workers(1),
                             .scrub_bytes_per_second = bytes_per_second,
                             .scrub_interval = std::chrono::milliseconds(5)}));
  }
  static PartitionMetrics figures(const Stream& stream) { return ok(metrics(stream)).at(0); }
};

TEST_F(Scrub, ReportsDamageThatNoReaderHasMetUntilItIsGone) {
  engine = scrubbing(1 << 30);
  const Stream stream = create({.segment_bytes = 16 << 10, .regroup = false});
  const Reader follower = ok(stream.reader());  // So the writes are kept in memory too.
  append_live(stream, 100, 1);
  ASSERT_TRUE(eventually([&] { return figures(stream).scrubbed_bytes > 100'000; }));
  EXPECT_EQ(stream.notices(), Strings{});

  damage_record(path, live_body(7));
  ASSERT_TRUE(eventually([&] { return !stream.notices().empty(); }));
  EXPECT_TRUE(stream.notices().at(0).contains("offsets 7 to 7")) << stream.notices().at(0);
  EXPECT_EQ(figures(stream).damaged_records, 1U);
  EXPECT_EQ(figures(stream).records_out, 0U);

  ok(stream.trim(0, 8));
  EXPECT_TRUE(eventually([&] { return figures(stream).damaged_records == 0; }));
}

TEST_F(Scrub, KeepsToItsRate) {
  append_live(create({.regroup = false}), 20, 1000);
  const auto start = std::chrono::steady_clock::now();
  const Stream stream = ok(scrubbing(2 << 20).open(path, {.read_only = true, .scrub = true}));
  ASSERT_TRUE(eventually([&] { return figures(stream).scrubbed_bytes > (2 << 20); }));
  // A slow machine only takes longer.
  EXPECT_GT(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(700));
}

}  // namespace
}  // namespace sluice::test
