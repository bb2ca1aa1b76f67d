#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>

#include "engine/partition/partition_log.h"
#include "engine/write/append.h"
#include "engine/write/key_search.h"

namespace sluice::engine {

// Decides whether the conditions of a partition's next share hold. From the first condition on a
// key, it sees every record that goes into a run, so its answers count what is still in flight.
// Threads: its worker.
class ConditionChecker {
 public:
  ConditionChecker(PartitionLog& log, KeyTableBudget& budget, KeyHasher hash_key)
      : log_(log), budget_(budget), hash_key_(hash_key) {}

  // Call it before the others, at each turn of the worker. It drops what has ceased to be true.
  void catch_up();

  // False if a key must first be searched for.
  bool can_check(const Share& share) const;
  // Empty if they hold. The share's first record would get `next_offset`.
  std::optional<Error> check(const Share& share, std::uint64_t next_offset);

  // Whether it wants to hear of each record that goes into a run.
  bool tracks_keys() const { return table_.has_value(); }
  void note(const BatchData& batch, std::uint32_t record, std::uint64_t offset);
  // For records that it cannot be told of.
  void forget_keys();

  // For the keys of the first waiting share, and some of those after it. Empty while a search is
  // under way or not yet possible, or if none is needed after all.
  std::optional<KeySearch> begin_search(const std::deque<Share>& waiting, std::uint64_t next_offset,
                                        std::uint64_t confirmed_offset);
  void end_search(KeySearch search);

 private:
  void forget_answers();
  bool knows(std::string_view key) const;
  // Of a key that it knows. A search that failed is told of once, and then made again.
  Result<std::optional<std::uint64_t>> last_offset_of(std::string_view key);

  PartitionLog& log_;
  KeyTableBudget& budget_;
  const KeyHasher hash_key_;

  std::uint64_t first_offset_ = 0;
  std::uint64_t removals_ = 0;
  std::optional<KeyTable> table_;
  std::uint64_t generation_ = 0;
  // Of the last search. They hold for keys that the table lacks, until it forgets some.
  KeySearch::Answers answers_;
  bool is_searching_ = false;
};

}  // namespace sluice::engine
