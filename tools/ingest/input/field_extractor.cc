#include "ingest/input/field_extractor.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "common/quantities.h"
#include "common/text.h"
#include "ingest/input/envelope.h"
#include "io/support/short_bytes.h"
#include "sluice/limits.h"

namespace sluice::cli {
namespace {

using Type = JsonValue::Type;
using Role = FieldExtractor::Field::Role;

constexpr std::size_t kMaxIntegerBytes = 20;

bool is_container(const JsonValue& value) {
  return value.type == Type::kArray || value.type == Type::kObject;
}

std::string not_a_scalar(const JsonValue& value) {
  return fmt::format("it holds {}, where a string, a number or a boolean is needed",
                     describe(value.type));
}

// 12.0 is 12: data frames write whole numbers that way as soon as their column has a gap.
std::string_view scalar_text(const JsonValue& value) {
  if (value.type != Type::kNumber) return value.text;
  const std::size_t last = value.text.find_last_not_of('0');
  return last < value.text.size() && value.text[last] == '.' ? value.text.substr(0, last)
                                                             : value.text;
}

void append_scalar(std::string& out, const JsonValue& value) {
  if (value.type != Type::kInteger) {
    out += scalar_text(value);
    return;
  }
  std::array<char, kMaxIntegerBytes> digits{};
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value.integer).ptr);
}

HeaderValue number_header(std::string_view text) {
  if (const std::optional<std::uint64_t> large = parse_count(text)) return Unsigned{*large};
  double number = 0;
  if (text.find_first_of(".eE") == std::string_view::npos ||
      std::from_chars(text.begin(), text.end(), number).ec != std::errc()) {
    return text;
  }
  return number;
}

}  // namespace

HeaderValue header_of(const JsonValue& scalar) {
  if (scalar.type == Type::kBoolean) return scalar.text == "true";
  if (scalar.type == Type::kInteger) return scalar.integer;
  return scalar.type == Type::kNumber ? number_header(scalar.text) : scalar.text;
}

std::string FieldExtractor::Field::flag() const {
  constexpr std::array kFlags{"--tag", "--key", "--time", "--header", "--id"};
  return fmt::format("{} {}", kFlags[std::to_underlying(role)], path);
}

FieldExtractor::FieldExtractor(const Fields& fields, const std::optional<std::string>& id_field,
                               bool envelope)
    : time_rules_(fields.time_rules),
      envelope_(envelope),
      tag_storage_(limits::kMaxTags * (limits::kMaxTagBytes + kMaxIntegerBytes)) {
  for (const std::string& path : fields.tags) fields_.push_back({Role::kTag, path});
  if (fields.key) fields_.push_back({Role::kKey, *fields.key});
  if (fields.time) fields_.push_back({Role::kTime, *fields.time});
  for (const std::string& path : fields.headers) fields_.push_back({Role::kHeader, path});
  if (id_field) fields_.push_back({Role::kId, *id_field});
  for (const Field& field : fields_) paths_.add(field.path);
}

const Attributes& FieldExtractor::extract(JsonParser& parser, std::vector<std::string>& faults) {
  if (envelope_) check_envelope(parser, faults);
  return extract(fields_.empty() ? std::span<const JsonValue>() : parser.find_all(paths_), parser,
                 faults);
}

const Attributes& FieldExtractor::extract(std::span<const JsonValue> values, JsonParser& parser,
                                          std::vector<std::string>& faults) {
  tags_.clear();
  headers_.clear();
  missing_fields_.clear();
  attributes_.key.reset();
  attributes_.time.reset();
  attributes_.id.reset();
  attributes_.unpromised.reset();

  const std::size_t violations = faults.size();
  const JsonValue* next_value = values.data();
  for (const Field& field : fields_) {
    const JsonValue& value = *next_value++;
    if (value.type == Type::kMissing && field.role != Role::kId) {
      missing_fields_.push_back(&field - fields_.data());
      continue;
    }
    const Fault fault = take(field, value, parser);
    if (!fault) continue;
    const bool reported = std::ranges::any_of(
        std::span(faults).first(violations),
        [&](const std::string& violation) { return violation.starts_with(field.path + ' '); });
    if (!reported) faults.push_back(fmt::format("{}: {}", field.flag(), *fault));
  }
  attributes_.tags = tags_;
  attributes_.headers = headers_;
  attributes_.missing_fields = missing_fields_;
  return attributes_;
}

