// A filtered read costs about what it matches. Counted in bytes and chunks, never timed.
#include <gmock/gmock.h>

#include <array>
#include <random>

#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

constexpr auto kEventFields = std::to_array<std::string_view>({"region", "type", "tenant"});

Filter where(std::string_view condition) { return {.where = ok(Expression::compile(condition))}; }

class ReadCost : public WithSteeredEngine {
 protected:
  static constexpr std::uint64_t kEvents = 15'000;

  // One run of about 4 MiB, with tags of 5, 20 and 100 values.
  static void append_events(const Stream& stream, bool promises = true, bool tenant_first = false) {
    std::mt19937 random(1);
    Batch batch;
    for (std::uint64_t number = 0; number < kEvents; ++number) {
      const std::array values{random() % 5, random() % 20, random() % 100};
      std::string body = "{";
      Strings tags;
      for (std::size_t field = 0; field < values.size(); ++field) {
        const std::string name(kEventFields[field]);
        body += '"' + name + "\":" + std::to_string(values[field]) + ',';
        tags.push_back(name + ':' + std::to_string(values[field]));
      }
      body.append(R"("note":")").resize(198, '.');
      if (tenant_first) std::swap(tags.front(), tags.back());
      const std::string key = "k" + std::to_string(number);
      Record record{.body = body += "\"}", .key = key};
      if (promises) record.tagged_fields = kEventFields;
      ok(batch.add(record, {tags[0], tags[1], tags[2]},
                   {{"amount", static_cast<std::int64_t>(random() % 10'000)}}));
    }
    ok(ok(stream.producer()).append(std::move(batch)));
  }

  ReaderStats cold_read(const Filter& filter) const {
    Reader reader = ok(open_cold().reader({.filter = filter, .follow = false}));
    EXPECT_FALSE(replay(reader).error);
    return reader.stats();
  }
  double share_read(const Filter& filter) const {
    const ReaderStats stats = cold_read(filter);
    EXPECT_GT(stats.records_matched, 0U);
    return static_cast<double>(stats.bytes_read) /
           static_cast<double>(first_partition(open_cold()).bytes);
  }
};

TEST_F(ReadCost, EveryTagSavesReading) {
  append_events(create({}));
  EXPECT_LT(share_read({.any_tag = {"region:1"}}), 0.24);
  EXPECT_LT(share_read({.any_tag = {"type:1"}}), 0.12);
  EXPECT_LT(share_read({.any_tag = {"tenant:1"}}), 0.5);
  EXPECT_LT(share_read({.all_tags = {"region:1", "type:1"}}), 0.04);
}

TEST_F(ReadCost, AFirstTagOfManyValuesLeavesTheOthersSomething) {
  append_events(create({}), true, /*tenant_first=*/true);
  EXPECT_LT(share_read({.any_tag = {"tenant:1"}}), 0.07);
  EXPECT_LT(share_read({.any_tag = {"region:1"}}), 0.24);
}

TEST_F(ReadCost, AConditionCostsWhatItsTagsDo) {
  append_events(create({}));
  EXPECT_EQ(cold_read(where("region = 1 AND type = 2.0")).chunks_read,
            cold_read({.all_tags = {"region:1", "type:2"}}).chunks_read);
  EXPECT_EQ(cold_read(where("type IN (1, 2) OR type = 3")).chunks_read,
            cold_read({.any_tag = {"type:1", "type:2", "type:3"}}).chunks_read);
  EXPECT_LT(share_read(where("amount > 9990")), 0.15);
}

TEST_F(ReadCost, ARewriteFindsTheFieldsThatNobodyPromised) {
  append_events(create({}), /*promises=*/false);
  EXPECT_GT(share_read(where("type = 1")), 0.99);
  ok(ok(start().open(path)).compact());
  EXPECT_LT(share_read(where("type = 1")), 0.12);
}

TEST_F(ReadCost, AKeyCostsItsChunkAndWhatIsAbsentCostsNone) {
  append_events(create({}));
  for (const Filter& filter : {Filter{.keys = {"k77"}}, where("@key = 'k77'")}) {
    const ReaderStats stats = cold_read(filter);
    EXPECT_EQ(stats.records_matched, 1U);
    EXPECT_LT(stats.bytes_read, 48'000U);
  }
  for (const Filter& filter : {Filter{.keys = {"none"}}, Filter{.any_tag = {"type:none"}},
                               where("type = 'none'"), where("@tombstone"), where("@offset < 0")}) {
    const ReaderStats stats = cold_read(filter);
    EXPECT_EQ(stats.chunks_read, 0U);
    EXPECT_LT(stats.bytes_read, 24'000U);
  }
}

TEST_F(ReadCost, ANameThatTheIndexKnowsIsNotTakenForASlip) {
  append_events(create({}));
  Reader nothing = ok(open_cold().reader({.filter = where("type = 'none' AND note = 'x'")}));
  replay(nothing);
  EXPECT_THAT(nothing.unmatched_names(), IsEmpty());
  Reader slip = ok(open_cold().reader({.filter = where("type = 1 AND noet = 'x'")}));
  replay(slip);
  EXPECT_THAT(slip.unmatched_names(), ElementsAre("noet"));
}

TEST_F(ReadCost, RepeatedTagsAndHeaderNamesAreStoredOnce) {
  append_events(create({}));
  // The body, a header of 8, three tags of 2, a key of 8, and a header of 12.
  EXPECT_LT(first_partition(open_cold()).bytes, kEvents * (200 + 34 + 10));
}

TEST_F(ReadCost, AKeyIsSoughtInItsOwnPartitionUntilOneStrays) {
  const Stream stream = create({.partitions = 4});
  append_events(stream);
  const std::uint32_t home = ok(stream.route("k7"));
  const Filter filter{.keys = {"k7"}};
  EXPECT_THAT(ok(stream.explain(filter)).partitions, ElementsAre(home));
  Reader follower = ok(open_cold().reader({.filter = filter}));
  EXPECT_EQ(replay(follower).records.size(), 1U);

  Batch batch;
  ok(batch.add({.body = "stray", .key = "k7", .partition = (home + 1) % 4}));
  ok(ok(stream.producer()).append(std::move(batch)));
  EXPECT_EQ(ok(stream.explain(filter)).partitions.size(), 2U);
  EXPECT_EQ(cold_read(filter).records_matched, 2U);
  EXPECT_TRUE(eventually([&] { return !ok(follower.next(kPatience)).empty(); }));
}

TEST_F(ReadCost, AnExplanationSaysWhatPrunes) {
  append_events(create({}));
  Filter filter = where("region = 1 and (amount > 9000 AND note LIKE 'x%')");
  filter.keys = {"k1", "k2"};
  const Explanation explanation = ok(open_cold().explain(filter));
  const auto part = [](const std::string& text, const Strings& prunes_by) {
    return testing::AllOf(Field(&Explanation::Part::text, text),
                          Field(&Explanation::Part::prunes_by, prunes_by));
  };
  EXPECT_THAT(explanation.parts,
              ElementsAre(part("key k1 or key k2", {"key"}), part("region = 1", {"tag"}),
                          part("amount > 9000", {"header range"}), part("note LIKE 'x%'", {})));
  EXPECT_EQ(explanation.chunks, cold_read({}).chunks_read);
  EXPECT_EQ(explanation.parts[1].chunks_to_read, cold_read(where("region = 1")).chunks_read);
  EXPECT_EQ(explanation.parts[3].chunks_to_read, explanation.chunks);
  EXPECT_EQ(explanation.chunks_to_read, cold_read(filter).chunks_read);
}

TEST_F(ReadCost, ASurveyCountsValuesAndTellsWhatEachSaves) {
  const Stream stream = create({});
  EXPECT_FALSE(ok(stream.survey()).earliest);
  const Time first = clock.now();
  append_events(stream);
  ok(stream.compact());
  clock.advance(std::chrono::hours(1));
  append_events(stream);
  const Survey survey = ok(stream.survey());
  EXPECT_EQ(survey.earliest, first);
  EXPECT_EQ(survey.latest, clock.now());
  EXPECT_THAT(survey.fields,
              ElementsAre(Field(&Survey::Field::values, 5), Field(&Survey::Field::values, 100),
                          Field(&Survey::Field::values, 20)));
  EXPECT_NEAR(survey.fields.at(0).share_read, 0.2, 0.02);
}

class LiveStream : public WithSteeredEngine {
 protected:
  Stream create_live(const StreamConfig& config) const {
    return ok(start(Background::kOn, {.regroup_delay = std::chrono::milliseconds(10)})
                  .create(path, config));
  }
};

TEST_F(LiveStream, IsRegroupedWhileItsWriterIsOpenAndKeepsFewSegments) {
  const Stream stream = create_live({.durability = Durability::kWritten});
  for (int burst = 0; burst < 12; ++burst) {
    append_live(stream, 2, 700);
    const std::uint64_t end_offset = first_partition(stream).next_offset;
    ASSERT_TRUE(eventually([&] {
      return std::ranges::any_of(
          std::filesystem::directory_iterator(path / "partition-0"), [&](const auto& file) {
            return file.path().stem().native().ends_with("0" + std::to_string(end_offset));
          });
    }));
  }
  EXPECT_TRUE(eventually([&] { return first_partition(stream).segments <= 6; }));
  EXPECT_TRUE(eventually([&] { return share_read_for_one_tag() < 0.1; }));
}

TEST_F(LiveStream, HasItsIndexStoredSoThatOthersNeedNotScanIt) {
  const Stream stream = create_live({});
  append_live(stream, 1, 10'000);
  EXPECT_TRUE(eventually([&] { return share_read_for_one_tag() < 0.05; }));
  EXPECT_EQ(first_partition(stream).segments, 1U);
}

}  // namespace
}  // namespace sluice::test
