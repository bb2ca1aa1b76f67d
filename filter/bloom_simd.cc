// Highway compiles this file once for each instruction set, by including it again.
#include <algorithm>
#include <utility>

#include "filter/bloom_kernels.h"

// A block is a fixed 256 bits, so CPUs with vectors of unknown length use their NEON.
// SSSE3 has no 32-bit multiply for the salts, so such CPUs use the scalar kernel.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "filter/bloom_simd.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.

#include <hwy/highway.h>

#if HWY_TARGET & (HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON)
HWY_BEFORE_NAMESPACE();
namespace sluice::filter::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A whole block where vectors have 256 bits, else half of one.
using BlockLanes = hn::CappedTag<std::uint32_t, 8>;
using BlockVector = hn::Vec<BlockLanes>;
constexpr std::size_t kBlockLanes = hn::MaxLanes(BlockLanes());
constexpr bool kWholeBlock = kBlockLanes == 8;

// Filters are tested a group at a time. They are located a tile at a time beforehand, so that no
// block's load waits for the arithmetic that gives its address.
constexpr std::size_t kGroupFilters = 16;
constexpr std::size_t kTileFilters = 256;

HWY_INLINE BlockVector bits_of(TagHash hash, std::size_t first_word) {
  const BlockLanes d;
  const auto products = hn::Mul(hn::Set(d, lower_half(hash)), hn::LoadU(d, &kSalts[first_word]));
  return hn::Shl(hn::Set(d, 1), hn::ShiftRight<kBitNumberShift>(products));
}

void insert_simd(std::span<Block> filter, std::span<const TagHash> hashes) noexcept {
  const BlockLanes d;
  for (const TagHash hash : hashes) {
    Block& block = filter[block_index(hash, filter.size())];
    for (std::size_t word = 0; word < kSalts.size(); word += kBlockLanes) {
      std::uint32_t* words = &block.words[word];
      hn::StoreU(hn::Or(hn::LoadU(d, words), bits_of(hash, word)), d, words);
    }
  }
}

// The blocks to test in a tile of filters. An empty filter borrows block 0, and is not `present`.
struct Tile {
  alignas(64) std::array<std::uint32_t, kTileFilters> block;
  alignas(64) std::array<std::uint8_t, kTileFilters> present;
};

HWY_INLINE void locate(const std::uint32_t* bounds, std::size_t filter_count, TagHash hash,
                       Tile& tile) {
  const hn::CappedTag<std::uint32_t, kGroupFilters> d;
  const hn::RepartitionToWide<decltype(d)> wide;
  const hn::RebindToSigned<decltype(d)> signed_lanes;
  const hn::Rebind<std::uint8_t, decltype(d)> bytes;
  const auto fraction = hn::Set(d, upper_half(hash));
  for (std::size_t i = 0; i < filter_count; i += hn::Lanes(d)) {
    const auto first = hn::LoadU(d, bounds + i);
    const auto count = hn::Sub(hn::LoadU(d, bounds + i + 1), first);
    // block_index() in every lane; the widening multiply takes only the even ones.
    const auto odd_count = hn::BitCast(d, hn::ShiftRight<32>(hn::BitCast(wide, count)));
    const auto even = hn::BitCast(d, hn::ShiftRight<32>(hn::MulEven(count, fraction)));
    const auto odd = hn::BitCast(d, hn::MulEven(odd_count, fraction));
    const auto block = hn::Add(first, hn::OddEven(odd, even));
    hn::Store(hn::IfThenZeroElse(hn::Eq(count, hn::Zero(d)), block), d, &tile.block[i]);
    const auto present = hn::BitCast(signed_lanes, hn::Min(count, hn::Set(d, 1)));
    hn::StoreU(hn::DemoteTo(bytes, present), bytes, &tile.present[i]);
  }
}

// In each 128 bits, `a` and then `b` at half their width. Saturation keeps what is not zero from
// becoming zero. Highway leaves the order open, but x86 and NEON both give this one.
template <typename Vector>
HWY_INLINE Vector narrow(Vector a, Vector b) {
  const hn::DFromV<Vector> d;
  const hn::Repartition<std::int32_t, decltype(d)> from;
  const hn::Repartition<std::int16_t, decltype(d)> to;
  return hn::BitCast(d, hn::ReorderDemote2To(to, hn::BitCast(from, a), hn::BitCast(from, b)));
}

