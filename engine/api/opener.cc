#include "engine/api/opener.h"

#include "engine/api/states.h"
#include "engine/archive/archive_calls.h"
#include "engine/directory/stream_directory.h"

namespace sluice::engine {

Result<Stream> Opener::create(const StreamConfig& config,
                              std::optional<std::uint64_t> stream_id) const {
  const StreamConfig normal = SLUICE_TRY(normalize_config(config));
  // A replica is needed even while the archive is down.
  if (!normal.archive.empty() && !is_replica_) {
    SLUICE_TRY(probe_archive(core_->stores(), layout_, normal.archive));
  }
  if (!stream_id) stream_id = core_->runtime().random();
  return as_handle(load(SLUICE_TRY(create_stream_directory(
      core_->runtime(), layout_, normal, *stream_id, archive_leaver(core_->stores())))));
}

Result<Stream> Opener::open() const {
  if (options_.read_only && options_.create_if_missing) {
    return fail(ErrorCode::kInvalidArgument,
                "read_only writes nothing, so it cannot go with create_if_missing");
  }
  if (options_.read_only) return as_handle(load(std::nullopt));
  io::Disk& disk = core_->runtime().disk();
  const auto stored = read_config(disk, layout_);  // Before a lock file is put there.
  if (!stored && stored.error().code == ErrorCode::kNotFound && options_.create_if_missing) {
    Result<Stream> created = create(*options_.create_if_missing);
    // Another process may have just made it.
    if (created || created.error().code != ErrorCode::kAlreadyExists || !read_config(disk, layout_))
      return created;
  } else if (!stored) {
    return std::unexpected(stored.error());
  }
  if (!is_replica_ && SLUICE_TRY(holds_replica(disk, layout_))) {
    if (options_.guest != GuestRights::kAdminister) return refuse_replica(layout_);
    Result<WriterLine> host = WriterLine::connect(layout_, options_.guest);
    return host ? join(*std::move(host)) : refuse_replica(layout_);
  }
  Result<Stream> stream = open_for_writing();
  if (stream || stream.error().code != ErrorCode::kInUse || options_.guest == GuestRights::kNone) {
    return stream;
  }
  Result<WriterLine> line = WriterLine::connect(layout_, options_.guest);
  if (line) return join(*std::move(line));
  if (line.error().code != ErrorCode::kInUse) return std::unexpected(line.error());
  return open_for_writing();  // That writer may have gone meanwhile.
}

Result<Stream> Opener::open_for_writing() const {
  using Tenure = WriterLock::Tenure;
  return as_handle(load(SLUICE_TRY(WriterLock::acquire(
      core_->runtime(), layout_, options_.briefly ? Tenure::kBrief : Tenure::kLasting))));
}

Result<Stream> Opener::join(WriterLine line) const {
  std::unique_ptr<OpenStream> stream = SLUICE_TRY(load(std::nullopt));
  Guest& guest = stream->guest.emplace();
  guest.open_as_writer = [opener = Opener(core_, path_, layout_, {.hold_upkeep = true})] {
    return opener.open();
  };
  if (options_.guest == GuestRights::kAll) {
    guest.appender = SLUICE_TRY(GuestAppender::start(core_->runtime(), std::move(line)));
  }
  return as_handle(std::move(stream));
}

Result<std::unique_ptr<OpenStream>> Opener::load(std::optional<WriterLock> lock) const {
  io::Disk& disk = core_->runtime().disk();
  const bool is_lasting_writer = lock && !options_.briefly;
  // Before recovery, for which a guest had better wait than be refused.
  std::unique_ptr<Reception> reception;
  if (is_lasting_writer && core_->options().guest_rights != GuestRights::kNone) {
    reception = std::make_unique<Reception>(disk, core_->acceptor(), layout_);
  }
  const StoredConfig stored = SLUICE_TRY(read_config(disk, layout_));
  auto log = std::make_shared<StreamLog>(
      std::make_shared<StreamContext>(core_->runtime(), layout_, stored,
                                      lock ? Role::kWriter : Role::kObserver),
      core_->segment_cache(), core_->stores(), stored.config.partitions);
  log->context().is_replicated = SLUICE_TRY(holds_replica(disk, layout_));
  if (lock && log->context().is_replicated && !is_replica_) return refuse_replica(layout_);
  log->context().clock.resume(SLUICE_TRY(log->context().state.read_header()));
  if (!stored.both_intact) {
    const bool mended = lock && write_config(disk, layout_, stored.stream_id, stored.config);
    log->context().notices.add("one of the two copies in " + layout_.file(Layout::kConfig) +
                               (mended ? " was damaged, and is rebuilt" : " is damaged"));
  }
  std::unique_ptr<StreamWriter> writer;
  if (lock) {
    writer = SLUICE_TRY(
        StreamWriter::open(*core_, log, stored.config, {options_.hold_upkeep, is_replica_}, *lock));
  }
  auto stream = std::make_unique<OpenStream>(core_, log, stored.config, std::move(writer));
  if (reception) stream->admit_guests(std::move(reception), path_);
  if (is_lasting_writer || options_.scrub) core_->scrubber().add(log);
  return stream;
}

Result<Stream> Opener::as_handle(Result<std::unique_ptr<OpenStream>> stream) const {
  return detail::Access::make_shared<Stream>(path_,
                                             share_across_callbacks(SLUICE_TRY(std::move(stream))));
}

}  // namespace sluice::engine
