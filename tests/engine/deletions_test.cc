// What is deleted is gone from the files, and a reader that missed a deletion is told.
#include <gmock/gmock.h>

#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Deletions : public WithSteeredEngine {
 protected:
  Stream create_compacted() const { return create({.compact = true, .tombstone_grace = {}}); }

  // An empty value deletes the key.
  static void put(const Stream& stream, std::string_view key, std::string_view value) {
    Batch batch;
    ok(batch.add({.body = value, .key = key, .tombstone = value.empty()}));
    ok(ok(stream.producer()).append(std::move(batch)));
  }

  bool is_in_any_file(std::string_view text) const {
    return std::ranges::any_of(files_in(path),
                               [&](const auto& file) { return read_file(file).contains(text); });
  }
};

TEST_F(Deletions, AReaderThatResumesBehindADroppedTombstoneIsToldOnce) {
  std::vector<Position> behind;
  std::vector<Position> past;
  {
    const Stream stream = create_compacted();
    put(stream, "a", "1");
    behind = replay(stream).positions;
    put(stream, "a", "");
    past = replay(stream).positions;
    put(stream, "b", "2");
    EXPECT_EQ(ok(stream.compact()), 2U);
  }
  Reader reader = ok(open_cold().reader({.resume = behind}));
  const Slice news = ok(reader.next());
  EXPECT_EQ(news.kind(), Slice::Kind::kDeletionsMissed);
  EXPECT_EQ(news.loss(), (Loss{0, 1, 2, 0}));
  EXPECT_EQ(replay(reader).records.size(), 1U);

  EXPECT_THAT(replay(open_cold(), {.resume = {news.position()}}).deletions_missed, IsEmpty());
  EXPECT_THAT(replay(open_cold(), {.resume = past}).deletions_missed, IsEmpty());
  EXPECT_THAT(replay(open_cold(), {.from = From::offset(1)}).deletions_missed,
              ElementsAre(news.loss()));
}

TEST_F(Deletions, AReaderThatStaysOpenIsToldToo) {
  const Stream stream = create_compacted();
  put(stream, "a", "1");
  for (const Stream& source : {stream, open_cold()}) {
    Reader reader = ok(source.reader());
    replay(reader);
    put(stream, "a", "");
    put(stream, "b", "2");
    ok(stream.compact());
    const Replayed rest = replay(reader);
    // It may still have the old file open.
    EXPECT_TRUE(rest.deletions_missed.size() == 1 || rest.records.at(0).tombstone);
  }
}

TEST_F(Deletions, AReaderThatBeganAfterwardsHasMissedNothing) {
  const Stream stream = create_compacted();
  put(stream, "kept", "1");
  put(stream, "a", "2");
  put(stream, "a", "");
  ok(stream.compact());

  Reader reader = ok(open_cold().reader());
  const Slice first = ok(reader.next());
  ASSERT_EQ(first.size(), 1U);
  EXPECT_THAT(replay(reader).deletions_missed, IsEmpty());
  EXPECT_THAT(replay(stream, {.resume = {first.position_after(*first.begin())}}).deletions_missed,
              IsEmpty());
}

TEST_F(Deletions, CompactTakesTrimmedRecordsOutOfTheFiles) {
  const Stream stream = create({});
  append(stream, {"first secret", "second secret", "public"});
  ok(stream.trim(0, 1));
  ASSERT_TRUE(is_in_any_file("first secret"));
  ok(stream.compact());
  EXPECT_FALSE(is_in_any_file("first secret"));

  ok(stream.trim(0, 2));  // Now within a segment that has been rewritten.
  ok(stream.compact());
  EXPECT_FALSE(is_in_any_file("second secret"));
  EXPECT_THAT(read_bodies(open_cold()), ElementsAre("public"));

  ok(stream.trim(0, 3));
  ok(stream.compact());
  EXPECT_FALSE(is_in_any_file("public"));
}

}  // namespace
}  // namespace sluice::test
