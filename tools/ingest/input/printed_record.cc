#include "ingest/input/printed_record.h"

#include <absl/strings/escaping.h>

#include <limits>

#include "common/text.h"
#include "ingest/input/text_cursor.h"
#include "ingest/input/value_scanner.h"

namespace sluice::cli {
namespace {

// The text of the next name or value inside a valid array or object. Empty at its end. The parser
// cannot give this, and a body has to be stored as it is written.
std::string_view take_item(std::string_view& rest) {
  rest.remove_prefix(rest.find_first_not_of(" \t\r\n,:"));
  if (rest.front() == '}' || rest.front() == ']') return {};
  const std::string_view item = rest.substr(0, ValueScanner().scan(rest));
  rest.remove_prefix(item.size());
  return item;
}

template <typename Visit>
bool each_element(std::string_view json, const Visit& visit) {
  if (!json.starts_with('[')) return false;
  json.remove_prefix(1);
  for (std::string_view item = take_item(json); !item.empty(); item = take_item(json)) {
    if (!visit(item)) return false;
  }
  return true;
}

std::optional<double> named_double(std::string_view name) {
  using Limits = std::numeric_limits<double>;
  if (name == "NaN") return Limits::quiet_NaN();
  if (name == "Infinity") return Limits::infinity();
  return name == "-Infinity" ? std::optional(-Limits::infinity()) : std::nullopt;
}

}  // namespace

bool looks_like_a_printed_record(std::string_view text) {
  return text.starts_with(R"({"partition":)") && text.contains(R"(,"offset":)") &&
         text.contains(R"(],"headers":{)");
}

template <typename Visit>
bool PrintedRecordReader::each_member(std::string_view json, const Visit& visit) {
  if (!json.starts_with('{')) return false;
  json.remove_prefix(1);
  for (std::string_view name = take_item(json); !name.empty(); name = take_item(json)) {
    if (!visit(string_in(name).value_or(""), take_item(json))) return false;
  }
  return true;
}

const Attributes& PrintedRecordReader::read(std::string_view text,
                                            std::vector<std::string>& faults) {
  attributes_ = {};
  tags_.clear();
  headers_.clear();
  strings_.clear();
  body_json_.reset();
  body_is_json_ = false;
  const std::size_t faults_before = faults.size();
  each_member(text.substr(text.find_first_not_of(kJsonSpaces)),
              [&](std::string_view name, std::string_view json) {
                if (take_member(name, json)) return true;
                faults.push_back(fmt::format("{} is not a member as read --format json prints it",
                                             excerpt(name)));
                return false;
              });
  if (body_json_ && !attributes_.body) {
    attributes_.body =
        (body_is_json_ ? std::nullopt : string_in(*body_json_)).value_or(*body_json_);
  }
  if (!attributes_.body && faults.size() == faults_before) {
    faults.emplace_back("it has no body, so it is not what read --format json prints");
  }
  attributes_.tags = tags_;
  attributes_.headers = headers_;
  return attributes_;
}

bool PrintedRecordReader::take_member(std::string_view name, std::string_view json) {
  if (name == "body") body_json_ = json;
  if (name == "body" || name == "partition" || name == "offset") return true;
  if (name == "body_text") return (attributes_.body = string_in(json)).has_value();
  if (name == "body_base64") return (attributes_.body = bytes_in(json)).has_value();
  if (name == "key") return json == "null" || (attributes_.key = string_in(json)).has_value();
  if (name == "key_base64") return (attributes_.key = bytes_in(json)).has_value();
  if (name == "headers") return take_headers(json);
  if (name == "repeated_headers") {
    return each_element(json, [this](std::string_view item) { return take_headers(item); });
  }
  if (name == "tags") {
    return each_element(json, [this](std::string_view item) {
      const std::optional<std::string_view> tag = string_in(item);
      if (tag) tags_.push_back(*tag);
      return tag.has_value();
    });
  }
  if (name == "time") {
    const ParsedTime time = parse_time(string_in(json).value_or(json));
    if (time) attributes_.time = *time;
    return time.has_value();
  }
  if (name == "encoding" && json == R"("amqp10")") {
    attributes_.encoding = Encoding::kAmqp10;
    return true;
  }
  if (name != "tombstone" && name != "body_is_json") return false;
  (name == "tombstone" ? attributes_.tombstone : body_is_json_) = json == "true";
  return json == "true" || json == "false";
}

bool PrintedRecordReader::take_headers(std::string_view json) {
  return each_member(json, [this](std::string_view name, std::string_view value) {
    return take_header(name, value);
  });
}

bool PrintedRecordReader::take_header(std::string_view name, std::string_view json) {
  std::optional<HeaderValue> value;
  if (json == "null") {
    value = std::monostate();
  } else if (json == "true" || json == "false") {
    value = json == "true";
  } else if (const auto text = string_in(json)) {
    value = *text;
  } else if (json.front() != '{' && json.front() != '[') {
    value = header_of(JsonValue::of_number(json));
  } else {
    each_member(json, [&](std::string_view kind, std::string_view inner) {
      if (const auto bytes = bytes_in(inner); bytes && kind == "base64") value = Binary{*bytes};
      const auto number = named_double(string_in(inner).value_or(""));
      if (number && kind == "double") value = *number;
      return false;
    });
  }
  if (value) headers_.push_back({name, *value});
  return value.has_value();
}

std::optional<std::string_view> PrintedRecordReader::string_in(std::string_view json) {
  if (!json.starts_with('"')) return std::nullopt;
  if (!json.contains('\\')) return json.substr(1, json.size() - 2);
  if (!parser_.parse(json)) return std::nullopt;
  return strings_.emplace_back(parser_.root().text);
}

std::optional<std::string_view> PrintedRecordReader::bytes_in(std::string_view json) {
  const std::optional<std::string_view> text = string_in(json);
  std::string& bytes = strings_.emplace_back();
  if (!text || !absl::Base64Unescape({text->data(), text->size()}, &bytes)) return std::nullopt;
  return bytes;
}

}  // namespace sluice::cli
