// Which partition a record goes to, and whether it is stored or found to be a duplicate.
#include <algorithm>
#include <csignal>
#include <limits>
#include <set>

#include "engine/write/router.h"
#include "tests/engine/fixture.h"
#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

using Numbers = std::vector<std::uint64_t>;
using Receipts = WithEngine;
using Routing = WithEngine;
using NamedProducer = WithEngine;
using NamedProducerDeathTest = WithSteeredEngine;

Numbers records_per_partition(const Stream& stream) {
  Numbers counts;
  for (const PartitionInfo& info : ok(stream.info()).partitions) counts.push_back(info.records);
  return counts;
}

Batch batch_with(const std::vector<Record>& records) {
  Batch batch;
  for (const Record& record : records) ok(batch.add(record));
  return batch;
}

// Each body is its id, and each token is the id's complement.
Batch with_ids(const Numbers& ids) {
  Batch batch;
  for (const std::uint64_t id : ids) {
    ok(batch.add({.body = std::to_string(id), .publishing_id = id, .token = ~id}));
  }
  return batch;
}

TEST_F(Receipts, AccountForAllOfTheirConfirmTime) {
  const Stream stream = create();
  Producer producer = ok(stream.producer({.name = "p"}));
  const ConfirmTimes stored = ok(producer.append(with_ids({1}))).partitions.at(0).times;
  const ConfirmTimes duplicate = ok(producer.append(with_ids({1}))).partitions.at(0).times;

  EXPECT_GT(stored.write.count(), 0);
  EXPECT_EQ(duplicate.write.count(), 0);
  std::chrono::nanoseconds sum{};
  for (const ConfirmTimes& times : {stored, duplicate}) {
    sum += times.queue + times.encode + times.write + times.flush;
  }
  EXPECT_EQ(sum, ok(metrics(stream)).at(0).confirm_latency.sum);
}

TEST_F(NamedProducer, StoresOrDropsTogetherTheRecordsThatShareAnId) {
  Producer producer = ok(create().producer({.name = "p"}));
  const auto stored_of_pairs = [&](const Numbers& ids) {
    Batch batch;
    for (const std::uint64_t id : ids) {
      ok(batch.add({.publishing_id = id}));
      ok(batch.add({.publishing_id = id, .shares_id = true}));
    }
    return ok(producer.append(std::move(batch))).stored();
  };
  EXPECT_EQ(stored_of_pairs({0, 0, 1}), 4U);
  EXPECT_EQ(stored_of_pairs({1, 2, 1}), 2U);
  EXPECT_EQ(ok(producer.marks()).at(0).publishing_id, 2U);
}

TEST_F(NamedProducer, RefusesASharedIdThatWouldBeTakenForADuplicate) {
  Producer producer = ok(create({.partitions = 2}).producer({.name = "p"}));
  const Record sharer{.publishing_id = 5, .partition = 0, .shares_id = true};
  for (const auto& records :
       std::vector<std::vector<Record>>{{sharer},
                                        {{.publishing_id = 5, .partition = 1}, sharer},
                                        {{.publishing_id = 6, .partition = 0}, sharer}}) {
    EXPECT_EQ(code_of(producer.append(batch_with(records))), ErrorCode::kInvalidArgument);
  }
  EXPECT_TRUE(ok(producer.marks()).empty());
}

TEST_F(Routing, KeysGoWhereRabbitMqsClientsSendThem) {
  struct Vector {
    std::string_view key;
    std::uint32_t hash;
    std::uint32_t of_three;
    std::uint32_t of_four;
  };
  const Stream three = create({.partitions = 3});
  const Stream four = ok(engine.create(scratch / "four", {.partitions = 4}));
  Producer producer = ok(three.producer());
  for (const Vector& vector : std::vector<Vector>{{"a", 0x40c5855a, 1, 2},
                                                  {"42", 0xead13c0d, 0, 1},
                                                  {"foo", 0xcd56594e, 2, 2},
                                                  {"apac", 0x13b32566, 1, 2},
                                                  {"hello", 0x4ec83379, 0, 1},
                                                  {"user-42", 0xd09fb8df, 0, 3},
                                                  {"CASE-2026-00912", 0x4710c871, 1, 1},
                                                  {"заказ", 0x5090d801, 0, 1}}) {
    SCOPED_TRACE(vector.key);
    EXPECT_EQ(sluice::engine::routing_hash(vector.key), vector.hash);
    EXPECT_EQ(ok(three.route(vector.key)), vector.of_three);
    EXPECT_EQ(ok(four.route(vector.key)), vector.of_four);
    const Receipt receipt = ok(producer.append(batch_with({{.key = vector.key}})));
    EXPECT_EQ(receipt.partitions.at(0).partition, vector.of_three);
  }
}

