#include "engine/read/planner.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace sluice::engine {
namespace {

constexpr std::size_t kMaxPagesInMemory = 32;
// Limits on one window, so that each step of a reader is short.
constexpr int kMaxPages = 32;
constexpr std::size_t kMaxExtents = 32;
constexpr std::size_t kMaxChunks = 4096;
constexpr std::size_t kMaxInflation = 2;
// So many records are fetched one by one, rather than with all their run.
constexpr std::uint32_t kFewRecords = 32;
// From an archive. A request costs about as much as this many more bytes in one that is made
// anyway.
constexpr std::uint64_t kRequestCostBytes = std::uint64_t{256} << 10;
constexpr std::size_t kRemoteWindowFactor = 8;
// Whose indexes are fetched ahead, for all of a reader's partitions together.
constexpr std::size_t kRemoteSegmentsAhead = 8;

std::uint64_t last_offset(const index::RunEntry& run, const index::ChunkEntry& chunk) {
  return run.first_offset + chunk.last_delta;
}

std::size_t plain_bytes(const index::ChunkEntry& chunk) {
  return std::size_t{chunk.plain_blocks} * index::ChunkEntry::kPlainBlockBytes;
}

// As Planner::find_last_stretch, within one page. Offsets that no run covers count as wanted, so
// that their loss is reported.
OffsetRange last_stretch_in(const SelectedPage& selected, OffsetRange within,
                            std::size_t target_bytes, bool may_pinpoint) {
  const index::Page& page = selected.page;
  OffsetRange stretch{within.next, within.next};
  std::size_t bytes = 0;
  const auto reach = [&](std::uint64_t offset, std::size_t more_bytes) {
    stretch.first = std::clamp(offset, within.first, stretch.first);
    bytes += more_bytes;
    if (bytes == 0) stretch.next = stretch.first;
    return bytes >= target_bytes || stretch.first == within.first;
  };
  for (std::size_t number = std::min(page.run_at(within.next - 1) + 1, page.runs().size());
       number-- > 0;) {
    const index::RunEntry& run = page.runs()[number];
    if (run.end_offset() < stretch.first && reach(run.end_offset(), 1)) return stretch;
    const std::span<const index::ChunkEntry> chunks = page.chunks_of(number);
    std::size_t group_bytes = 0;
    for (std::size_t left = chunks.size(); left-- > 0;) {
      const std::uint64_t first_offset = run.first_offset + chunks[left].first_delta;
      if (selected.wanted[page.chunks_begin(number) + left] != 0 && first_offset < stretch.first) {
        const std::size_t deflated_bytes = plain_bytes(chunks[left]) / kMaxInflation;
        const std::size_t stored_bytes = chunks[left].size_bytes;
        group_bytes += std::max({stored_bytes, deflated_bytes, std::size_t{1}});
      }
      if (!run.interleaved() && reach(first_offset, std::exchange(group_bytes, 0))) return stretch;
    }
    if (may_pinpoint && group_bytes >= index::OffsetMap::kMinRunBytes) {
      if (bytes == 0) {
        reach(stretch.first -
                  std::min<std::uint64_t>(kFewRecords / 2, stretch.first - run.first_offset),
              1);
      }
      return stretch;
    }
    if (reach(run.first_offset, group_bytes)) return stretch;
  }
  reach(within.first, 1);
  return stretch;
}

}  // namespace

Planner::Planner(index::Query& query, std::size_t cursor_count)
    : query_(query), pages_(std::min(cursor_count, kMaxPagesInMemory)) {}

