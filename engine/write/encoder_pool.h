#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/format/run_encoder.h"
#include "engine/write/batch_data.h"
#include "engine/write/routes.h"
#include "engine/write/write_budget.h"
#include "io/buffer_pool.h"

namespace sluice::engine {

// What is counted of the records that are stored.
struct RecordTally {
  void add(const BatchData& batch, std::uint32_t record) {
    body_bytes += batch.body_bytes(record);
    untagged_records += batch.first_tag(record) == filter::TagHash{} ? 1 : 0;
  }

  std::uint64_t body_bytes = 0;
  std::uint64_t untagged_records = 0;
};

// One part of a batch as a run of its own, which its worker has only to stamp and write.
struct EncodedPart {
  std::shared_ptr<io::Buffer> buffer;
  RunDraft draft;  // At the start of the buffer.
  RecordTally tally;
  std::chrono::nanoseconds encode_time{};
  // For what the buffer takes beyond the records, until it is written.
  std::unique_ptr<WriteBudget::Surcharge> surcharge;
};

// By part, with null for those that are left to their workers. Empty if all are.
using EncodedParts = std::vector<std::unique_ptr<EncodedPart>>;

// Lets a host's thread encode a large batch, while the records are still in its CPU's cache.
// Threads: any but a worker.
class EncoderPool {
 public:
  explicit EncoderPool(std::size_t max_idle_bytes) : buffers_(max_idle_bytes) {}

  // Encodes the parts of `min_bytes` or more, as far as memory allows.
  EncodedParts encode(const BatchData& batch, const Routes& routes, Codec codec,
                      std::size_t min_bytes) noexcept;

  void release_idle_memory();

 private:
  Result<std::unique_ptr<EncodedPart>> encode_part(RunEncoder& encoder, const BatchData& batch,
                                                   const Routes& routes, std::size_t part,
                                                   Codec codec);
  std::unique_ptr<RunEncoder> borrow_encoder();

  std::mutex mutex_;
  io::BufferPool buffers_;
  std::vector<std::unique_ptr<RunEncoder>> idle_encoders_;
};

}  // namespace sluice::engine
