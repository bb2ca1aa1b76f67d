// An index file: a header, pages, and once its segment is closed, a directory of the pages.
// It is derived from the segment, so whatever fails a check here simply counts as absent.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "index/entries.h"
#include "index/page.h"
#include "io/disk.h"

namespace sluice::index {

// Random for each segment file. It seeds every checksum here, so that an index is never used with
// another file than the one it was made from.
enum class Generation : std::uint64_t {};

inline constexpr std::uint64_t kFirstPagePosition = 40;

struct DirectoryEntry {
  Summary summary;
  std::uint64_t end_position = 0;  // Of the page, in the index file.
};

std::string encode_header(Generation generation);
void encode_page(const Page& page, Generation generation, std::string& to);
void encode_directory(std::span<const DirectoryEntry> entries, Generation generation,
                      std::string& to);

io::Result<bool> has_valid_header(io::File& file, Generation generation);

// Reads the page that lies at `position` and starts at `start`, and returns where it ends.
// `size_hint_bytes` saves a read if it is right.
io::Result<std::optional<std::uint64_t>> read_page(io::File& file, Generation generation,
                                                   std::uint64_t position, Boundary start,
                                                   std::uint64_t size_hint_bytes, Page& into);

// The directory of a segment whose runs begin at `start`.
io::Result<std::optional<std::vector<DirectoryEntry>>> read_directory(io::File& file,
                                                                      Generation generation,
                                                                      Boundary start);

}  // namespace sluice::index
