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
#include <utility>

#include "filter/expression/record.h"
#include "io/support/bytes.h"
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

// How the records of a chunk are stored. A batch holds them in full.
enum class RecordForm : std::uint8_t {
  kFull = 0,
  // The header takes 8 bytes, and a tag or a header's name may refer to an earlier copy.
  kPacked = 1,
};

// A RecordHeader in the packed form.
struct PackedHeader {
  static constexpr int kDeltaBits = 24;
  static constexpr int kSizeBits = 14;
  static constexpr int kFlagBits = 5;

  static std::uint64_t from(const RecordHeader& header) {
    std::uint64_t bits = std::uint64_t{header.tag_count} << kFlagBits | header.flags;
    bits = (bits << kSizeBits | header.attribute_bytes) << kSizeBits | header.body_bytes;
    return bits << kDeltaBits | header.offset_delta;
  }
  static RecordHeader unpack(std::uint64_t bits) {
    const auto take = [&bits](int count) {
      return static_cast<std::uint32_t>(std::exchange(bits, bits >> count) & ((1U << count) - 1));
    };
    return {take(kDeltaBits), take(kSizeBits), static_cast<std::uint16_t>(take(kSizeBits)),
            static_cast<std::uint8_t>(take(kFlagBits)), static_cast<std::uint8_t>(bits)};
  }
};

// In a tag's size, this says that the rest is the distance back to an earlier copy.
inline constexpr std::uint16_t kTagIsRepeated = 0x8000;
// In a header's type, after an empty name, it says that such a distance follows in 16 bits.
inline constexpr std::uint8_t kNameIsRepeated = 0x80;

using TagBuffer = std::array<std::string_view, limits::kMaxTags>;

// Reads a record that is known to be well formed.
class StoredRecord {
 public:
  explicit StoredRecord(const char* stored, RecordForm form = RecordForm::kFull)
      : attributes_(stored + header_bytes(form)),
        header_(form == RecordForm::kFull ? io::load<RecordHeader>(stored)
                                          : PackedHeader::unpack(io::load<std::uint64_t>(stored))),
        form_(form) {}
  StoredRecord(const RecordHeader& header, const char* attributes, RecordForm form)
      : attributes_(attributes), header_(header), form_(form) {}

  // The record at `position` in a chunk's payload, if it is well formed.
  static std::optional<StoredRecord> parse(std::string_view payload, std::size_t position,
                                           RecordForm form);
  // A RecordView keeps only its body, and this number to find the rest by.
  std::uint32_t locator() const { return prefix_bytes() * 2 + std::to_underlying(form_); }
  static StoredRecord before_body(const char* body, std::uint32_t locator) {
    return StoredRecord(body - locator / 2, RecordForm{static_cast<std::uint8_t>(locator % 2)});
  }
  static constexpr std::uint32_t header_bytes(RecordForm form) {
    return form == RecordForm::kFull ? sizeof(RecordHeader) : sizeof(std::uint64_t);
  }

  const RecordHeader& header() const { return header_; }
  bool has(std::uint8_t flag) const { return (header_.flags & flag) != 0; }
  std::size_t size_bytes() const { return std::size_t{prefix_bytes()} + header_.body_bytes; }
  std::string_view body() const {
    return {attributes_ + header_.attribute_bytes, header_.body_bytes};
  }

  std::int64_t time_ns(std::int64_t append_time_ns) const {
    return has(RecordHeader::kHasTime) ? io::load<std::int64_t>(attributes_) : append_time_ns;
  }
  std::int64_t append_time_ns(std::int64_t run_append_time_ns) const {
    return has(RecordHeader::kHasAppendTime)
               ? io::load<std::int64_t>(tags_begin() - sizeof(std::int64_t))
               : run_append_time_ns;
  }

