#include "server/message/amqp.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>

#include "server/message/bytes.h"

namespace sluice::server::amqp {
namespace {

using namespace std::string_view_literals;

// The high four bits of each say how its size is known.
enum class Format : std::uint8_t {
  kDescribed = 0x00,
  kNull = 0x40,
  kTrue = 0x41,
  kFalse = 0x42,
  kUint0 = 0x43,
  kUlong0 = 0x44,
  kList0 = 0x45,
  kUbyte = 0x50,
  kByte = 0x51,
  kSmallUint = 0x52,
  kSmallUlong = 0x53,
  kSmallInt = 0x54,
  kSmallLong = 0x55,
  kBoolean = 0x56,
  kUshort = 0x60,
  kShort = 0x61,
  kUint = 0x70,
  kInt = 0x71,
  kFloat = 0x72,
  kUlong = 0x80,
  kLong = 0x81,
  kDouble = 0x82,
  kTimestamp = 0x83,
  kUuid = 0x98,
  kBinary8 = 0xa0,
  kString8 = 0xa1,
  kSymbol8 = 0xa3,
  kBinary32 = 0xb0,
  kString32 = 0xb1,
  kSymbol32 = 0xb3,
  kList8 = 0xc0,
  kMap8 = 0xc1,
  kList32 = 0xd0,
  kMap32 = 0xd1,
};
// Turns a format with an 8-bit size into its twin with a 32-bit one.
constexpr std::uint8_t kWideBit = 0x10;

enum class Section : std::uint8_t {
  kHeader = 0x70,
  kProperties = 0x73,
  kApplicationProperties = 0x74,
  kData = 0x75,
  kSequence = 0x76,
  kValue = 0x77,
};
// The other form of the descriptors, from Section::kHeader on.
constexpr auto kSectionSymbols = std::to_array<std::string_view>(
    {"amqp:header:list", "amqp:delivery-annotations:map", "amqp:message-annotations:map",
     "amqp:properties:list", "amqp:application-properties:map", "amqp:data:binary",
     "amqp:amqp-sequence:list", "amqp:amqp-value:*", "amqp:footer:map"});

// The fields of a section, in order, become the headers that are named after this prefix. An
// application property that has such a name gets the prefix, so that it cannot pass for the field.
constexpr std::string_view kPropertyPrefix = "application_properties.";
constexpr auto kHeaderFields =
    std::to_array<std::string_view>({"", "application_properties.header.priority"});
constexpr auto kPropertyFields = std::to_array<std::string_view>({
    "application_properties.properties.message_id",
    "application_properties.properties.user_id",
    "application_properties.properties.to",
    "application_properties.properties.subject",
    "application_properties.properties.reply_to",
    "application_properties.properties.correlation_id",
    "application_properties.properties.content_type",
    "application_properties.properties.content_encoding",
    "application_properties.properties.absolute_expiry_time",
    "application_properties.properties.creation_time",
    "application_properties.properties.group_id",
    "application_properties.properties.group_sequence",
    "application_properties.properties.reply_to_group_id",
});

struct Value {
  Format format = Format::kNull;
  std::string_view bytes;  // After the format code and any size.
};

bool is_wide(Format format) { return (std::to_underlying(format) & kWideBit) != 0; }

bool is_binary(Format format) { return format == Format::kBinary8 || format == Format::kBinary32; }

bool is_payload(Format format) {
  return is_binary(format) || format == Format::kString8 || format == Format::kString32;
}

std::string_view take_content(FieldReader& reader, Format format) {
  const int category = std::to_underlying(format) >> 4;
  if (category < 4) reader.fail();
  if (category <= 4) return {};
  if (category < 0xa) return reader.take_bytes(std::size_t{1} << (category - 5));
  return is_wide(format) ? reader.take_counted<std::uint32_t>()
                         : reader.take_counted<std::uint8_t>();
}

// Passes over what a list, a map or a described value holds, so nesting costs no stack.
Value take_value(FieldReader& reader) {
  Format format{reader.take<std::uint8_t>()};
  if (format != Format::kDescribed) return {format, take_content(reader, format)};
  while (format == Format::kDescribed && reader.ok()) {
    take_content(reader, Format{reader.take<std::uint8_t>()});
    format = Format{reader.take<std::uint8_t>()};
  }
  return {Format::kDescribed, take_content(reader, format)};
}

std::optional<HeaderValue> as_header_value(const Value& value) {
  FieldReader content(value.bytes);
  switch (value.format) {
    case Format::kTrue:
    case Format::kFalse:
      return value.format == Format::kTrue;
    case Format::kBoolean:
      return content.take<std::uint8_t>() != 0;
    case Format::kUint0:
    case Format::kUlong0:
      return std::int64_t{0};
    case Format::kUbyte:
    case Format::kSmallUint:
    case Format::kSmallUlong:
      return std::int64_t{content.take<std::uint8_t>()};
    case Format::kByte:
    case Format::kSmallInt:
    case Format::kSmallLong:
      return std::int64_t{content.take<std::int8_t>()};
    case Format::kUshort:
      return std::int64_t{content.take<std::uint16_t>()};
    case Format::kShort:
      return std::int64_t{content.take<std::int16_t>()};
    case Format::kUint:
      return std::int64_t{content.take<std::uint32_t>()};
    case Format::kInt:
      return std::int64_t{content.take<std::int32_t>()};
    case Format::kLong:
    case Format::kTimestamp:
      return content.take<std::int64_t>();
    case Format::kUlong: {
      const auto number = content.take<std::uint64_t>();
      if (std::in_range<std::int64_t>(number)) return static_cast<std::int64_t>(number);
      return Unsigned{number};
    }
    case Format::kFloat:
      return double{std::bit_cast<float>(content.take<std::uint32_t>())};
    case Format::kDouble:
      return std::bit_cast<double>(content.take<std::uint64_t>());
    case Format::kString8:
    case Format::kString32:
    case Format::kSymbol8:
    case Format::kSymbol32:
      return value.bytes;
    case Format::kUuid:
    case Format::kBinary8:
    case Format::kBinary32:
      return Binary{value.bytes};
    default:
      return std::nullopt;
  }
}

std::optional<Section> take_descriptor(FieldReader& reader) {
  if (Format{reader.take<std::uint8_t>()} != Format::kDescribed) return std::nullopt;
  const std::optional<HeaderValue> descriptor = as_header_value(take_value(reader));
  if (!descriptor) return std::nullopt;
  constexpr std::uint8_t kFirst = std::to_underlying(Section::kHeader);
  std::size_t number = kSectionSymbols.size();
  if (const auto* code = std::get_if<std::int64_t>(&*descriptor)) {
    number = static_cast<std::size_t>(*code) - kFirst;
  } else if (const auto* symbol = std::get_if<std::string_view>(&*descriptor)) {
    number = std::ranges::find(kSectionSymbols, *symbol) - kSectionSymbols.begin();
  }
  if (number >= kSectionSymbols.size()) return std::nullopt;
  return Section{static_cast<std::uint8_t>(kFirst + number)};
}

// The items of a list or a map, which `narrow` says. Anything else has none.
FieldReader items_of(const Value& value, Format narrow) {
  FieldReader items(value.bytes);
  if ((std::to_underlying(value.format) & ~kWideBit) != std::to_underlying(narrow)) items.fail();
  items.take_bytes(is_wide(value.format) ? sizeof(std::uint32_t) : 1);
  return items;
}

void add_fields(const Value& list, std::span<const std::string_view> names,
                std::vector<Header>& headers) {
  FieldReader items = items_of(list, Format::kList8);
  for (const std::string_view name : names) {
    const Value field = take_value(items);
    if (!items.ok()) return;
    const std::optional<HeaderValue> value = as_header_value(field);
    if (value && !name.empty()) headers.push_back({name.substr(kPropertyPrefix.size()), *value});
  }
}

void add_entries(const Value& map, std::vector<Header>& headers) {
  for (FieldReader items = items_of(map, Format::kMap8); !items.empty();) {
    const std::optional<HeaderValue> key = as_header_value(take_value(items));
    const Value item = take_value(items);
    const std::optional<HeaderValue> value =
        item.format == Format::kNull ? std::monostate() : as_header_value(item);
    const auto* name = key ? std::get_if<std::string_view>(&*key) : nullptr;
    if (items.ok() && name && value) headers.push_back({header_name_for(*name), *value});
  }
}

void append_format(std::string& out, Format format) { out += static_cast<char>(format); }

void append_sized(std::string& out, Format format, std::string_view bytes) {
  if (is_wide(format) || bytes.size() > UINT8_MAX) {
    out += static_cast<char>(std::to_underlying(format) | kWideBit);
    append_number(out, static_cast<std::uint32_t>(bytes.size()));
  } else {
    append_format(out, format);
    out += static_cast<char>(bytes.size());
  }
  out += bytes;
}

struct StandardWriter {
  std::string& out;