FieldExtractor::Fault FieldExtractor::take(const Field& field, const JsonValue& value,
                                           JsonParser& parser) {
  switch (field.role) {
    case Role::kKey:
      return take_key(value);
    case Role::kTime:
      return take_time(value);
    case Role::kHeader:
      return take_header(field, value);
    case Role::kId:
      return take_id(value);
    case Role::kTag:
      break;
  }
  if (value.type == Type::kNumber) check_promise(field, value);
  if (value.type != Type::kArray) return take_tag(field, value);
  for (const JsonValue& element : parser.elements(field.path, limits::kMaxTags + 1)) {
    if (Fault fault = take_tag(field, element)) return fault;
  }
  return std::nullopt;
}

void FieldExtractor::check_promise(const Field& field, const JsonValue& number) {
  const std::size_t place = &field - fields_.data();
  if (place >= attributes_.unpromised.size()) return;
  attributes_.unpromised[place] = !tag_stands_for_number(scalar_text(number), number.text);
}

FieldExtractor::Fault FieldExtractor::take_tag(const Field& field, const JsonValue& value) {
  if (is_container(value)) return not_a_scalar(value);
  if (tags_.size() == limits::kMaxTags) {
    return fmt::format("the record would have more than the limit of {} tags", limits::kMaxTags);
  }
  if (field.path.size() + 1 + value.text.size() > limits::kMaxTagBytes) {
    return fmt::format("the tag would be longer than the limit of {} bytes", limits::kMaxTagBytes);
  }
  char* const begin = &tag_storage_[tags_.empty() ? 0 : tags_.back().end() - tag_storage_.data()];
  char* to = io::store_short_bytes(begin, field.path);
  *to++ = ':';
  tags_.emplace_back(begin, value.type == Type::kInteger
                                ? std::to_chars(to, to + kMaxIntegerBytes, value.integer).ptr
                                : io::store_short_bytes(to, scalar_text(value)));
  return std::nullopt;
}

FieldExtractor::Fault FieldExtractor::take_key(const JsonValue& value) {
  if (is_container(value)) return not_a_scalar(value);
  if (value.text.size() > limits::kMaxKeyBytes) {
    return fmt::format("it is longer than the limit of {} bytes", limits::kMaxKeyBytes);
  }
  attributes_.key = scalar_text(value);
  if (value.type == Type::kInteger) {
    key_storage_.clear();
    append_scalar(key_storage_, value);
    attributes_.key = key_storage_;
  }
  return std::nullopt;
}

FieldExtractor::Fault FieldExtractor::take_time(const JsonValue& value) {
  ParsedTime time;
  if (value.type == Type::kString || value.type == Type::kNumber) {
    time = parse_time(value.text, time_rules_);
  } else if (value.type == Type::kInteger) {
    time = parse_time_number(value.integer, time_rules_);
  } else {
    return fmt::format("it holds {}, where a time as text or an epoch number is needed",
                       describe(value.type));
  }
  if (!time) return std::move(time).error();
  attributes_.time = *time;
  return std::nullopt;
}

FieldExtractor::Fault FieldExtractor::take_header(const Field& field, const JsonValue& value) {
  if (is_container(value)) return not_a_scalar(value);
  headers_.emplace_back(field.path, header_of(value));
  return std::nullopt;
}

FieldExtractor::Fault FieldExtractor::take_id(const JsonValue& value) {
  if (value.type == Type::kMissing) return "it is missing, and every record needs one";
  if (value.type != Type::kInteger) {
    attributes_.id = parse_count(scalar_text(value));
  } else if (value.integer >= 0) {
    attributes_.id = value.integer;
  }
  if (attributes_.id) return std::nullopt;
  std::string shown;
  append_scalar(shown, value);
  return fmt::format("{} is not a whole number from 0 to 18446744073709551615",
                     is_container(value) ? std::string(describe(value.type)) : excerpt(shown));
}

}  // namespace sluice::cli
