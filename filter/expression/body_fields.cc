#include "filter/expression/body_fields.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "filter/expression/characters.h"

namespace sluice::filter::sql {
namespace {

namespace json = simdjson::ondemand;

static_assert(kBodyPaddingBytes >= simdjson::SIMDJSON_PADDING);

constexpr std::size_t kMinCapacityBytes = 4096;

// A node in the tree that the wanted paths form.
struct Field {
  std::string_view key;
  std::vector<Field*> children;
  std::uint64_t found_in_body = 0;  // A serial number, so that nothing is cleared between bodies.
  Value value;
};

enum class KeyMatch : std::uint8_t { kDifferent, kSame, kEscaped };

// `raw` is a key as the body has it, up to its closing quote. Most differ at their first byte, so
// this is much faster than unescaping each.
KeyMatch match_raw_key(const char* raw, std::string_view key) noexcept {
  for (std::size_t i = 0;; ++i) {
    if (raw[i] == '\\') return KeyMatch::kEscaped;
    if (raw[i] == '"') return i == key.size() ? KeyMatch::kSame : KeyMatch::kDifferent;
    if (i == key.size() || raw[i] != key[i]) return KeyMatch::kDifferent;
  }
}

Field* find_child(const Field& parent, std::string_view key) noexcept {
  const auto child = std::ranges::find(parent.children, key, &Field::key);
  return child == parent.children.end() ? nullptr : *child;
}

Field* find_child(const Field& parent, json::field& member) noexcept {
  for (Field* child : parent.children) {
    const KeyMatch match = match_raw_key(member.key().raw(), child->key);
    if (match == KeyMatch::kSame) return child;
    if (match == KeyMatch::kDifferent) continue;
    std::string_view key;
    return member.unescaped_key().get(key) == simdjson::SUCCESS ? find_child(parent, key) : nullptr;
  }
  return nullptr;
}

// A number, true, false or null. Unlike simdjson, this keeps integers beyond 64 bits.
std::optional<Value> parse_atom(std::string_view token) noexcept {
  while (!token.empty() && is_space(token.back())) token.remove_suffix(1);
  if (token == "true") return true;
  if (token == "false") return false;
  if (token == "null") return Unknown();
  return parse_number(token);
}

}  // namespace

class BodyFields::Scanner {
 public:
  explicit Scanner(std::span<const Name> names) {
    for (const Name& name : names) {
      Field* field = &root_;
      for (const std::string& key : name.body_path) {
        Field* child = find_child(*field, key);
        field =
            child ? child : field->children.emplace_back(&fields_.emplace_front(Field{.key = key}));
      }
      field_of_name_.push_back(field);
    }
  }

  Outcome read(std::string_view body) noexcept {
    ++body_serial_;
    if (body.empty() || (body.front() != '{' && !is_space(body.front()))) return Outcome::kNotJson;
    // Left alone, simdjson would reallocate for every body that is a byte longer than any before.
    if (body.size() > parser_.capacity() &&
        parser_.allocate(std::bit_ceil(std::max(body.size(), kMinCapacityBytes))) !=
            simdjson::SUCCESS)
      return Outcome::kOutOfMemory;

    json::document document;
    json::object object;
    const simdjson::padded_string_view padded(body, body.size() + kBodyPaddingBytes);
    if (parser_.iterate(padded).get(document) == simdjson::SUCCESS &&
        document.get_object().get(object) == simdjson::SUCCESS && read_object(object, root_))
      return Outcome::kRead;
    ++body_serial_;  // Forgets what was found before the fault.
    return Outcome::kNotJson;
  }

  const Value* find(std::size_t name_index) const noexcept {
    const Field& field = *field_of_name_[name_index];
    return field.found_in_body == body_serial_ ? &field.value : nullptr;
  }

 private:
  // These two return false for malformed JSON. They go no deeper than the longest path.
  bool read_object(json::object& object, const Field& parent) noexcept {
    std::size_t unfound = parent.children.size();
    for (auto result : object) {
      json::field member;
      if (std::move(result).get(member) != simdjson::SUCCESS) return false;
      Field* field = find_child(parent, member);
      if (!field || field->found_in_body == body_serial_) continue;
      field->found_in_body = body_serial_;
      if (!read_value(member.value(), *field)) return false;
      if (--unfound == 0) break;
    }
    return true;
  }

  bool read_value(json::value& value, Field& field) noexcept {
    json::json_type type{};
    if (value.type().get(type) != simdjson::SUCCESS) return false;
    if (type == json::json_type::string) {
      std::string_view text;
      if (value.get_string().get(text) != simdjson::SUCCESS) return false;
      field.value = text;
      return true;
    }
    if (type == json::json_type::object || type == json::json_type::array) {
      field.value = Container();
      if (type == json::json_type::array || field.children.empty()) return true;
      json::object object;
      return value.get_object().get(object) == simdjson::SUCCESS && read_object(object, field);
    }
    const std::optional<Value> atom = parse_atom(value.raw_json_token());
    if (atom) field.value = *atom;
    return atom.has_value();
  }

  json::parser parser_;
  Field root_;
  std::forward_list<Field> fields_;
  std::vector<const Field*> field_of_name_;
  std::uint64_t body_serial_ = 1;
};

BodyFields::BodyFields(std::span<const Name> names) : scanner_(std::make_unique<Scanner>(names)) {}

BodyFields::~BodyFields() = default;

BodyFields::Outcome BodyFields::read(std::string_view body) noexcept {
  return scanner_->read(body);
}

const Value* BodyFields::find(std::size_t name_index) const noexcept {
  return scanner_->find(name_index);
}

}  // namespace sluice::filter::sql
