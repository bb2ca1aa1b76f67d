// The wrapper that opens every stored file, and is the same in every version of the format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <expected>
#include <string>
#include <string_view>

namespace sluice::io {

inline constexpr std::size_t kEnvelopeBytes = 32;

enum class EnvelopeFault {
  kDamaged,
  kTooNew,  // Intact, but of a later version or with a required feature that is unknown here.
};

// What an envelope holds.
struct EnvelopeKind {
  std::string_view magic;  // 8 bytes.
  // The version of the format that last changed this kind. It is written, and later ones refused.
  std::uint32_t version = 1;
};

std::string wrap(EnvelopeKind kind, std::string_view payload);

// Returns the payload. `bytes` may go on past it.
std::expected<std::string_view, EnvelopeFault> unwrap(EnvelopeKind kind, std::string_view bytes);

// Two copies, each padded with zeros to `copy_bytes`, so that damage to one costs nothing.
std::string wrap_twice(EnvelopeKind kind, std::string_view payload, std::size_t copy_bytes);

struct Unwrapped {
  std::string_view payload;
  bool both_intact = false;
};

std::expected<Unwrapped, EnvelopeFault> unwrap_either(EnvelopeKind kind, std::string_view bytes,
                                                      std::size_t copy_bytes);

}  // namespace sluice::io