TEST_F(Routing, BindingKeysNameThePartitionsAndAnyOtherKeyRefusesTheBatch) {
  ok(create({.binding_keys = {"emea", "apac", "amer"}}).close());
  const Stream stream = ok(engine.open(path));
  Producer producer = ok(stream.producer());
  ok(producer.append(batch_with({{.key = "amer"}, {.key = "emea"}, {.key = "amer"}})));
  EXPECT_EQ(ok(stream.route("apac")), 1U);
  EXPECT_EQ(code_of(stream.route("APAC")), ErrorCode::kInvalidArgument);

  const Error unbound = error_of(producer.append(batch_with({{.key = "apac"}, {.key = "mars"}})));
  EXPECT_EQ(unbound.code, ErrorCode::kInvalidArgument);
  EXPECT_TRUE(unbound.message.contains("'mars'")) << unbound.message;
  EXPECT_EQ(code_of(producer.append(batch_of({"no key"}))), ErrorCode::kInvalidArgument);
  EXPECT_EQ(records_per_partition(stream), (Numbers{1, 0, 2}));
}

TEST_F(Routing, ANamedPartitionOverridesTheKeyAndMustExist) {
  const Stream stream = create({.partitions = 3});
  Producer producer = ok(stream.producer());
  ok(producer.append(batch_with({{.key = "a"}, {.key = "a", .partition = 2}, {.key = "a"}})));
  EXPECT_EQ(code_of(producer.append(batch_with({{.partition = 0}, {.partition = 3}}))),
            ErrorCode::kInvalidArgument);
  EXPECT_EQ(records_per_partition(stream), (Numbers{0, 2, 1}));
}

TEST_F(Routing, KeylessBatchesTakeThePartitionsInTurn) {
  const Stream stream = create({.partitions = 4});
  for (const std::size_t size : {1, 1, 1, 1, 99, 99, 99, 99}) {
    EXPECT_EQ(append(stream, Strings(size, "x")).partitions.size(), 1U);
  }
  EXPECT_EQ(records_per_partition(stream), Numbers(4, 100));
}

