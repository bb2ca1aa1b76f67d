// What several commands do and say about a stream's archive.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/syntax.h"
#include "sluice/stream.h"

namespace sluice::cli {

std::optional<std::uint64_t> parse_copy_id(std::string_view text);
inline constexpr Syntax<std::uint64_t> kCopyId{"ID", "a copy's id, of 16 hex digits",
                                               parse_copy_id};

// For a command that has changed a stream, and does not live long enough for the background to.
// A failure is only warned of, since the change is made.
void catch_up_archive(const Stream& stream);

struct ArchiveLag {
  std::uint64_t bytes = 0;
  double seconds = 0;  // Since the oldest record that is not uploaded was appended.
};

ArchiveLag archive_lag(const Stream& stream, const StreamInfo& info);

// For info. They are empty, and null, for a stream that has no archive.
std::vector<std::vector<std::string>> archive_rows(const Stream& stream, const StreamInfo& info);
std::string archive_json(const Stream& stream, const StreamInfo& info);

}  // namespace sluice::cli
