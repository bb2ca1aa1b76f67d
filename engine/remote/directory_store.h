// The store of a file:/// archive: each object is a file.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "engine/directory/layout.h"
#include "io/runtime.h"
#include "sluice/object_store.h"

namespace sluice::engine {

// Empty if the URL is of another kind. The path is taken as it is written, with no escapes.
std::optional<std::string> directory_of_archive(std::string_view url);

// The last part of each key has a dot, and no other part has.
std::shared_ptr<ObjectStore> make_directory_store(io::Runtime& runtime, Layout root);

}  // namespace sluice::engine
