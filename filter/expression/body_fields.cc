#include "filter/expression/body_fields.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "filter/expression/characters.h"
#include "filter/expression/surrogates.h"
#include "io/support/element_step.h"

namespace sluice::filter::sql {
namespace {

namespace json = simdjson::ondemand;

static_assert(kBodyPaddingBytes >= simdjson::SIMDJSON_PADDING);

constexpr std::size_t kMinCapacityBytes = 4096;

// A node in the tree that the wanted paths form when they are cut at every dot. A key that has dots
// goes down several levels of it at once.
struct Field {
  std::string_view part;
  std::vector<Field*> children;
  // By index. The element 0 of "a" is its sibling "a[0]", which a key can spell out too.
  std::vector<std::pair<std::uint32_t, Field*>> elements;
  bool wanted = false;
  std::size_t wanted_below = 0;

  // A serial number over all bodies, so that nothing has to be cleared between them.
  std::uint64_t found_at = 0;
  std::size_t found_depth = 0;  // How many objects and arrays lie around the value.
  Value value;
  std::string_view written;  // Only with Spelling::kKept, and not for a string.
};

Field* find_child(const Field& parent, std::string_view part) noexcept {
  const auto child = std::ranges::find(parent.children, part, &Field::part);
  return child == parent.children.end() ? nullptr : *child;
}

Field* find_by_key(const Field& parent, std::string_view key) noexcept {
  const std::size_t dot = key.find('.');
  Field* child = find_child(parent, key.substr(0, dot));
  if (!child || dot == std::string_view::npos) return child;
  return find_by_key(*child, key.substr(dot + 1));
}

// `raw` is a key as the body has it, up to its closing quote. Most differ at their first byte, so
// this is much faster than unescaping each. Gives nothing if an escape is in the way.
std::optional<Field*> find_by_raw_key(const Field& parent, const char* raw) noexcept {
  for (Field* child : parent.children) {
    const std::string_view part = child->part;
    std::size_t at = 0;
    while (at < part.size() && raw[at] == part[at] && raw[at] != '"' && raw[at] != '\\') ++at;
    if (raw[at] == '\\') return std::nullopt;
    if (at < part.size()) continue;
    if (raw[at] == '"') return child;
    if (raw[at] == '.') return find_by_raw_key(*child, raw + at + 1);
  }
  return nullptr;
}

std::string_view without_last_spaces(std::string_view token) noexcept {
  while (!token.empty() && is_space(token.back())) token.remove_suffix(1);
  return token;
}

// A number, true, false or null. Unlike simdjson, this takes numbers of any size.
[[gnu::always_inline]] inline std::optional<Value> parse_atom(std::string_view token) noexcept {
  if (token == "true") return true;
  if (token == "false") return false;
  if (token == "null") return Unknown();
  return parse_number(token, OutOfRange::kRound);
}

}  // namespace

class BodyFields::Scanner {
 public:
  Scanner(std::span<const Name> names, Spelling spelling) : spelling_(spelling) {
    for (const Name& name : names) field_of_name_.push_back(&add(name.path));
  }

  Status read(std::string_view body) noexcept {
    const Status status = scan(body);
    if (status != Status::kNotJson || !may_be_object(body) || !body.contains("\\u")) return status;
    // simdjson refuses half a surrogate pair, which JSON allows.
    try {
      mended_body_.assign(body).append(kBodyPaddingBytes, ' ');
    } catch (const std::bad_alloc&) {
      return Status::kOutOfMemory;
    }
    replace_lone_surrogates(mended_body_);
    return scan(std::string_view(mended_body_).substr(0, body.size()));
  }

  const Value* find(std::size_t name_index) const noexcept {
    const Field& field = *field_of_name_[name_index];
    return field.found_at > body_start_ ? &field.value : nullptr;
  }

  std::string_view written(std::size_t name_index) const noexcept {
    return field_of_name_[name_index]->written;
  }

 private:
  static bool may_be_object(std::string_view body) noexcept {
    return !body.empty() && (body.front() == '{' || is_space(body.front()));
  }

  const Field& add(std::string_view path) {
    if (const Field* known = find_by_key(root_, path); known && known->wanted) return *known;
    Field* field = &root_;
    for (std::size_t at = 0; at <= path.size(); at += field->part.size() + 1) {
      ++field->wanted_below;
      field = &add_child(*field, path.substr(at, path.find('.', at) - at));
    }
    field->wanted = true;
    return *field;
  }

  Field& add_child(Field& parent, std::string_view part) {
    if (Field* child = find_child(parent, part)) return *child;
    Field& child = *parent.children.emplace_back(&fields_.emplace_front(Field{.part = part}));
    const std::size_t bracket = std::min(part.rfind('['), part.size());
    const auto step = io::element_step(part.substr(bracket));
    if (step && bracket + step->size_bytes == part.size()) {
      add_child(parent, part.substr(0, bracket)).elements.emplace_back(step->index, &child);
    }
    return child;
  }

