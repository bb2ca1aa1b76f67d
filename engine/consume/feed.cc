#include "engine/consume/feed.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <span>

#include "engine/consume/source_stream.h"

namespace sluice::engine {
namespace {

Replay& replay_of(Reader& reader) { return *detail::Access::state(reader)->replay; }

}  // namespace

Feed::Feed(Stream source, ReaderOptions reading, const std::optional<std::string>& filter_label,
           UntilMoves moves)
    : source_(std::move(source)),
      gate_(context_of(source_), reading, filter_label, moves),
      reading_(std::move(reading)) {
  reading_.filter = gate_.remainder_of(std::move(reading_.filter));
}

Result<> Feed::open(std::vector<Position> positions) {
  close();
  reading_.partitions.clear();
  for (const Position& position : positions) reading_.partitions.push_back(position.partition);
  reading_.resume = std::move(positions);
  reader_ = SLUICE_TRY(source_.reader(reading_));
  for (const auto& [partition, pause] : pauses_) replay_of(*reader_).suspend(partition);
  return {};
}

void Feed::close() {
  if (reader_) tally_.retire(*reader_);
  reader_.reset();
}

Result<Slice> Feed::next(io::Deadline deadline) {
  resume_what_is_due();
  const io::Deadline wake = std::min(deadline, next_resume());
  const auto now = std::chrono::steady_clock::now();
  return stop_at_gate(SLUICE_TRY(wake > now ? reader_->next(wake - now) : reader_->next()));
}

Result<Slice> Feed::try_next() {
  resume_what_is_due();
  return stop_at_gate(SLUICE_TRY(reader_->try_next()));
}

Slice Feed::stop_at_gate(Slice slice) {
  const std::optional<UntilGate::Stop> stop = gate_.find_stop(slice);
  if (!stop) return slice;
  const std::span<const RecordView> records = slice.records();
  Position before = slice.position();
  before.offset = records[stop->records_before].offset();
  pause(before, stop->until);
  withheld_records_ += records.size() - stop->records_before;
  if (stop->records_before == 0) return detail::Access::news(Slice::Kind::kProgress, before);
  return detail::Access::records(records.first(stop->records_before), before,
                                 std::make_shared<const Slice>(std::move(slice)));
}

void Feed::pause(const Position& position, io::Deadline until) {
  forget_pause(position.partition);
  pauses_[position.partition] = {position, until};
  resumes_.emplace(until, position.partition);
  if (reader_) replay_of(*reader_).suspend(position.partition);
}

void Feed::forget_pause(std::uint32_t partition) {
  if (const auto paused = pauses_.extract(partition)) {
    resumes_.erase({paused.mapped().until, partition});
  }
}

bool Feed::will_resume(std::uint32_t partition) const {
  const auto paused = pauses_.find(partition);
  return paused != pauses_.end() && paused->second.until != io::kNever;
}

void Feed::resume_what_is_due() {
  while (!resumes_.empty() && std::chrono::steady_clock::now() >= next_resume()) {
    const std::uint32_t partition = resumes_.begin()->second;
    replay_of(*reader_).resume_at(pauses_.at(partition).position);
    forget_pause(partition);
  }
}

ReaderStats Feed::stats() const noexcept {
  ReaderStats total = tally_.stats(reader_);
  total.records_matched -= withheld_records_;
  return total;
}

}  // namespace sluice::engine
