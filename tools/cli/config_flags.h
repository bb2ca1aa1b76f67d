// The flags that set a stream's settings.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "common/config_changes.h"

namespace sluice::cli {

inline constexpr Syntax<Durability> kDurability{
    "sync|written", "sync or written", [](std::string_view text) {
      return choose<Durability>(text,
                                {{"sync", Durability::kSync}, {"written", Durability::kWritten}});
    }};
inline constexpr Syntax<Compression> kCompression{
    "none|lz4|zstd", "none, lz4 or zstd", [](std::string_view text) {
      return choose<Compression>(
          text,
          {{"none", Compression::kNone}, {"lz4", Compression::kLz4}, {"zstd", Compression::kZstd}});
    }};
inline constexpr Syntax<bool> kSwitch{"on|off", "on or off", [](std::string_view text) {
                                        return choose<bool>(text, {{"on", true}, {"off", false}});
                                      }};

// The settings that only a new stream takes.
struct StreamLayout {
  StreamConfig config() const;

  std::optional<std::uint32_t> partitions;
  std::vector<std::string> binding_keys;
  bool compact = false;
  std::uint64_t first_offset = 0;
};

void declare_flags(Flags& flags, StreamLayout& layout);
void declare_flags(Flags& flags, ConfigChanges& config);
// Such as --no-max-age.
void declare_removal_flags(Flags& flags, ConfigChanges& config);

}  // namespace sluice::cli
