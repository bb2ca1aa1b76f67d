#include "engine/consume/copy.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "engine/consume/source_stream.h"
#include "engine/format/config_format.h"
#include "engine/remote/object_keys.h"
#include "io/checksum.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kCopyBatchBytes = std::size_t{4} << 20;
constexpr std::size_t kQuotedKeyBytes = 64;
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

bool spreads_keyless_records(const StreamConfig& config) {
  return config.partitions > 1 && config.binding_keys.empty() && !config.compact;
}

// Never 0. A copy tries no record twice, so it keeps this where a consumer keeps its tries.
std::uint32_t hash_of_start(From from) {
  const auto [kind, value] = detail::Access::parts(from);
  const auto seed = static_cast<std::uint64_t>(std::to_underlying(kind));
  return static_cast<std::uint32_t>(io::checksum(std::to_string(value), seed)) | 1U;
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
      filter_(FilterDigest::of(options_.reading.filter, options_.filter_label)),
      batch_target_bytes_(copy_batch_bytes(destination_.config())),
      may_scatter_(spreads_keyless_records(destination_.config())),
      feed_(source_, options_.reading, options_.filter_label, options_.until_moves),
      drafter_(source_, destination_, options_, feed_.filter()),
      next_checkpoint_(io::deadline_after(kCheckpointInterval)) {
  if (drafter_.own_filter()) feed_.leave_filter_to_caller();
}

Copy::~Copy() {
  if (feed_.is_open()) std::ignore = without_exceptions([&] { return finish(); });
}

Result<> Copy::resume() {
  const auto identity = SLUICE_TRY(identify(PositionFile::Kind::kCopy, options_.name, source_));
  const auto partitions = SLUICE_TRY(select_partitions(source_, options_.reading.partitions));
  SLUICE_TRY(check_reading(source_, options_.reading));
  SLUICE_TRY(check_streams());
  SLUICE_TRY(take_seat(identity, partitions));
  if (drafter_.mirrors()) SLUICE_TRY(check_no_rival(partitions));

  const auto marks = SLUICE_TRY(read_marks());
  const StreamConfig source_config = source_.config();
  const StreamConfig destination_config = destination_.config();
  for (const std::uint32_t partition : partitions) {
    Lane& lane = lanes_[partition];
    lane.counterpart = counterpart_of(partition, source_config, destination_config);
    if (const auto own = marks.find(producer_name(partition)); own != marks.end()) {
      const ProducerMark last = std::ranges::max(own->second, {}, &ProducerMark::publishing_id);
      SLUICE_TRY(check_source_holds(partition, last));
      lane.last_id = last.publishing_id;
      for (const ProducerMark& mark : own->second) {
        lane.stored_ids[mark.partition] = mark.publishing_id;
      }
    }
    const Bookmark start = SLUICE_TRY(find_start(partition, !marks.empty()));
    lane.sent = lane.saved = SLUICE_TRY(back_to_what_was_cut(start, lane));
    lane.from_hash = start.tries;
  }
  std::vector<Position> starts;
  // The start and the filter are durable before any record that depends on them.
  for (const Lane& lane : lanes_ | std::views::values) {
    SLUICE_TRY(seat_->positions().write({lane.saved, lane.from_hash, filter_}));
    starts.push_back(lane.sent);
  }
  SLUICE_TRY(seat_->positions().file().sync());
  if (options_.prune) SLUICE_TRY(settle_missed_deletions());
  return feed_.open(std::move(starts));
}

Result<> Copy::check_streams() const {
  SLUICE_TRY(open_of(destination_).check_writable());
  const std::string directory = context_of(destination_).layout.directory();
  if (source_.id() == destination_.id()) {
    return fail(ErrorCode::kInvalidArgument,
                directory + " is the source itself, or a backup of it; copy to another stream");
  }
  const bool is_compacted = destination_.config().compact;
  if (options_.as_history && is_compacted) {
    return fail(ErrorCode::kInvalidArgument,
                directory + " is compacted, so it keeps no history; copy to another stream, or " +
                    "leave out CopyOptions::as_history");
  }
  if (source_.config().compact && !is_compacted && !options_.as_history) {
    return fail(ErrorCode::kInvalidArgument,
                directory + " is not compacted, so the source's deleted keys would live on in " +
                    "it; copy to a compacted stream, or keep every change with " +
                    "CopyOptions::as_history");
  }
  if (options_.prune && !drafter_.mirrors()) {
    return fail(ErrorCode::kInvalidArgument,
                "only a copy between compacted streams has keys to delete; leave out "
                "CopyOptions::prune");
  }
  return {};
}

Result<> Copy::take_seat(const PositionFile::Identity& identity,
                         std::span<const std::uint32_t> partitions) {
  StreamContext& home = context_of(destination_);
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
  return {};
}

// A source that is deleted and made again has a new id, so its offsets meet no old marks.
std::string Copy::producer_name(std::uint32_t partition) const {
  return options_.name + '/' + hex_id(source_.id()) + '/' + std::to_string(partition);
}

Result<std::map<std::string, std::vector<ProducerMark>>> Copy::read_marks() const {
  std::string prefix = producer_name(0);
  prefix.pop_back();
  std::map<std::string, std::vector<ProducerMark>> marks;
  const StreamInfo info = SLUICE_TRY(destination_.info());
  for (const ProducerMark& mark : info.producers) {
    if (mark.name.starts_with(prefix)) marks[mark.name].push_back(mark);
  }
  return marks;
}

// Two copies of the same keys would each delete what only the other's filter passes, and the one
// that is behind would bring back older values.
Result<> Copy::check_no_rival(std::span<const std::uint32_t> partitions) const {
  std::set<std::string, std::less<>> suffixes;
  for (const std::uint32_t partition : partitions) {
    suffixes.insert(producer_name(partition).substr(options_.name.size()));
  }
  const StreamInfo info = SLUICE_TRY(destination_.info());
  for (const ProducerMark& mark : info.producers) {
    const std::size_t name_bytes = mark.name.rfind('/', mark.name.rfind('/') - 1);
    if (name_bytes == std::string::npos) continue;
    const std::string other = mark.name.substr(0, name_bytes);
    if (other == options_.name || !suffixes.contains(mark.name.substr(name_bytes))) continue;
    return fail(ErrorCode::kInvalidArgument,
                context_of(destination_).layout.directory() + " has these keys from the copy '" +
                    other + "', and two copies would undo each other; copy to a new stream, " +
                    "with one filter for all that it should hold");
  }
  return {};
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
  if (mark.token == ProducerMark::kLostToken) return {};
  return copy_token(*slice.begin()) == mark.token ? Result<>() : diverged(partition, offset);
}

Result<Bookmark> Copy::find_start(std::uint32_t partition, bool has_copied) const {
  const std::uint32_t from_hash = hash_of_start(options_.reading.from);
  const auto start_anew = [&]() -> Result<Bookmark> {
    const Position start = SLUICE_TRY(locate(source_, partition, options_.reading.from));
    return Bookmark{start, from_hash, filter_};
  };
  auto read = seat_->positions().read(partition);
  if (!read && read.error().code == ErrorCode::kDamaged) {
    SLUICE_TRY(accept_lost_checkpoint(seat_->positions().file().path()));
    read = std::nullopt;
  }
  const std::optional<Bookmark> saved = SLUICE_TRY(std::move(read));
  if (saved && saved->filter && saved->filter->hash != filter_.hash) {
    // Until a record is stored, a slip in the filter can simply be corrected.
    if (!has_copied) return start_anew();
    return fail(ErrorCode::kInvalidArgument,
                "the copy to " + context_of(destination_).layout.directory() + " was begun with " +
                    saved->filter->describe() + ", and now has " + filter_.describe() +
                    "; keep the filter, copy to a new stream, or give this copy another name" +
                    " (which stores again what both filters match)");
  }
  if (!saved) return start_anew();
  if (options_.require_same_from && saved->tries != 0 && saved->tries != from_hash) {
    if (!has_copied) return start_anew();
    return fail(ErrorCode::kInvalidArgument,
                "the copy to " + context_of(destination_).layout.directory() +
                    " was begun with another start; give none to go on, or copy to a new stream");
  }
  // A restored backup can end before a checkpoint that passed over its last records.
  const Position end = SLUICE_TRY(locate(source_, partition, From::next()));
  if (saved->position.epoch == end.epoch && saved->position.offset > end.offset) {
    return start_anew();
  }
  return Bookmark{saved->position, saved->tries, filter_};
}

// A truncation of the destination takes back the copy's ids there, but not its checkpoint.
Result<Position> Copy::back_to_what_was_cut(const Bookmark& start, const Lane& lane) const {
  Position position = start.position;
  const std::uint64_t first_offset =
      SLUICE_TRY(locate(source_, position.partition, From::first())).offset;
  for (const auto& log : open_of(destination_).log->partitions()) {
    if (SLUICE_TRY(log->state(PartitionLog::Look::kNot)).last_cut_epoch == 0) continue;
    std::uint64_t offset = position.offset;
    if (const auto id = lane.stored_ids.find(log->partition()); id != lane.stored_ids.end()) {
      offset = std::max(id->second + 1, first_offset);
    } else if (start.tries == hash_of_start(options_.reading.from)) {
      offset = SLUICE_TRY(locate(source_, position.partition, options_.reading.from)).offset;
    }
    position.offset = std::min(position.offset, offset);
  }
  return position;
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
  return fail(ErrorCode::kDamaged, context_of(source_).layout.directory() +
                                       " no longer has the record that was copied from offset " +
                                       std::to_string(offset) + " of partition " +
                                       std::to_string(partition) +
                                       ": a truncation or a power cut took it back, or a backup "
                                       "was restored; copy to a new stream");
}

Result<Slice> Copy::next(std::chrono::nanoseconds timeout) {
  if (error_) return std::unexpected(*error_);
  Result<Slice> slice = without_exceptions([&] { return step(timeout); });
  if (!slice) error_ = slice.error();
  return slice;
}

Result<Slice> Copy::read(std::chrono::nanoseconds timeout) {
  const io::Deadline deadline = io::deadline_after(timeout);
  while (true) {
    Slice slice = SLUICE_TRY(feed_.next(deadline));
    const bool waits = options_.reading.follow && std::chrono::steady_clock::now() < deadline;
    if (!slice.caught_up() || !waits) return slice;
  }
}

Result<Slice> Copy::step(std::chrono::nanoseconds timeout) {
  SLUICE_TRY(confirms_->outcome());
  if (std::chrono::steady_clock::now() >= next_checkpoint_) {
    if (!checkpoint_) SLUICE_TRY(begin_checkpoint());
    SLUICE_TRY(save_checkpoint());
    next_checkpoint_ = io::deadline_after(kCheckpointInterval);
  }
  Slice slice = SLUICE_TRY(read(timeout));
  if (slice.caught_up()) return slice;
  Lane& lane = lanes_.at(slice.partition());
  if (slice.kind() == Slice::Kind::kRewound && lane.last_id >= slice.loss().first_offset) {
    return diverged(slice.partition(), *lane.last_id);
  }
  if (SLUICE_TRY(must_compare_keys(lane, slice))) SLUICE_TRY(settle_missed_deletions());
  if (!slice.empty()) lane.settled.reset();
  moved_.insert(slice.partition());
  SLUICE_TRY(send(lane, slice));
  lane.sent = slice.position();
  return slice;
}

Result<Copy::Removals> Copy::removals_of(std::uint32_t partition) const {
  const auto state = SLUICE_TRY(log_of(source_, partition).state(PartitionLog::Look::kNow));
  return Removals{state.deletions_epoch, state.epoch, state.first_offset};
}

// One comparison reads both streams whole, so it serves for the news of every partition.
Result<bool> Copy::must_compare_keys(Lane& lane, const Slice& slice) const {
  if (!drafter_.mirrors()) return false;
  const std::uint32_t epoch = slice.position().epoch;
  const bool is_again = lane.settle_again_in_epoch && epoch >= *lane.settle_again_in_epoch;
  if (is_again) lane.settle_again_in_epoch.reset();
  if (!is_again && slice.kind() != Slice::Kind::kDeletionsMissed &&
      slice.kind() != Slice::Kind::kExpired) {
    return false;
  }
  const Removals removals = SLUICE_TRY(removals_of(slice.partition()));
  const auto deletions_epoch = static_cast<std::uint32_t>(removals.front());
  if (deletions_epoch > epoch) lane.settle_again_in_epoch = deletions_epoch;
  return lane.last_id && lane.settled != removals;
}

// The keys that the source lacks were deleted there, unless something else wrote them to the
// destination. Only the caller can know which.
Result<> Copy::settle_missed_deletions() {
  SLUICE_TRY(wait_for_confirms());
  for (auto& [partition, lane] : lanes_) lane.settled = SLUICE_TRY(removals_of(partition));
  const KeySet orphans = SLUICE_TRY(orphaned_keys(destination_, source_));
  if (orphans.empty()) return {};
  const std::string directory = context_of(destination_).layout.directory();
  const std::string which = std::to_string(orphans.size()) + " of its keys, such as '" +
                            orphans.begin()->substr(0, kQuotedKeyBytes) + "'";
  if (!options_.prune) {
    return fail(ErrorCode::kInvalidArgument,
                directory + " has missed deletions that the source no longer holds: the source " +
                    "lacks " + which + "; delete them with CopyOptions::prune, or copy to a new " +
                    "stream");
  }
  drafter_.forget_keys();
  SLUICE_TRY(delete_keys(destination_, orphans));
  context_of(destination_)
      .notices.add(directory + ": deleted " + which + ", that the source lacks");
  return {};
}

Result<> Copy::send(Lane& lane, const Slice& slice) {
  for (const RecordView& record : slice) {
    if (batch_.empty()) batch_first_offset_ = record.offset();
    const Result<bool> wanted = add_to_batch(lane, record);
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

Result<bool> Copy::add_to_batch(const Lane& lane, const RecordView& record) {
  // The destination's keys already show what earlier runs made of such a record.
  if (drafter_.deletes_leavers() && record.offset() <= lane.last_id) {
    const Result<std::uint32_t> partition = destination_.route(record.key().value_or(""));
    const auto stored = partition ? lane.stored_ids.find(*partition) : lane.stored_ids.end();
    if (stored != lane.stored_ids.end() && record.offset() <= stored->second) return false;
  }
  Draft* const draft = SLUICE_TRY(drafter_.draft(record));
  if (draft == nullptr) return false;
  if (!draft->record.key && !draft->record.partition) {
    draft->record.partition = lane.counterpart;
    if (!lane.counterpart && may_scatter_ && !options_.spread_keyless) {
      return fail(ErrorCode::kInvalidArgument,
                  "it has no key, and such records would lose their order over the partitions of " +
                      context_of(destination_).layout.directory() +
                      "; give them a key with CopyOptions::transform, or allow that with " +
                      "CopyOptions::spread_keyless");
    }
  }
  draft->record.publishing_id = record.offset();
  draft->record.token = copy_token(record);
  SLUICE_TRY(batch_.add(draft->record, draft->tags, draft->headers));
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
  if (receipt.error().code == ErrorCode::kIdRefused) {
    receipt.error().message =
        "an earlier run of this copy passed over a record that this one selects, and it cannot be "
        "stored in its order; give the start and the transform of the first run, or copy to a "
        "new stream";
  }
  const std::scoped_lock lock(mutex);
  if (!error || error->code == ErrorCode::kProducerFailed) error = std::move(receipt).error();
}

Result<> Copy::Confirms::outcome() {
  const std::scoped_lock lock(mutex);
  return error ? std::unexpected(*error) : Result<>();
}

Result<> Copy::wait_for_confirms() {
  for (const std::uint32_t partition : moved_) {
    if (auto& producer = lanes_.at(partition).producer) SLUICE_TRY(producer->wait());
  }
  return confirms_->outcome();
}

Result<> Copy::begin_checkpoint() {
  SLUICE_TRY(wait_for_confirms());
  std::erase_if(moved_,
                [&](std::uint32_t each) { return lanes_.at(each).sent == lanes_.at(each).saved; });
  if (moved_.empty()) return {};
  Checkpoint checkpoint;
  for (const std::uint32_t each : moved_) checkpoint.positions.push_back(lanes_.at(each).sent);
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
    Lane& lane = lanes_.at(position.partition);
    SLUICE_TRY(seat_->positions().write({position, lane.from_hash, filter_}));
    lane.saved = position;
  }
  checkpoint_.reset();
  return true;
}

ReaderStats Copy::stats() const {
  ReaderStats total = feed_.stats();
  if (const auto& own = drafter_.own_filter()) {
    total.records_matched = own->passed_records();
    if (own->condition()) total.non_json_bodies = own->condition()->non_json_bodies();
  }
  return total;
}

Doubts Copy::doubts() const {
  const auto& own = drafter_.own_filter();
  if (!own || !own->condition()) return feed_.doubts();
  return {own->condition()->unmatched_names(), own->condition()->type_hints()};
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
