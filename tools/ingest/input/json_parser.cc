#include "ingest/input/json_parser.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "ingest/input/input_buffer.h"
#include "ingest/input/json_rewrite.h"
#include "ingest/input/value_scanner.h"
#include "io/support/element_step.h"
#include "io/support/short_bytes.h"
#include "sluice/limits.h"

namespace sluice::cli {
namespace {

namespace dom = simdjson::dom;
using Type = JsonValue::Type;

static_assert(InputBuffer::kPaddingBytes >= simdjson::SIMDJSON_PADDING);

// One simdjson parser with its latest result.
class Document {
 public:
  simdjson::error_code parse_padded(std::string_view text) {
    // Doubling keeps reallocation rare when each record is a little larger than the last.
    if (text.size() >= parser_.capacity()) {
      const std::size_t capacity = std::bit_ceil(std::max<std::size_t>(text.size() + 1, 4096));
      if (const auto error = parser_.allocate(capacity, kMaxJsonDepth + 1)) return error;
      if (const auto error = parser_.doc.allocate(capacity)) return error;
    }
    return parser_.parse(text.data(), text.size(), false).get(root_);
  }

  simdjson::error_code parse_rewritten(std::string_view text, WideNumbers wide_numbers) {
    rewrite_json(text, wide_numbers, rewritten_);
    const std::size_t size = rewritten_.size();
    rewritten_.append(simdjson::SIMDJSON_PADDING, ' ');
    return parse_padded({rewritten_.data(), size});
  }

  dom::element root() const { return root_; }

 private:
  dom::parser parser_;
  dom::element root_;
  std::string rewritten_;
};

bool find_in(dom::element parent, std::string_view path, dom::element& found);

// `rest` is what follows the name of `value` in a path.
bool find_below(dom::element value, std::string_view rest, dom::element& found) {
  while (const auto step = io::element_step(rest)) {
    if (value.at(step->index).get(value) != simdjson::SUCCESS) return false;
    rest.remove_prefix(step->size_bytes);
  }
  if (rest.empty()) found = value;
  return rest.empty() || (rest.front() == '.' && find_in(value, rest.substr(1), found));
}

bool may_end_name(char byte) { return byte == '.' || byte == '['; }

// Visits each field at most once, and recurses no deeper than the document nests. Sets `found` only
// if it returns true.
bool find_in(dom::element parent, std::string_view path, dom::element& found) {
  if (!parent.is_object()) return false;
  const dom::object object = parent.get_object().value_unsafe();
  bool nested = false;
  for (auto field = object.begin(), end = object.end(); field != end; ++field) {
    const std::string_view name = field.key();
    if (io::same_short_bytes(name, path)) {
      found = field.value();
      return true;
    }
    if (!nested && name.size() < path.size() && may_end_name(path[name.size()]) &&
        path.starts_with(name)) {
      nested = find_below(field.value(), path.substr(name.size()), found);
    }
  }
  return nested;
}

// Leaves out the text of a kNumber, which simdjson does not keep.
inline JsonValue to_value(dom::element element) {
  switch (element.type()) {
    case dom::element_type::STRING:
      return {Type::kString, element.get_string().value_unsafe()};
    case dom::element_type::INT64:
      return {Type::kInteger, {}, element.get_int64().value_unsafe()};
    case dom::element_type::BOOL:
      return {Type::kBoolean, element.get_bool().value_unsafe() ? "true" : "false"};
    case dom::element_type::ARRAY:
      return {Type::kArray};
    case dom::element_type::OBJECT:
      return {Type::kObject};
    case dom::element_type::NULL_VALUE:
      return {};
    default:  // Later versions of simdjson have more kinds of number.
      return {Type::kNumber};
  }
}

// After any other error, the text may be JSON that simdjson cannot hold. Those errors are not
// listed, since they differ by version: 3.0 calls a big integer NUMBER_ERROR, and later ones
// BIGINT_ERROR.
bool is_fault_of_syntax(simdjson::error_code error) {
  constexpr std::array kFaults{simdjson::TAPE_ERROR,      simdjson::EMPTY,
                               simdjson::UNCLOSED_STRING, simdjson::UNESCAPED_CHARS,
                               simdjson::UTF8_ERROR,      simdjson::DEPTH_ERROR};
  return std::ranges::find(kFaults, error) != kFaults.end();
}

bool holds_only_objects(dom::element value) {
  if (!value.is_array()) return false;
  const dom::array array = value.get_array().value_unsafe();
  auto element = array.begin();
  while (element != array.end() && ((*element).is_object() || (*element).is_null())) ++element;
  return element == array.end();
}

void find_wrapped_array(dom::element value, const WrappedArray& here, int levels_left,
                        WrappedArray& longest) {
  if (holds_only_objects(value) && !here.path.empty()) {
    const std::size_t elements = value.get_array().value_unsafe().size();
    if (elements > longest.elements) longest = {here.path, elements, here.has_siblings};
  }
  if (!value.is_object() || levels_left == 0) return;
  const dom::object object = value.get_object().value_unsafe();
  for (const auto [name, member] : object) {
    if (!member.is_object() && !member.is_array()) continue;
    if (name.size() > limits::kMaxNameBytes) continue;
    find_wrapped_array(
        member,
        {.path = fmt::format("{}{}{}", here.path, here.path.empty() ? "" : ".", name),
         .has_siblings = here.has_siblings || object.size() > 1},
        levels_left - 1, longest);
  }
}

// Names the first thing outside a string that other languages allow and JSON does not.
std::string_view find_common_slip(std::string_view text) {
  bool in_string = false;
  bool after_comma = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++at;
    if (in_string || is_json_space(c)) continue;
    const std::string_view rest = text.substr(at);
    if (rest.starts_with("NaN") || rest.starts_with("Infinity")) {
      return "it has NaN or Infinity, which JSON lacks (write null)";
    }
    if (after_comma && (c == '}' || c == ']')) return "it has a comma before a closing bracket";
    if (c == '\'') return "it has single quotes, where JSON needs double ones";
    if (rest.starts_with("//") || rest.starts_with("/*")) return "it has a comment";
    after_comma = c == ',';
  }
  return {};
}

}  // namespace

