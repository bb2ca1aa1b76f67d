// How clients' names map to directories and configs. This is a stored format:
// see docs/reference/server.md.
#pragma once

#include <expected>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/stream.h"

namespace sluice::server {

// The metadata entry that marks a stream as created by a client. Its value is not read.
inline constexpr const char* kArgumentsEntry = "serve.arguments";

// Never a stream.
inline constexpr std::string_view kFileSystemsOwnDirectory = "lost+found";

// Never a stream in a cluster. No client's name leads to one, since directory_for escapes the dot.
inline bool is_kept_by_cluster(std::string_view directory) { return directory.starts_with('.'); }

// One part of a path, whatever the name holds.
std::string directory_for(std::string_view name);
// The reverse. A directory that directory_for would not make has its own name.
std::string name_of_directory(std::string_view directory);

// What clients call the partitions of one stream.
struct Naming {
  bool is_super_stream = false;
  std::vector<std::string> partitions;
  std::vector<std::string> binding_keys;  // Of a super stream.
};
Naming naming_of(const std::string& name, const StreamConfig& config);

// Whether a stream or a partition can have this name. An error says why not.
std::expected<void, std::string> check_name_fits(const std::string& name);

// What a stream that a client creates starts from.
StreamConfig client_stream_config();
inline bool is_made_by_client(const StreamConfig& config) {
  return config.metadata.contains(kArgumentsEntry);
}

// Makes `config` that of a super stream with these partitions: the reverse of naming_of.
std::expected<void, std::string> name_partitions(const std::string& name,
                                                 const std::vector<std::string>& partitions,
                                                 const std::vector<std::string>& binding_keys,
                                                 StreamConfig& config);

}  // namespace sluice::server
