#include "index/stored_page.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "io/checksum.h"

namespace sluice::index {
namespace {

constexpr std::uint64_t kOutlineMagic = 0x6c6f'4543'4955'4c53;   // "SLUICEol"
constexpr std::uint64_t kVersion1Magic = 0x6770'4543'4955'4c53;  // "SLUICEpg"
constexpr std::uint64_t kMaxPageBytes = std::uint64_t{256} << 20;

// The first terms and the tagged fields follow it.
struct OutlineHeader {
  std::uint64_t checksum;  // Of the rest of the outline.
  std::uint64_t magic;
  Boundary start;
  Summary summary;
  Page::Counts counts;
  std::uint32_t census_bytes;
  std::uint32_t posting_bytes;
  std::uint32_t field_bytes;
  std::uint32_t flags;

  std::uint64_t outline_bytes() const {
    return sizeof(OutlineHeader) + blocks_holding(posting_bytes) * sizeof(Term) + field_bytes;
  }
};

// Version 1 has the same up to here, then the body, and its checksum covers both.
constexpr std::size_t kVersion1HeaderBytes =
    offsetof(OutlineHeader, counts) + offsetof(Page::Counts, ranges);

static_assert(sizeof(OutlineHeader) == 160 && kVersion1HeaderBytes == 128,
              "the stored format changed");

OutlineHeader header_in(std::string_view bytes) {
  std::string padded(bytes.substr(0, sizeof(OutlineHeader)));
  padded.resize(sizeof(OutlineHeader));
  auto header = io::load<OutlineHeader>(padded.data());
  if (header.magic == kVersion1Magic) {
    header.counts.ranges = header.counts.terms = 0;
    header.counts.map_stretches = header.counts.map_bytes = 0;
    header.summary.flags |= Summary::kHasOldEntries;
  }
  return header;
}

io::Result<bool> read_version_1(io::File& file, const StoredPage& page, Page& into) {
  const std::string bytes = SLUICE_TRY(read_index_bytes(
      file, page.position, std::min(page.end_position - page.position, kMaxPageBytes)));
  const OutlineHeader header = header_in(bytes);
  return header.magic == kVersion1Magic && header.start == page.start &&
         header.summary.end == page.summary.end && bytes.size() > kVersion1HeaderBytes &&
         io::is_sealed(bytes, std::to_underlying(page.generation)) &&
         into.read_body(page.start, header.summary, header.counts,
                        std::string_view(bytes).substr(kVersion1HeaderBytes));
}

io::ByteRange entries_in_body(const Page::Counts& counts) {
  return {0, counts.runs * sizeof(RunEntry) + counts.chunks * sizeof(ChunkEntry)};
}

// The numbers of the first block that may hold a term's postings, and of the one after the last.
// They may begin in the block before the first that begins with the term.
std::pair<std::size_t, std::size_t> blocks_for(const StoredPage& page, Term term) {
  const auto [from, to] = std::ranges::equal_range(page.first_terms, term);
  return {std::max<std::size_t>(from - page.first_terms.begin(), 1) - 1,
          to - page.first_terms.begin()};
}

// Of the blocks from number `first` up to `end`.
io::Result<bool> read_posting_blocks(io::File& file, const StoredPage& page, std::size_t first,
                                     std::size_t end, std::span<const Term> terms,
                                     std::vector<Posting>& into) {
  const std::uint64_t from = first * kBlockContentBytes;
  const std::uint64_t to = std::min<std::uint64_t>(end * kBlockContentBytes, page.posting_bytes);
  const auto bytes = SLUICE_TRY(page.parts().postings.read(file, {from, to - from}));
  if (!bytes) return false;
  for (std::size_t block = first; block < end; ++block) {
    if (!decode_postings(std::string_view(*bytes).substr((block - first) * kBlockContentBytes,
                                                         kBlockContentBytes),
                         page.first_terms[block], page.counts.chunks, terms, into)) {
      return false;
    }
  }
  return true;
}

}  // namespace

StoredPage StoredPage::encode(const Page& page, bool full, Generation generation,
                              std::uint64_t position, std::string& to) {
  std::string body;
  page.write_body(body);
  std::string census;
  page.census().encode(census);
  PostingBlocks postings =
      encode_postings({page.postings().begin(), page.postings().end()}, page.counts().chunks);
  StoredPage stored{.generation = generation,
                    .position = position,
                    .start = page.start(),
                    .summary = page.summary(),
                    .flags = full ? kFull : 0,
                    .counts = page.counts(),
                    .census_bytes = static_cast<std::uint32_t>(census.size()),
                    .posting_bytes = static_cast<std::uint32_t>(postings.bytes.size()),
                    .first_terms = std::move(postings.first_terms),
                    .tagged_fields = page.tagged_fields()};
  const Parts parts = stored.parts();
  stored.end_position = parts.map.end_position();
  stored.encode_outline(to);
  parts.body.encode(body, to);
  parts.census.encode(census, to);
  parts.postings.encode(postings.bytes, to);
  const OffsetMap& map = page.offset_map();
  parts.map.encode(std::string(io::bytes_of(map.stretches())).append(map.bytes()), to);
  return stored;
}

void StoredPage::encode_outline(std::string& to) const {
  std::string fields;
  tagged_fields.encode(fields);
  const std::size_t begin = to.size();
  to +=
      io::bytes_of(OutlineHeader{0, kOutlineMagic, start, summary, counts, census_bytes,
                                 posting_bytes, static_cast<std::uint32_t>(fields.size()), flags});
  to.append(io::bytes_of(std::span(first_terms))) += fields;
  io::seal(to.data() + begin, to.size() - begin, std::to_underlying(generation));
}

std::optional<StoredPage> StoredPage::take_outline(io::ByteReader& reader, Generation generation,
                                                   std::uint64_t position) {
  const OutlineHeader header = header_in(reader.rest());
  const std::string_view bytes = reader.take_bytes(header.outline_bytes());
  if (header.magic != kOutlineMagic || !io::is_sealed(bytes, std::to_underlying(generation))) {
    return std::nullopt;
  }
  StoredPage page{generation,
                  position,
                  0,
                  header.start,
                  header.summary,
                  header.flags,
                  header.counts,
                  header.census_bytes,
                  header.posting_bytes};
  io::ByteReader rest(bytes.substr(sizeof header));
  page.first_terms.resize(blocks_holding(header.posting_bytes));
  for (Term& term : page.first_terms) term = rest.take<Term>();
  page.tagged_fields = filter::FieldSet::decode(rest.rest());
  page.end_position = page.parts().map.end_position();
  const bool sound = page.end_position - position <= kMaxPageBytes &&
                     std::ranges::is_sorted(page.first_terms) &&
                     (!page.is_version_1() || page.summary.has_old_entries()) &&
                     page.summary.end.offset > page.start.offset;
  return sound ? std::optional(std::move(page)) : std::nullopt;
}

io::Result<std::optional<StoredPage>> StoredPage::find(io::File& file, Generation generation,
                                                       std::uint64_t position, Boundary start) {
  const OutlineHeader header =
      header_in(SLUICE_TRY(read_index_bytes(file, position, sizeof(OutlineHeader))));
  if (header.start != start) return std::nullopt;
  const std::uint64_t file_bytes = SLUICE_TRY(file.size_bytes());
  if (header.magic == kVersion1Magic) {
    StoredPage page{
        generation, position,       position + kVersion1HeaderBytes + header.counts.body_bytes(),
        start,      header.summary, kVersion1};
    Page whole;
    if (page.end_position > file_bytes || !SLUICE_TRY(read_version_1(file, page, whole))) {
      return std::nullopt;
    }
    if (whole.full(Page::kLargestBytes)) page.flags |= kFull;
    return page;
  }
  if (header.magic != kOutlineMagic ||
      position + header.outline_bytes() > std::min(file_bytes, position + kMaxPageBytes)) {
    return std::nullopt;
  }
  const std::string bytes = SLUICE_TRY(read_index_bytes(file, position, header.outline_bytes()));
  io::ByteReader reader(bytes);
  std::optional<StoredPage> page = take_outline(reader, generation, position);
  if (page && (page->start != start || page->end_position > file_bytes)) page.reset();
  return page;
}

io::Result<bool> StoredPage::read_body(io::File& file, Page& into) const {
  if (is_version_1()) return read_version_1(file, *this, into);
  const auto body = SLUICE_TRY(parts().body.read_all(file));
  if (!body || !into.read_body(start, summary, counts, *body)) return false;
  into.set_tagged_fields(tagged_fields);
  return true;
}

io::Result<bool> StoredPage::read_entries(io::File& file, Page& into) const {
  if (is_version_1()) return read_version_1(file, *this, into);
  auto body = SLUICE_TRY(parts().body.read(file, entries_in_body(counts)));
  if (!body) return false;
  const Page::Counts without_filters{.runs = counts.runs, .chunks = counts.chunks};
  body->resize(without_filters.body_bytes());
  return into.read_body(start, summary, without_filters, *body);
}

io::Result<bool> StoredPage::read_whole(io::File& file, Page& into) const {
  std::vector<Posting> postings;
  if (!SLUICE_TRY(read_body(file, into)) || !SLUICE_TRY(read_census(file, into.census())) ||
      !SLUICE_TRY(read_posting_blocks(file, *this, 0, first_terms.size(), {}, postings))) {
    return false;
  }
  into.set_postings(std::move(postings));
  const std::optional<std::string> stored_map = SLUICE_TRY(parts().map.read_all(file));
  if (!stored_map) return false;
  const std::string_view map = *stored_map;
  into.offset_map().assign(OffsetMap::decode_stretches(map.substr(0, counts.stretches_bytes())),
                           map.substr(counts.stretches_bytes()));
  return true;
}

io::Result<std::optional<OffsetMap::Spot>> StoredPage::locate(
    io::File& file, const OffsetMap::Wanted& wanted) const {
  if (counts.map_stretches == 0) return std::nullopt;
  const CheckedBlocks map = parts().map;
  const std::vector<OffsetMap::Stretch> stretches = OffsetMap::decode_stretches(
      SLUICE_TRY(map.read(file, {0, counts.stretches_bytes()})).value_or(""));
  const OffsetMap::Stretch* const stretch = OffsetMap::find(stretches, wanted);
  if (stretch == nullptr) return std::nullopt;
  const auto bytes = SLUICE_TRY(
      map.read(file, {counts.stretches_bytes() + stretch->position, stretch->size_bytes}));
  return bytes ? OffsetMap::locate(*stretch, *bytes, wanted) : std::nullopt;
}

io::Result<bool> StoredPage::read_some_chunks(io::File& file,
                                              std::span<const std::uint32_t> numbers,
                                              Page& into) const {
  const CheckedBlocks body = parts().body;
  const std::uint64_t run_bytes = counts.runs * sizeof(RunEntry);
  const auto entry = [&](std::uint32_t number) {
    return io::ByteRange{run_bytes + number * sizeof(ChunkEntry), sizeof(ChunkEntry)};
  };
  for (const std::uint32_t number : numbers) file.read_ahead(body.locate(entry(number)));
  const auto runs = SLUICE_TRY(body.read(file, {0, run_bytes}));
  std::string chunks;
  for (const std::uint32_t number : numbers) {
    const auto chunk = SLUICE_TRY(body.read(file, entry(number)));
    if (!chunk) return false;
    chunks += *chunk;
  }
  return runs && into.read_some_chunks(start, summary, *runs, numbers, chunks);
}

io::Result<bool> StoredPage::read_census(io::File& file, Census& into) const {
  std::optional<Census> census = SLUICE_TRY(parts().census.read_all(file)).and_then(Census::decode);
  if (!census) return false;
  into = *std::move(census);
  return true;
}

io::Result<bool> StoredPage::read_postings(io::File& file, std::span<const Term> terms,
                                           std::vector<Posting>& into) const {
  std::size_t read_up_to = 0;
  for (const Term term : terms) {
    const auto [from, end] = blocks_for(*this, term);
    const std::size_t first = std::max(from, std::exchange(read_up_to, end));
    if (first < read_up_to &&
        !SLUICE_TRY(read_posting_blocks(file, *this, first, read_up_to, terms, into))) {
      return false;
    }
  }
  return true;
}

// Seeded with the page's end, so that no block of a longer page that replaced it passes.
StoredPage::Parts StoredPage::parts() const {
  std::uint64_t body_position =
      position + sizeof(OutlineHeader) + first_terms.size() * sizeof(Term);
  for (const std::string& name : tagged_fields.names()) body_position += 1 + name.size();
  const CheckedBlocks body{body_position, counts.body_bytes(),
                           io::checksum(io::bytes_of(summary.end), std::to_underlying(generation))};
  const CheckedBlocks census = body.next(census_bytes);
  const CheckedBlocks postings = census.next(posting_bytes);
  return {body, census, postings, postings.next(counts.stretches_bytes() + counts.map_bytes)};
}

void StoredPage::read_body_ahead(io::File& file) const {
  file.read_ahead(is_version_1() ? io::ByteRange{position, end_position - position}
                                 : parts().body.locate({0, counts.body_bytes()}));
}

void StoredPage::read_entries_ahead(io::File& file) const {
  file.read_ahead(is_version_1() ? io::ByteRange{position, end_position - position}
                                 : parts().body.locate(entries_in_body(counts)));
}

void StoredPage::read_map_ahead(io::File& file) const {
  // A read of this much takes no longer than one of less, and saves the second.
  constexpr std::uint64_t kWholeMapBytes = std::uint64_t{24} << 10;
  if (counts.map_stretches == 0) return;
  const CheckedBlocks map = parts().map;
  file.read_ahead(map.locate(
      {0, map.content_bytes <= kWholeMapBytes ? map.content_bytes : counts.stretches_bytes()}));
}

void StoredPage::read_postings_ahead(io::File& file, std::span<const Term> terms) const {
  const CheckedBlocks postings = parts().postings;
  std::size_t asked_up_to = 0;
  for (const Term term : terms) {
    const auto [from, end] = blocks_for(*this, term);
    const std::size_t first = std::max(from, std::exchange(asked_up_to, end));
    if (first >= end) continue;
    file.read_ahead(
        postings.locate({first * kBlockContentBytes, (end - first) * kBlockContentBytes}));
  }
}

}  // namespace sluice::index