Result<> Planner::plan(PartitionLog& log, const Snapshot& snapshot, std::uint64_t end_offset,
                       std::size_t target_bytes, Window& window) {
  const Snapshot::Stretch stretch = snapshot.stretch_at(window.from.offset);
  log_ = &log;
  window_ = &window;
  end_offset_ = std::min(end_offset, stretch.end_offset);
  target_bytes_ = target_bytes;
  stopped_ = false;
  window.end_offset = window.from.offset;
  if (!stretch.segment) {
    stop_at_gap(end_offset_);
    return {};
  }

  const std::optional<index::Summary> summary = stretch.segment->known_summary();
  const index::Summary unknown{.end = {.offset = end_offset_}, .flags = index::Summary::kHasLoss};
  const bool from_base = window.from.offset == stretch.segment->base_offset();
  if (!admits(window.from.offset, from_base ? summary.value_or(unknown) : unknown)) {
    if (summary && from_base) window.chunks_passed = summary->chunk_count;
    window.end_offset = end_offset_;
    return {};
  }

  window.segment = SLUICE_TRY(stretch.segment->open());
  KeptPage& selected = pages_[window.cursor % pages_.size()];
  if (window.is_remote()) {
    enter_archive(snapshot, end_offset, selected);
  } else {
    selected.archived_ahead.clear();
  }
  for (int pages = 0; pages < kMaxPages && !done();) {
    if (!SLUICE_TRY(load_page(*stretch.segment, selected))) continue;
    plan_page(selected);
    ++pages;
  }
  return {};
}

void Planner::enter_archive(const Snapshot& snapshot, std::uint64_t end_offset,
                            KeptPage& selected) {
  Window& window = *window_;
  // The few records that may be the first at a time lie apart, so one request for their run is
  // quicker.
  if (window.from.seek) window.may_pinpoint = false;
  if (enlarges_remote_windows_) target_bytes_ *= kRemoteWindowFactor;

  // Only for a reader that has gone on from its first window, and once in each segment.
  const std::uint64_t base_offset = window.segment->file().name.base_offset;
  const auto before = std::exchange(selected.last_remote_offset, window.from.offset);
  if (!before || *before >= window.from.offset || window.from.seek) {
    selected.archived_ahead.clear();
    return;
  }
  if (*before >= base_offset && !selected.archived_ahead.empty()) return;
  selected.archived_ahead.clear();
  const std::size_t count = std::max<std::size_t>(kRemoteSegmentsAhead / pages_.size(), 1);
  for (const auto& segment : snapshot.sealed() |
                                 std::views::drop(snapshot.segments.count_through(base_offset)) |
                                 std::views::take(count)) {
    if (segment->base_offset() >= end_offset || segment->is_local().value_or(true)) break;
    const auto open = segment->open().value_or(nullptr);
    if (open && query_.admits(segment->base_offset(), open->index()->summary())) {
      selected.archived_ahead.push_back(open);
    }
  }
}

Result<OffsetRange> Planner::find_last_stretch(PartitionLog& log, const Snapshot& snapshot,
                                               std::size_t cursor, OffsetRange within,
                                               std::size_t target_bytes, bool may_pinpoint) {
  log_ = &log;
  KeptPage& selected = pages_[cursor % pages_.size()];
  for (int pages = 0; pages < kMaxPages && within.next > within.first; ++pages) {
    const std::shared_ptr<Segment> segment = snapshot.stretch_at(within.next - 1).segment;
    if (!segment || within.next <= snapshot.state.first_offset) return within;
    Window probe{.cursor = cursor, .segment = SLUICE_TRY(segment->open())};
    const OffsetRange in_page{std::max({probe.segment->index()->page_start_at(within.next - 1),
                                        within.first, snapshot.state.first_offset}),
                              within.next};
    probe.from.offset = probe.end_offset = in_page.first;
    window_ = &probe;
    end_offset_ = within.next;
    const Result<bool> is_loaded = load_page(*segment, selected);
    window_ = nullptr;
    if (!is_loaded) return std::unexpected(is_loaded.error());
    if (*is_loaded) {
      const OffsetRange stretch = last_stretch_in(selected, in_page, target_bytes, may_pinpoint);
      if (stretch.first < stretch.next) return stretch;
    } else if (probe.kind == Slice::Kind::kDamaged) {
      return in_page;
    }
    within.next = in_page.first;
  }
  return OffsetRange{within.next, within.next};
}

