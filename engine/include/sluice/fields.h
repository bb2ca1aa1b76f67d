#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "sluice/error.h"
#include "sluice/record.h"

namespace sluice {

struct FieldValue {
  enum class Type {
    kMissing = 0,  // Absent or null.
    kBoolean = 1,  // "true" or "false".
    kNumber = 2,   // As the body spells it, whatever its size. A header's may be inf or nan.
    kString = 3,   // With its escapes decoded.
    kBinary = 4,   // Only from a header.
    kJson = 5,     // An array or an object, as the body has it. Its inside has not been checked.
  };
  Type type = Type::kMissing;
  std::string_view text;
  friend bool operator==(const FieldValue&, const FieldValue&) = default;
};

// Finds in records what a name in an Expression would: the header of that name, or else the field
// of the JSON body at that path, such as data.items[0].sku.
// Threads: one caller at a time.
class FieldFinder {
 public:
  // Fails with kInvalidArgument for an empty path, and with kLimitExceeded.
  [[nodiscard]] static Result<FieldFinder> make(std::span<const std::string> paths);

  FieldFinder(FieldFinder&& other) noexcept;
  FieldFinder& operator=(FieldFinder&& other) noexcept;
  ~FieldFinder();

  // One for each path. They last until the next call, and no longer than the record.
  [[nodiscard]] Result<std::span<const FieldValue>> find(const RecordView& record);

 private:
  friend struct detail::Access;
  struct State;
  explicit FieldFinder(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace sluice
