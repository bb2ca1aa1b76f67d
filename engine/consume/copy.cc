#include "engine/consume/copy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>
#include <tuple>
#include <utility>

#include "engine/consume/places.h"
#include "engine/format/config_format.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kCopyBatchBytes = std::size_t{4} << 20;
constexpr auto kCheckpointInterval = std::chrono::milliseconds(250);
// How long finish() waits for a Durability::kWritten destination to flush.
constexpr auto kFlushPatience = std::chrono::seconds(2);
constexpr auto kFlushPollInterval = std::chrono::milliseconds(2);

// Tells a record from another that has been given its offset.
std::uint64_t copy_token(const RecordView& record) {
  return static_cast<std::uint64_t>(record.append_time().time_since_epoch().count());
}

// A batch is never split, so one that outgrew a segment would take a partition past its limit.
std::size_t copy_batch_bytes(const StreamConfig& destination) {
  if (!destination.max_bytes) return kCopyBatchBytes;
  return std::min<std::uint64_t>(kCopyBatchBytes, segment_limit_bytes(destination) / 2);
}

// Where a source partition's keyless records keep their order, if the destination has its like.
// Resuming relies on the same answer, so this rule cannot change.
std::optional<std::uint32_t> counterpart_of(std::uint32_t partition, const StreamConfig& source,
                                            const StreamConfig& destination) {
  const std::vector<std::string>& keys = destination.binding_keys;
  if (keys.empty()) {
    return source.partitions == destination.partitions ? std::optional(partition) : std::nullopt;
  }
  if (source.binding_keys.empty()) return std::nullopt;
  const auto bound = std::ranges::find(keys, source.binding_keys[partition]);
  if (bound == keys.end()) return std::nullopt;
  return static_cast<std::uint32_t>(bound - keys.begin());
}

std::unexpected<Error> not_copied(Error error, std::uint32_t partition, std::uint64_t first_offset,
                                  std::uint64_t last_offset) {
  const std::string first = std::to_string(first_offset);
  const std::string which = first_offset == last_offset ? "the record at offset " + first
                                                        : "the batch from offset " + first +
                                                              " to " + std::to_string(last_offset);
  error.message = printable(which + " of partition " + std::to_string(partition) +
                            " cannot be copied: " + error.message);
  return std::unexpected(std::move(error));
}

}  // namespace

Copy::Copy(Stream source, Stream destination, CopyOptions options)
    : source_(std::move(source)),
      destination_(std::move(destination)),
      options_(std::move(options)),
      filter_(FilterMark::of(options_.reading.filter, options_.filter_label)),
      batch_target_bytes_(copy_batch_bytes(destination_.config())),
      next_checkpoint_(io::deadline_after(kCheckpointInterval)) {}

Copy::~Copy() {
  if (reader_) std::ignore = without_exceptions([&] { return finish(); });
}