void JsonPaths::add(std::string_view path) {
  by_name_bytes_.resize(std::max(by_name_bytes_.size(), path.size() + 1));
  for (std::size_t size = 0; size <= path.size(); ++size) {
    if (size == path.size() || may_end_name(path[size]))
      by_name_bytes_[size].push_back(paths_.size());
  }
  paths_.emplace_back(path);
}

struct JsonParser::State {
  // How a path has been found so far. A whole name wins over a nested field.
  enum class Match : std::uint8_t { kNone, kNested, kWhole };

  // Field by field: built whole and then copied, a value is loaded before its stores can be
  // forwarded, and stalls.
  void load_value(std::string_view path, dom::element element, JsonValue& into) {
    if (element.is_string()) {
      into.type = Type::kString;
      into.text = element.get_string().value_unsafe();
      into.integer = 0;
      return;
    }
    into = to_value(element);
    if (into.type == Type::kNumber && find_with_quoted_numbers(path, element)) {
      into.text = to_value(element).text;
    }
  }

  // The same document with every kNumber as a string of its digits. Made when first asked for.
  [[gnu::noinline]] bool find_with_quoted_numbers(std::string_view path, dom::element& found) {
    if (!quoted_is_current) {
      if (quoted.parse_rewritten(text, WideNumbers::kQuote) != simdjson::SUCCESS) return false;
      quoted_is_current = true;
    }
    return find_in(quoted.root(), path, found);
  }

  std::string_view text;
  simdjson::error_code error = simdjson::SUCCESS;
  Document document;
  Document quoted;
  bool quoted_is_current = false;
  std::string copy;
  std::string minified;
  std::vector<JsonValue> elements;
  std::vector<JsonValue> fields;
  std::vector<Match> matches;
};

JsonParser::JsonParser() : state_(std::make_unique<State>()) {}
JsonParser::~JsonParser() = default;

bool JsonParser::parse(std::string_view text) {
  state_->copy.assign(text).append(simdjson::SIMDJSON_PADDING, ' ');
  return parse_padded({state_->copy.data(), text.size()});
}

bool JsonParser::parse_padded(std::string_view text) {
  State& state = *state_;
  state.text = text;
  state.quoted_is_current = false;
  state.error = state.document.parse_padded(text);
  if (state.error != simdjson::SUCCESS && !is_fault_of_syntax(state.error)) {
    state.error = state.document.parse_rewritten(text, WideNumbers::kZero);
  }
  return state.error == simdjson::SUCCESS;
}

