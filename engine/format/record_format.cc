#include "engine/format/record_format.h"

#include <variant>

#include "engine/base/errors.h"
#include "engine/format/record_writing.h"

namespace sluice::engine {
namespace {

// A header is its name (after an 8-bit length), one of these, and its value.
enum class ValueType : std::uint8_t {
  kFalse,
  kTrue,
  kInteger,
  kFloat,
  kText,
  kBinary,
  kUnsigned,
  kNull
};

std::optional<std::string_view> counted_part(const HeaderValue& value) {
  if (const auto* text = std::get_if<std::string_view>(&value)) return *text;
  if (const auto* binary = std::get_if<Binary>(&value)) return binary->bytes;
  return std::nullopt;
}

std::size_t header_bytes(const Header& header) {
  const std::size_t fixed_bytes = sizeof(std::uint8_t) + header.name.size() + sizeof(ValueType);
  if (const auto bytes = counted_part(header.value)) {
    return fixed_bytes + sizeof(std::uint16_t) + bytes->size();
  }
  const bool type_says_all = std::holds_alternative<bool>(header.value) ||
                             std::holds_alternative<std::monostate>(header.value);
  return fixed_bytes + (type_says_all ? 0 : sizeof(std::int64_t));
}

char* store_header(char* to, const Header& header) {
  to = store_counted<std::uint8_t>(to, header.name);
  const HeaderValue& value = header.value;
  if (const auto* flag = std::get_if<bool>(&value)) {
    return io::store(to, *flag ? ValueType::kTrue : ValueType::kFalse);
  }
  if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    return io::store(io::store(to, ValueType::kInteger), *integer);
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return io::store(io::store(to, ValueType::kFloat), *real);
  }
  if (const auto* large = std::get_if<Unsigned>(&value)) {
    return io::store(io::store(to, ValueType::kUnsigned), large->value);
  }
  if (std::holds_alternative<std::monostate>(value)) return io::store(to, ValueType::kNull);
  to = io::store(to, std::holds_alternative<Binary>(value) ? ValueType::kBinary : ValueType::kText);
  return store_counted<std::uint16_t>(to, *counted_part(value));
}

std::optional<HeaderValue> take_value(std::uint8_t type, io::ByteReader& reader) {
  switch (ValueType{type}) {
    case ValueType::kFalse:
      return false;
    case ValueType::kTrue:
      return true;
    case ValueType::kInteger:
      return reader.take<std::int64_t>();
    case ValueType::kFloat:
      return reader.take<double>();
    case ValueType::kText:
      return reader.take_counted<std::uint16_t>();
    case ValueType::kBinary:
      return Binary{reader.take_counted<std::uint16_t>()};
    case ValueType::kUnsigned:
      return Unsigned{reader.take<std::uint64_t>()};
    case ValueType::kNull:
      return std::monostate();
  }
  return std::nullopt;
}

template <typename Same>
filter::HeaderValue convert_header(Same value) {
  return value;
}
filter::HeaderValue convert_header(Binary value) { return filter::Binary{value.bytes}; }
filter::HeaderValue convert_header(Unsigned large) { return large.value; }

}  // namespace

filter::HeaderValue for_expression(const HeaderValue& value) {
  return std::visit([](auto each) { return convert_header(each); }, value);
}

std::string_view StoredRecord::stored_headers() const {
  const std::optional<std::string_view> stored_key = key();
  return {stored_key ? stored_key->end() : tags_end(), body().begin()};
}

StoredRecord::StoredHeader StoredRecord::take_header(const char*& at) {
  // The record was checked when it was read, so the bound is never reached.
  io::ByteReader reader({at, 2 * limits::kMaxAttributeBytes});
  std::string_view name = reader.take_counted<std::uint8_t>();
  auto type = reader.take<std::uint8_t>();
  if (type >= kNameIsRepeated) {
    type -= kNameIsRepeated;
    const char* const first = at - reader.take<std::uint16_t>();
    name = {first + 1, io::load<std::uint8_t>(first)};
  }
  const char* const stored_value = reader.rest().data();
  const HeaderValue value = *take_value(type, reader);
  at = reader.rest().data();
  return {{name, value}, type, {stored_value, at}};
}

