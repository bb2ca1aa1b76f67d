#include "engine/format/codec.h"

#include <lz4.h>
#include <zstd.h>

#include <new>
#include <utility>

namespace sluice::engine {
namespace {

// Compression runs on the worker, and on 16 KiB higher levels gain little.
constexpr int kZstdLevel = 1;

}  // namespace

Codec codec_for(Compression compression) {
  if (compression == Compression::kNone) return Codec::kNone;
  return compression == Compression::kLz4 ? Codec::kLz4 : Codec::kZstd;
}

std::optional<std::size_t> Codecs::compress(Codec codec, std::string_view plain,
                                            std::span<char> into) {
  if (codec == Codec::kLz4) {
    const int size_bytes = LZ4_compress_default(
        plain.data(), into.data(), static_cast<int>(plain.size()), static_cast<int>(into.size()));
    return size_bytes > 0 ? std::optional<std::size_t>(size_bytes) : std::nullopt;
  }
  if (!zstd_compressor_) zstd_compressor_.reset(ZSTD_createCCtx());
  if (!zstd_compressor_) return std::nullopt;
  const std::size_t size_bytes = ZSTD_compressCCtx(zstd_compressor_.get(), into.data(), into.size(),
                                                   plain.data(), plain.size(), kZstdLevel);
  return ZSTD_isError(size_bytes) == 0 ? std::optional(size_bytes) : std::nullopt;
}

bool Codecs::decompress(Codec codec, std::string_view stored, std::span<char> into) {
  if (codec == Codec::kLz4) {
    return std::cmp_equal(
        LZ4_decompress_safe(stored.data(), into.data(), static_cast<int>(stored.size()),
                            static_cast<int>(into.size())),
        into.size());
  }
  if (!zstd_decompressor_) zstd_decompressor_.reset(ZSTD_createDCtx());
  if (!zstd_decompressor_) throw std::bad_alloc();  // False would be taken for damage.
  return ZSTD_decompressDCtx(zstd_decompressor_.get(), into.data(), into.size(), stored.data(),
                             stored.size()) == into.size();
}

void Codecs::Free::operator()(ZSTD_CCtx_s* context) const { ZSTD_freeCCtx(context); }
void Codecs::Free::operator()(ZSTD_DCtx_s* context) const { ZSTD_freeDCtx(context); }

}  // namespace sluice::engine
