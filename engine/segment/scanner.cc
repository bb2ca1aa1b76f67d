#include "engine/segment/scanner.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "engine/base/file_window.h"
#include "engine/format/run_indexer.h"
#include "io/checksum.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kSearchStepBytes = std::size_t{64} << 10;
constexpr std::size_t kMagicEndBytes = offsetof(Frame, magic) + sizeof(Frame::magic);

struct PlacedFrame {
  Frame frame;
  std::uint64_t position = 0;
};

class Scanner {
 public:
  Scanner(const SegmentFile& segment, std::uint64_t file_bytes, index::Boundary from,
          ScanBounds bounds, const std::function<Result<>(const index::Page&)>& on_run)
      : segment_(segment),
        file_bytes_(file_bytes),
        window_(*segment.file, file_bytes, segment.bad_blocks),
        end_offset_(bounds.end_offset),
        on_run_(on_run),
        at_(from),
        outcome_{.end = from, .flushed_offset = std::max(bounds.flushed_offset, from.offset)} {}

  Result<ScanOutcome> scan() {
    while ((!end_offset_ || at_.offset < *end_offset_) && SLUICE_TRY(step())) {
    }
    forget_proven_runs();
    outcome_.bad_block_after_end = window_.met_bad_block_after(outcome_.end.position);
    outcome_.unproven_position =
        unproven_.empty() ? outcome_.end.position : unproven_.front().position;
    if (!outcome_.ends_in_damage() && data_end_ > outcome_.end.position) {
      outcome_.torn_bytes = data_end_ - outcome_.end.position;
    }
    return outcome_;
  }

 private:
  // False at the end.
  Result<bool> step() {
    if (SLUICE_TRY(take_framed_run())) return true;
    if (!surveyed_ && (!end_offset_ || outcome_.flushed_offset < *end_offset_)) {
      const std::uint64_t flushed_before = outcome_.flushed_offset;
      SLUICE_TRY(survey());
      // A writer that has just started may have finished the run meanwhile.
      if (outcome_.flushed_offset > flushed_before) return true;
    }
    if (proven() || !segment_.header) return salvage();
    return false;
  }

  bool proven() const { return at_.offset < outcome_.flushed_offset; }

  Result<bool> take_framed_run() {
    const std::optional<PlacedFrame> next = SLUICE_TRY(next_frame());
    if (!next || (at_.link != 0 && next->frame.previous != at_.link)) return false;
    return take_if_whole(next->frame, next->position);
  }

  // A run starts right after the last one, or at the next block of whatever size its writer had.
  Result<std::optional<PlacedFrame>> next_frame() {
    std::uint64_t position = at_.position;
    for (std::size_t block = io::kMinAlignmentBytes; block <= 2 * io::kMaxAlignmentBytes;
         block *= 2) {
      const std::optional<Frame> frame = SLUICE_TRY(frame_at(position));
      if (frame && frame->first_offset == at_.offset) return PlacedFrame{*frame, position};
      position = io::align_up(at_.position, block);
    }
    return std::nullopt;
  }

  // The first intact frame at or after `from`.
  Result<std::optional<PlacedFrame>> find_frame(std::uint64_t from) {
    while (true) {
      const std::optional<std::uint64_t> position = SLUICE_TRY(find(Frame::kMagic, from));
      if (!position) return std::nullopt;
      if (const std::optional<Frame> frame = SLUICE_TRY(frame_at(*position))) {
        return PlacedFrame{*frame, *position};
      }
      from = *position + kRunAlignmentBytes;
    }
  }

  Result<bool> take_if_whole(const Frame& frame, std::uint64_t position) {
    const std::uint64_t content_position = position + sizeof frame;
    const bool clean_gap =
        io::all_zero(SLUICE_TRY(window_.view(at_.position, position - at_.position)));
    const auto first = peek_chunk(SLUICE_TRY(window_.view(content_position, frame.content_bytes)));
    if (!first || first->run.first_offset != frame.first_offset ||
        first->run.content_bytes != frame.content_bytes) {
      return false;
    }
    SLUICE_TRY(read_run(first->run, content_position));
    if (!run_.is_whole() || !io::checksums_match(frame.content_digest, run_.digest())) return false;
    outcome_.stray_bytes |= !clean_gap;
    outcome_.flushed_offset = std::max(outcome_.flushed_offset, frame.flushed_offset);
    SLUICE_TRY(take_run(content_position, frame.link()));
    return true;
  }

  // Looks through the rest of the file for frames, and for where its data ends.
  Result<> survey() {
    surveyed_ = true;
    for (std::uint64_t from = at_.position;;) {
      const std::optional<PlacedFrame> found = SLUICE_TRY(find_frame(from));
      if (!found) break;
      outcome_.flushed_offset = std::max(outcome_.flushed_offset, found->frame.flushed_offset);
      from = found->position + kRunAlignmentBytes;
    }
    window_.forget();
    return {};
  }

