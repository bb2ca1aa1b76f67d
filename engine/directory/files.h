// Small steps on files that several parts of the engine take.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "engine/directory/layout.h"
#include "io/runtime.h"
#include "sluice/error.h"

namespace sluice::engine {

// Null if there is no such file.
Result<std::shared_ptr<io::File>> open_if_present(io::Disk& disk, const std::string& path,
                                                  io::Access access = io::Access::kRead);

Result<> remove_if_present(io::Disk& disk, const std::string& path);
Result<> make_directory_if_missing(io::Disk& disk, const std::string& path);
// With its parents, durably.
Result<> make_directories(io::Disk& disk, const std::filesystem::path& directory);

// Writes `bytes` at an aligned position of a direct file, with zeros up to the next block.
Result<> write_padded(io::File& file, std::uint64_t position, std::string_view bytes);

// Makes `path` in `directory` hold `bytes`. After a crash it is the old file or the new one, whole.
Result<> replace_file(io::Disk& disk, const std::string& directory, const std::string& path,
                      std::string_view bytes, io::Caching caching,
                      std::string_view unfinished_name = Layout::kUnfinished);
// Makes a new file, with durable bytes under a name that is not yet.
Result<> write_new_file(io::Disk& disk, const std::string& path, std::string_view bytes);
// Empty if there is no such file. It reads no more than `max_bytes`.
Result<std::optional<std::string>> read_if_present(io::Disk& disk, const std::string& path,
                                                   std::uint64_t max_bytes);

// A lock that is about to be released is tried for about 10 s.
inline constexpr int kLockTries = 10'000;
void pause_between_lock_tries(io::Runtime& runtime);

// A killed process's writes can land after it is gone, and hold its locks until they have. So each
// file is locked while it is written, and the next writer waits for that lock.
Result<> lock_for_writing(io::Runtime& runtime, io::File& file);
// Unlocks at once, where closing might lag.
void unlock_and_drop(std::shared_ptr<io::File>& file);

}  // namespace sluice::engine
