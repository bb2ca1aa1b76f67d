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

  const RecordAppender& appender() const noexcept { return appender_; }
  const FieldExtractor& extractor() const noexcept { return extractor_; }

 private:
  // What has been seen of the current input.
  struct Seen {
    std::uint64_t valid_records = 0;
    std::string foreign_reason;
    std::optional<WrappedArray> wrapped;  // In its first record.
  };

  Outcome<> ingest(const InputFile& input);
  Outcome<> take_pieces(Splitter& splitter, const FileSource& source, const InputFile& input);
  Outcome<> take_piece(const Piece& piece, const InputFile& input);
  Outcome<> take_record(const Piece& piece);
  void hint_at_wrapped_records(const InputFile& input);
  void show_progress(std::uint64_t input_bytes_read);

  const std::size_t max_record_bytes_;
  IngestOptions options_;
  JsonParser parser_;
  FieldExtractor extractor_;
  RecordAppender appender_;
  BlockPipeline blocks_;
  Progress progress_;
  Seen seen_;
  bool hinted_ = false;
  std::optional<std::uint64_t> total_bytes_;
  std::uint64_t finished_bytes_ = 0;
};

}  // namespace sluice::cli
