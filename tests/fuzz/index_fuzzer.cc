// Loads the input as an index file, both by its directory and page by page, queries every page,
// and stores it again.
#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "filter/tag_query.h"
#include "index/segment_index.h"
#include "io/envelope.h"
#include "io/linux_disk.h"
#include "io/support/bytes.h"
#include "tests/fuzz/stored_input.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

void query_page(const index::Page& page) {
  using Kind = filter::Predicate::Kind;
  const auto by_tags = [](const filter::TagQuery& tags) { return index::Pruner(tags.implied()); };
  static std::array queries = {
      index::Query{},
      index::Query{.pruner = by_tags({{"red"}, {}, false})},
      index::Query{.pruner = by_tags({{"red", "green", "absent"}, {"all"}, true})},
      index::Query{.times = {.min_time_ns = 5, .max_time_ns = 20},
                   .pruner = by_tags({{}, {}, true})},
      index::Query{.pruner = index::Pruner({.kind = Kind::kKey, .values = {"key"}})},
      index::Query{.pruner = index::Pruner({.kind = Kind::kHeaderRange, .field = "n", .low = 5})},
  };
  std::vector<std::uint8_t> wanted;
  for (index::Query& query : queries) {
    query.select(page, wanted);
    require(wanted.size() == page.chunks().size());
    if (!query.times.admits_everything()) continue;
    // No tag filter can rule out records that nothing is known about.
    for (std::size_t number = 0; number < wanted.size(); ++number) {
      require(wanted[number] != 0 || !page.chunks()[number].lost());
    }
  }
  for (std::size_t run = 0; run < page.runs().size(); ++run) {
    require(page.run_at(page.runs()[run].first_offset) == run);
    for (const index::ChunkEntry& chunk : page.chunks_of(run)) {
      require(chunk.last_delta < page.runs()[run].offset_count);
    }
  }
}

void walk(const index::SegmentIndex& index, io::File& file) {
  index::Page page;
  index::Page rest;
  std::uint64_t offset = index.start().offset;
  while (const auto found = index.look_up(offset, {}, page)) {
    require(found->summary.end.offset > offset);  // Or a reader would never end.
    if (found->stored) {
      std::vector<index::Posting> postings;
      const std::array terms{index::kTombstoneTerm, index::key_term("key")};
      require(found->stored->read_postings(file, terms, postings).has_value());
      const index::OffsetMap::Wanted wanted{offset, found->summary.end.offset, 40, 3};
      if (const auto spot = found->stored->locate(file, wanted).value()) {
        require(spot->end_offset > wanted.from_offset && spot->zone_bytes > 0);
      }
      if (found->stored->read_some_chunks(file, std::array{0U, 2U}, page).value()) query_page(page);
    }
    if (!found->stored || found->stored->read_body(file, page).value()) {
      query_page(page);
      rest.assign_from(page, offset + (found->summary.end.offset - offset) / 2);
      query_page(rest);
    }
    offset = found->summary.end.offset;
  }
  require(offset == index.end().offset);
}

void check_index(std::string_view bytes) {
  static const Scratch scratch;
  const auto file =
      io::LinuxDisk().open(scratch / "index", io::Access::kReplace, io::Caching::kCached).value();
  require(bytes.empty() || file->write(0, bytes));

  // These would come from the segment. Here they are whatever the file expects.
  io::ByteReader reader(bytes);
  reader.take_bytes(io::kEnvelopeBytes);
  const auto generation = reader.take<index::Generation>();
  reader.take_bytes(2 * sizeof(std::uint64_t));  // The first page's checksum and magic.
  const auto start = reader.take<index::Boundary>();

  index::SegmentIndex by_directory(generation, start);
  if (by_directory.load_directory(*file).value()) walk(by_directory, *file);

  index::SegmentIndex by_pages(generation, start);
  require(by_pages.load_pages(*file, query_page).has_value());
  walk(by_pages, *file);

  require(by_pages.store_all(*file).has_value());
  index::SegmentIndex again(generation, start);
  require(again.load_pages(*file) && again.end() == by_pages.end());
}

}  // namespace
}  // namespace sluice::test

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sluice::test::check_index({reinterpret_cast<const char*>(data), size});
  return 0;
}
