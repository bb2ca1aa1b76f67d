#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/remote/stores.h"
#include "sluice/stream.h"

namespace sluice::engine {

// As Engine::restore_archive.
Result<BackupTotals> restore_from_archive(Stores& stores, const std::string& url,
                                          const Layout& layout, std::optional<std::uint64_t> copy,
                                          const OnProgress& on_progress);

}  // namespace sluice::engine
