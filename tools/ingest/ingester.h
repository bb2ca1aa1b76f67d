#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/console.h"
#include "common/outcome.h"
#include "ingest/batch_writer.h"
#include "ingest/input/field_extractor.h"
#include "ingest/input/file_source.h"
#include "ingest/input/input_format.h"
#include "ingest/input/splitter.h"
#include "ingest/look_ahead.h"
#include "ingest/prefix_check.h"
#include "ingest/rejects_file.h"
#include "ingest/spool.h"
#include "sluice/stream.h"

namespace sluice::cli {

struct IngestOptions {
  InputFormat format = InputFormat::kJson;
  Fields fields;
  std::optional<std::string> id_field;
  bool envelope = false;
  bool tombstones = false;  // Every record is one.
  // Given for a named producer whose publishing ids are positions in the input.
  std::optional<PrefixCheck> prefix_check;
  std::uint32_t first_turn = 0;  // With it: PrefixCheck::first_turn.
  // Whether a stop during the last input is a good ending.
  bool stop_ends_last_input = false;
  // Without one, the first bad record is a failure.
  RejectsFile* rejects = nullptr;
  // Called before any record is handed over, and not at all if none is.
  std::function<Outcome<>()> before_first_record;
};

// Takes the records of one append from its inputs to its BatchWriter.
class Ingester {
 public:
  // Borrows `stream` and `writer`.
  Ingester(const Stream& stream, BatchWriter& writer, IngestOptions options);

  // Leaves the last batch in the writer, on failure too.
  [[nodiscard]] Outcome<> run(std::span<const InputFile> inputs);

  std::uint64_t rejected() const noexcept { return rejected_; }
  // Duplicates that never reached the writer.
  std::uint64_t skipped() const noexcept { return skipped_; }
  const FieldExtractor& extractor() const noexcept { return extractor_; }

 private:
  Outcome<> ingest(const InputFile& input);
  Outcome<> take_pieces(Splitter& splitter, const FileSource& source);
  Outcome<> take_record(const Piece& piece, const Attributes& attributes);
  void check_key(const Attributes& attributes);
  void check_id(const Attributes& attributes);
  Outcome<> take_stored_or_lagging(const Piece& piece, const Attributes& attributes);
  Outcome<> release(const Spool::Entry& entry);
  Outcome<> announce_first_record();
  Outcome<> reject(const Piece& piece);
  Outcome<> pause();
  void show_progress(std::uint64_t input_bytes_read);
  Record make_record(std::string_view body, const Attributes& attributes, std::uint64_t position,
                     std::uint64_t token) const;

  const Stream& stream_;
  const StreamConfig config_;
  BatchWriter& writer_;
  IngestOptions options_;
  std::uint64_t id_token_;
  JsonParser parser_;
  FieldExtractor extractor_;
  LookAhead look_ahead_;
  Spool lagging_;
  Batch trial_batch_;
  Progress progress_;
  std::vector<std::string> faults_;  // Of the current record.
  const InputFile* input_ = nullptr;
  std::optional<std::uint64_t> total_bytes_;
  std::uint64_t finished_bytes_ = 0;
  std::uint64_t position_ = 0;  // Of the current record among all, good or bad, from 1.
  std::optional<std::uint64_t> last_id_;
  std::uint64_t rejected_ = 0;
  std::uint64_t last_rejected_position_ = 0;
  std::uint64_t skipped_ = 0;
};

}  // namespace sluice::cli
