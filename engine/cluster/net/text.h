// Names, hosts, and words for messages.
#pragma once

#include <expected>
#include <filesystem>
#include <string>
#include <string_view>

#include "sluice/error.h"

namespace sluice::cluster {

std::unexpected<Error> net_error(ErrorCode code, std::string message, int system_error = 0);

// Text from elsewhere, as a part of one short line.
std::string one_line(std::string_view text);

// `kind` is "cluster" or "node".
Result<> check_cluster_or_node_name(std::string_view kind, std::string_view name);

// `role` is what the file is for. An empty path passes.
Result<> check_readable(std::string_view role, const std::filesystem::path& file);

// Whether it is localhost or a loopback address, with or without brackets. No name is looked up.
bool is_loopback_host(std::string_view host);

}  // namespace sluice::cluster
