#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "common/console.h"
#include "common/outcome.h"
#include "ingest/batch_writer.h"
#include "ingest/block_pipeline.h"
#include "ingest/ingest_options.h"
#include "ingest/input/field_extractor.h"
#include "ingest/input/file_source.h"
#include "ingest/input/splitter.h"
#include "ingest/interpreter.h"
#include "ingest/record_appender.h"
#include "sluice/stream.h"

namespace sluice::cli {

// Reads the inputs of one append, and gives their records to a RecordAppender.
class Ingester {
 public:
  // Borrows `stream` and `writer`.
  Ingester(const Stream& stream, BatchWriter& writer, IngestOptions options);

  // Leaves the last batch in the writer, on failure too.
  [[nodiscard]] Outcome<> run(std::span<const InputFile> inputs);
  // Likewise for one input that `open` gives, in place of run().
  using OpenSource =
      std::function<Outcome<std::unique_ptr<InputSource>>(InputSource::PauseHandler)>;
  [[nodiscard]] Outcome<> run_one(const InputFile& input, const OpenSource& open);

  void set_partial_line(PartialLine partial_line) { options_.partial_line = partial_line; }
  enum class Mismatch {
    kNone,
    kMayBeACopy,  // It ends early, or in half a line. IngestOptions::checks_for_a_copy would tell.
    kOtherInput,
  };
  // Whether it failed because the input is not the one that its producer has stored.
  Mismatch mismatch() const;

  const RecordAppender& appender() const noexcept { return appender_; }
  const FieldExtractor& extractor() const noexcept { return interpreter_.extractor(); }

 private:
  // What has been seen of the current input.
  struct Seen {
    std::uint64_t valid_records = 0;
    bool ends_in_partial_line = false;
    std::string foreign_reason;
    std::optional<WrappedArray> wrapped;  // In its first record.
  };

  Outcome<> ingest(const InputFile& input, const OpenSource& open);
  Outcome<> take_pieces(Splitter& splitter, const InputSource& source, const InputFile& input);
  Outcome<> take_piece(const Piece& piece, const InputFile& input);
  Outcome<> take_record(const Piece& piece, const InputFile& input);
  void hint_at_wrapped_records(const InputFile& input);
  void show_progress(std::uint64_t input_bytes_read);

  IngestOptions options_;
  Interpreter interpreter_;
  RecordAppender appender_;
  BlockPipeline blocks_;
  Progress progress_;
  Seen seen_;
  bool hinted_ = false;
  std::optional<std::uint64_t> total_bytes_;
  std::uint64_t finished_bytes_ = 0;
};

}  // namespace sluice::cli
