#include "engine/consume/member.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <memory>
#include <ranges>
#include <tuple>
#include <utility>

#include "engine/consume/quarantine.h"
#include "engine/consume/source_stream.h"

namespace sluice::engine {
namespace {

// The kernel cannot announce that a lock has come or gone, so members look.
constexpr auto kRebalanceInterval = std::chrono::milliseconds(100);
constexpr auto kFirstLeasePatience = 5 * kRebalanceInterval;
constexpr auto kBusyQuarantineDelay = std::chrono::milliseconds(10);

bool has_come(io::Deadline deadline) { return std::chrono::steady_clock::now() >= deadline; }

Result<> check_consumer_options(const ConsumerOptions& options) {
  const auto check_delay = [](const std::string& name,
                              std::chrono::milliseconds delay) -> Result<> {
    if (delay.count() >= 0 && delay <= std::chrono::hours(24)) return {};
    return fail(ErrorCode::kInvalidArgument, name + " must be from 0 to 24 hours");
  };
  if (options.auto_store) {
    SLUICE_TRY(check_delay("auto_store.interval", options.auto_store->interval));
    if (options.auto_store->every_records == 0) {
      return fail(ErrorCode::kInvalidArgument, "auto_store.every_records must be at least 1");
    }
  }
  if (options.quarantine) {
    SLUICE_TRY(check_delay("quarantine.retry_delay", options.quarantine->retry_delay));
    if (options.quarantine->max_tries == 0) {
      return fail(ErrorCode::kInvalidArgument, "quarantine.max_tries must be at least 1");
    }
  }
  return {};
}

std::expected<void, std::string> call_handler(const Consumer::Handler& handler,
                                              const RecordView& record) {
  try {
    return handler(record);
  } catch (const std::exception& exception) {
    return std::unexpected(exception.what());
  } catch (...) {
    return std::unexpected("the handler threw an exception");
  }
}

}  // namespace

Result<Seat> Member::enroll(const Stream& stream, const ConsumerOptions& options,
                            std::span<const std::uint32_t> partitions) {
  const auto identity = SLUICE_TRY(identify(PositionFile::Kind::kConsumer, options.name, stream));
  SLUICE_TRY(check_consumer_options(options));
  SLUICE_TRY(check_reading(stream, options.reading));
  if (options.quarantine) SLUICE_TRY(prepare_quarantine(*options.quarantine, stream));
  const FilterDigest filter = FilterDigest::of(options.reading.filter, options.filter_label);

  const auto guard = SLUICE_TRY(PositionFile::Guard::acquire(context_of(stream)));
  auto file = SLUICE_TRY(PositionFile::open_or_create(guard, context_of(stream), identity));
  // No member is active on these, or it would have done this. A start such as From::next() has to
  // be fixed now: found anew by each owner, it would skip what came between them.
  std::vector<Bookmark> unmarked;
  for (const std::uint32_t partition : partitions) {
    const std::optional<Bookmark> stored = SLUICE_TRY(file.read(partition));
    if (!stored) {
      unmarked.push_back({SLUICE_TRY(locate(stream, partition, options.reading.from)), 0, filter});
    } else if (!stored->filter) {
      unmarked.push_back({stored->position, 0, filter});
    } else if (stored->filter->hash != filter.hash) {
      return fail(ErrorCode::kInvalidArgument,
                  "consumer '" + options.name + "' has been reading with " +
                      stored->filter->describe() + ", and now has " + filter.describe() +
                      "; keep the filter, use another name, or reset its position");
    }
  }
  for (const Bookmark& bookmark : unmarked) SLUICE_TRY(file.write(bookmark));
  if (!unmarked.empty()) SLUICE_TRY(file.file().sync());
  return Seat::take(guard, std::move(file), partitions);
}

Member::Member(Stream stream, ConsumerOptions options, std::span<const std::uint32_t> partitions,
               Seat seat)
    : stream_(std::move(stream)),
      options_(std::move(options)),
      seat_(std::move(seat)),
      unleased_(partitions.begin(), partitions.end()),
      next_store_(options_.auto_store ? io::deadline_after(options_.auto_store->interval)
                                      : io::kNever),
      patience_(io::deadline_after(kFirstLeasePatience)),
      feed_(stream_, options_.reading, options_.filter_label, options_.until_moves) {}

Member::~Member() {
  std::ignore = without_exceptions([&] { return leave(); });
}

Result<> Member::check_joined() const {
  if (seat_) return {};
  return fail(ErrorCode::kClosed, "this member has left '" + options_.name + "'; join again");
}

Result<Slice> Member::next(io::Deadline deadline) {
  while (true) {
    Slice slice = SLUICE_TRY(step(deadline));
    const bool waits = slice.kind() == Slice::Kind::kPending ||
                       (slice.caught_up() && options_.reading.follow && !has_come(deadline));
    if (!waits) return slice;
    if (feed_.is_open()) continue;  // It has done the waiting.
    io::Latch never_opened;
    context_of(stream_).runtime.wait(
        never_opened, slice.caught_up() ? std::min(deadline, next_chore()) : next_chore());
  }
}

Result<Slice> Member::try_next() {
  SLUICE_TRY(descriptor());
  Result<Slice> slice = step(std::nullopt);
  if (!slice || slice->caught_up() || slice->kind() == Slice::Kind::kPending) {
    alarm_->ring_at(next_chore());
  }
  return slice;
}

Result<int> Member::descriptor() {
  if (!alarm_) alarm_ = SLUICE_TRY(Alarm::make());
  return alarm_->descriptor();
}

Result<Slice> Member::step(std::optional<io::Deadline> deadline) {
  SLUICE_TRY(check_joined());
  while (true) {
    SLUICE_TRY(do_chores());
    if (rest_) return deliver(*std::exchange(rest_, std::nullopt));
    Slice slice = SLUICE_TRY(read(deadline));
    if (slice.kind() == Slice::Kind::kPending) return slice;
    if (!slice.caught_up()) return deliver(std::move(slice));
    if (options_.reading.follow) return slice;

    if (SLUICE_TRY(finish_round())) return slice;
    if (std::ranges::all_of(busy_, [&](std::uint32_t each) { return feed_.will_resume(each); })) {
      return detail::Access::news(Slice::Kind::kPending, {});
    }
  }
}

Result<Slice> Member::read(std::optional<io::Deadline> deadline) {
  if (busy_.empty()) return Slice();
  if (!feed_.is_open()) {
    std::vector<Position> positions;
    positions.reserve(busy_.size());
    for (const std::uint32_t each : busy_) positions.push_back(leases_.at(each).delivered);
    SLUICE_TRY(feed_.open(std::move(positions)));
  }
  if (deadline) return feed_.next(std::min(*deadline, next_chore()));
  const int readable = SLUICE_TRY(feed_.descriptor());
  SLUICE_TRY(alarm_->watch(readable));
  return feed_.try_next();
}

Slice Member::deliver(Slice slice) {
  if (options_.auto_store &&
      slice.size() > options_.auto_store->every_records - unstored_records_) {
    const std::size_t count = options_.auto_store->every_records - unstored_records_;
    const std::span<const RecordView> records = slice.records();
    if (!uncut_) uncut_ = std::make_shared<const Slice>(slice);
    rest_ = detail::Access::records(records.subspan(count), slice.position(), uncut_);
    slice = detail::Access::records(records.first(count), slice.position_after(records[count - 1]),
                                    uncut_);
  } else {
    uncut_.reset();
  }
  leases_.at(slice.partition()).delivered = slice.position();
  latest_ = slice;
  return slice;
}

// A member ends only when no partition is free, so none is left unread by members that each count
// on the other.
Result<bool> Member::finish_round() {
  close_feed();
  std::erase_if(busy_, [&](std::uint32_t each) { return !feed_.will_resume(each); });
  SLUICE_TRY(store_all_processed());
  SLUICE_TRY(rebalance());
  return has_come(patience_) && busy_.empty();
}

Result<> Member::do_chores() {
  if (const auto latest = std::exchange(latest_, std::nullopt); latest && options_.auto_store) {
    note_processed(leases_.at(latest->partition()), latest->position());
    unstored_records_ += latest->size();
  }
  if (options_.auto_store &&
      (unstored_records_ >= options_.auto_store->every_records || has_come(next_store_))) {
    SLUICE_TRY(store_all_processed());
  }
  return has_come(next_rebalance_) ? rebalance() : Result<>();
}

io::Deadline Member::next_chore() const {
  return std::min(
      {next_rebalance_, feed_.next_resume(), unstored_.empty() ? io::kNever : next_store_});
}

Result<> Member::rebalance() {
  next_rebalance_ = io::deadline_after(kRebalanceInterval);
  const std::size_t share = SLUICE_TRY(seat_->share());
  while (busy_.size() > share) SLUICE_TRY(release(*busy_.rbegin()));
  SLUICE_TRY(claim_up_to(share));
  if (share == 0 || !leases_.empty()) patience_ = {};
  return {};
}

Result<> Member::claim_up_to(std::size_t share) {
  for (auto next = unleased_.begin(); next != unleased_.end() && busy_.size() < share;) {
    const std::uint32_t partition = *next++;
    if (!SLUICE_TRY(seat_->try_lease(partition))) {
      // The kernel joins a member's adjacent leases into one lock, so one look passes them all.
      if (const auto lock = SLUICE_TRY(seat_->positions().file().find_lock({partition, 1}))) {
        const std::uint64_t end =
            std::clamp<std::uint64_t>(lock->position + lock->size_bytes, partition + 1,
                                      std::numeric_limits<std::uint32_t>::max());
        next = unleased_.lower_bound(static_cast<std::uint32_t>(end));
      }
    } else if (Result<> claimed = claim(partition); !claimed) {
      std::ignore = seat_->release(partition);
      return claimed;
    }
  }
  return {};
}

Result<> Member::claim(std::uint32_t partition) {
  const std::optional<Bookmark> stored = SLUICE_TRY(seat_->positions().read(partition));
  if (!stored) {
    return fail(ErrorCode::kDamaged, seat_->positions().file().path() +
                                         " has lost a position; reset consumer '" + options_.name +
                                         "'");
  }
  close_feed();
  leases_[partition] = {*stored, stored->position, stored->position};
  busy_.insert(partition);
  unleased_.erase(partition);
  return {};
}

Result<> Member::release(std::uint32_t partition) {
  SLUICE_TRY(store_processed(leases_.at(partition)));
  SLUICE_TRY(seat_->release(partition));
  close_feed();
  feed_.forget_pause(partition);
  leases_.erase(partition);
  busy_.erase(partition);
  unstored_.erase(partition);
  unleased_.insert(partition);
  return {};
}

Result<> Member::store(const Position& position) {
  SLUICE_TRY(check_joined());
  if (position.stream_id != stream_.id()) {
    return fail(ErrorCode::kInvalidArgument, "the position to store is not from a slice of " +
                                                 context_of(stream_).layout.directory());
  }
  const auto held = leases_.find(position.partition);
  if (held == leases_.end()) {
    return fail(ErrorCode::kInUse, "this member of '" + options_.name +
                                       "' is not active on partition " +
                                       std::to_string(position.partition) +
                                       "; store a position before asking for the next slice");
  }
  Lease& lease = held->second;
  if (position.offset > lease.delivered.offset) {
    return fail(ErrorCode::kInvalidArgument,
                "offset " + std::to_string(position.offset) + " is past what was delivered (" +
                    std::to_string(lease.delivered.offset) + "), so storing it would skip records");
  }
  note_processed(lease, position);
  return store_processed(lease);
}

void Member::note_processed(Lease& lease, const Position& position) {
  lease.processed = position;
  unstored_.insert(position.partition);
}

Result<> Member::write(Lease& lease, const Position& position, std::uint32_t tries) {
  Bookmark bookmark{position, tries, lease.stored.filter};
  SLUICE_TRY(seat_->positions().write(bookmark));
  lease.stored = std::move(bookmark);
  return {};
}

Result<> Member::store_processed(Lease& lease) {
  if (lease.processed == lease.stored.position) return {};
  return write(lease, lease.processed, SLUICE_TRY(tries_at(lease, lease.processed)));
}

// A truncation may have given the offset to another record.
Result<std::uint32_t> Member::tries_at(const Lease& lease, const Position& position) const {
  const Position& tried = lease.stored.position;
  if (tried.offset != position.offset || lease.stored.tries == 0) return 0;
  if (tried.epoch == position.epoch) return lease.stored.tries;
  const auto find = [&](const Snapshot& now) {
    return find_parting(now, {tried.offset + 1, tried.epoch});
  };
  const std::uint64_t parting = SLUICE_TRY(log_of(stream_, tried.partition).with_snapshot(find));
  return parting > tried.offset ? lease.stored.tries : 0;
}

Result<> Member::store_all_processed() {
  for (const std::uint32_t partition : unstored_) {
    SLUICE_TRY(store_processed(leases_.at(partition)));
  }
  unstored_.clear();
  unstored_records_ = 0;
  if (options_.auto_store) next_store_ = io::deadline_after(options_.auto_store->interval);
  return {};
}

Result<> Member::process(const Slice& slice, const Consumer::Handler& handler) {
  SLUICE_TRY(check_joined());
  if (slice.caught_up() || slice.kind() == Slice::Kind::kPending) return {};
  if (!latest_ || latest_->position() != slice.position()) {
    return fail(ErrorCode::kInvalidArgument, "process takes the latest slice, and only once");
  }
  latest_.reset();
  Lease& lease = leases_.at(slice.partition());
  for (const RecordView& record : slice) {
    Position before = slice.position();
    before.offset = record.offset();
    note_processed(lease, before);
    const Result<bool> passed = try_record(lease, before, record, handler);
    if (passed && *passed) continue;

    const auto delay = options_.quarantine ? options_.quarantine->retry_delay : kRebalanceInterval;
    const bool only_waits = passed && lease.stored.tries >= options_.quarantine->max_tries;
    lease.delivered = before;
    feed_.pause(before, io::deadline_after(only_waits ? kBusyQuarantineDelay : delay));
    rest_.reset();
    uncut_.reset();
    return passed ? Result<>() : std::unexpected(passed.error());
  }
  note_processed(lease, slice.position());
  return store_processed(lease);
}

Result<bool> Member::try_record(Lease& lease, const Position& before, const RecordView& record,
                                const Consumer::Handler& handler) {
  if (!options_.quarantine || !handler) {
    return fail(ErrorCode::kInvalidArgument,
                "process needs a handler, and ConsumerOptions::quarantine");
  }
  const Quarantine& quarantine = *options_.quarantine;
  std::uint32_t tries = SLUICE_TRY(tries_at(lease, before));
  const bool tried_out_before = tries >= quarantine.max_tries;
  if (!tried_out_before) {
    SLUICE_TRY(write(lease, before, ++tries));
    lease.last_failure.reset();
    auto handled = call_handler(handler, record);
    if (handled) return true;
    lease.last_failure = std::move(handled).error();
    if (tries < quarantine.max_tries) return false;
    // After a power cut too, the next member must know to look in the quarantine first.
    SLUICE_TRY(seat_->positions().file().sync());
  }
  const std::string_view reason = lease.last_failure
                                      ? std::string_view(*lease.last_failure)
                                      : "its member died or left during or after the last try";
  const Result<> put =
      put_in_quarantine(quarantine, stream_,
                        {options_.name, record, before.partition, tries, reason, tried_out_before});
  if (!put && put.error().code == ErrorCode::kInUse) {
    context_of(stream_).notices.add("consumer '" + options_.name +
                                    "' had to wait for its quarantine: " + put.error().message);
    return false;
  }
  SLUICE_TRY(put);
  return true;
}

Result<> Member::leave() {
  if (!seat_) return {};
  Result<> stored = store_all_processed();
  const io::Result<> flushed = seat_->positions().file().sync();
  close_feed();
  latest_.reset();
  leases_.clear();
  seat_.reset();
  SLUICE_TRY(flushed);
  return stored;
}

void Member::close_feed() {
  if (alarm_) alarm_->unwatch();
  rest_.reset();
  uncut_.reset();
  feed_.close();
}

std::vector<std::uint32_t> Member::partitions() const {
  const auto numbers = leases_ | std::views::keys;
  return {numbers.begin(), numbers.end()};
}

}  // namespace sluice::engine
