#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "filter/expression/program.h"

namespace sluice::filter::sql {

// Finds the fields that a program names in a JSON body, in one pass. The path a.b is the key "a.b"
// if there is one, and else b within a, just as for the fields of `sluice append`. Likewise a[0] is
// that key, or else the first element of a.
class BodyFields {
 public:
  enum class Status : std::uint8_t { kRead, kNotJson, kOutOfMemory };
  enum class Spelling : std::uint8_t { kDropped, kKept };

  // `names` must outlive this.
  explicit BodyFields(std::span<const Name> names, Spelling spelling = Spelling::kDropped);
  ~BodyFields();

  // kBodyPaddingBytes must be readable after `body`. Unless this gives kRead, no field is found.
  Status read(std::string_view body) noexcept;

  // The field for names[name_index], or null if the body lacks it. Valid until the next read.
  const Value* find(std::size_t name_index) const noexcept;
  // With Spelling::kKept: the JSON text of a field that was found, unless that is a string.
  std::string_view written(std::size_t name_index) const noexcept;

 private:
  class Scanner;  // Keeps simdjson's large header out of other files.
  std::unique_ptr<Scanner> scanner_;
};

}  // namespace sluice::filter::sql
