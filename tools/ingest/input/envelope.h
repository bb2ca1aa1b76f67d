#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ingest/input/json_parser.h"

namespace sluice::cli {

inline constexpr std::string_view kEnvelopeTypeField = "event_type";
inline constexpr std::string_view kEnvelopeTimeField = "occurred_at";

// Adds to `violations` every way in which the parser's latest text is not an event envelope.
void check_envelope(JsonParser& parser, std::vector<std::string>& violations);

}  // namespace sluice::cli
