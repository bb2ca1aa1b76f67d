#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/base/counters.h"
#include "engine/write/append.h"
#include "engine/write/write_head.h"
#include "index/page.h"
#include "io/buffer_pool.h"

namespace sluice::engine {

// A run from its dispatch to its confirm. One made of duplicates alone has nothing to write.
struct Flight {
  using Clock = std::chrono::steady_clock;

  std::vector<Share> shares;
  std::shared_ptr<io::Buffer> buffer;  // Once it is written, kept only for live readers.
  std::uint64_t buffer_position = 0;
  index::Page page;
  std::optional<Tail> tail;  // Empty if there is nothing to write.
  bool written = true;

  Clock::time_point dispatched_at = Clock::now();
  Clock::time_point encoded_at = dispatched_at;
  Clock::time_point written_at = dispatched_at;

  std::uint64_t end_offset() const { return page.summary().end.offset; }

  // Counts its shares, and tells their producers.
  void confirm(PartitionCounters& counters) const {
    const Clock::time_point now = Clock::now();
    for (const Share& share : shares) {
      if (!share.refusal) {
        PartitionReceipt& receipt = share.append->receipt(share.part);
        receipt.times = {.queue = dispatched_at - share.append->accepted_at(),
                         .encode = encoded_at - dispatched_at,
                         .write = written_at - encoded_at,
                         .flush = now - written_at};
        counters.records_in.add(receipt.stored);
        counters.bytes_in.add(share.body_bytes);
        counters.duplicates.add(receipt.duplicates.size());
        counters.untagged_records.add(share.untagged_records);
        counters.note_confirm(now - share.append->accepted_at());
      }
      share.finish(std::nullopt);
    }
  }
};

}  // namespace sluice::engine
