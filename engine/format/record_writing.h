// Putting a host's record into the full form. It is inline, since it is most of Batch::add.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "engine/format/record_format.h"
#include "io/support/short_bytes.h"

namespace sluice::engine {

// All of a record but its body's bytes.
struct RecordParts {
  const Record& record;
  std::span<const std::string_view> tags;
  std::span<const Header> headers;
  std::size_t body_bytes = 0;
};

// What the headers take, or more than limits::kMaxAttributeBytes if they pass any limit.
std::size_t measure_headers(std::span<const Header> headers);
char* store_headers(char* to, std::span<const Header> headers);
Error why_not_storable(const RecordParts& parts);

template <typename Count>
char* store_counted(char* to, std::string_view bytes) {
  return io::store_short_bytes(io::store(to, static_cast<Count>(bytes.size())), bytes);
}

// What the record takes before its body. 0 if it cannot be stored.
[[gnu::always_inline]] inline std::size_t measure_prefix(const RecordParts& parts) {
  using namespace limits;
  const Record& record = parts.record;
  std::size_t attribute_bytes = parts.headers.empty() ? 0 : measure_headers(parts.headers);
  std::size_t longest_tag_bytes = 0;
  for (const std::string_view tag : parts.tags) {
    attribute_bytes += sizeof(std::uint16_t) + tag.size();
    longest_tag_bytes = std::max(longest_tag_bytes, tag.size());
  }
  if (record.key) attribute_bytes += sizeof(std::uint16_t) + record.key->size();
  const bool storable = parts.body_bytes <= kMaxRecordBytes && parts.tags.size() <= kMaxTags &&
                        longest_tag_bytes <= kMaxTagBytes &&
                        attribute_bytes <= kMaxAttributeBytes &&
                        (record.key ? record.key->size() <= kMaxKeyBytes : !record.tombstone);
  return storable
             ? sizeof(RecordHeader) + (record.time ? sizeof(std::int64_t) : 0) + attribute_bytes
             : 0;
}

inline void store_body_size(char* stored, std::size_t body_bytes) {
  io::store(stored + offsetof(RecordHeader, body_bytes), static_cast<std::uint32_t>(body_bytes));
}

// `prefix_bytes` is what measure_prefix said. The offset is left for the run to fill in.
[[gnu::always_inline]] inline void store_prefix(const RecordParts& parts, std::size_t prefix_bytes,
                                                char* to) {
  const Record& record = parts.record;
  const int flags = (record.time ? RecordHeader::kHasTime : 0) |
                    (record.key ? RecordHeader::kHasKey : 0) |
                    (record.tombstone ? RecordHeader::kTombstone : 0) |
                    (record.encoding == Encoding::kAmqp10 ? RecordHeader::kAmqp10 : 0);
  // Field by field: built whole, the header is loaded before its stores can be forwarded, and
  // stalls.
  io::store(to + offsetof(RecordHeader, offset_delta), std::uint32_t{0});
  store_body_size(to, parts.body_bytes);
  io::store(to + offsetof(RecordHeader, attribute_bytes),
            static_cast<std::uint16_t>(prefix_bytes - sizeof(RecordHeader)));
  io::store(to + offsetof(RecordHeader, flags), static_cast<std::uint8_t>(flags));
  io::store(to + offsetof(RecordHeader, tag_count), static_cast<std::uint8_t>(parts.tags.size()));
  to += sizeof(RecordHeader);
  if (record.time) to = io::store(to, std::int64_t{record.time->time_since_epoch().count()});
  for (const std::string_view tag : parts.tags) to = store_counted<std::uint16_t>(to, tag);
  if (record.key) to = store_counted<std::uint16_t>(to, *record.key);
  if (!parts.headers.empty()) store_headers(to, parts.headers);
}

}  // namespace sluice::engine
