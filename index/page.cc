#include "index/page.h"

#include <algorithm>
#include <cstring>

#include "io/bytes.h"

namespace sluice::index {
namespace {

constexpr std::uint64_t kFullPageBytes = std::uint64_t{32} << 10;
// Bounds what must be scanned when the newest page is not on disk.
constexpr std::uint64_t kFullPageLogBytes = std::uint64_t{8} << 20;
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
         (std::uint64_t{chunks} + 1) * sizeof(std::uint32_t) + note_bytes;
}

void Page::reset(Boundary start) {
  start_ = start;
  summary_ = {.end = start};
  runs_.clear();
  chunks_.clear();
  filter_bounds_.assign(1, 0);
  blocks_.clear();
  notes_.clear();
}

void Page::add_chunk(const ChunkEntry& chunk, std::span<const filter::TagHash> tags) {
  chunks_.push_back(chunk);
  if (!tags.empty()) {
    blocks_.resize(blocks_.size() + filter::blocks_for(tags.size()));
    filter::insert(std::span(blocks_).subspan(filter_bounds_.back()), tags);
  }
  filter_bounds_.push_back(static_cast<std::uint32_t>(blocks_.size()));
}

void Page::add_run(RunEntry run, std::string_view notes, Boundary end) {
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
  notes_ += notes;
  summary_.extend(added);
}

void Page::append(const Page& later) {
  copy_runs(later, 0);
  notes_ += later.notes_;
  summary_.extend(later.summary_);
}

void Page::assign_from(const Page& whole, std::uint64_t offset) {
  const std::size_t first_run = whole.run_at(offset);
  reset({.offset = first_run == 0 ? whole.start_.offset : whole.runs_[first_run - 1].end_offset()});
  copy_runs(whole, first_run);
  summary_ = whole.summary_;
}

void Page::copy_runs(const Page& from, std::size_t first_run) {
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
}

void Page::write_body(std::string& to) const {
  to += io::bytes_of(runs());
  to += io::bytes_of(chunks());
  to += io::bytes_of(filters().blocks);
  to += io::bytes_of(filters().bounds);
  to += notes_;
}

bool Page::read_body(Boundary start, const Summary& summary, Counts counts, std::string_view body) {
  io::ByteReader reader(body);
  start_ = start;
  summary_ = summary;
  take_array(reader, runs_, counts.runs);
  take_array(reader, chunks_, counts.chunks);
  take_array(reader, blocks_, counts.blocks);
  take_array(reader, filter_bounds_, std::size_t{counts.chunks} + 1);
  notes_ = reader.take_bytes(counts.note_bytes);
  if (reader.ok() && consistent()) return true;
  reset(start);
  return false;
}

bool Page::consistent() const {
  if (runs_.empty() || runs_.back().chunks_end != chunks_.size() ||
      !std::ranges::is_sorted(runs_, {}, &RunEntry::chunks_end) || filter_bounds_.front() != 0 ||
      filter_bounds_.back() != blocks_.size() || !std::ranges::is_sorted(filter_bounds_) ||
      summary_.end.position > kMaxPosition) {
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
  return {static_cast<std::uint32_t>(runs_.size()), static_cast<std::uint32_t>(chunks_.size()),
          static_cast<std::uint32_t>(blocks_.size()), static_cast<std::uint32_t>(notes_.size())};
}

bool Page::full() const {
  return counts().body_bytes() >= kFullPageBytes ||
         summary_.end.position - start_.position >= kFullPageLogBytes;
}

std::size_t Page::run_at(std::uint64_t offset) const {
  return std::ranges::upper_bound(runs_, offset, {}, &RunEntry::end_offset) - runs_.begin();
}

}  // namespace sluice::index
