#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tests/support/dice.h"
#include "tests/support/edited_log.h"

namespace sluice::test {

// What the edits came to, to show that they reach what they are meant to.
struct EditCounts {
  std::uint64_t conditions_met = 0;
  std::uint64_t conflicts = 0;
  std::uint64_t truncations = 0;
  std::uint64_t refused_truncations = 0;
  std::uint64_t starts = 0;
  std::uint64_t records_erased = 0;
  std::uint64_t ordered_reads = 0;
  std::uint64_t rewinds = 0;
  std::uint64_t backups = 0;
  std::uint64_t restores = 0;
  std::uint64_t repeats = 0;
};

// Makes random conditional appends, truncations, erasures, trims, rewrites, backups and ordered
// reads on a stream with `sync` durability, and throws at the first that differs from a model. As a
// host would, it repeats a change that has failed before it does anything else.
class Editor {
 public:
  // A batch has up to `max_records`.
  Editor(Dice& dice, const StreamConfig& config, std::uint64_t max_records,
         std::filesystem::path backup, EditCounts& counts);

  // Its follower reads from `followed`.
  void attach(const Stream& writer, const Stream& followed);
  void detach();

  const Stream& stream() const { return *stream_; }

  // Fails only where the engine does.
  Result<> act();
  bool is_in_doubt() const { return doubt_.has_value(); }

  // Reads all of the stream. What a writer has `recovered` to is where it goes on from.
  void check(const Stream& stream, bool recovered);
  void check_copy(const Stream& stream);
  void check_backup(const Engine& engine, const std::filesystem::path& restored);

 private:
  // A change that may or may not have been made.
  struct Doubt {
    std::uint32_t partition = 0;
    std::vector<EditedLog> outcomes;  // Besides no change.
    std::set<std::uint64_t> going;    // Offsets that may each have gone.
    std::function<Result<>()> settle;
  };

  struct Question {
    Filter filter;
    RecordTest matches;
  };

  // A batch, with the model after it, or the conflict that it must meet.
  struct Planned {
    Batch batch;
    std::optional<Conflict> conflict;
    EditedLog after;
  };

  std::string any_key() { return "key " + std::to_string(dice_.below(key_count_)); }
  Question any_question();
  Planned plan_batch(std::uint32_t partition, const EditedLog& before, bool is_named);

  Result<> append(std::uint32_t partition);
  Result<> check_mark(const Producer& producer, std::uint32_t partition) const;
  // Leaves a Doubt until `call` has succeeded.
  Result<> change(std::uint32_t partition, EditedLog after, std::function<Result<>()> call);
  Result<> settle();
  Result<> truncate(std::uint32_t partition, std::uint64_t from_offset);
  Result<> trim(std::uint32_t partition);
  Result<> erase(std::uint32_t partition);
  Result<> back_up();
  Result<> read_ordered();
  Result<> look_up(std::uint32_t partition);
  Result<> follow(std::uint64_t max_slices);

  Dice& dice_;
  const bool is_compacted_;
  const std::uint64_t max_records_;
  const std::uint64_t key_count_;
  const std::filesystem::path backup_;
  EditCounts& counts_;

  std::vector<EditedLog> logs_;
  std::optional<Doubt> doubt_;
  std::uint64_t records_made_ = 0;
  // What the backup may hold. Unless one has succeeded, it may be none.
  std::vector<std::vector<EditedLog>> backups_;
  bool has_backup_ = false;

  std::optional<Stream> stream_;
  std::optional<Reader> follower_;
  std::map<std::uint32_t, Position> positions_;
  std::vector<std::map<std::uint64_t, std::string>> seen_;  // Bodies, by partition and offset.
};

}  // namespace sluice::test