  void operator()(bool value) const { append_format(out, value ? Format::kTrue : Format::kFalse); }
  void operator()(std::int64_t value) const {
    append_format(out, Format::kLong);
    append_number(out, value);
  }
  void operator()(double value) const {
    append_format(out, Format::kDouble);
    append_number(out, std::bit_cast<std::uint64_t>(value));
  }
  void operator()(std::string_view value) const { append_sized(out, Format::kString8, value); }
  void operator()(Binary value) const { append_sized(out, Format::kBinary8, value.bytes); }
  void operator()(Unsigned large) const {
    append_format(out, Format::kUlong);
    append_number(out, large.value);
  }
  void operator()(std::monostate /*null*/) const { append_format(out, Format::kNull); }
};

struct JavaScriptWriter {
  std::string& out;

  void operator()(bool value) const { (*this)(value ? "true"sv : "false"sv); }
  void operator()(std::int64_t value) const {
    if (value == 0 || !std::in_range<std::int32_t>(value)) {
      as_text(value);
      return;
    }
    append_format(out, Format::kInt);
    append_number(out, static_cast<std::int32_t>(value));
  }
  void operator()(double value) const { as_text(value); }
  void operator()(Unsigned large) const { as_text(large.value); }
  void operator()(std::monostate /*null*/) const { (*this)("null"sv); }
  void operator()(std::string_view value) const { append_sized(out, Format::kString8, value); }
  void operator()(Binary value) const {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string hex;
    for (const char byte : value.bytes) hex += {kDigits[(byte >> 4) & 0xf], kDigits[byte & 0xf]};
    (*this)(std::string_view(hex));
  }

