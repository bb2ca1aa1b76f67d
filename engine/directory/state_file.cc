#include "engine/directory/state_file.h"

#include <algorithm>
#include <utility>

#include "engine/base/errors.h"
#include "engine/directory/files.h"
#include "engine/format/run_format.h"
#include "io/checksum.h"
#include "io/envelope.h"
#include "io/support/bytes.h"

namespace sluice::engine {
namespace {

// Its version is the stream's: a writer raises it before it changes anything else.
constexpr io::EnvelopeKind kStateKind{"SLUICEst", 2};
constexpr std::size_t kHeaderCopyBytes = StateFile::kHeaderBytes / 2;
constexpr std::size_t kSlotCopyBytes = StateFile::kSlotBytes / 2;
constexpr std::size_t kHalfStateBytes = sizeof(PartitionState) / 2;
// A read that overlaps a write can see part of each version.
constexpr int kReadTries = 8;
// Up to here, reading every slot costs no more than reading a list of changes.
constexpr std::uint32_t kFewPartitions = 64;

static_assert(sizeof(std::uint64_t) + kHalfStateBytes == kSlotCopyBytes &&
                  offsetof(PartitionState, deletions_end_offset) == kHalfStateBytes,
              "the stored format changed");

std::string state_header_bytes(std::uint64_t stream_id, const ClockAnchor& anchor) {
  return io::wrap_twice(kStateKind,
                        std::string(io::bytes_of(stream_id)).append(io::bytes_of(anchor)),
                        kHeaderCopyBytes);
}

PartitionState as_stored(PartitionState state) {
  if (state.needs_second_half()) state.flags |= PartitionState::kHasSecondHalf;
  return state;
}

bool has_second_half(const PartitionState& stored) {
  return stored.deletions_epoch != 0 || stored.has(PartitionState::kHasSecondHalf);
}

std::uint64_t slot_seed(std::uint64_t stream_id, std::uint32_t partition, int half) {
  return std::to_underlying(chunk_seed(stream_id, partition)) + half;
}

}  // namespace

std::string StateFile::initial_bytes(std::uint64_t stream_id,
                                     std::span<const PartitionState> states,
                                     const ClockAnchor& anchor) {
  std::string bytes = state_header_bytes(stream_id, anchor);
  for (const Half half : {Half::kFirst, Half::kSecond}) {
    for (std::uint32_t partition = 0; partition < states.size(); ++partition) {
      bytes += slot_bytes(stream_id, partition, half, as_stored(states[partition]));
    }
    if (std::ranges::none_of(states, &PartitionState::needs_second_half)) break;
  }
  return bytes;
}

Result<StateFile::Header> StateFile::read_header() {
  Header header;
  for (int tries = 0; !header.both_intact && tries < kReadTries; ++tries) {
    const std::string bytes = SLUICE_TRY(read_bytes(0, kHeaderBytes));
    const auto stored = io::unwrap_either(kStateKind, bytes, kHeaderCopyBytes);
    if (!stored && stored.error() == io::EnvelopeFault::kTooNew) return too_new(path_);
    if (!stored) continue;
    io::ByteReader payload(stored->payload);
    if (payload.take<std::uint64_t>() != stream_id_) {
      return fail(ErrorCode::kDamaged, path_ +
                                           " and the config beside it are of different streams; " +
                                           "put back the one that was replaced");
    }
    const auto anchor = payload.take<ClockAnchor>();
    header = {stored->both_intact, payload.ok() ? std::optional(anchor) : std::nullopt};
  }
  return header;
}

bool StateFile::was_removed() {
  const std::scoped_lock lock(mutex_);
  if (file_ && !file_->has_name()) file_.reset();
  return !file_;
}

Result<std::optional<PartitionState>> StateFile::read(std::uint32_t partition) {
  PartitionState state;
  if (SLUICE_TRY(read_half(partition, Half::kFirst, 1, state)) == 0) return std::nullopt;
  if (has_second_half(state) && SLUICE_TRY(read_half(partition, Half::kSecond, 1, state)) == 0) {
    // Only sealed segments are compacted.
    state.deletions_end_offset = state.compacted_offset = state.segment_base;
    state.flags &= ~PartitionState::kListsIds;
  }
  state.flags &= ~PartitionState::kHasSecondHalf;
  return state;
}

Result<bool> StateFile::both_copies_intact(std::uint32_t partition) {
  PartitionState state;
  return SLUICE_TRY(read_half(partition, Half::kFirst, 2, state)) == 2 &&
         (!has_second_half(state) ||
          SLUICE_TRY(read_half(partition, Half::kSecond, 2, state)) == 2);
}

Result<std::string> StateFile::read_slots() {
  std::string bytes = SLUICE_TRY(read_bytes(kHeaderBytes, partition_count_ * kSlotBytes));
  bytes.resize(partition_count_ * kSlotBytes);
  return bytes;
}

Result<std::optional<StateFile::Changes>> StateFile::read_changes() {
  if (!lists_changes()) return std::nullopt;
  const std::string bytes = SLUICE_TRY(read_bytes(changes_position(), sizeof(Changes)));
  if (bytes.size() < sizeof(Changes)) return std::nullopt;
  return io::load<Changes>(bytes.data());
}

Result<> StateFile::begin_writing() {
  auto file = SLUICE_TRY(runtime_.disk().open(path_, io::Access::kCreate, io::Caching::kCached));
  SLUICE_TRY(lock_for_writing(runtime_, *file));
  std::optional<std::uint32_t> next_change;
  if (lists_changes()) {
    // Numbers that do not follow from the last writer's have observers look at every slot.
    std::uint32_t number = static_cast<std::uint32_t>(runtime_.random()) * kChangesListed;
    Changes changes;
    for (Change& change : changes) change.number = number++;
    if (file->write(changes_position(), io::bytes_of(changes))) {
      next_change = number;
    } else if (SLUICE_TRY(file->size_bytes()) > changes_position()) {
      // On a full disk they can do without a list, but not with one that is never updated.
      SLUICE_TRY(file->truncate(changes_position()));
    }
  }
  const std::scoped_lock lock(mutex_);
  file_ = std::move(file);
  writing_ = true;
  next_change_ = next_change;
  return {};
}

// These write under the lock, so that no write can follow end_writing().
Result<> StateFile::write_header(const ClockAnchor& anchor) {
  const std::scoped_lock lock(mutex_);
  const auto file = SLUICE_TRY(file_to_write());
  SLUICE_TRY(file->write(0, state_header_bytes(stream_id_, anchor)));
  return {};
}

Result<> StateFile::write(std::uint32_t partition, const PartitionState& state) {
  const std::scoped_lock lock(mutex_);
  const auto file = SLUICE_TRY(file_to_write());
  const auto write_half = [&](Half half) {
    return file->write(slot_position(partition, half),
                       slot_bytes(stream_id_, partition, half, as_stored(state)));
  };
  if (state.needs_second_half()) SLUICE_TRY(write_half(Half::kSecond));
  SLUICE_TRY(write_half(Half::kFirst));
  if (next_change_) {
    const Change change{(*next_change_)++, partition};
    SLUICE_TRY(file->write(changes_position() + change.number % kChangesListed * sizeof change,
                           io::bytes_of(change)));
  }
  return {};
}

Result<> StateFile::sync() {
  const auto file = SLUICE_TRY(file_to_sync());
  const io::Result<> synced = file->sync();
  if (!synced) note_failed_sync();
  SLUICE_TRY(synced);
  return {};
}

Result<> StateFile::check_no_sync_failed_since(std::uint64_t failed_syncs) const {
  if (failed_syncs_ == failed_syncs) return {};
  return fail(ErrorCode::kIo, "a flush of " + path_ + " failed");
}

Result<std::shared_ptr<io::File>> StateFile::file_to_sync() {
  const std::scoped_lock lock(mutex_);
  return file_to_write();
}

void StateFile::end_writing() {
  const std::scoped_lock lock(mutex_);
  writing_ = false;
  unlock_and_drop(file_);
}

std::uint64_t StateFile::slot_position(std::uint32_t partition, Half half) const {
  const std::uint64_t slots_before = half == Half::kFirst ? 0 : partition_count_;
  return kHeaderBytes + (slots_before + partition) * kSlotBytes;
}

bool StateFile::lists_changes() const { return partition_count_ > kFewPartitions; }

std::string StateFile::slot_bytes(std::uint64_t stream_id, std::uint32_t partition, Half half,
                                  const PartitionState& state) {
  const int number = std::to_underlying(half);
  std::string copy(sizeof(std::uint64_t), '\0');
  copy += io::bytes_of(state).substr(number * kHalfStateBytes, kHalfStateBytes);
  io::seal(copy.data(), copy.size(), slot_seed(stream_id, partition, number));
  return copy + copy;
}

Result<int> StateFile::read_half(std::uint32_t partition, Half half, int copies_wanted,
                                 PartitionState& state) {
  const int number = std::to_underlying(half);
  int intact = 0;
  for (int tries = 0; intact < copies_wanted && tries < kReadTries; ++tries) {
    const std::string slot = SLUICE_TRY(read_bytes(slot_position(partition, half), kSlotBytes));
    for (io::ByteReader reader(slot); !reader.empty();) {
      const std::string_view copy = reader.take_bytes(kSlotCopyBytes);
      if (!reader.ok() || !io::is_sealed(copy, slot_seed(stream_id_, partition, number))) continue;
      std::string whole(io::bytes_of(state));
      whole.replace(number * kHalfStateBytes, kHalfStateBytes, copy.substr(sizeof(std::uint64_t)));
      const auto found = io::load<PartitionState>(whole.data());
      if (found.first_offset > found.flushed_offset ||
          found.flushed_offset > found.confirmed_offset) {
        continue;
      }
      state = found;
      intact = slot == slot_bytes(stream_id_, partition, half, state) ? 2 : 1;
      break;
    }
  }
  return intact;
}

Result<std::string> StateFile::read_bytes(std::uint64_t position, std::size_t size_bytes) {
  std::unique_lock lock(mutex_);
  if (!file_) file_ = SLUICE_TRY(open_if_present(runtime_.disk(), path_));
  const std::shared_ptr<io::File> file = file_;
  lock.unlock();
  if (!file) return "";
  return SLUICE_TRY(file->read_string(position, size_bytes));
}

Result<std::shared_ptr<io::File>> StateFile::file_to_write() {
  if (!writing_)
    return fail(ErrorCode::kClosed, "cannot write " + path_ + ": the stream is closed");
  return file_;
}

}  // namespace sluice::engine