Result<> Copy::resume() {
  const auto identity = SLUICE_TRY(identify(PositionFile::Kind::kCopy, options_.name, source_));
  const auto partitions = SLUICE_TRY(select_partitions(source_, options_.reading.partitions));
  SLUICE_TRY(check_reading(source_, options_.reading));
  SLUICE_TRY(open_of(destination_).check_writable());
  StreamContext& home = context_of(destination_);
  if (source_.id() == destination_.id()) {
    return fail(ErrorCode::kInvalidArgument,
                home.layout.directory() +
                    " is the source itself, or a backup of it; copy to another stream");
  }
  {
    const auto guard = SLUICE_TRY(PositionFile::Guard::acquire(home));
    Result<PositionFile> file = PositionFile::open_or_create(guard, home, identity);
    if (!file && file.error().code == ErrorCode::kDamaged) {
      const std::string path = PositionFile::path_of(home, identity);
      SLUICE_TRY(accept_lost_checkpoint(path));
      SLUICE_TRY(home.disk.remove(path));
      file = PositionFile::open_or_create(guard, home, identity);
    }
    PositionFile positions = SLUICE_TRY(std::move(file));
    if (SLUICE_TRY(Seat::any_taken(positions.file()))) {
      return fail(ErrorCode::kInUse, "the copy '" + options_.name + "' to " +
                                         home.layout.directory() + " is running already");
    }
    seat_.emplace(SLUICE_TRY(Seat::take(guard, std::move(positions), partitions)));
  }

  const auto marks = SLUICE_TRY(highest_marks());
  const StreamConfig source_config = source_.config();
  const StreamConfig destination_config = destination_.config();
  ReaderOptions reading = options_.reading;
  for (const std::uint32_t partition : partitions) {
    Lane& lane = lanes_[partition];
    lane.counterpart = counterpart_of(partition, source_config, destination_config);
    if (const auto mark = marks.find(producer_name(partition)); mark != marks.end()) {
      SLUICE_TRY(check_source_holds(partition, mark->second));
      lane.last_id = mark->second.publishing_id;
    }
    lane.sent = lane.saved = SLUICE_TRY(find_start(partition, !marks.empty()));
    reading.resume.push_back(lane.sent);
  }
  // The start and the filter are durable before any record that depends on them.
  for (const Position& start : reading.resume) {
    SLUICE_TRY(seat_->positions().write({start, 0, filter_}));
  }
  SLUICE_TRY(seat_->positions().file().sync());
  reader_ = SLUICE_TRY(source_.reader(reading));
  return {};
}

// A source that is deleted and made again has a new id, so its offsets meet no old marks.
std::string Copy::producer_name(std::uint32_t partition) const {
  std::array<char, 16> digits{};
  const std::string id(digits.data(),
                       std::to_chars(digits.begin(), digits.end(), source_.id(), 16).ptr);
  return options_.name + '/' + std::string(digits.size() - id.size(), '0') + id + '/' +
         std::to_string(partition);
}

Result<std::map<std::string, ProducerMark>> Copy::highest_marks() const {
  std::string prefix = producer_name(0);
  prefix.pop_back();
  std::map<std::string, ProducerMark> highest;
  for (const auto& log : open_of(destination_).log->partitions()) {
    for (const auto& [name, mark] : SLUICE_TRY(log->producers())) {
      if (!name.starts_with(prefix)) continue;
      ProducerMark& best = highest[name];
      if (mark.publishing_id >= best.publishing_id) {
        best = {.publishing_id = mark.publishing_id, .token = mark.token};
      }
    }
  }
  return highest;
}

// Other records at offsets that were copied would be dropped as duplicates.
Result<> Copy::check_source_holds(std::uint32_t partition, const ProducerMark& mark) const {
  const std::uint64_t offset = mark.publishing_id;
  if (SLUICE_TRY(locate(source_, partition, From::next())).offset <= offset) {
    return diverged(partition, offset);
  }
  // Not Stream::reader, which would begin a salvage that nobody asked for.
  Reader reader = SLUICE_TRY(make_reader(open_of(source_), {.from = From::offset(offset),
                                                            .partitions = {partition},
                                                            .follow = false,
                                                            .skip_damaged = true}));
  const Slice slice = SLUICE_TRY(reader.next());
  // One that retention or compaction has removed proves nothing.
  if (slice.empty() || slice.begin()->offset() != offset) return {};
  return copy_token(*slice.begin()) == mark.token ? Result<>() : diverged(partition, offset);
}

