// What is made ahead of appends, and what is finished behind them.
#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

class Rolls : public WithSteeredEngine {
 protected:
  static constexpr std::uint64_t kSegmentBytes = 1 << 20;

  bool has_spare() const { return !files_in(path, "next-log").empty(); }

  // Returns the stream's next offset.
  std::uint64_t append_until_there_is_a_spare(const Stream& stream) const {
    append_live(stream, 9, 500);
    EXPECT_EQ(first_partition(stream).segments, 1U);
    EXPECT_TRUE(eventually([&] { return has_spare(); }));
    return first_partition(stream).next_offset;
  }
};

TEST_F(Rolls, TheSegmentMadeAheadIsUsedAndTheOneBehindGetsItsIndex) {
  const Stream stream = create({.segment_bytes = kSegmentBytes, .regroup = false});
  append_until_there_is_a_spare(stream);
  append_live(stream, 2, 500);
  EXPECT_EQ(ok(metrics(stream)).at(0).segments_begun, 2U);
  EXPECT_FALSE(has_spare());
  ok(stream.close());

  EXPECT_EQ(files_in(path, ".idx").size(), 2U);
  EXPECT_TRUE(ok(open_cold().verify()).warnings.empty());
  EXPECT_EQ(read_all(open_cold()).size(), 11 * 500U);
}

TEST_F(Rolls, NothingMadeAheadOutlivesACloseOrAKill) {
  const Stream stream = create({.segment_bytes = kSegmentBytes, .regroup = false});
  const std::uint64_t records = append_until_there_is_a_spare(stream);
  const std::filesystem::path killed = scratch / "killed";
  copy_as_if_killed(path, killed);
  ok(stream.close());
  EXPECT_FALSE(has_spare());

  ASSERT_EQ(files_in(killed, "next-log").size(), 1U);
  const Stream recovered = ok(start().open(killed));
  EXPECT_EQ(read_all(recovered).size(), records);
  EXPECT_TRUE(files_in(killed, "next-log").empty());
}

TEST_F(Rolls, ZerosAheadOfASlowProducerAreNotRecordsAndGoAtTheClose) {
  const Stream stream = create({});
  append_live(stream, 300, 10);
  const std::filesystem::path killed = scratch / "killed";
  copy_as_if_killed(path, killed);
  ok(stream.close());
  EXPECT_LT(allocated_bytes(path), 3000 * 300U);

  for (const auto& directory : {path, killed}) {
    const Stream reopened = ok(start().open(directory));
    append_live(reopened, 1, 10);
    const std::vector<OwnedRecord> records = read_all(reopened);
    ASSERT_EQ(records.size(), 3010U);
    for (const OwnedRecord& record : records) ASSERT_EQ(record.body, live_body(record.offset));
  }
}

}  // namespace
}  // namespace sluice::test
