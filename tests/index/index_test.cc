// The segment index on its own, over made-up runs.
#include <gtest/gtest.h>

#include <array>

#include "filter/tag_query.h"
#include "index/segment_index.h"
#include "io/linux_disk.h"
#include "tests/support/scratch.h"

namespace sluice::index {
namespace {

using Wanted = std::vector<std::uint8_t>;

constexpr Generation kGeneration{42};
constexpr Boundary kStart{.position = 4096, .offset = 1000, .link = 1};
constexpr std::uint32_t kRunRecords = 10;
constexpr std::uint32_t kChunkBytes = 500;

// Records whose times are their offsets.
ChunkEntry chunk_of(Boundary run, std::uint32_t number, std::uint32_t first, std::uint32_t last) {
  return {.min_time_ns = static_cast<std::int64_t>(run.offset + first),
          .max_time_ns = static_cast<std::int64_t>(run.offset + last),
          .position_in_run = number * kChunkBytes,
          .size_bytes = kChunkBytes,
          .first_delta = first,
          .last_delta = last,
          .record_count = kRunRecords / 2};
}

// Two chunks: the first tagged with the run's first offset, the second untagged.
Page run_after(Boundary start, bool interleaved = false) {
  Page page(start);
  page.add_chunk(chunk_of(start, 0, 0, interleaved ? 8 : 4),
                 std::array{filter::hash_tag(std::to_string(start.offset))});
  ChunkEntry untagged = chunk_of(start, 1, interleaved ? 1 : 5, 9);
  untagged.flags = ChunkEntry::kHasUntagged;
  page.add_chunk(untagged, {});
  page.add_run(
      {.first_offset = start.offset, .position = start.position, .offset_count = kRunRecords}, {},
      {start.position + kChunkBytes + kChunkBytes, start.offset + kRunRecords, start.link + 1});
  return page;
}

Page three_runs() {
  Page page(kStart);
  for (int run = 0; run < 3; ++run) page.append(run_after(page.summary().end, run == 1));
  return page;
}

Query by_tags(const filter::TagQuery& tags) { return {.pruner = Pruner(tags.implied())}; }

Wanted selected(const Page& page, Query query) {
  Wanted wanted;
  query.select(page, wanted);
  return wanted;
}

TEST(Page, SumsUpItsRunsAndKnowsWhichAreInterleaved) {
  const Page page = three_runs();
  EXPECT_EQ(page.summary().record_count, 30U);
  EXPECT_EQ(page.summary().chunk_count, 6U);
  EXPECT_EQ(page.summary().min_time_ns, 1000);
  EXPECT_EQ(page.summary().max_time_ns, 1029);
  EXPECT_FALSE(page.runs()[0].interleaved());
  EXPECT_TRUE(page.runs()[1].interleaved());
  EXPECT_EQ(page.run_at(1009), 0U);
  EXPECT_EQ(page.run_at(1010), 1U);
  EXPECT_EQ(page.run_at(1030), 3U);
}

TEST(Page, RefusesABodyThatIsCutOrDisagreesWithItsBounds) {
  const Page page = three_runs();
  std::string body;
  page.write_body(body);
  Page loaded;
  EXPECT_TRUE(loaded.read_body(kStart, page.summary(), page.counts(), body));
  EXPECT_FALSE(loaded.read_body({.offset = 1001}, page.summary(), page.counts(), body));
  EXPECT_FALSE(loaded.read_body(kStart, run_after(kStart).summary(), page.counts(), body));
  body.pop_back();
  EXPECT_FALSE(loaded.read_body(kStart, page.summary(), page.counts(), body));
  EXPECT_TRUE(loaded.runs().empty());
}

TEST(Query, SelectsChunksByTagAndByInclusiveTimes) {
  const Page page = three_runs();
  EXPECT_EQ(selected(page, {}), Wanted(6, 1));
  EXPECT_EQ(selected(page, by_tags({{"1010"}, {}, false})), (Wanted{0, 0, 1, 0, 0, 0}));
  EXPECT_EQ(selected(page, by_tags({{"1000"}, {}, true})), (Wanted{1, 1, 0, 1, 0, 1}));
  EXPECT_EQ(selected(page, {.times = {1004, 1010}}), (Wanted{1, 1, 1, 0, 0, 0}));
  EXPECT_EQ(selected(page, {.times = {1005, 1009}}), (Wanted{0, 1, 0, 0, 0, 0}));
  EXPECT_EQ(selected(page, {.times = {.min_append_time_ns = 1}}), Wanted(6, 0));

  Page rest;
  rest.assign_from(page, 1015);
  EXPECT_EQ(selected(rest, by_tags({{"1020"}, {}, false})), (Wanted{0, 0, 1, 0}));
}

TEST(Query, NeverPassesOverAGapInTheOffsets) {
  const TimeBounds long_ago{.max_time_ns = 0};
  EXPECT_FALSE(long_ago.admits(run_after(kStart).summary()));
  Page gapped(kStart);
  gapped.add_run({.first_offset = 1005, .position = 4096, .offset_count = 1}, {}, {5000, 1006});
  EXPECT_TRUE(long_ago.admits(gapped.summary()));
}

class StoredIndex : public testing::Test {
 protected:
  static void add_runs(SegmentIndex& to, int count) {
    for (; count > 0; --count) to.append(run_after(to.end()));
  }

