// Notices a field that is compared only with a type that it never holds, such as "3" with 3.
#pragma once

#include <string>

#include "filter/expression/program.h"

namespace sluice::filter::sql {

// Empty for an unknown value.
Types type_of(const Value& value) noexcept;

// Sets Name::compared_with for every name in the program.
void note_compared_types(Program& program);

// Says that `name` held only `held`, and what to write instead.
std::string type_hint(const Name& name, Types held);

}  // namespace sluice::filter::sql
