#include "ingest/batch_writer.h"

#include <algorithm>

#include "common/batch_size.h"

namespace sluice::cli {
namespace {

constexpr std::size_t kBatchBytesPerPartition = std::size_t{1} << 20;
constexpr std::size_t kMaxBatchTargetBytes = std::size_t{16} << 20;

}  // namespace

BatchWriter::BatchWriter(Producer producer, const StreamConfig& config, AckOptions acks)
    : confirmations_(acks),
      producer_(std::move(producer)),
      batch_target_bytes_(batch_bytes_for(
          config, std::min(config.partitions * kBatchBytesPerPartition, kMaxBatchTargetBytes))) {}

Outcome<> BatchWriter::hand_over() {
  if (batch_.empty()) return {};
  confirmations_.wait_for_room();
  const Result<> accepted = producer_.append(std::move(batch_), [this](Result<Receipt> receipt) {
    confirmations_.record(std::move(receipt));
  });
  if (accepted) return {};
  batch_ = Batch();
  return std::unexpected(accepted.error());
}

Outcome<> BatchWriter::finish() {
  Outcome<> handed_over = hand_over();
  SLUICE_TRY(producer_.wait());
  // A failed confirm comes first: it is the cause of any later refusal.
  SLUICE_TRY(confirmations_.finish());
  return handed_over;
}

}  // namespace sluice::cli
