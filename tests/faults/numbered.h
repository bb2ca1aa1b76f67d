// Records whose contents follow from their partition and offset, so that any process can tell a
// right one from a wrong one, and what was found in a stream of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/records.h"

namespace sluice::test {

// Their sizes vary, up to about 1,500 bytes.
std::string numbered_body(std::uint32_t partition, std::uint64_t offset);

// The records from `first_offset` on, for each partition. Each has its offset as its publishing id.
Batch numbered_batch(std::uint64_t first_offset, std::uint64_t count, std::uint32_t partitions = 1);

// Appends after what a stream of one partition holds.
void append_numbered(const Stream& stream, int batches, std::uint64_t records_per_batch);

// Throws unless the slice's records are right and start at `next_offset`, which it moves on.
void check_numbered(const Slice& slice, std::uint64_t& next_offset);

// Reads one partition from `offset`, and returns where it ends. Throws at any gap or wrong record.
std::uint64_t read_numbered(const Stream& stream, std::uint32_t partition = 0,
                            std::uint64_t offset = 0);

// Throws if verify finds damage or has a warning, and returns the number of records.
std::uint64_t verify_clean(const Stream& stream);

// One text, for searching and for showing when a test fails.
std::string joined(const std::vector<std::string>& lines);

}  // namespace sluice::test