Result<Position> Copy::find_start(std::uint32_t partition, bool has_copied) const {
  auto read = seat_->positions().read(partition);
  if (!read && read.error().code == ErrorCode::kDamaged) {
    SLUICE_TRY(accept_lost_checkpoint(seat_->positions().file().path()));
    read = std::nullopt;
  }
  const std::optional<Bookmark> saved = SLUICE_TRY(std::move(read));
  if (saved && saved->filter && saved->filter->hash != filter_.hash) {
    // Until a record is stored, a slip in the filter can simply be corrected.
    if (!has_copied) return locate(source_, partition, options_.reading.from);
    return fail(ErrorCode::kInvalidArgument,
                "the copy to " + context_of(destination_).layout.directory() + " was begun with " +
                    saved->filter->describe() + ", and now has " + filter_.describe() +
                    "; keep the filter, copy to a new stream, or give this copy another name" +
                    " (which stores again what both filters match)");
  }
  if (!saved) return locate(source_, partition, options_.reading.from);
  // A restored backup can end before a checkpoint that passed over its last records.
  const Position end = SLUICE_TRY(locate(source_, partition, From::next()));
  if (saved->position.epoch == end.epoch && saved->position.offset > end.offset) {
    return locate(source_, partition, options_.reading.from);
  }
  return saved->position;
}

Result<> Copy::accept_lost_checkpoint(const std::string& path) const {
  using Kind = detail::Access::FromKind;
  const Kind kind = detail::Access::parts(options_.reading.from).first;
  if (kind == Kind::kNext || kind == Kind::kLast) {
    return fail(
        ErrorCode::kDamaged,
        path + " is damaged, so a start at the end could skip records; give an earlier one");
  }
  context_of(destination_)
      .notices.add(path + " was damaged; the source is read again, and nothing is stored twice");
  return {};
}

std::unexpected<Error> Copy::diverged(std::uint32_t partition, std::uint64_t offset) const {
  return fail(ErrorCode::kDamaged,
              context_of(source_).layout.directory() +
                  " no longer has the record that was copied from offset " +
                  std::to_string(offset) + " of partition " + std::to_string(partition) +
                  ": a power cut took it back, or a backup was restored; copy to a new stream");
}

Result<Slice> Copy::next(std::chrono::nanoseconds timeout) {
  if (error_) return std::unexpected(*error_);
  Result<Slice> slice = without_exceptions([&] { return step(timeout); });
  if (!slice) error_ = slice.error();
  return slice;
}

Result<Slice> Copy::step(std::chrono::nanoseconds timeout) {
  SLUICE_TRY(confirms_->outcome());
  if (std::chrono::steady_clock::now() >= next_checkpoint_) {
    if (!checkpoint_) SLUICE_TRY(begin_checkpoint());
    SLUICE_TRY(save_checkpoint());
    next_checkpoint_ = io::deadline_after(kCheckpointInterval);
  }
  Slice slice = SLUICE_TRY(timeout.count() > 0 ? reader_->next(timeout) : reader_->next());
  if (slice.caught_up()) return slice;
  Lane& lane = lanes_.at(slice.partition());
  if (slice.kind() == Slice::Kind::kRewound && lane.last_id >= slice.loss().first_offset) {
    return diverged(slice.partition(), *lane.last_id);
  }
  SLUICE_TRY(send(lane, slice));
  lane.sent = slice.position();
  return slice;
}

Result<> Copy::send(Lane& lane, const Slice& slice) {
  for (const RecordView& record : slice) {
    if (batch_.empty()) batch_first_offset_ = record.offset();
    const Result<bool> wanted = draft(lane, record);
    if (!wanted) {
      return not_copied(wanted.error(), slice.partition(), record.offset(), record.offset());
    }
    if (!*wanted) continue;
    batch_last_offset_ = record.offset();
    lane.last_id = std::max(lane.last_id.value_or(0), record.offset());
    if (batch_.size_bytes() >= batch_target_bytes_) SLUICE_TRY(submit(lane));
  }
  return batch_.empty() ? Result<>() : submit(lane);
}

