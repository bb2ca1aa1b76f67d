#include "engine/partition/stream_log.h"

#include <algorithm>
#include <utility>

namespace sluice::engine {

StreamLog::StreamLog(std::shared_ptr<StreamContext> context, SegmentCache& cache, Stores& stores,
                     std::uint32_t partition_count)
    : context_(std::move(context)) {
  const auto source = std::make_shared<SegmentSource>(stores, context_->layout);
  for (std::uint32_t partition = 0; partition < partition_count; ++partition) {
    partitions_.push_back(
        std::make_shared<PartitionLog>(SegmentContext{context_, partition, source, cache}));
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

Result<std::vector<std::uint32_t>> StreamLog::select_partitions(
    std::span<const std::uint32_t> wanted) const {
  std::vector<std::uint32_t> numbers(wanted.begin(), wanted.end());
  if (numbers.empty()) {
    for (std::uint32_t number = 0; number < partitions_.size(); ++number) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  if (numbers.back() >= partitions_.size()) return no_such_partition(numbers.back());
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  return numbers;
}

std::unexpected<Error> StreamLog::no_such_partition(std::uint32_t partition) const {
  return fail(ErrorCode::kInvalidArgument, context_->layout.directory() + " has no partition " +
                                               std::to_string(partition) + "; the last is " +
                                               std::to_string(partitions_.size() - 1));
}

void StreamLog::on_files_changed() {
  const auto woken = without_exceptions([&] {
    wake_readers_of_changes();
    return Result<>();
  });
  if (!woken) wake_all_readers();
}

void StreamLog::wake_readers_of_changes() {
  const bool deleted = !context_->check_not_deleted();
  // After a failure here, the readers look for themselves and report it.
  const bool publishing = context_->writer_probe.publishing().value_or(!writer_publishing_);
  const bool listed = wake_readers_of_listed_changes();
  if (std::exchange(writer_publishing_, publishing) != publishing || deleted) {
    wake_all_readers();
  } else if (!listed) {
    wake_readers_of_changed_slots();
  }
}

bool StreamLog::wake_readers_of_listed_changes() {
  const auto before =
      std::exchange(changes_, context_->state.read_changes().value_or(std::nullopt));
  if (!before || !changes_) return false;
  for (std::size_t place = 0; place < StateFile::kChangesListed; ++place) {
    const StateFile::Change change = (*changes_)[place];
    if (change == (*before)[place]) continue;
    if (change.number != (*before)[place].number + StateFile::kChangesListed ||
        change.partition >= partitions_.size()) {
      return false;
    }
    partitions_[change.partition]->note_change();
  }
  return true;
}

void StreamLog::wake_readers_of_changed_slots() {
  const std::string before = std::exchange(slots_, context_->state.read_slots().value_or(""));
  for (std::size_t number = 0; number < partitions_.size(); ++number) {
    const std::size_t at = number * StateFile::kSlotBytes;
    if (before.empty() || slots_.empty() ||
        slots_.compare(at, StateFile::kSlotBytes, before, at, StateFile::kSlotBytes) != 0) {
      partitions_[number]->note_change();
    }
  }
}

}  // namespace sluice::engine
