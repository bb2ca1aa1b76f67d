#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/input/fields.h"
#include "ingest/input/json_parser.h"
#include "ingest/input/tagged_fields.h"
#include "sluice/record.h"

namespace sluice::cli {

// What a record's fields gave. Its views last until the next extraction or parse.
struct Attributes {
  std::span<const std::string_view> tags;
  std::optional<std::string_view> key;
  std::optional<Time> time;
  std::span<const Header> headers;
  std::optional<std::uint64_t> id;
  std::span<const std::size_t> missing_fields;  // Places in FieldExtractor::fields().
  TagFieldSet unpromised;  // The fields whose tags are not what Record::tagged_fields needs.
  // Only of a printed record, whose text is not its body.
  std::optional<std::string_view> body;
  bool tombstone = false;
  Encoding encoding = Encoding::kRaw;
};

// A number that no header can hold keeps its digits as text. Expressions know to read the field.
HeaderValue header_of(const JsonValue& scalar);

// Takes the chosen fields out of one record after another. For good records it allocates nothing,
// once it has seen the largest.
class FieldExtractor {
 public:
  struct Field {
    enum class Role { kTag, kKey, kTime, kHeader, kId };
    Role role;
    std::string path;
    std::uint64_t records_without = 0;

    // Such as "--tag region".
    std::string flag() const;
  };

  FieldExtractor(const Fields& fields, const std::optional<std::string>& id_field, bool envelope);

  // Works on the parser's latest text. Adds to `faults` every reason why it cannot be a record.
  const Attributes& extract(JsonParser& parser, std::vector<std::string>& faults);
  // Likewise from the values at paths(), with no check of the envelope. Only for an array does it
  // ask the parser.
  const Attributes& extract(std::span<const JsonValue> values, JsonParser& parser,
                            std::vector<std::string>& faults);
  const JsonPaths& paths() const { return paths_; }

  // Counts a record that this extractor, or a copy of it, has been through.
  void count(const Attributes& attributes) {
    ++records_seen_;
    for (const std::size_t field : attributes.missing_fields) ++fields_[field].records_without;
  }
  // Likewise for many. `records_without` has a count for each field.
  void count(std::uint64_t records, std::span<const std::uint64_t> records_without) {
    records_seen_ += records;
    for (std::size_t field = 0; field < records_without.size(); ++field) {
      fields_[field].records_without += records_without[field];
    }
  }
  std::span<const Field> fields() const { return fields_; }
  std::uint64_t records_seen() const { return records_seen_; }

 private:
  // Each returns what is wrong with the value, if anything is.
  using Fault = std::optional<std::string>;
  Fault take(const Field& field, const JsonValue& value, JsonParser& parser);
  Fault take_tag(const Field& field, const JsonValue& value);
  Fault take_key(const JsonValue& value);
  Fault take_time(const JsonValue& value);
  Fault take_header(const Field& field, const JsonValue& value);
  Fault take_id(const JsonValue& value);
  void check_promise(const Field& field, const JsonValue& number);

  std::vector<Field> fields_;  // The tags come first.
  JsonPaths paths_;            // Theirs.
  TimeRules time_rules_;
  bool envelope_;
  std::uint64_t records_seen_ = 0;
  Attributes attributes_;
  std::vector<std::string_view> tags_;
  std::vector<Header> headers_;
  std::vector<std::size_t> missing_fields_;
  std::vector<char> tag_storage_;  // Never resized, so that views of it stay good.
  std::string key_storage_;
};

}  // namespace sluice::cli
