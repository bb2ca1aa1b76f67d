// Records that the host writes in place, and batches that its threads encode.
#include <array>
#include <atomic>
#include <stdexcept>

#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

using InPlace = WithEngine;
using Prepared = WithEngine;

// About 1.3 MB, which is enough for the caller to encode.
constexpr std::uint64_t kLargeBatchRecords = 6000;

auto writing(std::string_view text) {
  return [text](std::span<char> body) { return text.copy(body.data(), body.size()); };
}

Batch large_named_batch(std::uint64_t first_id) {
  Batch batch;
  for (std::uint64_t id = first_id; id < first_id + kLargeBatchRecords; ++id) {
    ok(batch.add({.body = live_body(id), .publishing_id = id}, {live_tag(id)}));
  }
  return batch;
}

void expect_live_records(const Stream& stream, std::uint64_t count) {
  const std::vector<OwnedRecord> records = read_all(stream);
  ASSERT_EQ(records.size(), count);
  for (const OwnedRecord& record : records) {
    ASSERT_EQ(record.body, live_body(record.offset));
    ASSERT_EQ(record.tags, Strings{live_tag(record.offset)});
    ASSERT_EQ(record.time, record.append_time);
  }
  EXPECT_TRUE(ok(stream.verify()).warnings.empty());
}

TEST_F(InPlace, StoresWhatAddWouldHave) {
  const Stream stream = create();
  const std::array<std::string_view, 2> tags = {"a", "b"};
  const std::array<Header, 1> headers = {{{"n", std::int64_t{7}}}};
  const Record record{.body = "ignored", .key = "k", .time = at_ns(5)};
  Batch copied;
  Batch in_place;
  for (const std::string& body : {std::string(), std::string("short"), std::string(70'000, 'x')}) {
    ok(copied.add({.body = body, .key = "k", .time = at_ns(5)}, tags, headers));
    ok(in_place.add_in_place(record, 100'000, writing(body), tags, headers));
  }
  EXPECT_EQ(in_place.size_bytes(), copied.size_bytes());
  ok(ok(stream.producer()).append(std::move(in_place)));

  const auto found = read_all(stream, {.filter = {.where = ok(Expression::compile("n = 7"))}});
  ASSERT_EQ(found.size(), 3U);
  EXPECT_EQ(found[0].body, "");
  EXPECT_EQ(found[1].body, "short");
  EXPECT_EQ(found[2].body, std::string(70'000, 'x'));
  EXPECT_EQ(found[2].key, "k");
  EXPECT_EQ(found[2].tags, (Strings{"a", "b"}));
  EXPECT_EQ(found[2].time, at_ns(5));
}

TEST_F(InPlace, AWriterThatGivesUpLeavesNoTrace) {
  const Stream stream = create();
  const std::array<std::string_view, 1> tags = {"lost"};
  Batch batch;
  ok(batch.add({.body = "before"}));
  const auto overrun = [](std::span<char> body) { return body.size() + 1; };
  const auto thrower = [](std::span<char>) -> std::size_t { throw std::runtime_error("no"); };
  EXPECT_EQ(code_of(batch.add_in_place({.key = "k"}, 9, overrun, tags)),
            ErrorCode::kInvalidArgument);
  EXPECT_THROW(std::ignore = batch.add_in_place({.key = "k"}, 9, thrower, tags),
               std::runtime_error);
  EXPECT_EQ(code_of(batch.add_in_place({}, SIZE_MAX, thrower)), ErrorCode::kLimitExceeded);
  ok(batch.add({.body = "after"}));
  ok(ok(stream.producer()).append(std::move(batch)));

  EXPECT_EQ(read_bodies(stream), (Strings{"before", "after"}));
  EXPECT_EQ(read_bodies(stream, {.filter = {.untagged = true}}).size(), 2U);
}

TEST_F(InPlace, TheStreamsLimitIsOnWhatWasWritten) {
  Batch batch;
  ok(batch.add_in_place({}, 5000, writing("small")));
  EXPECT_EQ(ok(ok(create({.max_record_bytes = 100}).producer()).append(std::move(batch))).stored(),
            1U);
}

TEST_F(Prepared, BatchesOfSeveralThreadsAreStoredInTheOrderOfTheirAppends) {
  const Stream stream = create({.segment_bytes = 3 << 20});
  Producer producer = ok(stream.producer());
  std::vector<Batch> batches(4);
  std::atomic<int> prepared = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(batches.size());
    for (std::size_t number = 0; number < batches.size(); ++number) {
      threads.emplace_back([&, number] {
        batches[number] = live_batch(number * kLargeBatchRecords, kLargeBatchRecords);
        if (producer.prepare(batches[number])) ++prepared;
      });
    }
  }
  EXPECT_EQ(prepared, 4);
  for (Batch& batch : batches) ok(producer.append(std::move(batch), ConfirmCallback()));
  ok(producer.wait());
  expect_live_records(stream, 4 * kLargeBatchRecords);
}

TEST_F(Prepared, ABatchMayStillChangeOrGoToAnotherStream) {
  const Stream other = ok(engine.create(scratch / "other", {.partitions = 3}));
  const Stream stream = create();
  Producer producer = ok(stream.producer());
  Batch batch = live_batch(0, kLargeBatchRecords);
  ok(producer.prepare(batch));
  ok(batch.add({.body = live_body(kLargeBatchRecords)}, {live_tag(kLargeBatchRecords)}));
  ok(producer.append(std::move(batch)));

  batch = live_batch(kLargeBatchRecords + 1, kLargeBatchRecords);
  ok(ok(other.producer()).prepare(batch));
  ok(producer.append(std::move(batch)));
  expect_live_records(stream, 2 * kLargeBatchRecords + 1);
}

TEST_F(Prepared, DuplicatesAreStillDropped) {
  const Stream stream = create();
  Producer producer = ok(stream.producer({.name = "p"}));
  Batch first = large_named_batch(0);
  Batch overlapping = large_named_batch(kLargeBatchRecords / 2);
  ok(producer.prepare(first));
  ok(producer.prepare(overlapping));
  ok(producer.append(std::move(first)));
  EXPECT_EQ(ok(producer.append(std::move(overlapping))).duplicates(), kLargeBatchRecords / 2);
  expect_live_records(stream, 3 * kLargeBatchRecords / 2);
}

TEST_F(Prepared, RecordsWithoutATimeAreFoundByThatOfTheirAppend) {
  const Stream stream = create();
  Producer producer = ok(stream.producer());
  Batch late = live_batch(kLargeBatchRecords, kLargeBatchRecords);
  ok(producer.prepare(late));
  ok(producer.append(live_batch(0, kLargeBatchRecords)));
  ok(producer.append(std::move(late)));

  const Time time = read_all(stream).back().time;
  EXPECT_EQ(read_all(stream, {.filter = {.since = time}}).size(), kLargeBatchRecords);
  EXPECT_EQ(read_all(stream, {.from = From::time(time)}).at(0).offset, kLargeBatchRecords);
}

TEST_F(Prepared, FailsAsTheAppendWould) {
  Batch batch = batch_of({std::string(101, 'x')});
  EXPECT_EQ(code_of(ok(create({.max_record_bytes = 100}).producer()).prepare(batch)),
            ErrorCode::kLimitExceeded);
  EXPECT_EQ(batch.size(), 1U);
}

}  // namespace
}  // namespace sluice::test
