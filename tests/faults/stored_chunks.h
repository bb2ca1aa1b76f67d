// Where records lie in a segment's file, and whether a stream has lost just the ones it should.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <set>
#include <vector>

#include "tests/support/records.h"

namespace sluice::test {

using Offsets = std::set<std::uint64_t>;

struct StoredChunk {
  std::size_t begin = 0;
  std::size_t end = 0;
  Offsets offsets;  // None for a chunk of producer marks.
};

// Of an intact segment. Any other file has none.
std::vector<StoredChunk> chunks_in(const std::filesystem::path& file);

// The records of the chunks that overlap these bytes.
Offsets records_within(const std::vector<StoredChunk>& chunks, std::size_t begin, std::size_t end);

std::vector<OwnedRecord> without(std::vector<OwnedRecord> records, const Offsets& lost);

// For a stream of one partition that once held `written`. Throws unless every way of reading it
// gives exactly the records that are not `lost`, or an error, and accounts for the lost ones.
// The filter that it tries is the tag "odd". Returns what verify found.
Verification check_loses_only(const Stream& stream, const std::vector<OwnedRecord>& written,
                              const Offsets& lost);

}  // namespace sluice::test