std::string JsonParser::fault() const {
  if (const std::string_view slip = find_common_slip(state_->text); !slip.empty()) {
    return fmt::format("not valid JSON: {}", slip);
  }
  switch (state_->error) {
    case simdjson::DEPTH_ERROR:
      return too_deep_reason();
    case simdjson::MEMALLOC:
      return "there is not enough memory to parse it";
    case simdjson::UTF8_ERROR:
      return "not valid JSON: it is not UTF-8 (name its encoding, as with --encoding windows-1252)";
    case simdjson::UNCLOSED_STRING:
      return "not valid JSON: a string has no closing quote";
    case simdjson::UNESCAPED_CHARS:
      return "not valid JSON: a string holds a tab or another control character unescaped";
    case simdjson::STRING_ERROR:
      return "not valid JSON: a string holds a bad backslash escape";
    case simdjson::NUMBER_ERROR:
      return "not valid JSON: a number is malformed";
    case simdjson::T_ATOM_ERROR:
    case simdjson::F_ATOM_ERROR:
    case simdjson::N_ATOM_ERROR:
      return "not valid JSON: a word is neither true, false, null nor in double quotes";
    default:
      return "not valid JSON: a comma, colon, double quote, bracket or value is missing or out of "
             "place";
  }
}

JsonValue JsonParser::root() const { return to_value(state_->document.root()); }

bool JsonParser::is_array_of_objects() const { return holds_only_objects(state_->document.root()); }

std::optional<WrappedArray> JsonParser::wrapped_array() const {
  constexpr int kLevels = 3;
  WrappedArray longest;
  find_wrapped_array(state_->document.root(), {}, kLevels, longest);
  if (longest.elements == 0) return std::nullopt;
  return longest;
}

JsonValue JsonParser::find(std::string_view path) {
  dom::element element;
  JsonValue value;
  if (find_in(state_->document.root(), path, element)) state_->load_value(path, element, value);
  return value;
}

[[gnu::flatten]] std::span<const JsonValue> JsonParser::find_all(const JsonPaths& paths) {
  using Match = State::Match;
  State& state = *state_;
  state.fields.assign(paths.size(), {});
  state.matches.assign(paths.size(), Match::kNone);
  dom::object object;
  if (state.document.root().get(object) != simdjson::SUCCESS) return state.fields;
  std::size_t left = paths.size();
  for (auto field = object.begin(), end = object.end(); left > 0 && field != end; ++field) {
    const std::string_view name = field.key();
    for (const std::size_t number : paths.matching(name.size())) {
      const std::string_view path = paths[number];
      const Match match = path.size() == name.size() ? Match::kWhole : Match::kNested;
      if (state.matches[number] >= match ||
          !io::same_short_bytes(path.substr(0, name.size()), name)) {
        continue;
      }
      dom::element found = field.value();
      if (match == Match::kNested && !find_below(found, path.substr(name.size()), found)) continue;
      state.matches[number] = match;
      state.load_value(path, found, state.fields[number]);
      if (match == Match::kWhole) --left;
    }
  }
  return state.fields;
}

std::span<const JsonValue> JsonParser::elements(std::string_view path, std::size_t max_count) {
  std::vector<JsonValue>& values = state_->elements;
  values.clear();
  dom::array array;
  dom::element found;
  if (!find_in(state_->document.root(), path, found) || found.get(array) != simdjson::SUCCESS)
    return values;
  for (const dom::element element : array) {
    if (values.size() == max_count) break;
    if (!element.is_null()) values.push_back(to_value(element));
  }
  if (std::ranges::count(values, Type::kNumber, &JsonValue::type) == 0) return values;
  if (!state_->find_with_quoted_numbers(path, found) || found.get(array) != simdjson::SUCCESS)
    return values;
  auto twin = array.begin();
  for (JsonValue& value : values) {
    while ((*twin).is_null()) ++twin;
    if (value.type == Type::kNumber) value.text = to_value(*twin).text;
    ++twin;
  }
  return values;
}

std::string_view JsonParser::minified() {
  const std::string_view text = state_->text;
  std::string& out = state_->minified;
  out.resize(text.size() + simdjson::SIMDJSON_PADDING);
  std::size_t size = 0;
  if (simdjson::minify(text.data(), text.size(), out.data(), size) != simdjson::SUCCESS) {
    return text;
  }
  return {out.data(), size};
}

std::string_view describe(JsonValue::Type type) {
  switch (type) {
    case Type::kBoolean:
      return "a boolean";
    case Type::kInteger:
    case Type::kNumber:
      return "a number";
    case Type::kString:
      return "a string";
    case Type::kArray:
      return "an array";
    case Type::kObject:
      return "an object";
    case Type::kMissing:
      break;
  }
  return "missing";
}

std::string too_deep_reason() {
  return fmt::format("it is nested deeper than the limit of {} levels", kMaxJsonDepth);
}

bool is_utf8(std::string_view bytes) {
  return bytes.empty() || simdjson::validate_utf8(bytes.data(), bytes.size());
}

}  // namespace sluice::cli
