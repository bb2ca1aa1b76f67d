// A stored record: a header, its attributes, then its body.
// The attributes are, in order and where present: time, append time, tags, key, headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "io/bytes.h"
#include "sluice/batch.h"
#include "sluice/limits.h"

namespace sluice::engine {

struct RecordHeader {
  static constexpr std::uint8_t kHasTime = 1;
  static constexpr std::uint8_t kHasAppendTime = 2;  // Where it differs from its run's.
  static constexpr std::uint8_t kHasKey = 4;
  static constexpr std::uint8_t kTombstone = 8;
  static constexpr std::uint8_t kAmqp10 = 16;

  std::uint32_t offset_delta;  // Its offset, less its run's first.
  std::uint32_t body_bytes;
  std::uint16_t attribute_bytes;
  std::uint8_t flags;
  std::uint8_t tag_count;
};
static_assert(sizeof(RecordHeader) == 12, "the stored format changed");

using TagBuffer = std::array<std::string_view, limits::kMaxTags>;

// Reads a record that is known to be well formed.
class StoredRecord {
 public:
  explicit StoredRecord(const char* stored)
      : stored_(stored), header_(io::load<RecordHeader>(stored)) {}

  // The record that `bytes` starts with, if it is well formed.
  static std::optional<StoredRecord> parse(std::string_view bytes);

  const char* data() const { return stored_; }
  const RecordHeader& header() const { return header_; }
  bool has(std::uint8_t flag) const { return (header_.flags & flag) != 0; }
  std::uint32_t prefix_bytes() const { return sizeof header_ + header_.attribute_bytes; }
  std::size_t size_bytes() const { return std::size_t{prefix_bytes()} + header_.body_bytes; }
  std::string_view body() const { return {stored_ + prefix_bytes(), header_.body_bytes}; }

  std::int64_t time_ns(std::int64_t append_time_ns) const {
    return has(RecordHeader::kHasTime) ? io::load<std::int64_t>(stored_ + sizeof header_)
                                       : append_time_ns;
  }
  std::int64_t append_time_ns(std::int64_t run_append_time_ns) const {
    return has(RecordHeader::kHasAppendTime)
               ? io::load<std::int64_t>(tags_begin() - sizeof(std::int64_t))
               : run_append_time_ns;
  }

  std::span<const std::string_view> tags(TagBuffer& buffer) const {
    const char* at = tags_begin();
    for (std::size_t number = 0; number < header_.tag_count; ++number) {
      buffer[number] = counted_at(at);
      at = buffer[number].data() + buffer[number].size();
    }
    return std::span(buffer).first(header_.tag_count);
  }
  std::string_view stored_tags() const { return {tags_begin(), tags_end()}; }
  std::optional<std::string_view> key() const {
    return has(RecordHeader::kHasKey) ? std::optional(counted_at(tags_end())) : std::nullopt;
  }
  std::string_view stored_headers() const;

  // For a run that has records of several append times.
  void copy_with_append_time(std::int64_t append_time_ns, std::string& to) const;

  // Tags, keys and text values follow their 16-bit length.
  static std::string_view counted_at(const char* at) {
    return {at + sizeof(std::uint16_t), io::load<std::uint16_t>(at)};
  }

 private:
  std::size_t times_bytes() const {
    return (has(RecordHeader::kHasTime) ? sizeof(std::int64_t) : 0) +
           (has(RecordHeader::kHasAppendTime) ? sizeof(std::int64_t) : 0);
  }
  const char* tags_begin() const { return stored_ + sizeof header_ + times_bytes(); }
  const char* tags_end() const;
  static bool headers_are_well_formed(std::string_view stored);

  const char* stored_;
  RecordHeader header_;
};

inline std::optional<StoredRecord> StoredRecord::parse(std::string_view bytes) {
  if (bytes.size() < sizeof(RecordHeader)) return std::nullopt;
  const StoredRecord record(&bytes.front());
  const RecordHeader& header = record.header_;
  if (record.size_bytes() > bytes.size() || header.tag_count > limits::kMaxTags) return {};
  const std::size_t end = record.prefix_bytes();
  std::size_t at = sizeof header + record.times_bytes();
  for (int left = header.tag_count + (record.has(RecordHeader::kHasKey) ? 1 : 0); left > 0;
       --left) {
    if (at + sizeof(std::uint16_t) > end) return std::nullopt;
    at += sizeof(std::uint16_t) + io::load<std::uint16_t>(bytes.data() + at);
  }
  if (at == end || (at < end && headers_are_well_formed(bytes.substr(at, end - at)))) return record;
  return std::nullopt;
}

// What the record takes when stored, or why it cannot be.
Result<std::size_t> measure_record(const Record& record, std::span<const std::string_view> tags,
                                   std::span<const Header> headers);

// `size_bytes` is what measure_record said. The offset is left for the run to fill in.
void encode_record(const Record& record, std::span<const std::string_view> tags,
                   std::span<const Header> headers, std::size_t size_bytes, char* to);

}  // namespace sluice::engine
