#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/consume/read_tally.h"
#include "engine/consume/until_gate.h"
#include "sluice/stream.h"

namespace sluice::engine {

// What a consumer or a copy reads from: a Reader that can be opened anew over other partitions, and
// that can pause one partition at no cost to the rest. A record that is too new pauses its own.
class Feed {
 public:
  Feed(Stream source, ReaderOptions reading, const std::optional<std::string>& filter_label,
       UntilMoves moves);

  // What its readers apply, which leaves out an `until` that moves.
  const Filter& filter() const { return reading_.filter; }
  // For a caller that applies filter() itself.
  void leave_filter_to_caller() { reading_.filter = {}; }

  // Over the partitions that `positions` name. Pauses and statistics carry over.
  Result<> open(std::vector<Position> positions);
  void close();
  bool is_open() const { return reader_.has_value(); }

  // Only while it is open. As Reader's, but the wait also ends at next_resume().
  Result<Slice> next(io::Deadline deadline);
  Result<Slice> try_next();
  Result<int> descriptor() { return reader_->descriptor(); }
  const Reader& reader() const { return *reader_; }

  // Delivers nothing of the position's partition before `until`, and then goes on from there.
  void pause(const Position& position, io::Deadline until);
  // For a partition that the next open() leaves out.
  void forget_pause(std::uint32_t partition);
  // Whether it is paused, and not for good.
  bool will_resume(std::uint32_t partition) const;
  io::Deadline next_resume() const {
    return resumes_.empty() ? io::kNever : resumes_.begin()->first;
  }

  ReaderStats stats() const noexcept;
  Doubts doubts() const { return tally_.doubts(reader_); }

 private:
  struct Pause {
    Position position;
    io::Deadline until;
  };

  void resume_what_is_due();
  Slice stop_at_gate(Slice slice);

  const Stream source_;
  UntilGate gate_;
  ReaderOptions reading_;
  std::optional<Reader> reader_;
  std::map<std::uint32_t, Pause> pauses_;
  std::set<std::pair<io::Deadline, std::uint32_t>> resumes_;  // The same, soonest first.
  ReadTally tally_;
  std::uint64_t withheld_records_ = 0;  // That the readers matched, and the gate kept back.
};

}  // namespace sluice::engine
