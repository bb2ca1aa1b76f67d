#pragma once

#include <memory>
#include <string_view>

#include "sluice/object_store.h"

namespace sluice::cli {

// For EngineOptions::open_store. The S3 library is loaded only now, since what it links would
// double the time that every command takes to start.
Result<std::shared_ptr<ObjectStore>> open_store(std::string_view url);

}  // namespace sluice::cli
