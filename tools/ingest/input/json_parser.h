#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::cli {

// How many arrays and objects a value may lie inside.
inline constexpr std::size_t kMaxJsonDepth = 1000;

// Its views last until the parser's next parse.
struct JsonValue {
  enum class Type {
    kMissing,  // Absent, or null.
    kBoolean,
    kInteger,  // One that fits `integer`.
    kNumber,   // Any other.
    kString,
    kArray,
    kObject,
  };

  // `text` is a number as JSON spells it.
  static JsonValue of_number(std::string_view text) {
    std::int64_t integer = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), integer);
    if (error == std::errc() && end == text.end()) return {Type::kInteger, {}, integer};
    return {Type::kNumber, text};
  }

  Type type = Type::kMissing;
  // A string unescaped, a kNumber as it was written, "true" or "false".
  std::string_view text;
  std::int64_t integer = 0;
};

struct WrappedArray {
  std::string path;
  std::size_t elements = 0;
  bool has_siblings = false;  // The record has fields beside it.
};

// Dotted paths that are looked up together, in one pass over a record.
class JsonPaths {
 public:
  void add(std::string_view path);

  std::size_t size() const { return paths_.size(); }
  std::string_view operator[](std::size_t number) const { return paths_[number]; }
  // The numbers of those that could be, or go through, a top-level name of this size.
  std::span<const std::size_t> matching(std::size_t name_bytes) const {
    if (name_bytes >= by_name_bytes_.size()) return {};
    return by_name_bytes_[name_bytes];
  }

 private:
  std::vector<std::string> paths_;
  std::vector<std::vector<std::size_t>> by_name_bytes_;
};

// Such as "a string", for messages.
std::string_view describe(JsonValue::Type type);

// Validates JSON texts in full, one at a time, and finds fields in the latest. It accepts all that
// RFC 8259's grammar does: numbers of any size, and escapes of unpaired surrogates (read as
// U+FFFD). Once it has seen its largest text, it allocates nothing.
class JsonParser {
 public:
  JsonParser();
  JsonParser(const JsonParser&) = delete;
  JsonParser& operator=(const JsonParser&) = delete;
  ~JsonParser();

  // Whether `text` is one JSON value. Works on a copy.
  [[nodiscard]] bool parse(std::string_view text);
  // With no copy: `text` is from an InputBuffer, and stays as it is while fields are looked up.
  [[nodiscard]] bool parse_padded(std::string_view text);

  // After a failed parse: why.
  std::string fault() const;

  // After a good parse: the whole value, but for the text of a kNumber.
  JsonValue root() const;
  // Whether that is an array whose elements are all objects, or null.
  bool is_array_of_objects() const;
  // The longest array of objects among its fields, down to a few levels.
  std::optional<WrappedArray> wrapped_array() const;

  // The field at a path such as items[0].sku. A name may itself hold dots and brackets, and then
  // wins over a nested field with the same path. Of two equal names, the first counts.
  JsonValue find(std::string_view path);
  // The same for each of them, until the next call.
  std::span<const JsonValue> find_all(const JsonPaths& paths);
  // The first `max_count` elements of the array at `path` that are not null, until the next call.
  std::span<const JsonValue> elements(std::string_view path, std::size_t max_count);
  // The text without the white space between its tokens.
  std::string_view minified();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The reason given for a text that nests deeper than kMaxJsonDepth.
std::string too_deep_reason();

bool is_utf8(std::string_view bytes);

}  // namespace sluice::cli
