// Which type a field's column has, and whether a value fits it.
#pragma once

#include "engine/arrow/column_builder.h"
#include "sluice/fields.h"

namespace sluice::engine {

// Finds the narrowest type that holds every value that it is shown, exactly.
class TypeGuess {
 public:
  void see(const FieldValue& value);
  ArrowType type() const;

 private:
  bool has_boolean_ = false;
  bool has_integer_ = false;
  bool has_wide_integer_ = false;  // One that a double would round.
  bool has_fraction_ = false;
  bool has_text_ = false;
  bool has_binary_ = false;
};

// These two return false, and add nothing, if the column's type cannot hold it.
[[nodiscard]] bool add_value(ColumnBuilder& column, ArrowType type, const FieldValue& value);
[[nodiscard]] bool add_text_or_binary(ColumnBuilder& column, ArrowType type,
                                      std::string_view bytes);

}  // namespace sluice::engine
