#include "engine/directory/stream_context.h"

#include "engine/directory/stream_directory.h"

namespace sluice::engine {

Result<> StreamContext::check_not_deleted() {
  if (!deleted && state.was_removed()) {
    const Result<StoredConfig> stored = read_config(disk, layout);
    if (stored ? stored->stream_id != id : stored.error().code == ErrorCode::kNotFound)
      deleted = true;
  }
  if (!deleted) return {};
  return fail(ErrorCode::kNotFound, layout.directory() + " has been deleted");
}

}  // namespace sluice::engine
