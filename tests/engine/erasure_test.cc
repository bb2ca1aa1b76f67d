#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

constexpr std::string_view kSecret = "secret";

class Erasure : public WithSteeredEngine {
 protected:
  // Each tenth record is the customer's, whose key, tag, header and body all have the secret.
  static void fill(const Stream& stream, std::uint64_t count) {
    Producer producer = ok(stream.producer({.name = "p"}));
    for (std::uint64_t first = 0; first < count; first += 50) {
      Batch batch;
      for (std::uint64_t id = first; id < first + 50; ++id) {
        const std::string who = id % 10 == 9 ? std::string(kSecret) : std::to_string(id);
        ok(batch.add({.body = live_body(id) + who, .key = who, .publishing_id = id}, {"who:" + who},
                     {{"who", std::string_view(who)}}));
      }
      ok(producer.append(std::move(batch)));
    }
  }

  const Filter customer{.keys = {std::string(kSecret)}};
};

TEST_F(Erasure, LeavesNoByteInAnyFileAndKeepsEverythingElse) {
  const Stream stream = create({.partitions = 2, .segment_bytes = 64 << 10});
  fill(stream, 2000);
  ok(store_offset(stream, "c", 0, 300));
  std::vector<OwnedRecord> expected = read_all(stream);
  const StreamInfo before = ok(stream.info());
  EXPECT_EQ(ok(open_cold().erase(customer, {.dry_run = true})), 200U);
  ASSERT_TRUE(is_in_a_file(path, kSecret));

  EXPECT_EQ(ok(stream.erase(customer)), 200U);
  EXPECT_FALSE(is_in_a_file(path, kSecret));
  std::erase_if(expected, [](const OwnedRecord& record) { return record.key == kSecret; });
  EXPECT_EQ(read_all(stream), expected);
  EXPECT_EQ(read_all(open_cold()), expected);
  EXPECT_EQ(ok(stream.verify()).records, expected.size());
  EXPECT_EQ(
      ok(Consumer::join(stream, {.name = "c", .reading = {.partitions = {0}}})).next()->kind(),
      Slice::Kind::kRecords);

  fill(stream, 2000);
  EXPECT_EQ(read_all(stream), expected) << "a resend has brought records back";
  for (const PartitionInfo& partition : before.partitions) {
    EXPECT_EQ(ok(stream.offsets(partition.partition)).next, partition.next_offset);
  }
}

TEST_F(Erasure, ReachesTrimmedRecordsThatAFileStillHolds) {
  const Stream stream = create({});
  fill(stream, 50);
  append(stream, {"later"});
  ok(stream.trim(0, 50));
  ASSERT_TRUE(is_in_a_file(path, kSecret));
  EXPECT_EQ(ok(stream.erase(customer)), 0U);
  EXPECT_FALSE(is_in_a_file(path, kSecret));
  EXPECT_EQ(read_bodies(stream), Strings{"later"});
}

TEST_F(Erasure, RewritesOnlyTheSegmentsWithAMatch) {
  const Stream stream = create({.segment_bytes = 64 << 10, .regroup = false});
  fill(stream, 2000);
  const std::uint64_t stream_bytes = first_partition(stream).bytes;
  EXPECT_EQ(ok(stream.erase({.keys = {"1000"}})), 1U);
  EXPECT_LT(ok(metrics(stream)).at(0).rewritten_bytes, stream_bytes / 4);
}

TEST_F(Erasure, OfAKeysNewestRecordDoesNotBringBackAnOlderOne) {
  const Stream stream = create({.compact = true});
  Batch batch;
  ok(batch.add({.body = "old", .key = "k"}));
  ok(batch.add({.body = "new", .key = "k"}, {"bad"}));
  ok(ok(stream.producer()).append(std::move(batch)));
  EXPECT_EQ(ok(stream.erase({.any_tag = {"bad"}})), 1U);
  EXPECT_TRUE(ok(stream.newest("k")).empty());
}

TEST_F(Erasure, NeedsAFilterAndAWriterAndCanBeStopped) {
  const Stream stream = create({.segment_bytes = 64 << 10});
  fill(stream, 1000);
  EXPECT_EQ(code_of(stream.erase({})), ErrorCode::kInvalidArgument);
  EXPECT_EQ(code_of(open_cold().erase(customer)), ErrorCode::kReadOnly);
  EXPECT_EQ(code_of(stream.erase(customer, {.on_progress = [](std::uint64_t) { return false; }})),
            ErrorCode::kClosed);
  ok(stream.erase(customer));
  EXPECT_EQ(first_partition(stream).records, 900U);
}

TEST_F(Erasure, DoesNotClaimSuccessWhereAMatchIsDamaged) {
  fill(create({}), 50);
  damage_record(path, live_body(9));
  EXPECT_EQ(code_of(ok(start().open(path)).erase(customer)), ErrorCode::kDamaged);
}

TEST_F(Erasure, SoonReachesAReaderInAnotherProcessThatIsWithinTheSegment) {
  const Stream stream = create({.regroup = false});
  append_live(stream, 100, 200);
  fill(stream, 50);
  Reader reader = ok(open_cold().reader());
  ok(reader.next());
  ok(stream.erase(customer));
  clock.advance(std::chrono::seconds(1));
  EXPECT_EQ(std::ranges::count(replay(reader).records, std::optional(customer.keys[0]),
                               &OwnedRecord::key),
            0);
}

}  // namespace
}  // namespace sluice::test
