#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "ingest/block_pool.h"
#include "ingest/record_appender.h"

namespace sluice::cli {

// Takes long stretches of good JSON Lines a block at a time, on every CPU. Each block is parsed as
// if all before it were good. At a line that is not, the rest goes back to the splitter, so this
// changes nothing but the speed.
class BlockPipeline {
 public:
  // Borrows all four.
  BlockPipeline(const Stream& stream, BatchWriter& writer, const IngestOptions& options,
                RecordAppender& appender);

  void begin_input() { retry_at_byte_ = 0; }
  // Whether run() is worth a try, for an input that is at the start of a line.
  bool suits(const InputBuffer& input) const {
    return input.data().size() >= kWorthStartingBytes && input.consumed_bytes() >= retry_at_byte_ &&
           aimed_batch_bytes_ >= kWorthStartingBytes && appender_.takes_blocks();
  }
  // If so, the input's source must fail rather than wait for more.
  bool is_reading() const { return is_reading_; }

  // Goes on until a line is not plain, or the input ends or pauses. Tells `on_taken` of each block
  // that the appender has got.
  [[nodiscard]] Outcome<> run(InputBuffer& input,
                              const std::function<void(const Block::Taken&)>& on_taken);

 private:
  static constexpr std::size_t kWorthStartingBytes = std::size_t{128} << 10;

  // Null if there is no whole line.
  std::unique_ptr<Block> read_block(InputBuffer& input, bool is_first);
  void learn_from(const Block::Taken& taken);
  void add_tokens(Block& block);
  void give_back(InputBuffer& input, std::string_view untaken_text);

  const Stream& stream_;
  BatchWriter& writer_;
  const IngestOptions& options_;
  RecordAppender& appender_;
  const std::size_t max_batch_bytes_;
  const std::size_t aimed_batch_bytes_;
  const std::size_t max_blocks_;

  double text_per_batch_byte_ = 0.75;
  bool is_reading_ = false;
  std::uint64_t retry_at_byte_ = 0;
  std::uint64_t backoff_bytes_ = 0;
  // As they will be after the blocks that have been read.
  std::uint64_t position_ = 0;
  std::uint64_t token_ = 0;

  std::vector<std::unique_ptr<Block>> spare_blocks_;
  std::optional<BlockPool> pool_;  // From the first run.
};

}  // namespace sluice::cli
