#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace sluice::filter {

// Something that is true of every record that a filter passes, in terms that an index can answer.
// It may be true of other records too. The default is true of all.
struct Predicate {
  enum class Kind : std::uint8_t {
    kAll,          // Of `operands`.
    kAny,          // Likewise.
    kTag,          // It has one of `values`.
    kUntagged,     // It has no tag.
    kTombstone,    // It is one.
    kKey,          // Its key is one of `values`.
    kFieldTag,     // As kTag, but only where `field` is known to be tagged.
    kHeaderRange,  // If it has the header `field`, that is a number from `low` to `high`.
    kOffset,       // From `first` to `last`.
    kTimeNs,       // Likewise.
    kAppendTimeNs,
  };

  Kind kind = Kind::kAll;
  std::vector<Predicate> operands;
  std::vector<std::string> values;
  std::string field;
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  __int128 first = 0;
  __int128 last = 0;

  bool is_always_true() const { return kind == Kind::kAll && operands.empty(); }
};

}  // namespace sluice::filter
