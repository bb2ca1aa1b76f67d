// An index file's bytes in another order, for a store in which each read costs a request. What one
// look-up needs of all the pages then lies side by side.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "index/index_file.h"

namespace sluice::index {

// It follows from the directory alone, so it is not stored.
class Arrangement {
 public:
  // In the order in which they are arranged.
  enum class Kind : std::uint8_t { kBody, kCensus, kPostings, kOffsetMap, kOther };

  // A part of a page, a block of postings, or what lies between those.
  struct Piece {
    std::uint64_t position = 0;  // In the index file.
    std::uint64_t arranged_position = 0;
    std::uint64_t size_bytes = 0;
    Term lowest_term{};
    Term highest_term{};
    Kind kind = Kind::kOther;
  };

  Arrangement(const Directory& pages, std::uint64_t file_bytes);

  // In the file's order, with no gaps.
  std::span<const Piece> pieces() const { return pieces_; }
  std::span<const Piece> pieces_in(io::ByteRange range) const;
  // What is worth fetching with these pieces, and with them, in arranged positions.
  io::ByteRange surroundings(std::span<const Piece> wanted) const;

 private:
  void add(Kind kind, io::ByteRange range, Term lowest_term = {}, Term highest_term = {});

  std::vector<Piece> pieces_;
  std::vector<io::ByteRange> regions_;  // By kind.
};

}  // namespace sluice::index