void StoredRecord::copy_with_append_time(std::int64_t append_time_ns, std::string& to) const {
  const std::size_t begin = to.size();
  to.append(sizeof(RecordHeader), '\0');
  if (has(RecordHeader::kHasTime)) to += io::bytes_of(time_ns(append_time_ns));
  to += io::bytes_of(append_time_ns);
  const char* at = tags_begin();
  for (int left = header_.tag_count; left > 0; --left) {
    io::append_counted<std::uint16_t>(to, take_tag(at));
  }
  if (has(RecordHeader::kHasKey)) {
    const std::string_view stored_key = counted_at(at);
    io::append_counted<std::uint16_t>(to, stored_key);
    at = stored_key.data() + stored_key.size();
  }
  while (at != body().data()) {
    const StoredHeader stored = take_header(at);
    io::append_counted<std::uint8_t>(to, stored.header.name);
    to.append(io::bytes_of(stored.type)) += stored.stored_value;
  }
  RecordHeader header = header_;
  header.flags |= RecordHeader::kHasAppendTime;
  header.attribute_bytes = static_cast<std::uint16_t>(to.size() - begin - sizeof header);
  io::store(to.data() + begin, header);
  to += body();
}

// From `position` to the end of `payload`. `full_bytes` lacks only the repeated names.
bool StoredRecord::headers_are_well_formed(std::string_view payload, std::size_t position,
                                           std::size_t full_bytes) {
  io::ByteReader reader(payload.substr(position));
  while (!reader.empty()) {
    const std::size_t at = payload.size() - reader.rest().size();
    reader.take_counted<std::uint8_t>();
    auto type = reader.take<std::uint8_t>();
    if (type >= kNameIsRepeated) {
      type -= kNameIsRepeated;
      const std::size_t distance = reader.take<std::uint16_t>();
      if (distance > at || io::load<std::uint8_t>(&payload[at - distance]) >= distance)
        return false;
      full_bytes += io::load<std::uint8_t>(&payload[at - distance]) - sizeof(std::uint16_t);
    }
    if (!take_value(type, reader)) return false;
  }
  return reader.ok() && full_bytes <= limits::kMaxAttributeBytes;
}

std::size_t measure_headers(std::span<const Header> headers) {
  std::size_t total_bytes = 0;
  bool within_limits = headers.size() <= limits::kMaxHeaders;
  for (const Header& header : headers) {
    total_bytes += header_bytes(header);
    within_limits &= header.name.size() <= limits::kMaxNameBytes;
  }
  return within_limits ? total_bytes : limits::kMaxAttributeBytes + 1;
}

char* store_headers(char* to, std::span<const Header> headers) {
  for (const Header& header : headers) to = store_header(to, header);
  return to;
}

Error why_not_storable(const RecordParts& parts) {
  using namespace limits;
  const auto& [record, tags, headers, body_bytes] = parts;
  const auto above = [](std::string_view what, std::size_t size, std::size_t limit) {
    return over_limit(what, size, limit).error();
  };
  if (body_bytes > kMaxRecordBytes) {
    return above("a record's size in bytes", body_bytes, kMaxRecordBytes);
  }
  if (tags.size() > kMaxTags) return above("a record's tag count", tags.size(), kMaxTags);
  if (headers.size() > kMaxHeaders) {
    return above("a record's header count", headers.size(), kMaxHeaders);
  }
  if (record.tombstone && !record.key) {
    return fail(ErrorCode::kInvalidArgument, "a tombstone needs the key that it deletes").error();
  }

  std::size_t attribute_bytes = 0;
  for (const std::string_view tag : tags) {
    if (tag.size() > kMaxTagBytes) return above("a tag's size in bytes", tag.size(), kMaxTagBytes);
    attribute_bytes += sizeof(std::uint16_t) + tag.size();
  }
  if (record.key) {
    if (record.key->size() > kMaxKeyBytes) {
      return above("a key's size in bytes", record.key->size(), kMaxKeyBytes);
    }
    attribute_bytes += sizeof(std::uint16_t) + record.key->size();
  }
  for (const Header& header : headers) {
    if (header.name.size() > kMaxNameBytes) {
      return above("a header name's size in bytes", header.name.size(), kMaxNameBytes);
    }
    attribute_bytes += header_bytes(header);
  }
  return above("the size in bytes of a record's key, tags and headers", attribute_bytes,
               kMaxAttributeBytes);
}

}  // namespace sluice::engine

namespace sluice::detail {

const char* unpack(const char* stored, std::string_view& tag) noexcept {
  tag = engine::StoredRecord::take_tag(stored);
  return stored;
}

const char* unpack(const char* stored, Header& header) noexcept {
  header = engine::StoredRecord::take_header(stored).header;
  return stored;
}

}  // namespace sluice::detail