  Status scan(std::string_view body) noexcept {
    body_start_ = finds_;
    if (!may_be_object(body)) return Status::kNotJson;
    // Left alone, simdjson would reallocate for every body that is a byte longer than any before.
    if (body.size() > parser_.capacity() &&
        parser_.allocate(std::bit_ceil(std::max(body.size(), kMinCapacityBytes))) !=
            simdjson::SUCCESS)
      return Status::kOutOfMemory;

    json::document document;
    json::object object;
    const simdjson::padded_string_view padded(body, body.size() + kBodyPaddingBytes);
    if (parser_.iterate(padded).get(document) == simdjson::SUCCESS &&
        document.get_object().get(object) == simdjson::SUCCESS && read_object(object, root_, 1))
      return Status::kRead;
    body_start_ = finds_;  // Forgets what was found before the fault.
    return Status::kNotJson;
  }

  // These return false for malformed JSON. They go no deeper than the longest path.
  bool read_object(json::object& object, const Field& parent, std::size_t depth) noexcept {
    const std::uint64_t object_start = finds_;
    std::size_t unsettled = parent.wanted_below;
    for (auto result : object) {
      json::field member;
      if (std::move(result).get(member) != simdjson::SUCCESS) return false;
      std::optional<Field*> match = find_by_raw_key(parent, member.key().raw());
      if (!match) {
        std::string_view key;
        if (member.unescaped_key().get(key) != simdjson::SUCCESS) return false;
        match = find_by_key(parent, key);
      }
      Field* const field = *match;
      if (!field) continue;
      // The first one counts, but a key that spells out the rest of a path wins over nested ones.
      const bool counts =
          field->wanted && (field->found_at <= body_start_ ||
                            (field->found_at > object_start && field->found_depth > depth));
      if (counts) {
        field->found_at = ++finds_;
        field->found_depth = depth;
      }
      if (!read_value(member.value(), *field, counts, depth)) return false;
      if (counts && --unsettled == 0) break;
    }
    return true;
  }

  [[gnu::noinline]] bool read_array(json::array& array, const Field& parent,
                                    std::size_t depth) noexcept {
    std::size_t unsettled = parent.elements.size();
    std::uint32_t index = 0;
    for (auto result : array) {
      json::value element;
      if (std::move(result).get(element) != simdjson::SUCCESS) return false;
      const auto match =
          std::ranges::find(parent.elements, index++, &std::pair<std::uint32_t, Field*>::first);
      if (match == parent.elements.end()) continue;
      Field& field = *match->second;
      const bool counts = field.wanted && field.found_at <= body_start_;
      if (counts) {
        field.found_at = ++finds_;
        field.found_depth = depth;
      }
      if (!read_value(element, field, counts, depth)) return false;
      if (--unsettled == 0) break;
    }
    return true;
  }

  template <typename Inner>
  [[gnu::always_inline]] bool read_container(json::value& value, Field& field, bool keep,
                                             std::size_t depth) noexcept {
    constexpr bool kIsArray = std::is_same_v<Inner, json::array>;
    if (keep) field.value = Container();
    const bool enters = kIsArray ? !field.elements.empty() : !field.children.empty();
    const bool spells = keep && spelling_ == Spelling::kKept;
    if (!enters && !spells) return true;
    Inner inner;
    if (value.get(inner) != simdjson::SUCCESS) return false;
    if (spells) {
      if (inner.raw_json().get(field.written) != simdjson::SUCCESS) return false;
      field.written = field.written.substr(0, field.written.find_last_of("]}") + 1);
      if (!enters) return true;
      if (inner.reset().error() != simdjson::SUCCESS) return false;
    }
    if constexpr (kIsArray) {
      return read_array(inner, field, depth + 1);
    } else {
      return read_object(inner, field, depth + 1);
    }
  }

  [[gnu::always_inline]] bool read_value(json::value& value, Field& field, bool keep,
                                         std::size_t depth) noexcept {
    json::json_type type{};
    if (value.type().get(type) != simdjson::SUCCESS) return false;
    if (type == json::json_type::object)
      return read_container<json::object>(value, field, keep, depth);
    if (type == json::json_type::array)
      return read_container<json::array>(value, field, keep, depth);
    if (!keep) return true;
    if (type == json::json_type::string) {
      std::string_view text;
      if (value.get_string().get(text) != simdjson::SUCCESS) return false;
      field.value = text;
      return true;
    }
    const std::string_view token = without_last_spaces(value.raw_json_token());
    field.written = token;
    const std::optional<Value> atom = parse_atom(token);
    if (atom) field.value = *atom;
    return atom.has_value();
  }

  const Spelling spelling_;
  json::parser parser_;
  Field root_;
  std::forward_list<Field> fields_;
  std::vector<const Field*> field_of_name_;
  std::uint64_t finds_ = 0;
  std::uint64_t body_start_ = 0;  // `finds_` before the latest body.
  std::string mended_body_;
};

BodyFields::BodyFields(std::span<const Name> names, Spelling spelling)
    : scanner_(std::make_unique<Scanner>(names, spelling)) {}

BodyFields::~BodyFields() = default;

BodyFields::Status BodyFields::read(std::string_view body) noexcept { return scanner_->read(body); }

const Value* BodyFields::find(std::size_t name_index) const noexcept {
  return scanner_->find(name_index);
}

std::string_view BodyFields::written(std::size_t name_index) const noexcept {
  return scanner_->written(name_index);
}

}  // namespace sluice::filter::sql
