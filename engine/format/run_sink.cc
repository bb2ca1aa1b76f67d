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
  const std::uint64_t frame_position = packing_ == Packing::kShareLastBlock
                                           ? tail_.end.position
                                           : io::align_up(tail_.end.position, alignment_bytes_);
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
  tail_.end = placed.page.summary().end;
  const std::size_t used_bytes = tail_.end.position - placed.position;
  placed.blocks = buffer.first(io::align_up(used_bytes, alignment_bytes_));
  std::ranges::fill(placed.blocks.subspan(used_bytes), '\0');
  tail_.block.assign(buffer.data() + io::align_down(used_bytes, alignment_bytes_),
                     used_bytes % alignment_bytes_);
  return placed;
}

}  // namespace sluice::engine
