#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "filter/field_set.h"
#include "filter/predicate.h"
#include "index/page.h"
#include "index/stored_page.h"

namespace sluice::index {

// The first chunk from number `from` on that is wanted, or the count of chunks.
inline std::size_t next_wanted(std::span<const std::uint8_t> wanted, std::size_t from) {
  const std::string_view bytes(reinterpret_cast<const char*>(wanted.data()), wanted.size());
  return std::min(bytes.find('\1', from), wanted.size());
}

// Answers a Predicate for each chunk of a page, as far as the index can. Where it cannot, the chunk
// stays wanted.
// Threads: one caller at a time.
class Pruner {
 public:
  using Kind = filter::Predicate::Kind;
  // Adds the postings of some terms, which ascend. False if it cannot tell.
  using ReadPostings = std::function<bool(std::span<const Term>, std::vector<Posting>&)>;

  Pruner() = default;
  explicit Pruner(const filter::Predicate& predicate);

  bool is_idle() const { return root_.kind == Kind::kAll && root_.operands.empty(); }
  // Those that only postings can tell of. They ascend.
  std::span<const Term> key_terms() const { return key_terms_; }

  // False if offsets and times alone rule out all from `first_offset` to the summary's end.
  bool admits(std::uint64_t first_offset, const Summary& summary) const;
  // Both clear wanted[i] if no record of chunk i can match. The first needs only a page's outline.
  void narrow(const StoredPage& page, const ReadPostings& postings, std::span<std::uint8_t> wanted);
  void narrow(const Page& page, const ReadPostings& postings, std::span<std::uint8_t> wanted);

  // What it has been able to answer so far.
  bool has_used(Kind kind) const { return (kinds_used_ & bit_of(kind)) != 0; }
  const filter::FieldSet& fields_used() const { return fields_used_; }

 private:
  // A Predicate, with its values as the index knows them.
  struct Node {
    Kind kind = Kind::kAll;
    std::vector<Node> operands;
    std::vector<filter::TagHash> hashes;
    std::vector<Term> terms;  // Ascending.
    filter::Predicate bounds;
  };

  // What is at hand of the page.
  struct Evidence {
    std::uint64_t first_offset;
    const Summary& summary;
    const filter::FieldSet& tagged_fields;
    const ReadPostings& postings;
    const Page* entries;  // Null if only the outline is.
  };

  static unsigned bit_of(Kind kind) { return 1U << static_cast<unsigned>(kind); }
  Node compile(const filter::Predicate& predicate);
  static bool admits(const Node& node, std::uint64_t first_offset, const Summary& summary);

  // These two return the bits of the kinds that gave an answer.
  unsigned narrow(const Node& node, const Evidence& page, std::span<std::uint8_t> wanted);
  unsigned narrow_by_any(const Node& node, const Evidence& page, std::span<std::uint8_t> wanted);
  static void narrow_by_filters(const Node& node, const Page& page, std::span<std::uint8_t> wanted);
  static bool narrow_by_postings(const Node& node, const Evidence& page,
                                 std::span<std::uint8_t> wanted);
  static bool narrow_by_ranges(const Node& node, const Page& page, std::span<std::uint8_t> wanted);
  static void narrow_by_entries(const Node& node, const Page& page, std::span<std::uint8_t> wanted);

  std::vector<Term> key_terms_;
  Node root_;
  unsigned kinds_used_ = 0;
  filter::FieldSet fields_used_;
};

}  // namespace sluice::index
