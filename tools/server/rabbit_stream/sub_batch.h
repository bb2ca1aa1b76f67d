#pragma once

#include <cstddef>
#include <expected>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "server/rabbit_stream/request.h"

struct ZSTD_DCtx_s;

namespace sluice::server::rabbit_stream {

// Opens sub-entry batches, in any of the protocol's codecs.
class SubBatchOpener {
 public:
  struct Opened {
    std::span<const std::string_view> messages;  // Valid until the next call.
    std::size_t size_bytes = 0;
  };

  explicit SubBatchOpener(std::size_t max_opened_bytes) : max_opened_bytes_(max_opened_bytes) {}

  // An error says what is wrong with the batch.
  std::expected<Opened, std::string_view> open(Entry::SubBatch batch, std::string_view bytes);

 private:
  std::optional<std::string_view> decompress(std::uint8_t codec, std::string_view bytes);

  std::size_t max_opened_bytes_;
  // Never filled ahead, so only the pages that a batch needs take memory.
  std::unique_ptr<char[]> buffer_;  // NOLINT(modernize-avoid-c-arrays)
  std::shared_ptr<ZSTD_DCtx_s> zstd_;
  std::vector<std::string_view> messages_;
};

}  // namespace sluice::server::rabbit_stream
