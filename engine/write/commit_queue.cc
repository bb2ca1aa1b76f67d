#include "engine/write/commit_queue.h"

#include <limits>
#include <utility>

namespace sluice::engine {

CommitQueue::CommitQueue(std::shared_ptr<PartitionLog> log, WorkerContext& context,
                         Durability durability, std::shared_ptr<ProgressPublisher> publisher,
                         CheckIds check_ids, LookUpLane& look_ups)
    : log_(std::move(log)),
      context_(context),
      is_replica_(log_->stream()->is_replicated),
      publisher_(std::move(publisher)),
      published_(std::make_shared<ProgressPublisher::Partition>(log_, context.housekeeper)),
      check_ids_(std::move(check_ids)),
      look_ups_(look_ups),
      commit_offset_(is_replica_ ? 0 : std::numeric_limits<std::uint64_t>::max()) {
  set_durability(durability);
}

Flight& CommitQueue::add_flight(index::Boundary start) {
  Flight& flight = io::insist([&]() -> Flight& { return flights_.emplace_back(); });
  io::insist([&] { flight.page.reset(start); });
  return flight;
}

Flight& CommitQueue::add_flight(const index::Page& run) {
  Flight& flight = add_flight(run.start());
  io::insist([&] { flight.page = run; });
  flight.submitted_uptime = log_->stream()->runtime.uptime().elapsed;
  return flight;
}

void CommitQueue::begin_write(Flight& flight) {
  dispatched_bytes_ += flights_.back().page.summary().end.position - flight.page.start().position;
  flight.written = false;
  flight.encoded_at = Flight::Clock::now();
  flight.submitted_uptime = log_->stream()->runtime.uptime().elapsed;
  ++writes_in_flight_;
}

void CommitQueue::end_write(Flight& flight, std::optional<std::uint64_t> flushed_offset,
                            const io::Result<std::size_t>& result) {
  --writes_in_flight_;
  flight.surcharge.reset();
  if (!result) note_failure(io::insist([&] { return as_error(result.error()); }));
  if (failure_) return;
  flight.written = true;
  flight.written_at = Flight::Clock::now();
  // The next run then finds it still in the CPU's cache.
  if (log_->reader_count() == 0) flight.buffer.reset();
  if (flushed_offset) {
    promised_->flushed_offset = *flushed_offset;
    dispatched_bytes_at_flush_ = dispatched_bytes_;
  }
  confirm_ready_flights();
}

CommitQueue::Flush CommitQueue::begin_flush() {
  flush_in_flight_ = true;
  return {written_offset_, dispatched_bytes_};
}

void CommitQueue::end_flush(Flush flush, const io::Result<std::size_t>& result) {
  flush_in_flight_ = false;
  dispatched_bytes_at_flush_ = flush.dispatched_bytes;
  if (!result) note_failure(io::insist([&] { return as_error(result.error()); }));
  if (failure_) return;
  promised_->flushed_offset = flush.offset;
  confirm_ready_flights();
}

void CommitQueue::note_failure(Error error) {
  if (!failure_) failure_ = std::move(error);
}

void CommitQueue::confirm_ready_flights() {
  if (failure_) return;
  std::size_t ready = 0;
  for (Flight& flight : flights_) {
    if (!flight.written) break;
    written_offset_ = flight.end_offset();
    if (flight.tail && flight.end_offset() <= stored_offset()) {
      promised_->tail = *std::exchange(flight.tail, std::nullopt);
    }
    if (flight.end_offset() > confirmable_offset()) continue;
    ++ready;
    make_readable(flight);
  }
  // Readers first: whoever is told of a confirm must be able to read the record.
  if (log_->set_flushed(promised_->flushed_offset) || ready > 0) publisher_->poke(published_);
  if (ready > 0) log_->waiters().wake_all();
  for (; ready > 0; --ready, flights_.pop_front()) answer_producers(flights_.front());
}

void CommitQueue::make_readable(Flight& flight) {
  if (flight.page.runs().empty()) return;
  context_.read_pacer.note_confirm(flight.submitted_uptime);
  confirmed_offset_ = flight.end_offset();
  CachedWrite cached;
  if (flight.buffer) {
    cached = {flight.buffer, flight.buffer_position};
    context_.cache.keep(flight.buffer);
  }
  log_->confirm({std::move(flight.page), std::move(cached)});
}

void CommitQueue::answer_producers(Flight& flight) {
  PartitionCounters& counters = log_->counters();
  const Flight::Clock::time_point now = Flight::Clock::now();
  for (Share& share : flight.shares) {
    if (!share.rejection) {
      share.receipt().times = {
          .queue = flight.dispatched_at - share.append->accepted_at(),
          .encode = flight.callers_encode_time + (flight.encoded_at - flight.dispatched_at),
          .write = flight.written_at - flight.encoded_at,
          .flush = now - flight.written_at};
      counters.records_in.add(share.receipt().stored);
      counters.bytes_in.add(share.tally.body_bytes);
      counters.untagged_records.add(share.tally.untagged_records);
      counters.note_confirm(now - share.append->accepted_at());
    }
    if (share.unchecked_records.empty()) {
      share.finish();
    } else {
      check_ids_and_finish(std::move(share));
    }
  }
}

// Only now is every record that could be an original in the log. A recovery, a pause or a close
// that follows comes after this.
void CommitQueue::check_ids_and_finish(Share share) {
  look_ups_.run(
      [check = io::sure_copy(check_ids_), share = std::move(share)]() mutable -> io::Task {
        Result<> checked = without_exceptions([&] { return check(share); });
        return [share = std::move(share), checked = std::move(checked)] {
          share.finish(checked ? nullptr : &checked.error());
        };
      });
}

void CommitQueue::restart(Promised promised) {
  written_offset_ = confirmed_offset_ = promised.flushed_offset;
  promised_ = std::move(promised);
}

void CommitQueue::fail_flights() {
  const std::optional<Error> failure = std::exchange(failure_, std::nullopt);
  dispatched_bytes_at_flush_ = dispatched_bytes_;
  written_offset_ = promised_->flushed_offset;
  for (; !flights_.empty(); flights_.pop_front()) {
    for (const Share& share : flights_.front().shares) share.finish(&*failure);
  }
}

void CommitQueue::raise_commit_point(std::uint64_t offset) {
  if (offset <= commit_offset_) return;
  commit_offset_ = offset;
  if (!flights_.empty()) confirm_ready_flights();
}

std::uint64_t CommitQueue::lower_commit_point() {
  return commit_offset_ = std::min(commit_offset_, promised_->flushed_offset);
}

void CommitQueue::abandon_producers(const Error& error) {
  for (Flight& flight : flights_) {
    for (const Share& share : std::exchange(flight.shares, {})) share.finish(&error);
  }
  std::erase_if(flights_, [](const Flight& flight) { return flight.page.runs().empty(); });
}

void CommitQueue::forget_from(std::uint64_t offset) {
  flights_.clear();
  written_offset_ = offset;
  commit_offset_ = confirmed_offset_;
  promised_ = {
      .tail = {.end = {.offset = offset}}, .flushed_offset = offset, .follows_pause = true};
}

void CommitQueue::restore(const std::vector<index::Page>& uncommitted) {
  flights_.clear();
  for (const index::Page& run : uncommitted) add_flight(run);
  if (!uncommitted.empty()) confirmed_offset_ = uncommitted.front().runs().front().first_offset;
  confirm_ready_flights();
}

}  // namespace sluice::engine
