#include "engine/directory/state_file.h"

#include <array>

#include "engine/base/errors.h"
#include "engine/directory/files.h"
#include "engine/format/run_format.h"
#include "io/bytes.h"
#include "io/checksum.h"
#include "io/envelope.h"

namespace sluice::engine {
namespace {

constexpr std::string_view kStateMagic = "SLUICEst";
constexpr std::size_t kHeaderCopyBytes = StateFile::kHeaderBytes / 2;
// A read that overlaps a write can see part of each version.
constexpr int kReadTries = 8;

struct SlotCopy {
  std::uint64_t checksum = 0;  // Seeded like the partition's chunks.
  PartitionState state;
};
static_assert(2 * sizeof(SlotCopy) == StateFile::kSlotBytes, "the stored format changed");

std::string header_bytes(std::uint64_t stream_id) {
  return io::wrap_twice(kStateMagic, io::bytes_of(stream_id), kHeaderCopyBytes);
}

std::string slot_bytes(std::uint64_t stream_id, std::uint32_t partition,
                       const PartitionState& state) {
  const SlotCopy copy =
      io::sealed(SlotCopy{.state = state}, std::to_underlying(chunk_seed(stream_id, partition)));
  return std::string(io::bytes_of(std::array{copy, copy}));
}

std::uint64_t slot_position(std::uint32_t partition) {
  return StateFile::kHeaderBytes + partition * StateFile::kSlotBytes;
}

std::optional<PartitionState> parse_slot(std::string_view bytes, std::uint64_t stream_id,
                                         std::uint32_t partition) {
  for (io::ByteReader reader(bytes); !reader.empty();) {
    const auto copy = reader.take<SlotCopy>();
    if (reader.ok() &&
        io::is_sealed(io::bytes_of(copy), std::to_underlying(chunk_seed(stream_id, partition))) &&
        copy.state.first_offset <= copy.state.flushed_offset &&
        copy.state.flushed_offset <= copy.state.confirmed_offset) {
      return copy.state;
    }
  }
  return std::nullopt;
}

}  // namespace

std::string StateFile::initial_bytes(std::uint64_t stream_id, std::uint32_t partitions) {
  std::string bytes = header_bytes(stream_id);
  for (std::uint32_t partition = 0; partition < partitions; ++partition) {
    bytes += slot_bytes(stream_id, partition, {});
  }
  return bytes;
}

Result<bool> StateFile::check_header() {
  const std::string bytes = SLUICE_TRY(read_bytes(0, kHeaderBytes));
  const auto header = io::unwrap_either(kStateMagic, bytes, kHeaderCopyBytes);
  if (!header && header.error() == io::EnvelopeFault::kTooNew) return too_new(path_);
  if (header && !header->payload.starts_with(io::bytes_of(stream_id_))) {
    return fail(ErrorCode::kDamaged, path_ +
                                         " and the config beside it are of different streams; " +
                                         "put back the one that was replaced");
  }
  return header && header->both_intact;
}

bool StateFile::was_removed() {
  const std::scoped_lock lock(mutex_);
  if (file_ && !file_->has_name()) file_.reset();
  return !file_;
}

Result<std::optional<PartitionState>> StateFile::read(std::uint32_t partition) {
  std::optional<PartitionState> state;
  for (int tries = 0; !state && tries < kReadTries; ++tries) {
    state = parse_slot(SLUICE_TRY(read_bytes(slot_position(partition), kSlotBytes)), stream_id_,
                       partition);
  }
  return state;
}

Result<bool> StateFile::both_copies_intact(std::uint32_t partition) {
  for (int tries = 0; tries < kReadTries; ++tries) {
    const std::string bytes = SLUICE_TRY(read_bytes(slot_position(partition), kSlotBytes));
    const std::optional<PartitionState> state = parse_slot(bytes, stream_id_, partition);
    if (state && bytes == slot_bytes(stream_id_, partition, *state)) return true;
  }
  return false;
}

Result<std::string> StateFile::read_slots(std::uint32_t partitions) {
  std::string bytes = SLUICE_TRY(read_bytes(kHeaderBytes, partitions * kSlotBytes));
  bytes.resize(partitions * kSlotBytes);
  return bytes;
}

Result<> StateFile::begin_writing() {
  const bool header_intact = SLUICE_TRY(check_header());
  auto file = SLUICE_TRY(runtime_.disk().open(path_, io::Access::kCreate, io::Caching::kCached));
  SLUICE_TRY(lock_for_writing(runtime_, *file));
  if (!header_intact) SLUICE_TRY(file->write(0, header_bytes(stream_id_)));
  const std::scoped_lock lock(mutex_);
  file_ = std::move(file);
  writing_ = true;
  return {};
}

Result<> StateFile::write(std::uint32_t partition, const PartitionState& state) {
  // Under the lock, so that no write can follow end_writing().
  const std::scoped_lock lock(mutex_);
  const auto file = SLUICE_TRY(file_to_write());
  SLUICE_TRY(file->write(slot_position(partition), slot_bytes(stream_id_, partition, state)));
  return {};
}

Result<> StateFile::sync() {
  std::unique_lock lock(mutex_);
  const auto file = SLUICE_TRY(file_to_write());
  lock.unlock();
  SLUICE_TRY(file->sync());
  return {};
}

void StateFile::end_writing() {
  const std::scoped_lock lock(mutex_);
  writing_ = false;
  unlock_and_drop(file_);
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
