#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/format/hash_numbering.h"
#include "filter/bloom.h"

namespace sluice::engine {

// A record on its way into a run, in full.
struct RunRecord {
  const char* stored;
  std::uint32_t size_bytes;
  std::uint32_t offset_delta;
  filter::TagHash first_tag;  // 0 if it has none.
};

// Puts a run's records with the same tags side by side. A *level* is a place in the list of tags.
// It sorts by the levels in an order that it chooses from how many values each has in this run.
class Grouper {
 public:
  // Records that are best kept in one chunk. They follow the last group's, up to `end`.
  struct Group {
    std::uint32_t end = 0;
    std::uint32_t size_bytes = 0;
  };

  // No record has more than `tag_count` tags. The sort is stable, and values come in the order of
  // their first records, so tags that are all the same, or all different, change nothing.
  std::span<const Group> group(std::vector<RunRecord>& records, std::size_t total_bytes,
                               std::size_t tag_count);

 private:
  static constexpr std::size_t kMaxLevels = 8;

  struct Level {
    HashNumbering numbering;
    std::vector<std::uint32_t> value_of;  // For each record.

    std::size_t values() const { return numbering.distinct().size(); }
  };

  void number_values(std::span<const RunRecord> records, std::size_t level_count);
  void choose_order(std::size_t level_count, double record_count, double chunk_count);
  void sort_by_keys(std::vector<RunRecord>& records, std::size_t key_count);

  std::array<Level, kMaxLevels> levels_;
  std::vector<const Level*> order_;
  std::vector<std::uint32_t> keys_;
  std::vector<std::uint32_t> places_;
  std::vector<RunRecord> sorted_;
  std::vector<Group> groups_;
};

}  // namespace sluice::engine
