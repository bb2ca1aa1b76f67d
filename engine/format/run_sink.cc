#include "engine/format/run_sink.h"

#include <algorithm>
#include <string_view>

namespace sluice::engine {

std::size_t RunSink::prepare(RunEncoder& run, Codec codec, Packing packing) {
  packing_ = packing;
  const std::size_t kept_bytes = packing == Packing::kShareLastBlock ? tail_.block.size() : 0;
  return io::align_up(kept_bytes + run.lay_out(tail_.end.offset, codec), alignment_bytes_);
}

PlacedRun RunSink::place(RunEncoder& run, const RunStamp& stamp, std::span<char> buffer) {
  const bool shares = packing_ == Packing::kShareLastBlock;
  const std::string_view kept = shares ? std::string_view(tail_.block) : std::string_view();
  const std::uint64_t frame_position =
      shares ? tail_.end.position : io::align_up(tail_.end.position, alignment_bytes_);
  PlacedRun placed{.position = frame_position - kept.size(),
                   .page = run.write({.seed = seed_,
                                      .generation = generation_,
                                      .after = tail_.end,
                                      .position = frame_position,
                                      .offset_count = stamp.offset_count,
                                      .epoch = stamp.epoch,
                                      .append_time_ns = stamp.append_time_ns,
                                      .flushed_offset = stamp.flushed_offset},
                                     io::store_bytes(buffer.data(), kept))};
  tail_.end = placed.page.summary().end;
  const std::size_t used_bytes = tail_.end.position - placed.position;
  placed.blocks = buffer.first(io::align_up(used_bytes, alignment_bytes_));
  std::ranges::fill(placed.blocks.subspan(used_bytes), '\0');
  tail_.block.assign(buffer.data() + io::align_down(used_bytes, alignment_bytes_),
                     used_bytes % alignment_bytes_);
  return placed;
}

}  // namespace sluice::engine
