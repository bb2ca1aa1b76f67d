#include "index/page.h"

#include <algorithm>
#include <cstring>

#include "index/make_room.h"
#include "io/support/bytes.h"

namespace sluice::index {
namespace {

constexpr std::uint64_t kFullPageBytes = std::uint64_t{32} << 10;
// Bounds what must be scanned when the newest page is not on disk.
constexpr std::uint64_t kFullPageLogBytes = std::uint64_t{8} << 20;
constexpr std::uint64_t kFullLargePageLogBytes = 2 * kFullPageLogBytes;
// Small runs with tags wait to be regrouped, and gain nothing from a large page. Those with only
// keys stay until their segment is full.
constexpr std::size_t kFullTaggedPageRuns = 256;
constexpr std::size_t kFullKeyedPageRuns = 1024;
// Far beyond any real file, and far from overflow.
constexpr std::uint64_t kMaxPosition = std::uint64_t{1} << 48;
constexpr std::uint32_t kMaxChunkBytes = std::uint32_t{1} << 27;

template <typename T>
void take_array(io::ByteReader& reader, std::vector<T>& into, std::size_t count) {
  const std::string_view bytes = reader.take_bytes(count * sizeof(T));
  into.resize(bytes.size() / sizeof(T));
  io::store_bytes(reinterpret_cast<char*>(into.data()), bytes);
}

bool chunks_fit(const RunEntry& run, std::span<const ChunkEntry> chunks, std::uint64_t room_bytes) {
  std::uint64_t used_bytes = 0;
  std::uint64_t ordered_from = 0;
  for (const ChunkEntry& chunk : chunks) {
    if (chunk.first_delta > chunk.last_delta || chunk.last_delta >= run.offset_count) return false;
    if (!run.interleaved() && chunk.first_delta < ordered_from) return false;
    ordered_from = std::uint64_t{chunk.last_delta} + 1;
    if (chunk.lost()) continue;
    if (chunk.position_in_run < used_bytes || chunk.size_bytes > kMaxChunkBytes) return false;
    used_bytes = std::uint64_t{chunk.position_in_run} + chunk.size_bytes;
  }
  return used_bytes <= room_bytes;
}

}  // namespace

std::uint64_t Page::Counts::body_bytes() const {
  return runs * sizeof(RunEntry) + chunks * sizeof(ChunkEntry) + blocks * sizeof(filter::Block) +
         (std::uint64_t{chunks} + 1) * sizeof(std::uint32_t) + note_bytes +
         ranges * sizeof(HeaderRange);
}

void Page::begin_at(Boundary start) {
  start_ = start;
  summary_ = {.end = start};
}

void Page::set_time(std::int64_t time_ns) {
  for (ChunkEntry& chunk : chunks_) chunk.min_time_ns = chunk.max_time_ns = time_ns;
  offset_map_.set_time(time_ns);
}

void Page::reset(Boundary start) {
  begin_at(start);
  runs_.clear();
  chunks_.clear();
  filter_bounds_.assign(1, 0);
  blocks_.clear();
  notes_.clear();
  ranges_.clear();
  census_.clear();
  offset_map_.clear();
  tagged_fields_.clear();
  has_postings_ = true;
  terms_added_ = loaded_chunks_ = 0;
  postings_.clear();
  loaded_postings_ = 0;
}

void Page::reserve(const Counts& counts) {
  chunks_.reserve(counts.chunks);
  filter_bounds_.reserve(counts.chunks + 1);
  blocks_.reserve(counts.blocks);
  ranges_.reserve(counts.ranges);
  postings_.reserve(counts.terms);
}

void Page::add_chunk(const ChunkEntry& chunk, std::span<const filter::TagHash> tags,
                     std::span<const Term> keys, std::span<const HeaderRange> ranges) {
  const auto number = static_cast<std::uint32_t>(chunks_.size());
  for (const filter::TagHash tag : tags) postings_.push_back({tag_term(tag), number});
  for (const Term key : keys) postings_.push_back({key, number});
  terms_added_ += static_cast<std::uint32_t>(tags.size() + keys.size());
  for (const HeaderRange& range : ranges) ranges_.emplace_back(range).chunk = number;
  chunks_.push_back(chunk);
  if (!tags.empty()) {
    blocks_.resize(blocks_.size() + filter::blocks_for(tags.size()));
    filter::insert(std::span(blocks_).subspan(filter_bounds_.back()), tags);
  }
  filter_bounds_.push_back(static_cast<std::uint32_t>(blocks_.size()));
}

void Page::add_run(RunEntry run, std::string_view notes, Boundary end,
                   const filter::FieldSet& tagged_fields) {
  Summary added{
      .end = end, .run_count = 1, .append_time_ns = run.append_time_ns, .epoch = run.epoch};
  if (run.first_offset != summary_.end.offset) added.flags |= Summary::kHasLoss;
  if (!notes.empty()) added.flags |= Summary::kHasNotes;
  if (!blocks_.empty()) added.flags |= Summary::kHasTags;
  run.chunks_end = static_cast<std::uint32_t>(chunks_.size());
  run.flags = 0;
  std::uint64_t ordered_from = 0;
  for (const ChunkEntry& chunk : chunks().subspan(chunks_begin(runs_.size()))) {
    if (chunk.first_delta < ordered_from) run.flags |= RunEntry::kInterleaved;
    ordered_from = std::uint64_t{chunk.last_delta} + 1;
    added.extend({.end = end,
                  .record_count = chunk.record_count,
                  .chunk_count = 1,
                  .min_time_ns = chunk.min_time_ns,
                  .max_time_ns = chunk.max_time_ns,
                  .flags = chunk.lost() ? Summary::kHasLoss : 0});
  }
  runs_.push_back(run);
  offset_map_.begin_run_at(run.first_offset);
  notes_ += notes;
  narrow_tagged_fields(added, tagged_fields);
  summary_.extend(added);
}

void Page::narrow_tagged_fields(const Summary& added, const filter::FieldSet& its_fields) {
  if (summary_.record_count == 0) {
    tagged_fields_ = its_fields;
  } else if (added.record_count > 0) {
    tagged_fields_.intersect(its_fields);
  }
}

void Page::append(const Page& later) {
  make_room(runs_, later.runs_.size());
  make_room(chunks_, later.chunks_.size());
  make_room(filter_bounds_, later.chunks_.size());
  make_room(blocks_, later.blocks_.size());
  make_room(ranges_, later.ranges_.size());
  make_room(postings_, later.postings_.size());
  make_room(notes_, later.notes_.size());
  narrow_tagged_fields(later.summary_, later.tagged_fields_);
  census_.merge(later.census_);
  offset_map_.append(later.offset_map_);  // The last step that allocates.
  copy_runs(later, 0, std::nullopt);
  terms_added_ += later.terms_added_;
  notes_ += later.notes_;
  summary_.extend(later.summary_);
}

void Page::assign_from(const Page& whole, std::uint64_t offset, std::span<const Term> terms) {
  const std::size_t first_run = whole.run_at(offset);
  reset({.offset = first_run == 0 ? whole.start_.offset : whole.runs_[first_run - 1].end_offset()});
  copy_runs(whole, first_run, terms);
  tagged_fields_ = whole.tagged_fields_;
  summary_ = whole.summary_;
}

void Page::copy_runs(const Page& from, std::size_t first_run,
                     std::optional<std::span<const Term>> terms) {
  const auto first_chunk = static_cast<std::uint32_t>(from.chunks_begin(first_run));
  const std::uint32_t first_block = from.filter_bounds_[first_chunk];
  const Counts before = counts();
  for (RunEntry run : from.runs().subspan(first_run)) {
    run.chunks_end = run.chunks_end - first_chunk + before.chunks;
    runs_.push_back(run);
  }
  for (const std::uint32_t bound : std::span(from.filter_bounds_).subspan(first_chunk + 1)) {
    filter_bounds_.push_back(bound - first_block + before.blocks);
  }
  chunks_.insert(chunks_.end(), from.chunks_.begin() + first_chunk, from.chunks_.end());
  blocks_.insert(blocks_.end(), from.blocks_.begin() + first_block, from.blocks_.end());
  for (HeaderRange range :
       std::span(std::ranges::lower_bound(from.ranges_, first_chunk, {}, &HeaderRange::chunk),
                 from.ranges_.end())) {
    range.chunk = range.chunk - first_chunk + before.chunks;
    ranges_.push_back(range);
  }

  has_postings_ &= from.has_postings_ && (!terms || !terms->empty());
  if (!has_postings_) return;
  std::span<const Posting> wanted = from.postings_;
  if (first_chunk >= from.loaded_chunks_) {
    wanted = wanted.subspan(from.loaded_postings_);
    wanted = {std::ranges::lower_bound(wanted, first_chunk, {}, &Posting::chunk), wanted.end()};
  }
  const std::uint32_t lowest = terms ? std::to_underlying(terms->front()) : 0;
  const std::uint32_t spread = (terms ? std::to_underlying(terms->back()) : ~0U) - lowest;
  const auto is_near = [=](Posting each) {
    return std::to_underlying(each.term) - lowest <= spread;
  };
  for (auto next = wanted.begin();
       (next = std::find_if(next, wanted.end(), is_near)) != wanted.end();) {
    Posting posting = *next++;
    if (posting.chunk < first_chunk || (terms && !std::ranges::binary_search(*terms, posting.term)))
      continue;
    if (posting.chunk != Posting::kManyChunks) posting.chunk += before.chunks - first_chunk;
    postings_.push_back(posting);
  }
}

void Page::set_postings(std::vector<Posting> postings) {
  postings_ = std::move(postings);
  has_postings_ = true;
  loaded_chunks_ = static_cast<std::uint32_t>(chunks_.size());
  loaded_postings_ = postings_.size();
}

void Page::write_body(std::string& to) const {
  to += io::bytes_of(runs());
  to += io::bytes_of(chunks());
  to += io::bytes_of(filters().blocks);
  to += io::bytes_of(filters().bounds);
  to += notes_;
  to += io::bytes_of(ranges());
}

bool Page::read_body(Boundary start, const Summary& summary, Counts counts, std::string_view body) {
  io::ByteReader reader(body);
  reset(start);
  summary_ = summary;
  has_postings_ = false;
  terms_added_ = counts.terms;
  take_array(reader, runs_, counts.runs);
  take_array(reader, chunks_, counts.chunks);
  take_array(reader, blocks_, counts.blocks);
  take_array(reader, filter_bounds_, std::size_t{counts.chunks} + 1);
  notes_ = reader.take_bytes(counts.note_bytes);
  take_array(reader, ranges_, counts.ranges);
  if (reader.ok() && consistent()) return true;
  reset(start);
  return false;
}

bool Page::read_some_chunks(Boundary start, const Summary& summary, std::string_view runs,
                            std::span<const std::uint32_t> numbers, std::string_view chunks) {
  std::string body;
  for (io::ByteReader reader(runs); !reader.empty();) {
    auto run = reader.take<RunEntry>();
    run.chunks_end = static_cast<std::uint32_t>(std::ranges::lower_bound(numbers, run.chunks_end) -
                                                numbers.begin());
    body += io::bytes_of(run);
  }
  const Counts counts{.runs = static_cast<std::uint32_t>(runs.size() / sizeof(RunEntry)),
                      .chunks = static_cast<std::uint32_t>(numbers.size())};
  body.append(chunks).resize(counts.body_bytes());
  return read_body(start, summary, counts, body);
}

bool Page::consistent() const {
  if (runs_.empty() || runs_.back().chunks_end != chunks_.size() ||
      !std::ranges::is_sorted(runs_, {}, &RunEntry::chunks_end) || filter_bounds_.front() != 0 ||
      filter_bounds_.back() != blocks_.size() || !std::ranges::is_sorted(filter_bounds_) ||
      summary_.end.position > kMaxPosition ||
      !std::ranges::is_sorted(ranges_, {}, &HeaderRange::chunk) ||
      (!ranges_.empty() && ranges_.back().chunk >= chunks_.size())) {
    return false;
  }
  Boundary at = start_;
  for (std::size_t number = 0; number < runs_.size(); ++number) {
    const RunEntry& run = runs_[number];
    const std::uint64_t end_position =
        number + 1 < runs_.size() ? runs_[number + 1].position : summary_.end.position;
    if (run.first_offset < at.offset || run.end_offset() <= run.first_offset ||
        run.position < at.position || end_position < run.position ||
        !chunks_fit(run, chunks_of(number), end_position - run.position)) {
      return false;
    }
    at = {.position = end_position, .offset = run.end_offset()};
  }
  return at.offset == summary_.end.offset;
}

Page::Counts Page::counts() const {
  return {static_cast<std::uint32_t>(runs_.size()),
          static_cast<std::uint32_t>(chunks_.size()),
          static_cast<std::uint32_t>(blocks_.size()),
          static_cast<std::uint32_t>(notes_.size()),
          static_cast<std::uint32_t>(ranges_.size()),
          terms_added_,
          static_cast<std::uint32_t>(offset_map_.stretches().size()),
          static_cast<std::uint32_t>(offset_map_.bytes().size())};
}

bool Page::full(std::size_t limit_bytes) const {
  const std::uint64_t log_bytes = summary_.end.position - start_.position;
  if (terms_added_ == 0 || summary_.has_old_entries()) {
    return counts().body_bytes() >= kFullPageBytes || log_bytes >= kFullPageLogBytes;
  }
  return memory_bytes() >= std::max<std::size_t>(limit_bytes, kFullPageBytes) ||
         log_bytes >= kFullLargePageLogBytes ||
         runs_.size() >= (summary_.has_tags() ? kFullTaggedPageRuns : kFullKeyedPageRuns) ||
         notes_.size() >= kFullPageBytes;
}

std::size_t Page::memory_bytes() const {
  const Counts now = counts();
  return now.body_bytes() + now.terms * sizeof(Posting) + now.stretches_bytes() + now.map_bytes;
}

std::size_t Page::run_at(std::uint64_t offset) const {
  return std::ranges::upper_bound(runs_, offset, {}, &RunEntry::end_offset) - runs_.begin();
}

}  // namespace sluice::index
