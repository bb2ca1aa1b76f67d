// How the protocol's names and arguments map to directories and configs. This is a stored format:
// see docs/reference/server.md.
#pragma once

#include <expected>
#include <string>
#include <string_view>
#include <vector>

#include "serve/wire/request.h"
#include "sluice/stream.h"

namespace sluice::serve {

// The metadata entry that marks a stream as created by a client. It holds the known arguments.
inline constexpr const char* kArgumentsEntry = "serve.arguments";

// Never a stream.
inline constexpr std::string_view kFileSystemsOwnDirectory = "lost+found";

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

// For a Create or a CreateSuperStream. An error says which name or argument is refused.
std::expected<StreamConfig, std::string> config_for(const Request& request);

}  // namespace sluice::serve