  template <typename Number>
  void as_text(Number number) const {
    std::array<char, 32> digits{};
    (*this)(
        std::string_view(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr));
  }
};

bool is_empty(const Header& header) {
  return header.name.empty() || header.value == HeaderValue(""sv) ||
         header.value == HeaderValue(Binary{});
}

}  // namespace

std::string_view header_name_for(std::string_view property) {
  if (!property.starts_with("properties.") && !property.starts_with("header.")) return property;
  const auto is_its_field = [&](std::string_view prefixed) {
    return prefixed.size() == kPropertyPrefix.size() + property.size() &&
           prefixed.ends_with(property);
  };
  if (is_its_field(kHeaderFields.back())) return kHeaderFields.back();
  const auto* const field = std::ranges::find_if(kPropertyFields, is_its_field);
  return field == kPropertyFields.end() ? property : *field;
}

std::optional<Parts> parse(std::string_view message, std::vector<Header>& headers) {
  const std::size_t headers_before = headers.size();
  std::optional<Parts> parts = Parts{.tail = message};
  bool has_body = false;
  for (FieldReader reader(message); !reader.empty();) {
    const std::optional<Section> section = take_descriptor(reader);
    const std::size_t format_at = message.size() - reader.rest().size();
    const Value value = take_value(reader);
    if (!section || !reader.ok()) {
      headers.resize(headers_before);
      return std::nullopt;
    }
    if (section == Section::kHeader) add_fields(value, kHeaderFields, headers);
    if (section == Section::kProperties) add_fields(value, kPropertyFields, headers);
    if (section == Section::kApplicationProperties) add_entries(value, headers);
    if (section < Section::kData || section > Section::kValue) continue;
    if (std::exchange(has_body, true) ||
        (!is_payload(value.format) && value.format != Format::kNull)) {
      parts.reset();
    } else if (value.format != Format::kNull) {
      parts = {message.substr(0, format_at + 1), value.bytes, reader.rest()};
    }
  }
  return parts;
}

bool is_head(std::string_view head) {
  return !head.empty() && is_payload(Format{static_cast<std::uint8_t>(head.back())});
}

void join(std::string& out, const Parts& parts) {
  if (!parts.head.empty()) {
    out += parts.head.substr(0, parts.head.size() - 1);
    append_sized(out, Format{static_cast<std::uint8_t>(parts.head.back())}, parts.payload);
  }
  out += parts.tail;
}

std::string_view bare_head(std::size_t payload_bytes) {
  return payload_bytes > UINT8_MAX ? "\x00\x53\x75\xb0"sv : "\x00\x53\x75\xa0"sv;
}

void append_application_properties(std::string& out, std::span<const Header> headers,
                                   Dialect dialect) {
  if (headers.empty()) return;
  out += "\x00\x53\x74"sv;
  append_format(out, Format::kMap32);
  const std::size_t size_at = out.size();
  const std::size_t count_at = size_at + sizeof(std::uint32_t);
  out.append(2 * sizeof(std::uint32_t), '\0');
  std::uint32_t items = 0;
  for (const Header& header : headers) {
    if (dialect == Dialect::kJavaScript && is_empty(header)) continue;
    append_sized(out, Format::kString8, header.name);
    if (dialect == Dialect::kJavaScript) {
      std::visit(JavaScriptWriter{out}, header.value);
    } else {
      std::visit(StandardWriter{out}, header.value);
    }
    items += 2;
  }
  store_number(&out[size_at], static_cast<std::uint32_t>(out.size() - count_at));
  store_number(&out[count_at], items);
}

}  // namespace sluice::server::amqp
