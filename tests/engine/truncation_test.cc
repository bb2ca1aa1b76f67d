#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

// The record at an offset has that plus 100 for its id.
Receipt append_named(Producer& producer, std::uint64_t first_offset, std::uint64_t end_offset) {
  Batch batch;
  for (std::uint64_t offset = first_offset; offset < end_offset; ++offset) {
    ok(batch.add({.body = live_body(offset), .publishing_id = offset + 100}, {live_tag(offset)}));
  }
  return ok(producer.append(std::move(batch)));
}

class Truncation : public WithSteeredEngine {};

TEST_F(Truncation, OfARegroupedSegmentTakesBackItsIdsAndIndex) {
  const Stream stream = create({.segment_bytes = 1 << 20});
  Producer producer = ok(stream.producer({.name = "p"}));
  for (std::uint64_t offset = 0; offset < 12'000; offset += 100)
    append_named(producer, offset, offset + 100);
  ok(stream.compact());
  ok(stream.truncate(0, 5555));

  EXPECT_FALSE(is_in_a_file(path, live_body(5555)));
  EXPECT_EQ(ok(producer.marks()).at(0).publishing_id, 5654U);
  EXPECT_EQ(first_partition(open_cold()).records, 5555U);
  EXPECT_LT(share_read_for_one_tag(), 0.1);
  EXPECT_EQ(ok(stream.verify()).records, 5555U);

  const Receipt resent = append_named(producer, 5500, 5600);
  EXPECT_EQ(resent.duplicates(), 55U);
  EXPECT_EQ(resent.stored(), 45U);
  EXPECT_EQ(resent.partitions.at(0).first_offset, 5555U);
}

TEST_F(Truncation, RewindsThoseWhoWerePastItEvenOnceTheOffsetsAreFilledAgain) {
  const Stream stream = create({});
  append(stream, {"a", "b", "c"});
  Reader reader = ok(open_cold().reader());
  ASSERT_EQ(replay(reader).records.size(), 3U);
  ok(store_offset(stream, "past", 0, 3));
  ok(store_offset(stream, "at the cut", 0, 1));

  ok(stream.truncate(0, 1));
  append(stream, {"B", "C", "D"});
  const Loss loss{0, 1, 3, 2};
  Replayed replayed;
  ASSERT_TRUE(eventually([&] { return !(replayed = replay(reader)).rewound.empty(); }));
  EXPECT_EQ(replayed.rewound, std::vector{loss});

  Consumer past = ok(Consumer::join(stream, {.name = "past"}));
  const Slice news = ok(past.next());
  EXPECT_EQ(news.kind(), Slice::Kind::kRewound);
  EXPECT_EQ(news.loss(), loss);
  EXPECT_EQ(ok(past.next()).begin()->body(), "B");
  EXPECT_EQ(ok(ok(Consumer::join(stream, {.name = "at the cut"})).next()).begin()->body(), "B");
}

TEST_F(Truncation, ComesAfterTheBatchesThatWereAccepted) {
  const Stream stream = create({});
  Producer producer = ok(stream.producer());
  for (std::uint64_t offset = 0; offset < 1000; offset += 10) {
    ok(producer.append(live_batch(offset, 10),
                       [](const Result<Receipt>& each) { EXPECT_TRUE(each); }));
  }
  ok(stream.truncate(0, 995));
  EXPECT_EQ(ok(stream.offsets(0)), (OffsetRange{0, 995}));
}

TEST_F(Truncation, IsRefusedOutsideThePartitionAndAmongCompactedRecords) {
  const Stream stream = create({.compact = true});
  Producer producer = ok(stream.producer());
  for (const char* key : {"a", "b", "b", "b"}) ok(producer.append(keyed(key)));
  ok(stream.trim(0, 1));
  EXPECT_EQ(code_of(stream.truncate(0, 0)), ErrorCode::kInvalidArgument);
  EXPECT_EQ(code_of(stream.truncate(0, 5)), ErrorCode::kInvalidArgument);
  EXPECT_EQ(code_of(stream.truncate(1, 0)), ErrorCode::kInvalidArgument);
  EXPECT_EQ(code_of(open_cold().truncate(0, 3)), ErrorCode::kReadOnly);
  ok(stream.compact());
  EXPECT_TRUE(error_of(stream.truncate(0, 3)).message.contains("compacted"));
  ok(producer.append(keyed("c")));
  ok(stream.truncate(0, 4));
  EXPECT_EQ(read_bodies(stream), Strings{"b"});
}

TEST_F(Truncation, CanTakeAwayDamage) {
  append_live(create({}), 3, 1);
  damage_record(path, live_body(1));
  const Stream stream = ok(start().open(path));
  ok(stream.truncate(0, 1));
  EXPECT_TRUE(ok(stream.verify()).damage.empty());
  EXPECT_EQ(read_bodies(stream), Strings{live_body(0)});
}

TEST_F(Truncation, ANewOrEmptiedPartitionStartsWhereItIsTold) {
  {
    const Stream stream = create({.partitions = 2, .first_offset = 70});
    EXPECT_EQ(ok(open_cold().offsets(1)), (OffsetRange{70, 70}));
    Batch batch;
    ok(batch.add({.body = "x", .partition = 0}));
    EXPECT_EQ(ok(ok(stream.producer()).append(std::move(batch))).partitions.at(0).first_offset,
              70U);
    EXPECT_EQ(code_of(stream.start_at(0, 500)), ErrorCode::kInvalidArgument);
    ok(stream.trim(0, 71));
    EXPECT_EQ(code_of(stream.start_at(0, 70)), ErrorCode::kInvalidArgument);
    EXPECT_EQ(code_of(stream.start_at(0, limits::kMaxFirstOffset + 1)), ErrorCode::kLimitExceeded);
    ok(stream.start_at(0, 500));
  }
  const Stream stream = ok(start().open(path));
  EXPECT_EQ(ok(stream.offsets(0)), (OffsetRange{500, 500}));
  EXPECT_EQ(ok(stream.offsets(1)), (OffsetRange{70, 70}));
}

TEST_F(Truncation, IsToldEvenOnceItsPlaceHasBeenTrimmed) {
  const Stream stream = create({});
  const auto rewinds_from = [&](const Position& position) {
    return replay(open_cold(), {.resume = {position}}).rewound;
  };
  append_live(stream, 1, 100);
  const Position first = ok(find_position(stream, 0, From::next()));
  ok(stream.truncate(0, 50));
  append_live(stream, 1, 100);
  const Position below_the_second = ok(find_position(stream, 0, From::offset(110)));
  const Position second = ok(find_position(stream, 0, From::next()));
  ok(stream.truncate(0, 120));
  ok(stream.trim(0, 120));
  ok(stream.start_at(0, 900));
  EXPECT_EQ(rewinds_from(first), (std::vector{Loss{0, 50, 100, 50}}));
  EXPECT_EQ(rewinds_from(second), (std::vector{Loss{0, 120, 150, 30}}));
  EXPECT_TRUE(rewinds_from(below_the_second).empty());
}

TEST_F(Truncation, TakesBackTheIdsOfErasedRecords) {
  const Stream stream = create({});
  Producer producer = ok(stream.producer({.name = "p", .compare_duplicates = true}));
  append_named(producer, 0, 10);
  ok(stream.erase({.where = ok(Expression::compile("@offset >= 0"))}));
  append(stream, {"has the segment merged"});
  ok(stream.compact());
  ok(stream.truncate(0, 5));
  EXPECT_EQ(append_named(producer, 0, 10).stored(), 5U);
}

TEST_F(Truncation, IsRefusedAmongRecordsThatShareAnId) {
  const Stream stream = create({});
  Producer producer = ok(stream.producer({.name = "p"}));
  Batch batch;
  for (const auto& [id, shares] :
       {std::pair(1, false), {2, false}, {2, true}, {2, true}, {3, false}}) {
    ok(batch.add({.publishing_id = id, .shares_id = shares}));
  }
  ok(producer.append(std::move(batch)));
  ok(stream.truncate(0, 4));
  for (const std::uint64_t offset : {2U, 3U}) {
    EXPECT_TRUE(error_of(stream.truncate(0, offset)).message.contains("from offset 1 up to 4"));
  }
  ok(stream.truncate(0, 1));
  EXPECT_EQ(ok(producer.marks()).at(0).publishing_id, 1U);
}

TEST_F(Truncation, NeverGuessesAtDamagedIds) {
  {
    Producer producer = ok(create({}).producer({.name = "the producer"}));
    for (const std::uint64_t offset : {0U, 10U, 20U}) append_named(producer, offset, offset + 10);
  }
  std::filesystem::copy(path, scratch / "records", std::filesystem::copy_options::recursive);
  damage_record(scratch / "records", live_body(15));
  const Stream with_ids = ok(start().open(scratch / "records"));
  ok(with_ids.truncate(0, 10));
  EXPECT_EQ(ok(with_ids.info()).producers.at(0).publishing_id, 109U);

  damage_record(path, std::string("the producer") + char{119});
  EXPECT_EQ(code_of(ok(start().open(path)).truncate(0, 10)), ErrorCode::kDamaged);
  std::filesystem::remove(files_in(path, ".idx").at(0));
  EXPECT_EQ(code_of(ok(start().open(path)).truncate(0, 10)), ErrorCode::kDamaged);
}

TEST_F(Truncation, GivesTheNextRecordNoneOfTheTriesOfTheOneThatWasCut) {
  const Stream stream = create({});
  append(stream, {"poison"});
  const ConsumerOptions options{.name = "c",
                                .quarantine = Quarantine{start(), scratch / "q", 2, {}}};
  const auto tries_until_passed = [&](int max_tries) {
    int tries = 0;
    Consumer consumer = ok(Consumer::join(stream, options));
    while (tries < max_tries && ok(stored_position(stream, "c", 0)).value().offset == 0) {
      ok(consumer.process(ok(consumer.next()), [&](const RecordView&) {
        ++tries;
        return std::expected<void, std::string>(std::unexpect, "no");
      }));
    }
    return tries;
  };
  ASSERT_EQ(tries_until_passed(1), 1);
  ok(stream.truncate(0, 0));
  append(stream, {"another"});
  EXPECT_EQ(tries_until_passed(9), 2);
}

}  // namespace
}  // namespace sluice::test
