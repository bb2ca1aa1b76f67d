#include "engine/partition/stream_log.h"

#include <utility>

namespace sluice::engine {

StreamLog::StreamLog(std::shared_ptr<StreamContext> context, std::uint32_t partition_count)
    : context_(std::move(context)) {
  for (std::uint32_t partition = 0; partition < partition_count; ++partition) {
    partitions_.push_back(std::make_shared<PartitionLog>(context_, partition));
  }
}

Result<> StreamLog::watch() {
  if (context_->role == Role::kWriter || context_->watched) return {};
  const std::scoped_lock lock(mutex_);
  if (watch_) return {};
  watch_ = SLUICE_TRY(
      context_->disk.watch(context_->layout.directory(), [this] { on_files_changed(); }));
  wake_all_readers();  // For what changed before the watch began.
  context_->watched = true;
  return {};
}

void StreamLog::wake_all_readers() {
  for (const auto& partition : partitions_) partition->note_change();
}

std::unexpected<Error> StreamLog::no_such_partition(std::uint32_t partition) const {
  return fail(ErrorCode::kInvalidArgument, context_->layout.directory() + " has no partition " +
                                               std::to_string(partition) + "; the last is " +
                                               std::to_string(partitions_.size() - 1));
}

void StreamLog::on_files_changed() {
  const bool deleted = !context_->check_not_deleted();
  // After a failure here, the readers look for themselves and report it.
  const bool publishing = context_->writer_probe.publishing().value_or(!writer_publishing_);
  std::string slots =
      context_->state.read_slots(static_cast<std::uint32_t>(partitions_.size())).value_or("");
  if (deleted || publishing != writer_publishing_ || slots.empty() || slots_.empty()) {
    wake_all_readers();
  } else {
    for (std::size_t number = 0; number < partitions_.size(); ++number) {
      const std::size_t at = number * StateFile::kSlotBytes;
      if (slots.compare(at, StateFile::kSlotBytes, slots_, at, StateFile::kSlotBytes) != 0) {
        partitions_[number]->note_change();
      }
    }
  }
  slots_ = std::move(slots);
  writer_publishing_ = publishing;
}

}  // namespace sluice::engine
