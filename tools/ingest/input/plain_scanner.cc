#include "ingest/input/plain_scanner.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "io/support/short_bytes.h"

namespace sluice::cli {
namespace {

using Type = JsonValue::Type;

constexpr int kMaxDepth = 64;
// Each dot doubles the ways in which a path can be cut into names.
constexpr std::ptrdiff_t kMaxDots = 6;

// None of these passes a line feed, so none needs to know where the line ends.

const char* skip_space(const char* at) {
  while (*at <= ' ' && (*at == ' ' || *at == '\t' || *at == '\r')) ++at;
  return at;
}

bool is_decimal_digit(char byte) { return byte >= '0' && byte <= '9'; }

// Null if there is none.
const char* skip_digits(const char* at) {
  if (!is_decimal_digit(*at)) return nullptr;
  while (is_decimal_digit(*at)) ++at;
  return at;
}

const char* skip_number(const char* at) {
  if (*at == '-') ++at;
  at = *at == '0' ? at + 1 : skip_digits(at);
  if (at != nullptr && *at == '.') at = skip_digits(at + 1);
  if (at == nullptr || (*at != 'e' && *at != 'E')) return at;
  return skip_digits(at + (at[1] == '+' || at[1] == '-' ? 2 : 1));
}

// To the first quote, backslash or control character, eight bytes at a time.
[[gnu::always_inline]] inline const char* skip_plain_text(const char* at) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kOnes = 0x0101'0101'0101'0101;
  for (std::uint64_t word = 0;; at += sizeof word) {
    std::memcpy(&word, at, sizeof word);
    // A byte's top bit is set where the subtraction wraps. Borrows only reach later bytes.
    const std::uint64_t wrapped =
        ((word ^ '"' * kOnes) - kOnes) | ((word ^ '\\' * kOnes) - kOnes) | (word - ' ' * kOnes);
    if (const std::uint64_t stops = wrapped & ~word & 0x80 * kOnes) {
      return at + std::countr_zero(stops) / 8;
    }
  }
}

const char* skip_escape(const char* at) {
  if (at[1] != 'u') return std::string_view(R"("\/bfnrt)").contains(at[1]) ? at + 2 : nullptr;
  std::uint16_t unit = 0;
  return std::from_chars(at + 2, at + 6, unit, 16).ptr == at + 6 ? at + 6 : nullptr;
}

[[gnu::always_inline]] inline const char* skip_string(const char* at) {
  for (at = skip_plain_text(at + 1); *at != '"'; at = skip_plain_text(at)) {
    at = *at == '\\' ? skip_escape(at) : nullptr;
    if (at == nullptr) return nullptr;
  }
  return at + 1;
}

const char* skip_word(const char* at, std::string_view word) {
  return std::string_view(at, word.size()) == word ? at + word.size() : nullptr;
}

const char* skip_word_or_number(const char* at) {
  if (*at == 't') return skip_word(at, "true");
  if (*at == 'f') return skip_word(at, "false");
  return *at == 'n' ? skip_word(at, "null") : skip_number(at);
}

JsonValue value_of_word_or_number(std::string_view text) {
  if (text.front() == 'n') return {};
  if (text.front() == 't' || text.front() == 'f') return {Type::kBoolean, text};
  return JsonValue::of_number(text);
}

}  // namespace

PlainScanner::PlainScanner(const JsonPaths& paths)
    : values_(paths.size()), found_in_scan_(paths.size()) {
  for (std::size_t number = 0; number < paths.size() && knows_paths_; ++number) {
    knows_paths_ =
        std::ranges::count(paths[number], '.') <= kMaxDots && !paths[number].contains('[');
    if (knows_paths_) add_names(names_, paths[number], number);
  }
}

void PlainScanner::add_names(std::vector<Name>& names, std::string_view path, std::size_t number) {
  for (std::size_t size = 0; size <= path.size(); ++size) {
    if (size < path.size() && path[size] != '.') continue;
    const std::string_view text = path.substr(0, size);
    auto name = std::ranges::find(names, text, &Name::text);
    if (name == names.end()) name = names.insert(name, {.text = std::string(text)});
    if (size == path.size()) {
      name->paths.push_back(number);
    } else {
      add_names(name->inner, path.substr(size + 1), number);
    }
  }
}

bool PlainScanner::scan(std::string_view line) {
  ++scan_count_;
  const char* at = skip_space(line.begin());
  at = knows_paths_ && *at == '{' ? scan_object(at, names_, 1) : nullptr;
  if (at == nullptr || skip_space(at) < line.end()) return false;
  for (std::size_t number = 0; number < values_.size(); ++number) {
    if (found_in_scan_[number] != scan_count_) values_[number] = {};
  }
  return true;
}

[[gnu::always_inline]] inline const char* PlainScanner::scan_value(const char* at,
                                                                   std::span<const Name> names,
                                                                   int depth) {
  if (*at == '"') return skip_string(at);
  if (*at != '{' && *at != '[') return skip_word_or_number(at);
  if (depth == kMaxDepth) return nullptr;
  return *at == '{' ? scan_object(at, names, depth + 1) : scan_array(at, depth + 1);
}

[[gnu::always_inline]] inline const char* PlainScanner::take_value(const char* at,
                                                                   const Name& name) {
  const bool is_string = *at == '"';
  const char* const end = is_string ? skip_plain_text(at + 1) + 1 : skip_word_or_number(at);
  if (end == nullptr || (is_string && end[-1] != '"')) return nullptr;
  for (const std::size_t number : name.paths) {
    if (found_in_scan_[number] == scan_count_) return nullptr;
    found_in_scan_[number] = scan_count_;
    JsonValue& value = values_[number];
    if (is_string) {
      value.type = Type::kString;
      value.text = {at + 1, end - 1};
      value.integer = 0;
    } else {
      value = value_of_word_or_number({at, end});
    }
  }
  return end;
}

const char* PlainScanner::scan_object(const char* at, std::span<const Name> names, int depth) {
  at = skip_space(at + 1);
  if (*at == '}') return at + 1;
  while (*at == '"') {
    const std::string_view text(at + 1, skip_plain_text(at + 1));
    if (*text.end() != '"') return nullptr;
    at = skip_space(text.end() + 1);
    if (*at != ':') return nullptr;
    at = skip_space(at + 1);

    auto name = names.begin();
    while (name != names.end() && !io::same_short_bytes(name->text, text)) ++name;
    if (name == names.end()) {
      at = scan_value(at, {}, depth);
    } else {
      at = name->paths.empty() ? scan_value(at, name->inner, depth) : take_value(at, *name);
    }
    if (at == nullptr) return nullptr;
    at = skip_space(at);
    if (*at != ',') return *at == '}' ? at + 1 : nullptr;
    at = skip_space(at + 1);
  }
  return nullptr;
}

const char* PlainScanner::scan_array(const char* at, int depth) {
  at = skip_space(at + 1);
  if (*at == ']') return at + 1;
  while (true) {
    at = scan_value(at, {}, depth);
    if (at == nullptr) return nullptr;
    at = skip_space(at);
    if (*at != ',') return *at == ']' ? at + 1 : nullptr;
    at = skip_space(at + 1);
  }
}

}  // namespace sluice::cli