// Until its start is found, a reader cannot pass over what only its filter rules out.
bool Planner::admits(std::uint64_t first_offset, const index::Summary& summary) const {
  const std::optional<index::TimeBounds>& seek = window_->from.seek;
  return seek ? seek->admits(summary) : query_.admits(first_offset, summary);
}

Result<bool> Planner::load_page(Segment& segment, KeptPage& selected) {
  Window& window = *window_;
  index::Page& page = selected.page;
  if (selected.stored_in.lock() == window.segment && page.start().offset <= window.end_offset &&
      window.end_offset < page.summary().end.offset) {
    return true;
  }
  selected.stored_in.reset();
  const auto found = window.segment->index()->look_up(
      window.end_offset, window.from.seek.value_or(query_.times), page, query_.pruner.key_terms());
  if (!found) {
    stop_at_gap(end_offset_);
    return false;
  }
  const bool from_start = found->start.offset == window.end_offset;
  if (window.may_pinpoint && found->stored && admits(window.end_offset, found->summary)) {
    if (const auto file = SLUICE_TRY(window.segment->index_file())) {
      found->stored->read_map_ahead(*file);
    }
  }
  const auto need =
      window.from.seek ? SelectedPage::Need::kAllChunks : SelectedPage::Need::kWantedChunks;
  if (!admits(window.end_offset, found->summary) ||
      !SLUICE_TRY(selected.select(segment, *window.segment, *found, query_, need))) {
    if (from_start) window.chunks_passed += found->summary.chunk_count;
    window.end_offset = std::min(found->summary.end.offset, end_offset_);
    return false;
  }
  if (from_start) window.chunks_passed += selected.chunks_left_out;
  if (!found->stored) return true;
  if (page.summary().end.offset <= window.end_offset) {
    stop_at_gap(found->summary.end.offset);
    return false;
  }
  selected.stored_in = window.segment;
  return true;
}

void Planner::plan_page(const SelectedPage& selected) {
  const index::Page& page = selected.page;
  for (std::size_t number = page.run_at(window_->end_offset);
       number < page.runs().size() && !done(); ++number) {
    const std::uint64_t first_offset = page.runs()[number].first_offset;
    if (first_offset > window_->end_offset) {
      stop_at_gap(first_offset);
    } else if (page.chunks_of(number).empty()) {
      window_->end_offset = std::min(page.runs()[number].end_offset(), end_offset_);
    } else if (!pinpoint(selected, number)) {
      plan_run(selected, number);
    }
  }
}

bool Planner::pinpoint(const SelectedPage& selected, std::size_t run_number) {
  Window& window = *window_;
  const index::RunEntry& run = selected.page.runs()[run_number];
  const std::optional<index::TimeBounds>& seek = window.from.seek;
  index::OffsetMap::Wanted records{window.end_offset, std::min(end_offset_, run.end_offset())};
  if (seek) {
    records.min_time_ns = seek->min_time_ns;
  } else {
    records.from_offset = std::max(records.from_offset, query_.from_offset);
    records.end_offset = std::min(records.end_offset, query_.end_offset);
  }
  if (!uses_offset_maps_ || !run.interleaved() || records.from_offset >= records.end_offset) {
    return false;
  }
  if (!window.may_pinpoint) {
    if (seek || records.end_offset - records.from_offset > kFewRecords) return false;
    records.record_count = kFewRecords;
  }

  const std::span<const index::ChunkEntry> chunks = selected.page.chunks_of(run_number);
  // The map would pass over a loss, which is in no zone.
  if (std::ranges::any_of(chunks, &index::ChunkEntry::lost)) return false;
  const std::uint8_t* const wanted =
      selected.wanted.data() + selected.page.chunks_begin(run_number);
  // A seek by time would read on from the first chunk that is late enough, so perhaps all of them.
  const bool may_start_here =
      seek && std::ranges::any_of(chunks, [&](const index::ChunkEntry& chunk) {
        return seek->admits(chunk.min_time_ns, chunk.max_time_ns, run.append_time_ns);
      });
  std::size_t whole_bytes = 0;
  for (std::size_t number = 0; number < chunks.size(); ++number) {
    if (seek ? may_start_here : wanted[number] != 0) whole_bytes += chunks[number].size_bytes;
  }
  if (whole_bytes < index::OffsetMap::kMinRunBytes) return false;
  const std::optional<index::OffsetMap::Spot> spot = window.segment->locate(records);
  if (!spot) return false;

  for (std::size_t number = 0; number < chunks.size(); ++number) {
    const index::ChunkEntry& chunk = chunks[number];
    if (!spot->has(chunk) || (!seek && wanted[number] == 0) ||
        last_offset(run, chunk) < records.from_offset ||
        run.first_offset + chunk.first_delta >= spot->end_offset) {
      continue;
    }
    ++window.chunks_passed;
    add_chunk(run, chunk, wanted[number] != 0);
  }
  if (!window.chunks.empty()) window.chunks.back().ends_group = true;
  window.end_offset = spot->end_offset;
  window.is_pinpointed = stopped_ = true;
  return true;
}

