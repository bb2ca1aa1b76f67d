#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/outcome.h"
#include "ingest/batch_writer.h"
#include "ingest/block_parser.h"
#include "ingest/copy_check.h"
#include "ingest/ingest_options.h"
#include "ingest/input/field_extractor.h"
#include "ingest/input/splitter.h"
#include "ingest/interpreter.h"
#include "ingest/record_rules.h"
#include "ingest/spool.h"
#include "sluice/stream.h"

namespace sluice::cli {

// Decides the fate of each record, in the order of the input: it is appended, skipped as a
// duplicate, or rejected.
class RecordAppender {
 public:
  // Borrows all four. Good records are counted in `extractor`.
  RecordAppender(const Stream& stream, BatchWriter& writer, IngestOptions& options,
                 FieldExtractor& extractor);

  void begin_input(std::string_view name) { input_name_ = name; }

  // What is wrong with the next record. Add to it before take_record().
  std::vector<std::string>& faults() noexcept { return faults_; }
  [[nodiscard]] Outcome<> take_record(const Piece& piece, const Attributes& attributes);
  [[nodiscard]] Outcome<> take_bad_record(const Piece& piece);
  [[nodiscard]] Outcome<> take_bad_text(const Piece& piece);

  // Whether every good record from here on is simply appended, so that blocks can be taken.
  bool takes_blocks() const;
  std::optional<std::uint64_t> last_id() const noexcept { return last_id_; }
  bool may_follow(const Block& block) const {
    return !block.taken.first_id || block.taken.first_id > last_id_;
  }
  // The writer's batch is empty, and is swapped for the block's.
  [[nodiscard]] Outcome<> take_block(Block& block);

  // Deals with the records that wait for a verdict. Call it when an input ends, however it ends.
  [[nodiscard]] Outcome<> settle();
  // Passes on all that has been taken, since no more may come for a long time.
  [[nodiscard]] Outcome<> pause();

  // Fails if the input so far is shorter than what its producer has stored, and is no copy of that.
  [[nodiscard]] Outcome<> check_length();

  // Good and bad.
  std::uint64_t records() const noexcept { return position_; }
  std::uint64_t rejected() const noexcept { return rejected_; }
  // Duplicates that the writer has not counted.
  std::uint64_t skipped() const noexcept { return skipped_; }

 private:
  void check_id(const Attributes& attributes);
  bool add_to(Batch& batch, const Record& record, const Attributes& attributes);
  Outcome<> take_stored_or_lagging(const Piece& piece, const Attributes& attributes);
  Outcome<> take_resent(const Piece& piece, const Attributes& attributes);
  Outcome<> carry_out(const ResendCheck::Held& held);
  Outcome<> release(const Spool::Entry& entry);
  Outcome<> announce_first_record();
  Outcome<> hand_over();
  Outcome<> reject(const Piece& piece);
  Outcome<> set_aside(const Piece& piece, std::span<const std::string> reasons,
                      std::string_view advice);

  const Stream& stream_;
  BatchWriter& writer_;
  IngestOptions& options_;
  FieldExtractor& extractor_;
  RecordRules rules_;
  // For records that were held back. The caller's are busy with a later one.
  Interpreter held_interpreter_;
  Spool lagging_;
  Batch trial_batch_;
  CopyCheck copy_check_;
  std::vector<std::string> faults_;
  std::string_view input_name_;
  std::uint64_t position_ = 0;  // Of the current record among all, good or bad, from 1.
  std::optional<std::uint64_t> last_id_;
  bool bad_record_continues_ = false;
  bool bad_record_is_known_ = false;
  std::uint64_t rejected_ = 0;
  std::uint64_t skipped_ = 0;
};

}  // namespace sluice::cli
