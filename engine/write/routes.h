#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace sluice::engine {

// Where a batch's records go.
struct Routes {
  struct Part {
    std::uint32_t partition = 0;
    // Its records are from here up to there, in `order` if there is one.
    std::uint32_t records_begin = 0;
    std::uint32_t records_end = 0;
    std::size_t size_bytes = 0;
  };

  template <typename Visit>
  void for_each_record(std::size_t part, Visit visit) const {
    const std::uint32_t end = parts[part].records_end;
    for (std::uint32_t at = parts[part].records_begin; at < end; ++at) {
      visit(order.empty() ? at : order[at]);
    }
  }

  std::vector<Part> parts;  // In partition order. An empty batch has none.
  // Record numbers, part by part. Empty if each part's records lie side by side.
  std::vector<std::uint32_t> order;
  // The partitions that its keyless records have taken: so many in a row, from that one.
  std::uint32_t turns = 0;
  std::uint32_t first_turn = 0;
  bool has_keys = false;
  bool has_stray_keys = false;  // Some record was sent to another partition than its key's.
};

}  // namespace sluice::engine