Result<bool> Copy::draft(const Lane& lane, const RecordView& record) {
  draft_.record = {.body = record.body(),
                   .key = record.key(),
                   .time = record.time(),
                   .encoding = record.encoding(),
                   .tombstone = record.tombstone()};
  draft_.tags.clear();
  draft_.headers.clear();
  for (const std::string_view tag : record.tags()) draft_.tags.push_back(tag);
  for (const Header& header : record.headers()) draft_.headers.push_back(header);
  try {
    if (options_.transform && !SLUICE_TRY(options_.transform(record, draft_))) return false;
  } catch (const std::exception& exception) {
    return fail(ErrorCode::kInvalidArgument, exception.what());
  } catch (...) {
    return fail(ErrorCode::kInvalidArgument, "the transform threw an exception");
  }
  if (!draft_.record.key && !draft_.record.partition) draft_.record.partition = lane.counterpart;
  draft_.record.publishing_id = record.offset();
  draft_.record.token = copy_token(record);
  SLUICE_TRY(batch_.add(draft_.record, draft_.tags, draft_.headers));
  return true;
}

Result<> Copy::submit(Lane& lane) {
  if (!lane.producer) {
    lane.producer = SLUICE_TRY(destination_.producer({.name = producer_name(lane.sent.partition)}));
  }
  Result<> accepted = lane.producer->append(
      std::move(batch_),
      [confirms = confirms_](Result<Receipt> receipt) { confirms->take(std::move(receipt)); });
  if (accepted) return {};
  // A producer that has stopped was told why in a callback.
  SLUICE_TRY(lane.producer->wait());
  SLUICE_TRY(confirms_->outcome());
  return not_copied(std::move(accepted).error(), lane.sent.partition, batch_first_offset_,
                    batch_last_offset_);
}

void Copy::Confirms::take(Result<Receipt> receipt) {
  if (receipt) {
    stored += receipt->stored();
    duplicates += receipt->duplicates();
    return;
  }
  const std::scoped_lock lock(mutex);
  if (!error || error->code == ErrorCode::kProducerFailed) error = std::move(receipt).error();
}

Result<> Copy::Confirms::outcome() {
  const std::scoped_lock lock(mutex);
  return error ? std::unexpected(*error) : Result<>();
}

Result<> Copy::begin_checkpoint() {
  Checkpoint checkpoint;
  for (Lane& lane : lanes_ | std::views::values) {
    if (lane.producer) SLUICE_TRY(lane.producer->wait());
    if (lane.sent != lane.saved) checkpoint.positions.push_back(lane.sent);
  }
  SLUICE_TRY(confirms_->outcome());
  if (checkpoint.positions.empty()) return {};
  for (const auto& log : open_of(destination_).log->partitions()) {
    checkpoint.ends.push_back(SLUICE_TRY(log->state(PartitionLog::Look::kNot)).confirmed_offset);
  }
  checkpoint_ = std::move(checkpoint);
  return {};
}

Result<bool> Copy::save_checkpoint() {
  if (!checkpoint_) return true;
  for (std::uint32_t partition = 0; partition < checkpoint_->ends.size(); ++partition) {
    const auto state = SLUICE_TRY(log_of(destination_, partition).state(PartitionLog::Look::kNot));
    if (state.flushed_offset < checkpoint_->ends[partition]) return false;
  }
  for (const Position& position : checkpoint_->positions) {
    SLUICE_TRY(seat_->positions().write({position, 0, filter_}));
    lanes_.at(position.partition).saved = position;
  }
  checkpoint_.reset();
  return true;
}

Result<> Copy::finish() {
  SLUICE_TRY(begin_checkpoint());
  if (!checkpoint_) return {};
  // Giving up costs the next run some reading, and nothing else.
  const io::Deadline deadline = io::deadline_after(kFlushPatience);
  while (!SLUICE_TRY(save_checkpoint()) && std::chrono::steady_clock::now() < deadline) {
    io::Latch never_opened;
    context_of(destination_).runtime.wait(never_opened, io::deadline_after(kFlushPollInterval));
  }
  SLUICE_TRY(seat_->positions().file().sync());
  return {};
}

}  // namespace sluice::engine
