#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/outcome.h"
#include "ingest/input/splitter.h"
#include "sluice/producer.h"

namespace sluice::cli {

// Checks that an input begins with what a producer has stored, where a record's publishing id is
// its position in the input.
//
// Each record carries, as its token, a hash of all the good records up to it and of their
// positions. So every partition's mark vouches for the input up to that mark, and the furthest mark
// for all that was stored. A crash can leave records before the furthest mark unstored, in
// partitions that lagged; those must wait until it has been checked.
class PrefixCheck {
 public:
  // Whether this class could have made the mark's token. One from an append with --id is even.
  static bool made(const ProducerMark& mark) { return mark.token % 2 == 1; }
  // The token of every record of an append with --id. `routing` is as below.
  static std::uint64_t token_with_id(std::string_view routing);
  // Keyless records take the partitions in turn from here, so that short inputs spread too.
  static std::uint32_t first_turn(std::string_view producer);

  // `routing` stands for whatever decides a record's partition and its meaning: with another,
  // the marks would no longer tell which records are stored.
  PrefixCheck(std::vector<ProducerMark> marks, std::uint32_t partitions, std::string_view routing);

  // The token that this record has, if it turns out to be the next good one. `position` is its
  // last.
  std::uint64_t token_for(std::uint64_t position, const Piece& piece) const;
  static std::uint64_t token_after(std::uint64_t token, std::uint64_t position,
                                   std::string_view body);
  std::uint64_t last_token() const noexcept { return last_token_; }
  // Takes each good record in turn. Fails if the input is not the one that was stored.
  [[nodiscard]] Outcome<> accept(std::uint64_t position, std::uint64_t token);

  // Whether every mark has been met.
  bool passed() const noexcept { return next_mark_ == marks_.size(); }
  bool is_stored(std::uint64_t position, std::uint32_t partition) const {
    return position <= last_stored_[partition];
  }

  bool has_mark_at(std::uint64_t position) const;
  std::uint64_t stored_positions() const {
    return marks_.empty() ? 0 : marks_.back().publishing_id;
  }

  // Fails if the input, which has ended after `records`, was too short.
  [[nodiscard]] Outcome<> finish(std::uint64_t records);
  // Whether that or accept() has failed.
  bool has_refused() const noexcept { return has_refused_; }
  // Whether finish() has, so that the input differs in no mark that it reaches.
  bool was_too_short() const noexcept { return was_too_short_; }

 private:
  std::unexpected<Failure> refuse(std::string_view cause);

  bool has_refused_ = false;
  bool was_too_short_ = false;
  std::vector<ProducerMark> marks_;         // By publishing id.
  std::vector<std::uint64_t> last_stored_;  // By partition.
  std::size_t next_mark_ = 0;
  std::uint64_t last_token_;
};

}  // namespace sluice::cli
