#include "engine/maintain/sweep.h"

#include "engine/directory/files.h"
#include "engine/segment/listing.h"

namespace sluice::engine {

Result<> sweep(PartitionLog& log) {
  if (log.unused_files().empty()) return {};
  const SegmentContext& context = *log.context();
  StreamContext& stream = *context.stream;
  SLUICE_TRY(stream.disk.sync_directory(context.directory()));
  // Observers learn from this that they must list the segments again.
  SLUICE_TRY(log.publish());
  SLUICE_TRY(stream.state.sync());
  for (const std::string& file : log.unused_files()) {
    // They must not outlast it.
    if (hides_other_files(file)) {
      SLUICE_TRY(stream.disk.sync_directory(context.directory()));
    }
    SLUICE_TRY(remove_if_present(stream.disk, context.path(file)));
  }
  log.unused_files().clear();
  return {};
}

}  // namespace sluice::engine
