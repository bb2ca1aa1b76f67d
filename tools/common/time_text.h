// Times as they are printed: RFC 3339 in UTC, with the fewest of 0, 3, 6 or 9 decimals that lose
// nothing.
#pragma once

#include <string>

#include "sluice/record.h"

namespace sluice::cli {

std::string format_time(Time time);
// With quotes.
void append_json_time(std::string& out, Time time);

}  // namespace sluice::cli
