// A page in an index file: its outline, and then its body, census, postings and offset map in
// checked blocks. Whatever fails a check counts as absent.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "index/checked_blocks.h"
#include "index/page.h"
#include "io/disk.h"
#include "io/support/bytes.h"

namespace sluice::index {

// Random for each segment file. It seeds every checksum here, so that an index is never used with
// another file than the one it was made from.
enum class Generation : std::uint64_t {};

// What stays in memory of a stored page. It tells where the rest is.
struct StoredPage {
  static constexpr std::uint32_t kFull = 1;      // Otherwise a writer will replace it.
  static constexpr std::uint32_t kVersion1 = 2;  // One header and one checksum, with only a body.

  struct Parts {
    CheckedBlocks body;
    CheckedBlocks census;
    CheckedBlocks postings;
    CheckedBlocks map;  // Its stretches, and then their bytes.
  };

  // Appends the page to `to`, which is to be written so that the page lies at `position`.
  static StoredPage encode(const Page& page, bool full, Generation generation,
                           std::uint64_t position, std::string& to);
  // The page that lies at `position` and starts at `start`. Only its outline is checked.
  static io::Result<std::optional<StoredPage>> find(io::File& file, Generation generation,
                                                    std::uint64_t position, Boundary start);

  // The outline, as the page starts with it and the directory repeats it.
  void encode_outline(std::string& to) const;
  static std::optional<StoredPage> take_outline(io::ByteReader& reader, Generation generation,
                                                std::uint64_t position);

  // Each of these is false if what it reads is damaged.
  io::Result<bool> read_body(io::File& file, Page& into) const;
  // Has the entries of its runs and chunks, and nothing else.
  io::Result<bool> read_entries(io::File& file, Page& into) const;
  io::Result<bool> read_whole(io::File& file, Page& into) const;
  // Has only the chunks with these numbers: see Page::read_some_chunks.
  io::Result<bool> read_some_chunks(io::File& file, std::span<const std::uint32_t> numbers,
                                    Page& into) const;
  io::Result<bool> read_census(io::File& file, Census& into) const;
  // Adds the postings of these terms, which ascend.
  io::Result<bool> read_postings(io::File& file, std::span<const Term> terms,
                                 std::vector<Posting>& into) const;
  // Empty if its offset map cannot tell.
  io::Result<std::optional<OffsetMap::Spot>> locate(io::File& file,
                                                    const OffsetMap::Wanted& wanted) const;

  // Each has the file begin to fetch what the read of that name will need.
  void read_body_ahead(io::File& file) const;
  void read_entries_ahead(io::File& file) const;
  void read_map_ahead(io::File& file) const;  // For locate().
  void read_postings_ahead(io::File& file, std::span<const Term> terms) const;

  Parts parts() const;
  bool is_full() const { return (flags & kFull) != 0; }
  bool is_version_1() const { return (flags & kVersion1) != 0; }

  Generation generation{};
  std::uint64_t position = 0;  // In the index file.
  std::uint64_t end_position = 0;
  Boundary start;
  Summary summary;
  std::uint32_t flags = 0;
  Page::Counts counts;
  std::uint32_t census_bytes = 0;
  std::uint32_t posting_bytes = 0;
  std::vector<Term> first_terms;  // Of each block of postings.
  filter::FieldSet tagged_fields;
};

}  // namespace sluice::index
