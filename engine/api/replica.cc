#include "sluice/replica.h"

#include <utility>

#include "engine/api/opener.h"
#include "engine/api/states.h"
#include "engine/archive/archive_calls.h"
#include "engine/directory/stream_directory.h"
#include "engine/replica/local_replica.h"
#include "engine/replica/parcel_source.h"
#include "engine/replica/segment_mender.h"

namespace sluice {

struct ParcelReader::State {
  std::shared_ptr<engine::Core> core;
  engine::ParcelSource source;
};

struct Mender::State {
  std::shared_ptr<engine::Core> core;
  std::unique_ptr<engine::SegmentMender> mender;
};

struct Replica::State : engine::LocalReplica {
  using LocalReplica::LocalReplica;

  template <typename Body>
  auto blocking(std::string_view call, Body body) const {
    return stream()->core->blocking(call, body);
  }
};

ParcelReader::ParcelReader(std::unique_ptr<State> state) : state_(std::move(state)) {}
ParcelReader::ParcelReader(ParcelReader&& other) noexcept = default;
ParcelReader& ParcelReader::operator=(ParcelReader&& other) noexcept = default;
ParcelReader::~ParcelReader() = default;

Result<Parcel> ParcelReader::read(std::uint64_t from_offset, std::uint64_t end_offset,
                                  std::size_t max_bytes) {
  return state_->core->blocking(
      "read", [&] { return state_->source.read({from_offset, end_offset}, max_bytes); });
}

Mender::Mender(std::unique_ptr<State> state) : state_(std::move(state)) {}
Mender::Mender(Mender&& other) noexcept = default;
Mender& Mender::operator=(Mender&& other) noexcept = default;
Mender::~Mender() = default;

Result<std::optional<OffsetRange>> Mender::advance() {
  return state_->core->blocking("advance", [&] { return state_->mender->advance(); });
}

Result<> Mender::take(const Parcel& parcel) {
  return state_->core->blocking("take", [&] { return state_->mender->take(parcel); });
}

Result<> Mender::trim(std::uint64_t others_first_offset) {
  return state_->core->blocking("trim", [&] { return state_->mender->trim(others_first_offset); });
}

Replica::Replica(std::shared_ptr<State> state) : state_(std::move(state)) {}

Result<Replica> Replica::attach(const Stream& stream, std::uint32_t partition,
                                ReplicaEvents events) {
  return engine::without_exceptions([&]() -> Result<Replica> {
    const std::shared_ptr<engine::OpenStream>& open = detail::Access::state(stream)->open;
    if (!open->writer || !is_replicated(stream)) {
      return engine::fail(ErrorCode::kInvalidArgument,
                          open->log->context().layout.directory() +
                              " is not open as a replica; use open_replicated");
    }
    if (partition >= open->log->partitions().size()) return open->log->no_such_partition(partition);
    open->writer->partition(partition).attach(std::move(events));
    return detail::Access::make_shared<Replica>(open, partition);
  });
}

Result<ReplicaState> Replica::stop() const {
  return state_->blocking("stop", [&] { return state_->stop(); });
}

Result<ReplicaState> Replica::promise(std::uint32_t epoch) const {
  return state_->blocking("promise", [&] { return state_->promise(epoch); });
}

Result<ReplicaState> Replica::lead(std::uint32_t epoch) const {
  return state_->blocking("lead", [&] { return state_->lead(epoch); });
}

Result<ReplicaState> Replica::follow(std::span<const LogPoint> leaders_markers) const {
  return state_->blocking("follow", [&] { return state_->follow(leaders_markers); });
}

void Replica::append(Parcel parcel) const { state_->writer().append(std::move(parcel)); }

Result<ReplicaState> Replica::install(const Parcel& base) const {
  return state_->blocking("install", [&] { return state_->install(base); });
}

void Replica::commit(std::uint64_t offset) const { state_->writer().commit(offset); }

Result<ReplicaState> Replica::enroll(std::uint64_t owner, std::uint32_t epoch,
                                     bool is_whole) const {
  return state_->blocking("enroll", [&] { return state_->enroll(owner, epoch, is_whole); });
}

Result<> Replica::mark_whole() const {
  return state_->blocking("mark_whole", [&] { return state_->mark_whole(); });
}

Result<ReplicaState> Replica::clear() const {
  return state_->blocking("clear", [&] { return state_->clear(); });
}

ParcelReader Replica::reader() const {
  return io::insist([&] {
    return detail::Access::make_unique<ParcelReader>(state_->stream()->core,
                                                     engine::ParcelSource(state_->log()));
  });
}

void Replica::keep_tombstones(bool keeps) const { state_->log()->keeps_tombstones() = keeps; }

std::optional<std::uint64_t> Replica::damaged_offset() const {
  return state_->log()->damaged_offset();
}

Result<Mender> Replica::mend(std::uint64_t damaged_offset) const {
  return state_->blocking("mend", [&]() -> Result<Mender> {
    auto mender = SLUICE_TRY(
        engine::SegmentMender::start(state_->stream(), state_->log()->partition(), damaged_offset));
    return detail::Access::make_unique<Mender>(state_->stream()->core, std::move(mender));
  });
}

Result<Parcel> Replica::read_committed(OffsetRange offsets, std::size_t max_bytes) const {
  engine::PartitionLog& log = *state_->log();
  const auto read = [&](const engine::Snapshot& snapshot) -> Result<Parcel> {
    const OffsetRange held{offsets.first, std::min(offsets.next, snapshot.state.confirmed_offset)};
    if (held.first < held.next) return read_parcel(log, snapshot, held, max_bytes);
    return engine::fail(
        ErrorCode::kNotFound,
        log.context()->directory() + " has yet to commit offset " + std::to_string(offsets.first));
  };
  return state_->blocking("read_committed", [&] { return log.with_snapshot(read); });
}

Result<Stream> create_replicated(const Engine& engine, const std::filesystem::path& directory,
                                 const StreamConfig& config, std::uint64_t stream_id) {
  return detail::Access::state(engine)->on_disk_of(
      directory, "create_replicated", [&](const auto& core, const auto& layout) {
        return engine::Opener(core, directory, layout, {}).as_replica().create(config, stream_id);
      });
}

Result<Stream> open_replicated(const Engine& engine, const std::filesystem::path& directory) {
  return detail::Access::state(engine)->on_disk_of(
      directory, "open_replicated", [&](const auto& core, const auto& layout) {
        return engine::Opener(core, directory, layout, {}).as_replica().open();
      });
}

Result<> remove_replicated(const Engine& engine, const std::filesystem::path& directory) {
  return detail::Access::state(engine)->on_disk_of(
      directory, "remove_replicated", [&](const auto& core, const auto& layout) {
        return remove_stream_directory(core->runtime(), layout,
                                       engine::archive_leaver(core->stores()));
      });
}

bool is_replicated(const Stream& stream) noexcept {
  return detail::Access::state(stream)->open->log->context().is_replicated;
}

Result<std::string> encode_config(const StreamConfig& config) {
  return engine::without_exceptions([&]() -> Result<std::string> {
    return engine::encode_config(0, SLUICE_TRY(engine::normalize_config(config)));
  });
}

Result<StreamConfig> decode_config(std::string_view bytes) {
  return engine::without_exceptions([&]() -> Result<StreamConfig> {
    auto stored = engine::parse_config(bytes);
    if (stored) return std::move(stored->config);
    if (stored.error() == io::EnvelopeFault::kTooNew) return engine::too_new("a stream's config");
    return engine::fail(ErrorCode::kDamaged, "a stream's config is damaged");
  });
}

}  // namespace sluice