  std::span<const std::string_view> tags(TagBuffer& buffer) const {
    const char* at = tags_begin();
    for (std::size_t number = 0; number < header_.tag_count; ++number)
      buffer[number] = take_tag(at);
    return std::span(buffer).first(header_.tag_count);
  }
  const char* tags_begin() const { return attributes_ + times_bytes(); }
  std::string_view stored_tags() const { return {tags_begin(), tags_end()}; }
  std::optional<std::string_view> key() const {
    return has(RecordHeader::kHasKey) ? std::optional(counted_at(tags_end())) : std::nullopt;
  }
  std::string_view stored_headers() const;

  // Appends the record in full, for a run that has records of several append times.
  void copy_with_append_time(std::int64_t append_time_ns, std::string& to) const;

  // Tags, keys and text values follow their 16-bit length.
  static std::string_view counted_at(const char* at) {
    return {at + sizeof(std::uint16_t), io::load<std::uint16_t>(at)};
  }
  static bool is_repeated_tag(const char* at) {
    return (io::load<std::uint16_t>(at) & kTagIsRepeated) != 0;
  }
  // These two move `at` on to the next.
  static std::string_view take_tag(const char*& at) {
    const auto size = io::load<std::uint16_t>(at);
    const bool repeated = (size & kTagIsRepeated) != 0;
    const std::string_view tag = counted_at(repeated ? at - (size - kTagIsRepeated) : at);
    at += sizeof size + (repeated ? 0 : size);
    return tag;
  }
  struct StoredHeader {
    Header header;
    std::uint8_t type;
    std::string_view stored_value;
  };
  static StoredHeader take_header(const char*& at);

 private:
  std::uint32_t prefix_bytes() const { return header_bytes(form_) + header_.attribute_bytes; }
  std::size_t times_bytes() const {
    return (has(RecordHeader::kHasTime) ? sizeof(std::int64_t) : 0) +
           (has(RecordHeader::kHasAppendTime) ? sizeof(std::int64_t) : 0);
  }
  const char* tags_end() const {
    const char* at = tags_begin();
    for (int left = header_.tag_count; left > 0; --left) take_tag(at);
    return at;
  }
  static bool headers_are_well_formed(std::string_view payload, std::size_t position,
                                      std::size_t full_bytes);

  const char* attributes_;
  RecordHeader header_;
  RecordForm form_;
};

inline std::optional<StoredRecord> StoredRecord::parse(std::string_view payload,
                                                       std::size_t position, RecordForm form) {
  constexpr std::size_t kSizeBytes = sizeof(std::uint16_t);
  if (payload.size() - position < header_bytes(form)) return std::nullopt;
  const StoredRecord record(&payload[position], form);
  const RecordHeader& header = record.header_;
  if (record.size_bytes() > payload.size() - position || header.tag_count > limits::kMaxTags) {
    return std::nullopt;
  }
  const auto size_at = [&](std::size_t at) -> std::size_t {
    return io::load<std::uint16_t>(payload.data() + at);
  };
  const std::size_t end = position + record.prefix_bytes();
  std::size_t at = position + header_bytes(form) + record.times_bytes();
  std::size_t full_bytes = end - at;  // With what is repeated spelt out, as a rewrite has it.
  for (int left = header.tag_count; left > 0; --left) {
    if (at + kSizeBytes > end) return std::nullopt;
    const std::size_t size = size_at(at);
    if (size >= kTagIsRepeated) {
      const std::size_t distance = size - kTagIsRepeated;
      if (distance > at || kSizeBytes + size_at(at - distance) > distance) return std::nullopt;
      full_bytes += size_at(at - distance);
    }
    at += kSizeBytes + (size >= kTagIsRepeated ? 0 : size);
  }
  if (record.has(RecordHeader::kHasKey)) {
    if (at + kSizeBytes > end) return std::nullopt;
    at += kSizeBytes + size_at(at);
  }
  const bool well_formed = at < end
                               ? headers_are_well_formed(payload.substr(0, end), at, full_bytes)
                               : at == end && full_bytes <= limits::kMaxAttributeBytes;
  if (well_formed) return record;
  return std::nullopt;
}

// As an expression sees it.
filter::HeaderValue for_expression(const HeaderValue& value);

}  // namespace sluice::engine
