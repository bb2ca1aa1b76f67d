// A run without its frame, which is valid anywhere in its partition, and so on every replica.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/format/run_format.h"
#include "sluice/stream.h"

namespace sluice::engine {

struct RunContent {
  RunIdentity identity;
  std::string_view bytes;
};

// The run that `bytes` begin with, by its first header alone.
std::optional<RunContent> peek_run(std::string_view bytes);
bool is_intact(const RunContent& run, ChunkSeed seed);

// Appends a run that has just this part of an intact one's records and ids. False if it does not
// decode.
bool append_part_of_run(const RunContent& run, OffsetRange part, ChunkSeed seed, std::string& to);

}  // namespace sluice::engine
