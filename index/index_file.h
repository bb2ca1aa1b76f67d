// An index file: a header, pages, and once its segment is closed, a directory of the pages.
// It is derived from the segment, so whatever fails a check here simply counts as absent.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "index/stored_page.h"
#include "io/disk.h"

namespace sluice::index {

inline constexpr std::uint64_t kFirstPagePosition = 40;

using Directory = std::vector<std::shared_ptr<const StoredPage>>;

std::string encode_header(Generation generation);
void encode_directory(const Directory& pages, Generation generation, std::string& to);

io::Result<bool> has_valid_header(io::File& file, Generation generation);

// The directory of a segment whose runs begin at `start`. It needs no header: its magic has its
// version, and its checksum the generation.
io::Result<std::optional<Directory>> read_directory(io::File& file, Generation generation,
                                                    Boundary start);

}  // namespace sluice::index
