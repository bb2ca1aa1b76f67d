#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "common/outcome.h"
#include "ingest/confirmations.h"
#include "sluice/batch.h"
#include "sluice/producer.h"
#include "sluice/stream.h"

namespace sluice::cli {

// Hands records to a producer in batches of the size that filters best, with many on their way.
class BatchWriter {
 public:
  BatchWriter(Producer producer, const StreamConfig& config, std::size_t tag_fields,
              AckOptions acks);

  // Has each batch stored only at the offset where the one before it ended, from this one on.
  void expect_offset(std::uint64_t offset) { next_offset_ = offset; }

  // Add to this, and call hand_over() once it is full().
  Batch& batch() noexcept { return batch_; }

  const Producer& producer() const noexcept { return producer_; }
  std::size_t batch_target_bytes() const noexcept { return batch_target_bytes_; }
  bool full() const noexcept { return batch_.size_bytes() >= batch_target_bytes_; }
  [[nodiscard]] Outcome<> hand_over();

  // Waits for the verdict on records that are too old to be stored. totals() leaves them out.
  [[nodiscard]] Result<Receipt> resend(Batch&& batch) { return producer_.append(std::move(batch)); }

  // Hands over the rest, waits for every confirm, and returns the first failure among them.
  [[nodiscard]] Outcome<> finish();

  Confirmations::Totals totals() const { return confirmations_.totals(); }

 private:
  Result<> append_at_next_offset();

  Confirmations confirmations_;  // Outlives the producer, whose callbacks use it.
  Producer producer_;
  Batch batch_;
  std::size_t batch_target_bytes_;
  std::optional<std::uint64_t> next_offset_;
};

}  // namespace sluice::cli
