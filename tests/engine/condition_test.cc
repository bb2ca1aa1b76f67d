#include <deque>

#include "tests/engine/fixture.h"
#include "tests/support/sanitized.h"

namespace sluice::test {
namespace {

Batch keyed_at(const std::string& key, std::optional<std::uint64_t> offset) {
  Batch batch = keyed(key);
  ok(batch.expect_key_at(key, offset));
  return batch;
}

class Conditions : public WithEngine {};

TEST_F(Conditions, AConflictStoresNothingTellsTheActualValueAndLetsTheProducerGoOn) {
  const Stream stream = create();
  Producer producer = ok(stream.producer({.stop_after_error = true}));
  ok(producer.append(keyed_at("a", std::nullopt)));

  Batch stale = batch_of({"x", "y"});
  ok(stale.expect_next_offset(1));
  ok(stale.expect_key_at("a", std::nullopt));
  const Error error = error_of(producer.append(std::move(stale)));
  EXPECT_EQ(error.code, ErrorCode::kConflict);
  EXPECT_EQ(error.conflict, (Conflict{1, 0}));
  EXPECT_TRUE(error.message.contains("'a' has its last record at offset 0")) << error.message;

  EXPECT_EQ(error_of(producer.append(keyed_at("b", 0))).conflict, (Conflict{0, std::nullopt}));
  ok(producer.append(keyed_at("a", 0)));
  EXPECT_EQ(read_bodies(stream), (Strings{"a", "a"}));
}

TEST_F(Conditions, CountBatchesInFlightAndShareTheirWrites) {
  const Stream stream = create();
  Producer producer = ok(stream.producer());
  ok(producer.append(keyed_at("a", std::nullopt)));
  std::deque<Result<Receipt>> outcomes;
  HeldWorker held(stream);
  for (const std::uint64_t expected : {0U, 0U, 2U, 3U}) {
    ok(producer.append(keyed_at("a", expected),
                       [&](Result<Receipt> each) { outcomes.push_back(std::move(each)); }));
  }
  held.release();
  ok(producer.wait());
  EXPECT_EQ(error_of(outcomes.at(1)).conflict, (Conflict{0, 2}));
  const std::vector<OwnedRecord> records = read_all(stream, {.from = From::offset(2)});
  ASSERT_EQ(records.size(), 3U);
  EXPECT_EQ(records.front().append_time, records.back().append_time) << "they are not in one run";
}

TEST_F(Conditions, FindKeysThatNoTableHolds) {
  engine = ok(Engine::start({.cpus = workers(1), .key_table_bytes = 0}));
  constexpr std::uint64_t kKeys = kSanitized ? 700 : 3000;
  const Stream stream = create({.durability = Durability::kWritten, .segment_bytes = 16 << 10});
  Producer producer = ok(stream.producer());
  for (std::uint64_t round = 0; round < 2; ++round) {
    for (std::uint64_t key = 0; key < kKeys; ++key) {
      ok(producer.append(
          keyed_at(std::to_string(key), round == 0 ? std::nullopt : std::optional(key)),
          [](const Result<Receipt>& receipt) { EXPECT_TRUE(receipt); }));
    }
  }
  EXPECT_EQ(error_of(producer.append(keyed_at("7", 7))).conflict, (Conflict{0, kKeys + 7}));
}

TEST_F(Conditions, SeeATombstoneButNotWhatWasTrimmedErasedOrCut) {
  const Stream stream = create();
  Producer producer = ok(stream.producer());
  const auto actual = [&](const std::string& key) {
    return error_of(producer.append(keyed_at(key, 99))).conflict.value().actual_offset;
  };
  for (const char* key : {"trimmed", "erased", "cut"}) ok(producer.append(keyed_at(key, {})));
  Batch deletion;
  ok(deletion.add({.key = "cut", .tombstone = true}));
  ok(producer.append(std::move(deletion)));
  EXPECT_EQ(actual("cut"), 3U);
  ok(stream.truncate(0, 3));
  EXPECT_EQ(actual("cut"), 2U);
  ok(stream.trim(0, 1));
  EXPECT_EQ(actual("trimmed"), std::nullopt);
  ok(stream.erase({.keys = {"erased"}}));
  EXPECT_EQ(actual("erased"), std::nullopt);
}

TEST_F(Conditions, AreNotGuessedWhereTheKeysLastRecordMayBeDamaged) {
  ok(ok(create().producer()).append(keyed("some aggregate")));
  damage_record(path, "some aggregate");
  const Stream stream = ok(engine.open(path));
  EXPECT_EQ(code_of(ok(stream.producer()).append(keyed_at("some aggregate", std::nullopt))),
            ErrorCode::kDamaged);
}

TEST_F(Conditions, OfAResendAreNotCheckedAgain) {
  Producer producer = ok(create().producer({.name = "p"}));
  const auto send = [&](std::uint64_t id) {
    Batch batch;
    ok(batch.add({.body = "x", .publishing_id = id}));
    ok(batch.expect_next_offset(0));
    return producer.append(std::move(batch));
  };
  EXPECT_EQ(ok(send(1)).stored(), 1U);
  EXPECT_EQ(ok(send(1)).duplicates(), 1U);
  EXPECT_EQ(code_of(send(2)), ErrorCode::kConflict);
  EXPECT_EQ(ok(producer.marks()).at(0).publishing_id, 1U);
}

TEST_F(Conditions, NeedOnePartitionAndHaveALimit) {
  const Stream stream = create({.partitions = 2});
  Producer producer = ok(stream.producer());
  Batch batch;
  ok(batch.expect_next_offset(0));
  EXPECT_EQ(code_of(producer.append(std::move(batch))), ErrorCode::kInvalidArgument);

  Batch keyless = batch_of({"x"});
  ok(keyless.expect_next_offset(0));
  ok(producer.prepare(keyless));
  EXPECT_EQ(code_of(producer.append(std::move(keyless))), ErrorCode::kInvalidArgument);

  Batch spread;
  for (const std::uint32_t partition : {0U, 1U}) ok(spread.add({.partition = partition}));
  for (std::size_t count = 0; count < limits::kMaxConditions; ++count)
    ok(spread.expect_next_offset(0));
  EXPECT_EQ(code_of(spread.expect_next_offset(0)), ErrorCode::kLimitExceeded);
  EXPECT_EQ(code_of(producer.append(std::move(spread))), ErrorCode::kInvalidArgument);
  EXPECT_TRUE(read_all(stream).empty());
}

}  // namespace
}  // namespace sluice::test