void Planner::plan_run(const SelectedPage& selected, std::size_t run_number) {
  Window& window = *window_;
  const index::RunEntry& run = selected.page.runs()[run_number];
  const std::span<const index::ChunkEntry> chunks = selected.page.chunks_of(run_number);
  const std::uint8_t* const wanted =
      selected.wanted.data() + selected.page.chunks_begin(run_number);
  const std::optional<index::TimeBounds>& seek = window.from.seek;
  const auto is_ahead = [&](const index::ChunkEntry& chunk) {
    return last_offset(run, chunk) >= window.end_offset &&
           run.first_offset + chunk.first_delta < end_offset_;
  };
  const auto may_hold_start = [&](const index::ChunkEntry& chunk) {
    return seek && is_ahead(chunk) &&
           seek->admits(chunk.min_time_ns, chunk.max_time_ns, run.append_time_ns);
  };

  // A group is the whole of an interleaved run, or one chunk of any other.
  const std::size_t group_size = run.interleaved() ? chunks.size() : 1;
  for (std::size_t first = 0; first < chunks.size() && !done(); first += group_size) {
    const auto group = chunks.subspan(first, group_size);
    const bool holds_start = std::ranges::any_of(group, may_hold_start);
    for (std::size_t number = first; number < first + group_size; ++number) {
      if (!is_ahead(chunks[number])) continue;
      ++window.chunks_passed;
      if (may_hold_start(chunks[number]) || (wanted[number] != 0 && (holds_start || !seek))) {
        add_chunk(run, chunks[number], wanted[number] != 0);
      }
    }
    if (!window.chunks.empty()) window.chunks.back().ends_group = true;
    const bool last = first + group_size == chunks.size();
    const std::uint64_t group_end = last ? run.end_offset() : last_offset(run, group.back()) + 1;
    window.end_offset = std::clamp(group_end, window.end_offset, end_offset_);
    // What to read after this depends on where the start turns out to be.
    stopped_ |= holds_start;
  }
}

