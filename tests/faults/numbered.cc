#include "tests/faults/numbered.h"

#include <stdexcept>

namespace sluice::test {

std::string numbered_body(std::uint32_t partition, std::uint64_t offset) {
  return std::to_string(partition) + '/' + std::to_string(offset) +
         std::string(offset * 389 % 1500, static_cast<char>('a' + offset % 26));
}

Batch numbered_batch(std::uint64_t first_offset, std::uint64_t count, std::uint32_t partitions) {
  Batch batch;
  for (std::uint64_t offset = first_offset; offset < first_offset + count; ++offset) {
    for (std::uint32_t partition = 0; partition < partitions; ++partition) {
      const std::string body = numbered_body(partition, offset);
      ok(batch.add({.body = body, .publishing_id = offset, .partition = partition},
                   {offset % 2 == 0 ? "even" : "odd"}));
    }
  }
  return batch;
}

void append_numbered(const Stream& stream, int batches, std::uint64_t records_per_batch) {
  Producer producer = ok(stream.producer());
  std::uint64_t offset = ok(stream.info()).partitions.at(0).next_offset;
  for (; batches > 0; --batches, offset += records_per_batch) {
    ok(producer.append(numbered_batch(offset, records_per_batch)));
  }
}

void check_numbered(const Slice& slice, std::uint64_t& next_offset) {
  const auto fail = [&](const std::string& what) {
    throw std::runtime_error("in place of record " + std::to_string(next_offset) +
                             " of partition " + std::to_string(slice.partition()) + " came " +
                             what);
  };
  if (slice.loss().records > 0) fail("a loss at " + std::to_string(slice.loss().first_offset));
  for (const RecordView& record : slice) {
    if (record.offset() != next_offset) fail("offset " + std::to_string(record.offset()));
    if (record.body() != numbered_body(slice.partition(), next_offset)) fail("another body");
    ++next_offset;
  }
}

std::uint64_t read_numbered(const Stream& stream, std::uint32_t partition, std::uint64_t offset) {
  Reader reader = ok(stream.reader({.from = From::offset(offset), .partitions = {partition}}));
  for (Slice slice = ok(reader.next()); !slice.caught_up(); slice = ok(reader.next())) {
    check_numbered(slice, offset);
  }
  return offset;
}

std::uint64_t verify_clean(const Stream& stream) {
  const Verification found = ok(stream.verify());
  if (!found.damage.empty()) {
    throw std::runtime_error("verify found damage in " + found.damage.front().file.string());
  }
  if (!found.warnings.empty()) throw std::runtime_error("verify warns: " + joined(found.warnings));
  return found.records;
}

std::string joined(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text.append(line).append("\n");
  return text;
}

}  // namespace sluice::test
