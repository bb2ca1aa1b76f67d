#include "engine/stream/stream_writer.h"

#include <algorithm>
#include <utility>

#include "engine/directory/files.h"
#include "engine/maintain/sweep.h"
#include "engine/segment/listing.h"
#include "engine/stream/id_checker.h"
#include "engine/stream/key_searcher.h"
#include "engine/stream/wait_for_all.h"
#include "engine/write/recovery.h"

namespace sluice::engine {
namespace {

// Or a quarter of a small write budget, which would never let this much wait.
constexpr std::size_t kLargeRunBytes = std::size_t{768} << 10;

// Reads no more than names for a partition that was closed cleanly and has all its indexes.
// True if it has sealed segments that no rewrite has looked at.
Result<bool> mend_partition(PartitionLog& log) {
  StreamContext& stream = *log.stream();
  const std::uint32_t partition = log.partition();
  const std::optional<PartitionState> published = SLUICE_TRY(stream.state.read(partition));
  const SegmentContext& context = *log.context();
  const SegmentListing listing = SLUICE_TRY(list_segments(context));
  const auto lacks_index = [&](const SegmentName& name) {
    return !std::ranges::binary_search(listing.indexes, name) && !listing.is_evicted(name);
  };

  if (!published || published->open() || !SLUICE_TRY(stream.state.both_copies_intact(partition)) ||
      (!listing.logs.empty() && lacks_index(listing.logs.back()))) {
    const auto recovered = recover_partition(log, std::nullopt, AfterRecovery::kLeaveClosed);
    if (!recovered) {
      const ErrorCode code = recovered.error().code;
      if (code != ErrorCode::kDiskFull && code != ErrorCode::kIo && code != ErrorCode::kReadOnly) {
        return std::unexpected(recovered.error());
      }
      // What is there can still be read, and the first append tries again.
      stream.notices.add("recovery is put off: " + recovered.error().message);
      SLUICE_TRY(log.state());
      std::ignore = log.publish();
    }
  }
  const std::uint64_t first_offset = published ? published->first_offset : 0;
  // No record depends on this, or on the sweep, and the next open tries again.
  if (listing.has_unfinished_files) {
    std::ignore = SegmentBuilder::remove_leftovers(context);
    for (const auto name :
         {Layout::kUnfinished, Layout::kNextLog, Layout::kSpilledKeys, Layout::kNextStub}) {
      std::ignore = stream.disk.remove(context.path(name));
    }
  }
  const std::span<const SegmentName> live = listing.untrimmed(first_offset);
  for (std::size_t number = 0; number + 1 < live.size(); ++number) {
    // The last writer may have died while it was sealing the one before its last.
    const bool may_be_half_sealed = number + 2 == live.size() && (!published || published->open());
    if (!lacks_index(live[number]) && !may_be_half_sealed) continue;
    // Opening it rebuilds the index. A failure is for its readers to hear of.
    const auto segment = SLUICE_TRY(log.snapshot()).stretch_at(live[number].base_offset).segment;
    if (segment) std::ignore = segment->open();
  }
  const std::scoped_lock lock(log.structure_mutex());
  log.unused_files() = listing.unused_files(first_offset);
  std::ignore = sweep(log);
  return live.size() > 1 && (!published || !published->has(PartitionState::kUpgraded) ||
                             published->rewritten_offset < live.back().base_offset);
}

// All that a plain stream has counts as committed, so its state must first say how much that is.
Result<> become_replica(StreamLog& log) {
  StreamContext& stream = log.context();
  const std::string directory = stream.layout.file(Layout::kReplica);
  // The last writer may have died between renaming a promise and syncing its name.
  if (stream.is_replicated) {
    SLUICE_TRY(stream.disk.sync_directory(directory));
    return {};
  }
  for (const auto& partition : log.partitions()) {
    const std::optional<PartitionState> state =
        SLUICE_TRY(stream.state.read(partition->partition()));
    if (!state || state->open()) {
      SLUICE_TRY(recover_partition(*partition, std::nullopt, AfterRecovery::kLeaveClosed));
    }
  }
  SLUICE_TRY(stream.state.sync());
  SLUICE_TRY(make_directory_if_missing(stream.disk, directory));
  SLUICE_TRY(stream.disk.sync_directory(stream.layout.directory()));
  stream.is_replicated = true;
  return {};
}

}  // namespace

Result<std::unique_ptr<StreamWriter>> StreamWriter::open(
    Core& core, const std::shared_ptr<StreamLog>& shared_log, const StreamConfig& config,
    Manner manner, WriterLock& lock) {
  StreamLog& log = *shared_log;
  StreamContext& stream = log.context();
  std::vector<std::uint32_t> to_rewrite;
  const auto take_over = [&]() -> Result<> {
    SLUICE_TRY(stream.state.begin_writing());
    // This also raises the file's version, which keeps out the releases that would misread the
    // rest.
    SLUICE_TRY(stream.clock.read_and_anchor());
    SLUICE_TRY(remove_if_present(stream.disk, stream.layout.file(Layout::kUnfinished)));
    // The last writer may have died between renaming a file and syncing its name.
    SLUICE_TRY(stream.disk.sync_directory(stream.layout.directory()));
    for (const auto& partition : log.partitions()) {
      if (SLUICE_TRY(mend_partition(*partition))) to_rewrite.push_back(partition->partition());
    }
    if (manner.is_replica) SLUICE_TRY(become_replica(log));
    return lock.begin_publishing();
  };
  if (const Result<> taken = take_over(); !taken) {
    stream.closed = true;
    stream.state.end_writing();
    return std::unexpected(taken.error());
  }

  std::unique_ptr<StreamWriter> writer(new StreamWriter(core, log, std::move(lock)));
  writer->caretaker_ = std::make_shared<Caretaker>(core, shared_log, config);
  const auto on_rolled = [weak = std::weak_ptr(writer->caretaker_)](std::uint32_t partition) {
    if (const auto caretaker = weak.lock()) caretaker->on_rolled(partition);
  };
  const WriterSettings settings{core.options().flush_interval,
                                std::min(kLargeRunBytes, core.options().write_budget_bytes / 4),
                                {core.runtime().random(), core.runtime().random()},
                                on_rolled};
  writer->codec_ = codec_for(config.compression);
  const auto publisher = std::make_shared<ProgressPublisher>(
      log.partitions().front()->stream(), core.options().regroup_delay,
      [weak = std::weak_ptr(writer->caretaker_)](std::uint32_t partition) {
        const auto caretaker = weak.lock();
        return caretaker && caretaker->seal_if_it_pays(partition);
      });
  const std::size_t first_worker = core.claim_workers(config.partitions);
  for (const auto& partition : log.partitions()) {
    const auto checker =
        std::make_shared<IdChecker>(shared_log, partition->partition(), core.read_pool());
    writer->partitions_.push_back(std::make_shared<PartitionWriter>(
        partition, core.worker(first_worker + partition->partition()), config, settings, publisher,
        LogReading{[checker](Share& share) { return checker->check(share); },
                   std::bind_front(search_keys, shared_log, std::ref(core.read_pool()),
                                   partition->partition())}));
  }
  writer->caretaker_->start(writer->partitions_, manner.holds_upkeep);
  for (const std::uint32_t partition : to_rewrite) writer->caretaker_->consider_rewrite(partition);
  return writer;
}

Result<std::shared_ptr<ProducerCore>> StreamWriter::add_producer(const ProducerOptions& options) {
  const std::string& directory = log_.context().layout.directory();
  if (closing_) return closed_error(directory);
  if (options.name.size() > limits::kMaxNameBytes) {
    return over_limit("a producer name's size in bytes", options.name.size(),
                      limits::kMaxNameBytes);
  }
  caretaker_->note_use();
  auto producer = std::make_shared<ProducerCore>(options, log_.context().losses);
  if (options.name.empty()) return producer;
  const std::scoped_lock lock(names_mutex_);
  auto& holder = named_producers_[options.name];
  if (holder && (holder->has_handle || !holder->idle())) {
    return fail(ErrorCode::kInUse, "the producer '" + options.name + "' of " + directory +
                                       " is in use; a name has one handle at a time");
  }
  holder = producer;
  return producer;
}

void StreamWriter::remove_producer(ProducerCore& producer) {
  if (producer.name.empty()) return;
  const std::scoped_lock lock(names_mutex_);
  producer.has_handle = false;
  if (producer.idle()) named_producers_.erase(producer.name);
}

bool StreamWriter::has_backlog_for(const Routes& routes) const {
  return std::ranges::any_of(routes.parts, [&](const Routes::Part& part) {
    return part.size_bytes >= settings().large_run_bytes &&
           partitions_[part.partition]->has_backlog();
  });
}

void StreamWriter::reconfigure(const StreamConfig& config) {
  codec_ = codec_for(config.compression);
  caretaker_->reconfigure(config);
}

void StreamWriter::submit(const std::shared_ptr<Append>& append, EncodedParts encoded) noexcept {
  if (std::ranges::any_of(append->batch().conditions(),
                          [](const auto& condition) { return condition.key.has_value(); }) &&
      !tracks_keys_) {
    tracks_keys_ = true;
  }
  const std::vector<Routes::Part>& parts = append->routes().parts;
  if (parts.empty()) core_.worker(0).worker.post([append] { append->finish(); });
  for (std::size_t part = 0; part < parts.size(); ++part) {
    Share share{append, part, encoded.empty() ? nullptr : std::move(encoded[part])};
    // Only what is touched of a smaller buffer takes memory.
    if (share.encoded && share.encoded->buffer->size_bytes() >= io::Buffer::kHugePageBytes) {
      share.encoded->surcharge = io::insist([&] {
        return std::make_unique<WriteBudget::Surcharge>(
            core_.write_budget(), share.encoded->buffer->size_bytes() - share.size_bytes());
      });
    }
    partitions_[parts[part].partition]->append(std::move(share));
  }
}

Result<> StreamWriter::while_open(const std::function<Result<>()>& change) {
  const std::scoped_lock lock(close_mutex_);
  if (closing_) return closed_error(log_.context().layout.directory());
  return change();
}

Result<> StreamWriter::flush() {
  const Result<> flushed = caretaker_->flush();
  return !flushed && closing_ ? close() : flushed;
}

Result<> StreamWriter::close(std::optional<WriterLock>* keep_lock) {
  const std::scoped_lock lock(close_mutex_);
  if (closing_.exchange(true)) return close_result_;
  caretaker_->stop();
  close_result_ = wait_for_all(
      core_.runtime(), partitions_.size(),
      [&](std::size_t number, auto on_done) { partitions_[number]->close(std::move(on_done)); });
  StreamContext& stream = log_.context();
  std::ignore = stream.clock.read_and_anchor();  // An old anchor only keeps records longer.
  if (const Result<> synced = stream.state.sync(); close_result_) close_result_ = synced;
  stream.closed = true;
  stream.state.end_writing();
  // The next writer may delete them, and the space must then come back.
  for (const auto& partition : log_.partitions()) partition->close_idle_files();
  if (keep_lock) keep_lock->emplace(*std::move(lock_));
  lock_.reset();
  log_.wake_all_readers();
  return close_result_;
}

}  // namespace sluice::engine
