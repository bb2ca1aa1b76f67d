#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "sluice/stream.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace sluice::engine {

// How a chunk's payload is stored: as it is, as one LZ4 block, or as one zstd frame.
enum class Codec : std::uint8_t { kNone = 0, kLz4 = 1, kZstd = 2 };

Codec codec_for(Compression compression);

// Saving less than an eighth is not worth the readers' copy.
constexpr std::size_t max_compressed_bytes(std::size_t plain_bytes) {
  return plain_bytes - plain_bytes / 8;
}

// Keeps the codecs' working memory from one chunk to the next.
class Codecs {
 public:
  // Returns the bytes written, or nothing if they would not fit in `into`.
  std::optional<std::size_t> compress(Codec codec, std::string_view plain, std::span<char> into);
  // False unless `stored` decodes to exactly as many bytes as `into` has.
  bool decompress(Codec codec, std::string_view stored, std::span<char> into);

 private:
  struct Free {
    void operator()(ZSTD_CCtx_s* context) const;
    void operator()(ZSTD_DCtx_s* context) const;
  };
  std::unique_ptr<ZSTD_CCtx_s, Free> zstd_compressor_;
  std::unique_ptr<ZSTD_DCtx_s, Free> zstd_decompressor_;
};

}  // namespace sluice::engine
