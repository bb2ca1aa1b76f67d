#include "engine/write/encoder_pool.h"

#include <utility>

#include "engine/base/errors.h"

namespace sluice::engine {
namespace {

// Enough for ids that mostly follow each other. With more, the worker encodes the part again.
constexpr std::size_t kRoomForIdsBytes = 4096;

}  // namespace

EncodedParts EncoderPool::encode(const BatchData& batch, const Routes& routes, Codec codec,
                                 std::size_t min_bytes) noexcept {
  EncodedParts encoded;
  // The index of a mix of own times and append times needs the append time.
  if (batch.dated_count() != 0 && batch.dated_count() != batch.size()) return encoded;
  std::ignore = without_exceptions([&]() -> Result<> {
    std::unique_ptr<RunEncoder> encoder;
    for (std::size_t part = 0; part < routes.parts.size(); ++part) {
      if (routes.parts[part].size_bytes < min_bytes) continue;
      if (!encoder) encoder = borrow_encoder();
      encoded.resize(routes.parts.size());
      encoded[part] = SLUICE_TRY(encode_part(*encoder, batch, routes, part, codec));
    }
    const std::scoped_lock lock(mutex_);
    if (encoder) idle_encoders_.push_back(std::move(encoder));
    return {};
  });
  return encoded;
}

Result<std::unique_ptr<EncodedPart>> EncoderPool::encode_part(RunEncoder& encoder,
                                                              const BatchData& batch,
                                                              const Routes& routes,
                                                              std::size_t part, Codec codec) {
  const auto began = std::chrono::steady_clock::now();
  RecordTally tally;
  encoder.clear();
  encoder.expect(batch.most_tags(), batch.tagged_fields());
  std::uint32_t offset_delta = 0;
  routes.for_each_record(part, [&](std::uint32_t record) {
    encoder.add(batch.stored(record), offset_delta++, batch.first_tag(record));
    tally.add(batch, record);
  });
  // In whole blocks for any file, since the partition's may not be open yet.
  const std::size_t size_bytes =
      io::align_up(encoder.lay_out(codec, kRoomForIdsBytes), io::kMaxAlignmentBytes);
  std::unique_lock lock(mutex_);
  auto buffer = SLUICE_TRY(buffers_.acquire(size_bytes));
  lock.unlock();
  RunDraft draft = encoder.draft(buffer->data(), 0);
  if (batch.dated_count() == 0) draft.leave_times_open();
  return std::make_unique<EncodedPart>(EncodedPart{std::move(buffer), std::move(draft), tally,
                                                   std::chrono::steady_clock::now() - began});
}

std::unique_ptr<RunEncoder> EncoderPool::borrow_encoder() {
  const std::scoped_lock lock(mutex_);
  if (idle_encoders_.empty()) return std::make_unique<RunEncoder>();
  std::unique_ptr<RunEncoder> encoder = std::move(idle_encoders_.back());
  idle_encoders_.pop_back();
  return encoder;
}

void EncoderPool::release_idle_memory() {
  const std::scoped_lock lock(mutex_);
  buffers_.shrink_to(0);
  idle_encoders_.clear();
}

}  // namespace sluice::engine