void Planner::add_chunk(const index::RunEntry& run, const index::ChunkEntry& entry,
                        bool wanted_for_tags) {
  Window& window = *window_;
  PlannedChunk& chunk =
      window.chunks.emplace_back(PlannedChunk{entry, run.first_offset, run.epoch, wanted_for_tags});
  if (entry.lost()) return;
  window.plain_bytes += plain_bytes(entry);
  const std::uint64_t position = run.position + entry.position_in_run;

  const CachedWrite write = uses_cache_ ? log_->cached_write(run.first_offset) : CachedWrite();
  if (auto buffer = write.buffer.lock();
      buffer && position >= write.position &&
      position - write.position + entry.size_bytes <= buffer->size_bytes()) {
    chunk.cached = buffer->data() + (position - write.position);
    window.cached_bytes += entry.size_bytes;
    if (window.cached_writes.empty() || window.cached_writes.back() != buffer) {
      window.cached_writes.push_back(std::move(buffer));
    }
    return;
  }

  const std::size_t alignment = window.segment->file().file->alignment_bytes();
  const std::uint64_t begin = io::align_down(position, alignment);
  const std::uint64_t max_gap_bytes = window.is_remote() ? kRequestCostBytes : 0;
  std::vector<Extent>& extents = window.extents;
  if (extents.empty() || begin < extents.back().position ||
      begin > extents.back().position + extents.back().size_bytes + max_gap_bytes) {
    extents.push_back({.position = begin, .position_in_buffer = window.read_bytes});
  }
  Extent& extent = extents.back();
  chunk.extent = extents.size() - 1;
  chunk.position_in_extent = position - extent.position;
  extent.size_bytes = std::max(
      extent.size_bytes, io::align_up(chunk.position_in_extent + entry.size_bytes, alignment));
  window.read_bytes = extent.position_in_buffer + extent.size_bytes;
}

// Offsets that no run accounts for. They get a window to themselves.
void Planner::stop_at_gap(std::uint64_t gap_end_offset) {
  Window& window = *window_;
  stopped_ = true;
  if (window.end_offset > window.from.offset) return;
  window.kind = Slice::Kind::kDamaged;
  window.end_offset = std::min(gap_end_offset, end_offset_);
  window.loss = {log_->partition(), window.from.offset, window.end_offset,
                 window.end_offset - window.from.offset};
}

bool Planner::done() const {
  const Window& window = *window_;
  return stopped_ || window.end_offset >= end_offset_ ||
         window.read_bytes + window.cached_bytes >= target_bytes_ ||
         window.plain_bytes >= kMaxInflation * target_bytes_ ||
         window.extents.size() >= kMaxExtents || window.chunks.size() >= kMaxChunks;
}

std::uint64_t skip_early_segments(const Snapshot& snapshot, std::uint64_t offset,
                                  const index::TimeBounds& times) {
  if (times.min_time_ns == index::kEarliestNs && times.min_append_time_ns == index::kEarliestNs)
    return offset;
  const auto segments = snapshot.segments.all();
  auto low = std::ranges::upper_bound(segments, offset, {}, &Segment::base_offset);
  // Not partition_point: a damaged header breaks the order, so only a proof may move the offset.
  for (auto high = segments.end(); low < high;) {
    const auto middle = low + (high - low) / 2;
    if ((*middle)->rules_out_earlier(times)) {
      offset = (*middle)->base_offset();
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return offset;
}

// Epochs only rise along a partition, so the histories part at the first run of a later one.
Result<std::uint64_t> find_parting(const Snapshot& snapshot, Place place) {
  // A replica shows nothing that is taken back. It can only be behind.
  if (snapshot.is_replica) return place.offset;
  std::uint64_t parting = std::min(place.offset, snapshot.state.confirmed_offset);
  const auto is_later = [&](const index::SegmentIndex::Found& page) {
    return page.summary.epoch > place.epoch;
  };
  const auto note_run = [&](const index::RunEntry& run, std::span<const index::ChunkEntry>) {
    if (run.epoch > place.epoch) parting = std::min(parting, run.first_offset);
    return Result<>();
  };
  for (const auto& segment : snapshot.segments.all() | std::views::reverse) {
    if (segment->base_offset() >= parting) continue;
    const auto open = SLUICE_TRY(segment->open());
    SLUICE_TRY(open->for_each_run(segment->base_offset(), parting, is_later, note_run));
    if (parting > segment->base_offset()) break;
  }
  const PartitionState& state = snapshot.state;
  if (state.last_cut_epoch > place.epoch) parting = std::min(parting, state.last_cut_offset);
  // This may be too low, so it counts only if no run is left to tell.
  if (state.earlier_cut_epoch > place.epoch && parting <= state.first_offset) {
    parting = std::min(parting, state.earlier_cut_offset);
  }
  return parting;
}

}  // namespace sluice::engine
