// When a tag can stand in for a field.
//
// A field F is *tagged* in a record if, whenever an expression finds there a value of F that has a
// tag text, the record has the tag "F:text". Then `F = literal` implies the literal's tag.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "filter/expression/body_fields.h"
#include "filter/expression/record.h"
#include "filter/expression/value.h"
#include "filter/field_set.h"

namespace sluice::filter {
namespace sql {

// Values that are equal have the same tag. Only strings, booleans and whole numbers below 2^53 in
// size have one.
std::optional<std::string> tag_for(std::string_view field, const Value& value);

}  // namespace sql

// For a record that has a header with the field's name, which hides the body's field.
bool is_header_tagged(std::string_view field, const HeaderValue& header,
                      std::span<const std::string_view> tags);

// Finds out which fields are tagged in all of some records, by reading them.
class TaggingAudit {
 public:
  explicit TaggingAudit(const FieldSet& candidates);

  void check(const Record& record);
  const FieldSet& tagged() const { return tagged_; }

 private:
  FieldSet tagged_;
  const std::vector<sql::Name> names_;
  sql::BodyFields body_;
};

}  // namespace sluice::filter
