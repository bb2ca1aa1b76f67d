// What the text of one cell can mean.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ingest/input/input_format.h"

namespace sluice::cli {

// Whether `cell` is a JSON number as it stands, and no integer too long for 64 bits.
bool is_plain_number(std::string_view cell);

// `cell` as a JSON number, if it is a number with this mark: its thousands may be set apart, and
// its minus sign may be a typographer's.
std::optional<std::string> spell_number(std::string_view cell, DecimalMark mark);

// Digits that are a name, as 007 is, or too many for 64 bits.
bool is_code(std::string_view cell);

// Such as $12, 12 kg or (7).
bool is_decorated_number(std::string_view cell);

// Such as NA, NULL or #DIV/0!.
bool stands_for_no_value(std::string_view cell);

// "true" or "false", for the ways in which those are written.
std::optional<std::string_view> spell_boolean(std::string_view cell);

bool is_total_label(std::string_view cell);

// Whether no one would name a column so.
bool looks_like_a_value(std::string_view cell);

}  // namespace sluice::cli