  // Finds the next intact chunk, and goes on from the run that it describes.
  Result<bool> salvage() {
    const std::optional<PlacedFrame> own = SLUICE_TRY(next_frame());
    for (std::uint64_t from = at_.position;;) {
      const std::optional<std::uint64_t> position = SLUICE_TRY(find(ChunkHeader::kMagic, from));
      if (!position) return false;
      from = *position + kRunAlignmentBytes;
      const std::optional<ChunkHeader> header = SLUICE_TRY(intact_chunk_at(*position));
      if (!header || header->run.first_offset < at_.offset ||
          *position < at_.position + sizeof(Frame) + header->position_in_run) {
        continue;
      }
      const RunIdentity& run = header->run;
      const std::uint64_t frame_position = *position - header->position_in_run - sizeof(Frame);
      const std::optional<Frame> frame = SLUICE_TRY(frame_at(frame_position));
      if (!frame && !SLUICE_TRY(fits_between_frames(run, frame_position, own))) continue;
      if (run.first_offset > at_.offset) {
        if (run.first_offset > outcome_.flushed_offset) return false;
        at_ = {.position = frame_position, .offset = run.first_offset};
        return true;
      }
      return take_what_is_left(run, frame_position + sizeof(Frame), frame ? frame->link() : 0);
    }
  }

  // A body can hold the image of a run from a copy of this stream, and its chunks pass their
  // checksums. Only frames know their place, so a run without one must agree with those around it.
  Result<bool> fits_between_frames(const RunIdentity& run, std::uint64_t frame_position,
                                   const std::optional<PlacedFrame>& before) {
    if (!segment_.header) return true;
    if (before && frame_position < before->position + sizeof(Frame) + before->frame.content_bytes) {
      return false;
    }
    const std::optional<PlacedFrame> after = SLUICE_TRY(find_frame(frame_position));
    return !after || (run.end_offset() <= after->frame.first_offset &&
                      frame_position + sizeof(Frame) + run.content_bytes <= after->position);
  }

  Result<bool> take_what_is_left(const RunIdentity& run, std::uint64_t content_position,
                                 std::uint64_t link) {
    SLUICE_TRY(read_run(run, content_position));
    if (!proven() && !run_.is_whole()) return false;
    if (run_.lacks_records()) {
      page_.add_chunk(run_.lost_records(), {});
    } else {
      outcome_.stray_bytes = true;
    }
    SLUICE_TRY(take_run(content_position, link));
    return true;
  }

  // Fills `run_`, and `page_` with the intact chunks.
  Result<> read_run(const RunIdentity& identity, std::uint64_t content_position) {
    page_.reset(outcome_.end);
    run_.read(identity, SLUICE_TRY(window_.view(content_position, identity.content_bytes)),
              segment_.seed, page_);
    return {};
  }

  Result<> take_run(std::uint64_t content_position, std::uint64_t link) {
    unproven_.push_back({.position = at_.position, .offset = run_.identity().end_offset()});
    forget_proven_runs();
    at_ = run_.finish(content_position, link, page_);
    outcome_.end = at_;
    ++outcome_.runs;
    return on_run_(page_);
  }

  void forget_proven_runs() {
    while (!unproven_.empty() && unproven_.front().offset <= outcome_.flushed_offset) {
      unproven_.pop_front();
    }
  }

  Result<std::optional<Frame>> frame_at(std::uint64_t position) {
    if (!segment_.header) return std::nullopt;
    return parse_frame(SLUICE_TRY(window_.view(position, sizeof(Frame))),
                       segment_.header->generation, position);
  }

  Result<std::optional<ChunkHeader>> intact_chunk_at(std::uint64_t position) {
    const auto header = peek_chunk(SLUICE_TRY(window_.view(position, sizeof(ChunkHeader))));
    if (!header) return std::nullopt;
    const std::string_view bytes =
        SLUICE_TRY(window_.view(position, chunk_bytes(header->stored_bytes)));
    return parse_chunk(bytes, segment_.seed) ? header : std::nullopt;
  }

  // The first frame or chunk at or after `from` that has this magic number.
  Result<std::optional<std::uint64_t>> find(std::uint32_t magic, std::uint64_t from) {
    for (; from < file_bytes_; from += kSearchStepBytes) {
      const std::string_view bytes =
          SLUICE_TRY(window_.view(from, kSearchStepBytes + kRunAlignmentBytes));
      if (io::all_zero(bytes)) continue;
      for (std::size_t at = 0; at + kMagicEndBytes <= bytes.size(); at += kRunAlignmentBytes) {
        if (io::load<std::uint32_t>(bytes.data() + at + offsetof(Frame, magic)) == magic) {
          return from + at;
        }
      }
      data_end_ = std::max(data_end_, from + bytes.find_last_not_of('\0') + 1);
    }
    return std::nullopt;
  }

  const SegmentFile& segment_;
  const std::uint64_t file_bytes_;
  FileWindow window_;
  const std::optional<std::uint64_t> end_offset_;
  const std::function<Result<>(const index::Page&)>& on_run_;

  index::Boundary at_;  // Ahead of `outcome_.end` when whole runs are lost.
  ScanOutcome outcome_;
  bool surveyed_ = false;
  std::uint64_t data_end_ = 0;
  std::deque<index::Boundary> unproven_;  // Where each starts in the file, and its end offset.

  RunIndexer run_;
  index::Page page_;
};

}  // namespace

Result<ScanOutcome> scan_segment(const SegmentFile& segment, index::Boundary from,
                                 ScanBounds bounds,
                                 const std::function<Result<>(const index::Page&)>& on_run) {
  return Scanner(segment, SLUICE_TRY(segment.file->size_bytes()), from, bounds, on_run).scan();
}

}  // namespace sluice::engine
