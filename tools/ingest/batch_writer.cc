#include "ingest/batch_writer.h"

#include <algorithm>

#include "common/batch_size.h"

namespace sluice::cli {
namespace {

constexpr std::size_t kMaxBatchTargetBytes = std::size_t{16} << 20;

// Records are grouped within a batch, and several tags make many more groups to fill.
std::size_t wanted_batch_bytes(std::uint32_t partitions, std::size_t tag_fields) {
  const std::size_t for_each = std::size_t{tag_fields > 1 ? 4U : 1U} << 20;
  return std::min(partitions * for_each, kMaxBatchTargetBytes);
}

}  // namespace

BatchWriter::BatchWriter(Producer producer, const StreamConfig& config, std::size_t tag_fields,
                         AckOptions acks)
    : confirmations_(acks),
      producer_(std::move(producer)),
      batch_target_bytes_(
          batch_bytes_for(config, wanted_batch_bytes(config.partitions, tag_fields))) {}

Outcome<> BatchWriter::hand_over() {
  if (batch_.empty()) return {};
  confirmations_.wait_for_room();
  const Result<> accepted =
      next_offset_ ? append_at_next_offset()
                   : producer_.append(std::move(batch_), [this](Result<Receipt> receipt) {
                       confirmations_.record(std::move(receipt));
                     });
  if (accepted) return {};
  batch_ = Batch();
  return std::unexpected(accepted.error());
}

// One at a time: after a conflict, the offset that the next batch expects may happen to be right.
Result<> BatchWriter::append_at_next_offset() {
  SLUICE_TRY(batch_.expect_next_offset(*next_offset_));
  Receipt receipt = SLUICE_TRY(producer_.append(std::move(batch_)));
  *next_offset_ += receipt.stored();
  confirmations_.record(std::move(receipt));
  return {};
}

Outcome<> BatchWriter::finish() {
  Outcome<> handed_over = hand_over();
  SLUICE_TRY(producer_.wait());
  // A failed confirm comes first: it is the cause of any later refusal.
  SLUICE_TRY(confirmations_.finish());
  return handed_over;
}

}  // namespace sluice::cli
