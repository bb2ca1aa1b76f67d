#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "ingest/input/input_buffer.h"
#include "ingest/input/plain_scanner.h"
#include "ingest/record_rules.h"
#include "sluice/producer.h"

namespace sluice::cli {

// Whole lines of JSON, and the batch that they become.
struct Block {
  // What has been made of the lines at its start.
  struct Taken {
    std::size_t text_bytes = 0;
    std::size_t batch_bytes = 0;
    std::uint64_t lines = 0;
    std::uint64_t records = 0;
    std::vector<std::uint64_t> records_without;  // For each of FieldExtractor::fields().
    std::optional<std::uint64_t> first_id;
    std::optional<std::uint64_t> last_id;
  };

  std::string_view text() const { return {storage.data(), text_bytes}; }
  bool is_all_taken() const { return taken.text_bytes == text_bytes; }

  std::vector<char> storage;  // With InputBuffer's padding.
  std::size_t text_bytes = 0;
  bool is_full_size = false;  // Otherwise the input ended or paused, and its batch may get more.
  // The id of the record before it, where that is known beforehand.
  std::optional<std::uint64_t> id_before;
  // Only with a PrefixCheck.
  std::uint64_t position_before = 0;
  std::vector<std::uint64_t> tokens;

  Batch batch;
  Taken taken;
};

// Turns a block into a batch that is ready to append. It stops at any line that is not plainly a
// good record, so that one place decides about those.
// Threads: one caller at a time, so each thread has its own.
class BlockParser {
 public:
  // Borrows the first three. It stops too once a batch has `max_batch_bytes`.
  BlockParser(const Stream& stream, const Producer& producer, const IngestOptions& options,
              std::size_t max_batch_bytes);

  void parse(Block& block);

 private:
  // Null if the text is not JSON.
  const Attributes* extract(std::string_view text);
  bool take_record(std::string_view text, Block& block);

  const Producer& producer_;
  const std::size_t max_record_bytes_;
  const std::size_t max_batch_bytes_;
  RecordRules rules_;
  JsonParser parser_;
  FieldExtractor extractor_;
  PlainScanner scanner_{extractor_.paths()};
  const bool checks_envelope_;
  int scans_left_ = 0;  // That may give up in a row, before the rest of the block is only parsed.
  std::vector<std::string> faults_;
};

}  // namespace sluice::cli
