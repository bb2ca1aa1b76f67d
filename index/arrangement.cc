#include "index/arrangement.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

namespace sluice::index {
namespace {

// A reader that wants one page's body is likely to want the next one's.
constexpr std::uint64_t kLargeGrainBytes = std::uint64_t{1} << 20;
constexpr std::uint64_t kSmallGrainBytes = std::uint64_t{64} << 10;

std::uint64_t end_of(const Arrangement::Piece& piece) { return piece.position + piece.size_bytes; }

io::ByteRange all_of(const CheckedBlocks& part) {
  return {part.position, part.end_position() - part.position};
}

}  // namespace

Arrangement::Arrangement(const Directory& pages, std::uint64_t file_bytes)
    : regions_(std::to_underlying(Kind::kOther) + 1) {
  for (const auto& page : pages) {
    const StoredPage::Parts parts = page->parts();
    if (page->is_version_1() || parts.map.end_position() != page->end_position) {
      add(Kind::kBody, {page->position, page->end_position - page->position});
      continue;
    }
    add(Kind::kBody, all_of(parts.body));
    add(Kind::kCensus, all_of(parts.census));
    const std::vector<Term>& terms = page->first_terms;
    for (std::size_t block = 0; block < terms.size(); ++block) {
      add(Kind::kPostings, parts.postings.locate({block * kBlockContentBytes, kBlockContentBytes}),
          terms[block], block + 1 < terms.size() ? terms[block + 1] : Term{UINT32_MAX});
    }
    add(Kind::kOffsetMap, all_of(parts.map));
  }
  add(Kind::kOther, {file_bytes, 0});

  std::vector<Piece*> order;
  order.reserve(pieces_.size());
  for (Piece& piece : pieces_) order.push_back(&piece);
  std::ranges::sort(order, {}, [](const Piece* piece) {
    return std::tuple(piece->kind, piece->lowest_term, piece->position);
  });
  std::uint64_t position = 0;
  for (Piece* piece : order) {
    io::ByteRange& region = regions_[std::to_underlying(piece->kind)];
    if (region.size_bytes == 0) region.position = position;
    region.size_bytes += piece->size_bytes;
    piece->arranged_position = std::exchange(position, position + piece->size_bytes);
  }
}

void Arrangement::add(Kind kind, io::ByteRange range, Term lowest_term, Term highest_term) {
  const std::uint64_t end = pieces_.empty() ? 0 : end_of(pieces_.back());
  if (range.position > end) pieces_.push_back({end, 0, range.position - end});
  if (range.size_bytes > 0) {
    pieces_.push_back({range.position, 0, range.size_bytes, lowest_term, highest_term, kind});
  }
}

std::span<const Arrangement::Piece> Arrangement::pieces_in(io::ByteRange range) const {
  const auto first = std::ranges::upper_bound(pieces_, range.position, {}, end_of);
  return {first, std::ranges::lower_bound(first, pieces_.end(), range.position + range.size_bytes,
                                          {}, &Piece::position)};
}

io::ByteRange Arrangement::surroundings(std::span<const Piece> wanted) const {
  std::uint64_t from = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t to = 0;
  const auto take_in = [&](const Piece& piece) {
    const io::ByteRange region = regions_[std::to_underlying(piece.kind)];
    const std::uint64_t grain_bytes =
        piece.kind == Kind::kPostings || piece.kind == Kind::kOffsetMap ? kSmallGrainBytes
                                                                        : kLargeGrainBytes;
    const std::uint64_t within = piece.arranged_position - region.position;
    from = std::min(from, region.position + io::align_down(within, grain_bytes));
    to = std::max(
        to, region.position +
                std::min(io::align_up(within + piece.size_bytes, grain_bytes), region.size_bytes));
  };
  std::ranges::for_each(wanted, take_in);
  // Whichever term is sought in these blocks, it is then sought in every other page.
  if (wanted.front().kind == Kind::kPostings) {
    for (const Piece& piece : pieces_) {
      if (piece.kind == Kind::kPostings && piece.highest_term >= wanted.front().lowest_term &&
          piece.lowest_term <= wanted.back().highest_term) {
        take_in(piece);
      }
    }
  }
  return {from, to - from};
}

}  // namespace sluice::index