// The wanted bits that kCount blocks lack, narrowed into one vector: one instruction for each
// block, where testing each for zero would take four.
template <std::size_t kCount>
HWY_INLINE BlockVector missing_bits(const Block* blocks, const std::uint32_t* indexes,
                                    BlockVector wanted_low, BlockVector wanted_high) {
  if constexpr (kCount == 1) {
    const BlockLanes d;
    const std::uint32_t* words = blocks[*indexes].words.data();
    const auto low = hn::AndNot(hn::LoadU(d, words), wanted_low);
    if constexpr (kWholeBlock) return low;
    return hn::Or(low, hn::AndNot(hn::LoadU(d, words + kBlockLanes), wanted_high));
  } else {
    constexpr std::size_t kHalf = kCount / 2;
    return narrow(missing_bits<kHalf>(blocks, indexes, wanted_low, wanted_high),
                  missing_bits<kHalf>(blocks, indexes + kHalf, wanted_low, wanted_high));
  }
}

// Eight lanes, each 1 if its block has every wanted bit and else 0.
template <typename Vector>
HWY_INLINE auto verdicts(Vector missing) {
  const hn::Full128<std::int16_t> d;
  const auto complete = [d](auto lanes) HWY_ATTR {
    return hn::IfThenElseZero(hn::Eq(hn::BitCast(d, lanes), hn::Zero(d)), hn::Set(d, 1));
  };
  if constexpr (kWholeBlock) {
    const hn::Half<hn::DFromV<Vector>> half;
    return complete(hn::Or(hn::LowerHalf(half, missing), hn::UpperHalf(half, missing)));
  } else {
    return complete(missing);
  }
}

void probe_simd(FilterSet filters, TagHash hash, std::span<std::uint8_t> maybe) noexcept {
  if (filters.blocks.empty() || maybe.size() < kGroupFilters) {
    scalar_kernels().probe(filters, hash, maybe);
    return;
  }
  const hn::Full64<std::uint8_t> bytes;
  const BlockVector wanted_low = bits_of(hash, 0);
  const BlockVector wanted_high = bits_of(hash, kSalts.size() - kBlockLanes);
  Tile tile;
  for (std::size_t start = 0; start < maybe.size();) {
    // A last, partial group steps back over filters that are already done.
    start = std::min(start, maybe.size() - kGroupFilters);
    const std::size_t count =
        std::min(kTileFilters, (maybe.size() - start) / kGroupFilters * kGroupFilters);
    locate(&filters.bounds[start], count, hash, tile);
    for (std::size_t i = 0; i < count; i += 8) {
      const auto missing =
          missing_bits<8>(filters.blocks.data(), &tile.block[i], wanted_low, wanted_high);
      const auto found = hn::DemoteTo(bytes, verdicts(missing));
      hn::StoreU(hn::And(found, hn::LoadU(bytes, &tile.present[i])), bytes, &maybe[start + i]);
    }
    start += count;
  }
}

BloomKernels kernels() noexcept { return {hwy::TargetName(HWY_TARGET), insert_simd, probe_simd}; }

}  // namespace
}  // namespace sluice::filter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace sluice::filter {
namespace {

struct SupportedKernels {
  std::array<BloomKernels, 4> kernels;
  std::size_t count = 0;
};

// Not hwy::SupportedTargets: that would load libhwy, which spends 4 ms of every process's start on
// measuring a timer.
std::int64_t supported_targets() noexcept {
#if HWY_ARCH_X86
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse4.2")) return 0;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
      !__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("fma")) {
    return HWY_SSE4;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return HWY_SSE4 | HWY_AVX2 | (has_avx512 ? HWY_AVX3 : 0);
#else
  return HWY_ENABLED_BASELINE;
#endif
}

SupportedKernels find_supported_kernels() noexcept {
  // HWY_CHOOSE gives null for a target that was not compiled.
  const std::array<std::pair<std::int64_t, BloomKernels (*)()>, 4> targets = {{
      {HWY_AVX3, HWY_CHOOSE_AVX3(kernels)},
      {HWY_AVX2, HWY_CHOOSE_AVX2(kernels)},
      {HWY_SSE4, HWY_CHOOSE_SSE4(kernels)},
      {HWY_NEON, HWY_CHOOSE_NEON(kernels)},
  }};
  SupportedKernels supported;
  for (const auto& [target, get_kernels] : targets) {
    if (get_kernels && (supported_targets() & target) != 0)
      supported.kernels[supported.count++] = get_kernels();
  }
  return supported;
}

}  // namespace

std::span<const BloomKernels> simd_kernels() noexcept {
  static const SupportedKernels supported = find_supported_kernels();
  return std::span(supported.kernels).first(supported.count);
}

}  // namespace sluice::filter
#endif
