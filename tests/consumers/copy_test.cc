// Exactly-once copies.
#include <map>

#include "tests/consumers/fixture.h"

namespace sluice::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAreArray;

class Copies : public Streams {
 protected:
  static CopyTotals copy(const Stream& source, const Stream& destination,
                         const CopyOptions& options = {}) {
    Copier copier = ok(Copier::start(source, destination, options));
    while (!ok(copier.next()).caught_up()) {
    }
    ok(copier.finish());
    return copier.totals();
  }
};

TEST_F(Copies, RouteAnewKeepEachKeysOrderAndResume) {
  const Stream source = create("s", {.partitions = 2});
  const Stream destination = create("d", {.partitions = 3, .durability = Durability::kWritten});
  append_numbers(source, 0, 100);
  EXPECT_EQ(copy(source, destination).stored, 100U);
  append_numbers(source, 100, 150);
  const CopyTotals again = copy(observe("s"), destination);
  EXPECT_EQ(again.stored, 50U);

  std::map<std::string, int> seen;
  for (const OwnedRecord& record : read_all(destination)) {
    const int number = std::stoi(record.body);
    EXPECT_EQ(number / 10, seen[*record.key]++);
    EXPECT_EQ(record.partition, ok(destination.route(*record.key)));
    EXPECT_THAT(record.tags, ElementsAre(number % 2 == 0 ? "even" : "odd"));
  }
  EXPECT_FALSE(fs::exists(scratch / "s/consumers"));
}

TEST_F(Copies, KeylessRecordsKeepAPartitionThatHasItsLike) {
  const Stream source = create("s", {.partitions = 2, .binding_keys = {"eu", "us"}});
  Batch batch;
  for (std::uint32_t number = 0; number < 40; ++number) {
    ok(batch.add({.body = std::to_string(number), .partition = number % 2}));
  }
  ok(ok(source.producer()).append(std::move(batch)));
  const auto first_partition_of = [&](const std::string& name, const StreamConfig& config) {
    const Stream destination = create(name, config);
    const bool spread = name == "spread";
    EXPECT_EQ(copy(source, destination, {.spread_keyless = spread}).stored, 40U);
    return read_bodies(destination, {.partitions = {0}});
  };
  EXPECT_EQ(first_partition_of("as-many", {.partitions = 2}),
            read_bodies(source, {.partitions = {0}}));
  EXPECT_EQ(first_partition_of("bound", {.partitions = 3, .binding_keys = {"us", "x", "eu"}}),
            read_bodies(source, {.partitions = {1}}));
  EXPECT_THAT(first_partition_of("spread", {.partitions = 3}).size(),
              AllOf(testing::Gt(0U), testing::Lt(40U)));
  EXPECT_THAT(error_of(ok(Copier::start(source, create("more", {.partitions = 3}))).next()).message,
              HasSubstr("spread_keyless"));

  const Stream unbound = create("unbound", {.partitions = 1, .binding_keys = {"eu"}});
  Copier copier = ok(Copier::start(source, unbound, {.reading = {.partitions = {1}}}));
  EXPECT_THAT(error_of(copier.next()).message, HasSubstr("from offset 0 to 19 of partition 1"));
}

TEST_F(Copies, ATransformEditsDropsAndStops) {
  const Stream source = create("s");
  const Stream destination = create("d");
  append_numbers(source, 0, 3);
  std::string body;
  const CopyOptions options{
      .transform = [&](const RecordView& record, Draft& draft) -> Result<bool> {
        if (record.body() == "4") return std::unexpected(Error{ErrorCode::kIo, "not this one"});
        draft.record.body = body = "#" + std::string(record.body());
        return record.body() != "1";
      }};
  copy(source, destination, options);
  append_numbers(source, 3, 6);
  {
    Copier copier = ok(Copier::start(source, destination, options));
    EXPECT_EQ(error_of(Copier::start(source, destination)).code, ErrorCode::kInUse);
    EXPECT_THAT(error_of(copier.next()).message,
                AllOf(HasSubstr("offset 4"), HasSubstr("not this one")));
    EXPECT_EQ(error_of(copier.next()).code, ErrorCode::kIo);
  }
  EXPECT_EQ(copy(source, destination).duplicates, 0U);
  EXPECT_THAT(read_bodies(destination), ElementsAre("#0", "#2", "3", "4", "5"));
}

