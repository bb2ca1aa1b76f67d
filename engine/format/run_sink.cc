#include "engine/format/run_sink.h"

#include <algorithm>
#include <utility>

namespace sluice::engine {

std::size_t RunSink::prepare(RunEncoder& run, const RunStamp& stamp, Codec codec, Packing packing) {
  packing_ = packing;
  return io::align_up(kept_bytes().size() + run.lay_out(codec, stamp.stored_ids.size()),
                      alignment_bytes_);
}

PlacedRun RunSink::place(RunEncoder& run, const RunStamp& stamp, std::span<char> buffer) {
  return place(run.draft(io::store_bytes(buffer.data(), kept_bytes()), stamp.append_time_ns), stamp,
               buffer);
}

PlacedRun RunSink::place(RunDraft draft, const RunStamp& stamp, std::span<char> buffer) {
  const std::uint64_t frame_position = next_frame_position();
  PlacedRun placed{.position = frame_position - kept_bytes().size(),
                   .page = std::move(draft).stamp({.seed = seed_,
                                                   .generation = generation_,
                                                   .after = tail_.end,
                                                   .position = frame_position,
                                                   .offset_count = stamp.offset_count,
                                                   .epoch = stamp.epoch,
                                                   .append_time_ns = stamp.append_time_ns,
                                                   .flushed_offset = stamp.flushed_offset},
                                                  stamp.stored_ids)};
  placed.blocks = close_blocks(placed.page.summary().end, placed.position, buffer);
  return placed;
}

std::size_t RunSink::prepare(std::span<const RunContent> runs, Packing packing) {
  packing_ = packing;
  std::size_t size_bytes = kept_bytes().size();
  for (const RunContent& run : runs) size_bytes += sizeof(Frame) + run.bytes.size();
  return io::align_up(size_bytes, alignment_bytes_);
}

std::optional<PlacedCopies> RunSink::place(std::span<const RunContent> runs, RunIndexer& indexer,
                                           std::uint64_t flushed_offset, std::span<char> buffer) {
  std::uint64_t position = next_frame_position();
  PlacedCopies placed{.position = position - kept_bytes().size()};
  char* next = io::store_bytes(buffer.data(), kept_bytes());
  index::Boundary end = tail_.end;
  for (const RunContent& run : runs) {
    index::Page& page = placed.pages.emplace_back(end);
    indexer.read(run.identity, run.bytes, seed_, page);
    if (run.identity.first_offset != end.offset || !indexer.is_whole()) return std::nullopt;
    const Frame frame = seal_frame({.content_bytes = run.identity.content_bytes,
                                    .previous = end.link,
                                    .first_offset = end.offset,
                                    .flushed_offset = flushed_offset,
                                    .content_digest = indexer.digest()},
                                   generation_, position);
    next = io::store_bytes(io::store(next, frame), run.bytes);
    end = indexer.finish(position + sizeof frame, frame.link(), page);
    position = end.position;
  }
  placed.blocks = close_blocks(end, placed.position, buffer);
  return placed;
}

std::uint64_t RunSink::next_frame_position() const {
  return packing_ == Packing::kShareLastBlock ? tail_.end.position
                                              : io::align_up(tail_.end.position, alignment_bytes_);
}

std::span<char> RunSink::close_blocks(index::Boundary end, std::uint64_t position,
                                      std::span<char> buffer) {
  tail_.end = end;
  const std::size_t used_bytes = end.position - position;
  const std::span<char> blocks = buffer.first(io::align_up(used_bytes, alignment_bytes_));
  std::ranges::fill(blocks.subspan(used_bytes), '\0');
  tail_.block.assign(buffer.data() + io::align_down(used_bytes, alignment_bytes_),
                     used_bytes % alignment_bytes_);
  return blocks;
}

}  // namespace sluice::engine
