// A seek into a large grouped run reads little of it. Counted in bytes, never timed.
#include <random>

#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

class SeekCost : public WithSteeredEngine {
 protected:
  static constexpr std::uint64_t kRunRecords = 5000;  // Of about 1.1 MB.
  static constexpr std::uint64_t kRecords = 3 * kRunRecords;
  static constexpr std::uint64_t kMostBytes = 256'000;

  // Mostly rising.
  static Time time_at(std::uint64_t offset) {
    return at_ns(
        static_cast<std::int64_t>(1000 * offset - (offset % 7 == 0 ? 0 : 2500 * (offset % 3))));
  }

  // Every third key comes again, so that a compaction leaves gaps.
  void fill(const StreamConfig& config) const {
    const Stream stream = create(config);
    Producer producer = ok(stream.producer());
    Batch batch;
    for (std::uint64_t offset = 0; offset < kRecords; ++offset) {
      const std::string key = std::to_string(offset % 3 == 0 ? offset + 1 : offset);
      ok(batch.add({.body = live_body(offset), .key = key, .time = time_at(offset)},
                   {live_tag(offset)}));
      if (batch.size() == kRunRecords) ok(producer.append(std::exchange(batch, {})));
    }
    if (config.compact) ok(stream.compact());
  }

  // `first` is the number, among `all`, of the record that the seek should find.
  void expect_seek(From from, const std::vector<OwnedRecord>& all, std::size_t first,
                   std::uint64_t most_bytes) const {
    Reader reader = ok(open_cold().reader({.from = from}));
    Slice slice = ok(reader.next());
    while (slice.kind() == Slice::Kind::kProgress) slice = ok(reader.next());
    ASSERT_FALSE(slice.empty());
    EXPECT_LE(reader.stats().bytes_read, most_bytes);

    std::vector<OwnedRecord> found;
    for (const RecordView& record : slice) found.push_back(own(0, record));
    std::ranges::move(replay(reader).records, std::back_inserter(found));
    EXPECT_TRUE(std::ranges::equal(found, std::span(all).subspan(first)));
  }

  void expect_seeks(std::uint64_t most_bytes) const {
    const std::vector<OwnedRecord> all = read_all(open_cold());
    const auto first_that = [&](auto condition) {
      return static_cast<std::size_t>(std::ranges::find_if(all, condition) - all.begin());
    };
    std::mt19937 random(1);
    std::vector<std::uint64_t> offsets = {
        511, 512, kRunRecords - 30, kRunRecords - 1, kRunRecords + 1, kRecords - 1};
    for (int more = 0; more < 8; ++more) offsets.push_back(random() % kRecords);
    for (const std::uint64_t offset : offsets) {
      SCOPED_TRACE(offset);
      const Time time = time_at(offset) - std::chrono::nanoseconds(offset % 2);
      expect_seek(From::offset(offset), all,
                  first_that([&](const OwnedRecord& record) { return record.offset >= offset; }),
                  most_bytes);
      expect_seek(From::time(time), all,
                  first_that([&](const OwnedRecord& record) { return record.time >= time; }),
                  most_bytes);
    }
  }
};

TEST_F(SeekCost, InTheLastSegment) {
  fill({});
  expect_seeks(kMostBytes);
}

TEST_F(SeekCost, InSealedSegments) {
  fill({.segment_bytes = 3 << 19, .regroup = false});
  expect_seeks(kMostBytes);
}

TEST_F(SeekCost, AmongTheGapsOfACompaction) {
  fill({.compact = true});
  ASSERT_EQ(first_partition(open_cold()).records, kRecords / 3 * 2);
  expect_seeks(kMostBytes);
}

TEST_F(SeekCost, ARebuiltIndexServesAsWell) {
  fill({.segment_bytes = 3 << 19, .regroup = false});
  for (const auto& index : files_in(path, ".idx")) std::filesystem::remove(index);
  read_all(ok(start().open(path)));
  expect_seeks(kMostBytes);
}

TEST_F(SeekCost, ADamagedMapCostsOnlyReading) {
  fill({.segment_bytes = 3 << 19, .regroup = false});
  const std::filesystem::path index = files_in(path, ".idx").at(0);
  const std::string intact = read_file(index);
  const std::vector<OwnedRecord> all = read_all(open_cold());
  for (std::size_t position = 0; position < intact.size(); position += 401) {
    SCOPED_TRACE(position);
    std::string damaged = intact;
    for (char& byte : std::span(damaged).subspan(position).first(
             std::min<std::size_t>(401, intact.size() - position)))
      byte ^= 0x15;
    write_file(index, damaged);
    Reader reader = ok(open_cold().reader({.from = From::offset(2345)}));
    Slice slice = ok(reader.next());
    while (slice.kind() == Slice::Kind::kProgress) slice = ok(reader.next());
    ASSERT_FALSE(slice.empty());
    std::uint64_t offset = 2345;
    for (const RecordView& record : slice) ASSERT_EQ(own(0, record), all[offset++]);
  }
}

TEST_F(SeekCost, AnIntactMapDoesNotHideALossThatARebuiltPageHasFound) {
  fill({.segment_bytes = 3 << 19, .regroup = false});
  const auto damage = [](const std::filesystem::path& file, std::size_t position) {
    std::string bytes = read_file(file);
    bytes.at(position) ^= 1;
    write_file(file, bytes);
  };
  const std::filesystem::path log = files_in(path, ".log").at(0);
  damage(log, read_file(log).find(live_body(2345)));
  damage(files_in(path, ".idx").at(0), 1000);

  const Replayed found = replay(open_cold(), {.from = From::offset(2345), .skip_damaged = true});
  ASSERT_FALSE(found.damaged.empty());
  EXPECT_LE(found.damaged[0].first_offset, 2345U);
}

TEST_F(SeekCost, OneOffsetCostsWhatASeekDoes) {
  fill({});
  Reader reader =
      ok(open_cold().reader({.filter = {.where = ok(Expression::compile("@offset = 7777"))}}));
  const Replayed found = replay(reader);
  ASSERT_EQ(found.records.size(), 1U);
  EXPECT_EQ(found.records[0].body, live_body(7777));
  EXPECT_LE(reader.stats().bytes_read, kMostBytes);
}

}  // namespace
}  // namespace sluice::test