TEST_F(Copies, AKeyThatTheTransformDropsIsDeletedAndANewKeyIsRefused) {
  const Stream source = create("s", {.compact = true});
  const Stream destination = create("d", {.compact = true, .tombstone_grace = 0s});
  append_numbers(source, 0, 15);
  const auto below_twelve = [](const RecordView& record, Draft&) -> Result<bool> {
    return record.offset() < 12;
  };
  copy(source, destination, {.transform = below_twelve});
  ok(destination.compact());
  EXPECT_EQ(read_bodies(destination), numbers(5, 12));

  const auto rekey = [](const RecordView&, Draft& draft) -> Result<bool> {
    draft.record.key = "other";
    return true;
  };
  Copier copier = ok(Copier::start(source, create("e", {.compact = true}), {.transform = rekey}));
  EXPECT_THAT(error_of(copier.next()).message, HasSubstr("keep its key"));
}

TEST_F(Copies, FillInAPartitionThatMissedItsShareOfABatch) {
  const Stream source = create("s");
  const Stream destination = create("d", {.partitions = 3});
  append_numbers(source, 0, 100);
  const auto all_but_one_partition = [&](const RecordView& record, Draft&) -> Result<bool> {
    return ok(destination.route(*record.key())) != ok(destination.route("0"));
  };
  const CopyTotals first = copy(source, destination, {.transform = all_but_one_partition});
  flip_bit(".copy", kFirstSlotPosition);
  flip_bit(".copy", kFirstSlotPosition + kSlotCopyBytes);
  EXPECT_EQ(error_of(Copier::start(source, destination, {.reading = {.from = From::next()}})).code,
            ErrorCode::kDamaged);
  EXPECT_EQ(copy(source, destination).duplicates, first.stored);
  EXPECT_THAT(read_bodies(destination), UnorderedElementsAreArray(numbers(0, 100)));
}

TEST_F(Copies, AFilterCanChangeOnlyUntilARecordIsCopied) {
  const Stream source = create("s");
  const Stream destination = create("d");
  append_numbers(source, 0, 4);
  copy(source, destination, {.reading = {.filter = {.any_tag = {"typo"}}}});
  copy(source, destination, {.reading = {.filter = {.any_tag = {"odd"}}}});
  EXPECT_THAT(error_of(Copier::start(source, destination)).message, HasSubstr("tag odd"));
  copy(source, destination, {.name = "rest", .reading = {.filter = {.any_tag = {"even"}}}});
  EXPECT_THAT(read_bodies(destination), ElementsAre("1", "3", "0", "2"));
}

TEST_F(Copies, ResumeQuietlyAfterWhatWasCopiedIsTrimmed) {
  const Stream source = create("s");
  const Stream destination = create("d");
  append_numbers(source, 0, 3);
  copy(source, destination);
  ok(source.trim(0, 3));
  append_numbers(source, 3, 5);
  EXPECT_EQ(ok(ok(Copier::start(source, destination)).next()).kind(), Slice::Kind::kRecords);
  EXPECT_EQ(read_bodies(destination), numbers(0, 5));
}

TEST_F(Copies, ARecreatedSourceIsANewOne) {
  const Stream destination = create("d");
  for (const int first : {0, 3}) {
    append_numbers(create("s"), first, first + 3);
    copy(observe("s"), destination);
    ok(engine.remove(scratch / "s"));
  }
  EXPECT_EQ(read_bodies(destination), numbers(0, 6));
  EXPECT_EQ(error_of(Copier::start(destination, destination)).code, ErrorCode::kInvalidArgument);
}

TEST_F(Copies, ASourceThatLostWhatWasCopiedIsRefused) {
  const Stream destination = create("d");
  const Stream source =
      take_back_records(engine, scratch, [&](const Stream& live) { copy(live, destination); });
  EXPECT_THAT(error_of(Copier::start(source, destination)).message, HasSubstr("no longer has"));
  append_numbers(source, 10, 20);
  EXPECT_THAT(error_of(Copier::start(source, destination)).message, HasSubstr("no longer has"));
}

}  // namespace
}  // namespace sluice::test