TEST_F(Routing, ALargeKeylessBatchIsCutIntoTurns) {
  const Stream stream = create({.partitions = 4});
  EXPECT_EQ(append(stream, Strings(300, std::string(10'000, 'x'))).partitions.size(), 3U);
  append(stream, Strings(100, std::string(10'000, 'x')));
  EXPECT_EQ(records_per_partition(stream), Numbers(4, 100));
}

TEST_F(Routing, KeylessRecordsSpreadEvenlyWhateverTheBatchSizes) {
  const Stream stream = create({.partitions = 4, .durability = Durability::kWritten});
  // In plain turns, two partitions would get all the large ones.
  for (int round = 0; round < 40; ++round) {
    append(stream, Strings(99, "x"));
    append(stream, {"x"});
  }
  const auto [least, most] = std::ranges::minmax(records_per_partition(stream));
  EXPECT_LE(most - least, 2 * 99U);
}

TEST_F(Routing, RefusedBatchesDoNotSkewTheSpreadOfKeylessRecords) {
  const Engine tight = ok(Engine::start({.cpus = workers(1), .write_budget_bytes = 1}));
  const Stream stream = ok(tight.create(path, {.partitions = 2}));
  const Stream busy = ok(tight.create(scratch / "busy"));
  Producer producer = ok(stream.producer());
  Producer rival = ok(busy.producer());
  for (int round = 0; round < 4; ++round) {
    HeldWorker held(busy);
    ok(rival.try_append(batch_of({"spends the budget"}), {}));
    ASSERT_EQ(code_of(producer.try_append(batch_of({"x"}), {})), ErrorCode::kWouldBlock);
    held.release();
    ok(producer.append(batch_of({"x"})));
  }
  EXPECT_EQ(records_per_partition(stream), (Numbers{2, 2}));
}

TEST_F(Routing, AReaderTakesPartitionsInTurnHoweverLongOneIs) {
  constexpr std::uint32_t kPartitions = 12;
  const Stream stream = create({.partitions = kPartitions});
  Producer producer = ok(stream.producer());
  const std::string body(100'000, 'x');
  ok(producer.append(batch_with(std::vector<Record>(320, {.body = body, .partition = 0}))));
  for (std::uint32_t partition = 1; partition + 1 < kPartitions; ++partition) {
    ok(producer.append(batch_with({{.partition = partition}}), ConfirmCallback()));
  }
  ok(producer.wait());

  Reader reader = ok(stream.reader());
  std::set<std::uint32_t> served;
  for (std::uint32_t turn = 1; turn < kPartitions; ++turn) {
    served.insert(ok(reader.next()).partition());
  }
  EXPECT_EQ(served.size(), kPartitions - 1);

  // A partition that had run dry gets its turn before the long one ends.
  ok(producer.append(batch_with({{.partition = kPartitions - 1}})));
  Slice slice = ok(reader.next());
  for (; slice.partition() == 0; slice = ok(reader.next())) {
    ASSERT_FALSE(slice.caught_up());
    ASSERT_LT(slice.position().offset, 320U);
  }
  EXPECT_EQ(slice.partition(), kPartitions - 1);
}

TEST_F(NamedProducer, StoresOnlyRisingIdsAndNamesTheDuplicates) {
  const Stream stream = create();
  Producer producer = ok(stream.producer({.name = "relay"}));
  const Receipt receipt = ok(producer.append(with_ids({1, 2, 10, 2})));
  EXPECT_EQ(receipt.stored(), 3U);
  EXPECT_EQ(receipt.partitions.at(0).duplicates, Numbers{2});

  EXPECT_EQ(ok(producer.append(with_ids({10, 1}))).duplicates(), 2U);
  EXPECT_EQ(ok(producer.append(with_ids({10, 11, 11}))).partitions.at(0).first_offset, 3U);
  EXPECT_EQ(read_bodies(stream), (Strings{"1", "2", "10", "11"}));
  EXPECT_EQ(ok(producer.marks()).at(0).publishing_id, 11U);
  EXPECT_EQ(ok(producer.marks()).at(0).token, ~std::uint64_t{11});
}

TEST_F(NamedProducerDeathTest, ResendsWhatWasWrittenButNeverConfirmedWithoutADuplicate) {
  const auto die_instead_of_confirming_100 = [&] {
    Producer producer = ok(create({}).producer({.name = "relay"}));
    for (std::uint64_t id = 1; id < 100; ++id) ok(producer.append(with_ids({id})));
    ok(producer.append(with_ids({100}),
                       [](const Result<Receipt>& /*receipt*/) { std::raise(SIGKILL); }));
    ok(producer.wait());
  };
  ASSERT_EXIT(die_instead_of_confirming_100(), testing::KilledBySignal(SIGKILL), "");

  const Stream stream = ok(start().open(path));
  Producer producer = ok(stream.producer({.name = "relay"}));
  EXPECT_EQ(ok(producer.append(with_ids({100}))).partitions.at(0).duplicates, Numbers{100});
  EXPECT_EQ(ok(producer.append(with_ids({101}))).stored(), 1U);
  Strings once_each;
  for (int id = 1; id <= 101; ++id) once_each.push_back(std::to_string(id));
  EXPECT_EQ(read_bodies(stream), once_each);
}

TEST_F(NamedProducer, TellsIdZeroFromNoneAcrossARestart) {
  constexpr std::uint64_t kHighest = std::numeric_limits<std::uint64_t>::max();
  {
    Producer producer = ok(create().producer({.name = "relay"}));
    EXPECT_TRUE(ok(producer.marks()).empty());
    EXPECT_EQ(ok(producer.append(with_ids({0}))).stored(), 1U);
  }
  Producer producer = ok(ok(engine.open(path)).producer({.name = "relay"}));
  EXPECT_EQ(ok(producer.marks()).at(0).publishing_id, 0U);
  EXPECT_EQ(ok(producer.append(with_ids({0, kHighest, kHighest, 0}))).partitions.at(0).duplicates,
            (Numbers{0, kHighest, 0}));
}

TEST_F(NamedProducer, NeedsAnIdOnEveryRecordWhichOthersIgnore) {
  const Stream stream = create();
  Producer named = ok(stream.producer({.name = "relay"}));
  EXPECT_EQ(code_of(named.append(batch_with({{.publishing_id = 7}, {}}))),
            ErrorCode::kInvalidArgument);
  EXPECT_EQ(ok(named.append(with_ids({7}))).stored(), 1U);
  EXPECT_EQ(ok(ok(stream.producer({.name = "other"})).append(with_ids({7}))).stored(), 1U);
  EXPECT_EQ(ok(ok(stream.producer()).append(with_ids({7, 7}))).stored(), 2U);
}

TEST_F(NamedProducer, HasOneLiveHandleInEachStream) {
  const Stream stream = create();
  std::optional first = ok(stream.producer({.name = "relay"}));
  EXPECT_EQ(code_of(stream.producer({.name = "relay"})), ErrorCode::kInUse);
  EXPECT_TRUE(ok(engine.create(scratch / "other")).producer({.name = "relay"}));

  ok(first->append(with_ids({5}), ConfirmCallback()));
  first.reset();
  EXPECT_EQ(ok(ok(stream.producer({.name = "relay"})).marks()).at(0).publishing_id, 5U);
}

TEST_F(NamedProducer, HasADuplicateConfirmedOnlyAfterItsOriginal) {
  const Stream stream = create();
  Numbers stored;
  Producer producer = ok(stream.producer({.name = "relay"}));
  HeldWorker held(stream);
  for (int copy = 0; copy < 3; ++copy) {
    ok(producer.append(with_ids({1}),
                       [&](const Result<Receipt>& got) { stored.push_back(got->stored()); }));
  }
  held.release();
  ok(producer.wait());
  EXPECT_EQ(stored, (Numbers{1, 0, 0}));
}

TEST_F(NamedProducer, SendsARetriedKeylessRecordToThePartitionThatKnowsIt) {
  Numbers ids(1000);
  std::ranges::generate(ids, [next = std::uint64_t{0}]() mutable { return next++; });
  ok(ok(create({.partitions = 4}).producer({.name = "relay"}))
         .append(with_ids({ids.begin(), ids.begin() + 601})));

  const Stream stream = ok(engine.open(path));
  const Receipt again =
      ok(ok(stream.producer({.name = "relay"})).append(with_ids({ids.begin() + 2, ids.end()})));
  EXPECT_EQ(again.stored(), 399U);
  EXPECT_EQ(again.duplicates(), 599U);
  EXPECT_GT(std::ranges::min(records_per_partition(stream)), 200U);
}

TEST_F(NamedProducer, TenThousandNamesSurviveRollsAndARestart) {
  constexpr std::uint64_t kNames = 10'000;
  // Each name sends its own number as its id. Returns how many were stored.
  const auto send_all = [](const Stream& stream) {
    std::uint64_t stored = 0;
    std::vector<Producer> producers;
    for (std::uint64_t id = 0; id < kNames; ++id) {
      producers.push_back(ok(stream.producer({.name = std::to_string(id)})));
      ok(producers.back().append(with_ids({id}),
                                 [&](const Result<Receipt>& got) { stored += got->stored(); }));
    }
    producers.clear();
    return stored;
  };
  {
    const Stream stream = create({.segment_bytes = 100'000, .regroup = false});
    EXPECT_EQ(send_all(stream), kNames);
    for (int roll = 0; roll < 3; ++roll) append(stream, {std::string(100'000, 'x')});
    EXPECT_GT(ok(stream.info()).partitions[0].segments, 3U);
  }
  const std::vector<ProducerMark> marks =
      ok(ok(engine.open(path, {.read_only = true})).info()).producers;
  EXPECT_EQ(marks.size(), kNames);
  EXPECT_TRUE(std::ranges::is_sorted(marks, {}, &ProducerMark::name));
  EXPECT_TRUE(std::ranges::all_of(marks, [](const ProducerMark& mark) {
    return mark.name == std::to_string(mark.publishing_id) && mark.token == ~mark.publishing_id;
  }));
  EXPECT_EQ(send_all(ok(engine.open(path))), 0U);
}

}  // namespace
}  // namespace sluice::test
