#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/outcome.h"

namespace sluice::cli {

struct ServeOptions {
  std::string directory;
  std::uint16_t port = 5552;
  std::optional<std::string> bind;
  std::optional<std::uint16_t> metrics_port;
  std::optional<std::string> advertised_host;
  std::optional<std::uint16_t> advertised_port;
  std::optional<std::string> users_file;
  std::optional<std::string> certificate_file;  // Comes with `key_file`.
  std::optional<std::string> key_file;
  std::optional<std::uint64_t> max_connections;
  std::uint64_t max_frame_bytes = std::uint64_t{1} << 20;
};

[[nodiscard]] Outcome<> run(const ServeOptions& options);

}  // namespace sluice::cli