  // Checks that each run is found, with its own filter. Returns how many were in the file.
  int look_up_every_run(const SegmentIndex& in) {
    int stored = 0;
    Page page;
    for (std::uint64_t offset = kStart.offset; offset < in.end().offset; offset += kRunRecords) {
      const SegmentIndex::Found found = in.look_up(offset + kRunRecords - 1, {}, page).value();
      stored += found.stored && found.stored->read_body(*file, page).value() ? 1 : 0;
      const std::size_t run = page.run_at(offset);
      EXPECT_EQ(page.runs()[run].first_offset, offset);
      EXPECT_EQ(selected(page, by_tags({{std::to_string(offset)}, {}, false}))[2 * run], 1);
    }
    EXPECT_FALSE(in.look_up(in.end().offset, {}, page));
    return stored;
  }

  test::Scratch scratch;
  std::shared_ptr<io::File> file =
      io::LinuxDisk().open(scratch / "index", io::Access::kCreate, io::Caching::kCached).value();
  SegmentIndex written{kGeneration, kStart};
  SegmentIndex loaded{kGeneration, kStart};
};

// A run in the file proves to recovery that it was flushed.
TEST_F(StoredIndex, HoldsOnlyFlushedRunsAndFreesTheirMemory) {
  add_runs(written, 700);
  const std::size_t whole_bytes = written.memory_bytes();
  EXPECT_FALSE(written.has_page_to_store(1100));
  ASSERT_TRUE(written.store(*file, 5000));
  ASSERT_TRUE(loaded.load_pages(*file));
  EXPECT_GT(loaded.end().offset, kStart.offset);
  EXPECT_LE(loaded.end().offset, 5000U);
  EXPECT_FALSE(SegmentIndex(kGeneration, kStart).load_directory(*file).value());

  ASSERT_TRUE(written.store(*file, written.end().offset));
  EXPECT_GT(look_up_every_run(written), 500);
  EXPECT_LT(written.memory_bytes(), whole_bytes / 3);
}

TEST_F(StoredIndex, GoesOnAfterReloadingAsIfItHadNeverStopped) {
  add_runs(written, 300);
  ASSERT_TRUE(written.store_all(*file));
  ASSERT_TRUE(loaded.load_directory(*file).value());
  EXPECT_TRUE(loaded.end() == written.end());
  add_runs(loaded, 300);
  ASSERT_TRUE(loaded.store_all(*file));
  EXPECT_GT(look_up_every_run(loaded), 300);

  const std::string resumed = test::read_file(file->path());
  add_runs(written, 300);
  ASSERT_TRUE(written.store_all(*file));
  EXPECT_TRUE(test::read_file(file->path()) == resumed);
}

TEST_F(StoredIndex, CountsAsAbsentForAnotherSegment) {
  add_runs(written, 300);
  ASSERT_TRUE(written.store_all(*file));
  SegmentIndex other(Generation{43}, kStart);
  EXPECT_FALSE(other.load_directory(*file).value());
  ASSERT_TRUE(other.load_pages(*file));
  EXPECT_EQ(other.summary().record_count, 0U);
}

TEST_F(StoredIndex, NoticesAFlipInAnyByte) {
  add_runs(written, 2);
  ASSERT_TRUE(written.store_all(*file));
  const std::string whole = test::read_file(file->path());
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 0x10;
    ASSERT_TRUE(file->write(0, flipped));
    EXPECT_FALSE(SegmentIndex(kGeneration, kStart).load_directory(*file).value()) << at;
  }
}

TEST_F(StoredIndex, ChecksAFullPageWhenItIsRead) {
  add_runs(written, 300);
  ASSERT_TRUE(written.store_all(*file));
  ASSERT_TRUE(file->write(10'000, "damage"));
  ASSERT_TRUE(loaded.load_directory(*file).value());
  Page page;
  const SegmentIndex::Found found = loaded.look_up(kStart.offset, {}, page).value();
  ASSERT_TRUE(found.stored);
  EXPECT_FALSE(found.stored->read_body(*file, page).value());
}

TEST_F(StoredIndex, FindsEveryKeyOfAPageByItsPostingsAlone) {
  constexpr std::uint32_t kChunks = 200;
  const auto key_of = [](std::uint32_t chunk, int number) {
    return key_term(std::to_string(chunk) + '/' + std::to_string(number));
  };
  const Term everywhere = key_term("in every chunk");
  const filter::TagHash common = filter::hash_tag("common");
  Page run(kStart);
  for (std::uint32_t chunk = 0; chunk < kChunks; ++chunk) {
    std::vector<Term> keys(8, everywhere);
    for (int number = 0; number < 20; ++number) keys.push_back(key_of(chunk, number));
    run.add_chunk(chunk_of(kStart, chunk, 0, 9), {&common, 1}, keys);
  }
  run.add_run({.first_offset = kStart.offset, .position = kStart.position, .offset_count = 10}, {},
              {kStart.position + std::uint64_t{kChunks} * kChunkBytes, kStart.offset + 10, 2});
  written.append(run);
  ASSERT_TRUE(written.store_all(*file));
  ASSERT_TRUE(loaded.load_directory(*file, written.end().offset).value());
  Page page;
  const auto stored = loaded.look_up(kStart.offset, {}, page).value().stored;
  ASSERT_GT(stored->first_terms.size(), 5U);

  const auto postings_of = [&](Term term) {
    std::vector<Posting> postings;
    EXPECT_TRUE(stored->read_postings(*file, {&term, 1}, postings).value());
    return postings;
  };
  for (std::uint32_t chunk = 0; chunk < kChunks; ++chunk) {
    for (int number = 0; number < 20; ++number) {
      const Term term = key_of(chunk, number);
      ASSERT_EQ(std::ranges::count(postings_of(term), Posting{term, chunk}), 1);
    }
  }
  EXPECT_EQ(postings_of(everywhere).size(), kChunks);
  EXPECT_TRUE(postings_of(key_term("absent")).empty());
  EXPECT_TRUE(postings_of(tag_term(common)) ==
              (std::vector{Posting{tag_term(common), Posting::kManyChunks}}));
}

TEST(Census, IsExactForFewValuesAndCloseForMany) {
  Census halves;
  Census other_half;
  for (int number = 0; number < 50'000; ++number) {
    for (const std::string& tag :
         {"few:" + std::to_string(number % 100), "many:" + std::to_string(number)}) {
      (number % 3 == 0 ? halves : other_half).add(tag, filter::hash_tag(tag));
    }
  }
  std::string bytes;
  other_half.encode(bytes);
  halves.merge(Census::decode(bytes).value());
  ASSERT_EQ(halves.fields().size(), 2U);
  EXPECT_EQ(halves.fields()[0].estimate_values(), 100U);
  EXPECT_NEAR(static_cast<double>(halves.fields()[1].estimate_values()), 50'000, 7500);
}

}  // namespace
}  // namespace sluice::index
