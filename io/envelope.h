// The wrapper that opens every stored file, and is the same in every version of the format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <expected>
#include <string>
#include <string_view>

namespace sluice::io {

inline constexpr std::uint32_t kFormatVersion = 1;
inline constexpr std::size_t kEnvelopeBytes = 32;

enum class EnvelopeFault {
  kDamaged,
  kTooNew,  // Intact, but of a later version or with a required feature that is unknown here.
};

// `magic` is 8 bytes that say what the payload is.
std::string wrap(std::string_view magic, std::string_view payload);

// Returns the payload. `bytes` may go on past it.
std::expected<std::string_view, EnvelopeFault> unwrap(std::string_view magic,
                                                      std::string_view bytes);

// Two copies, each padded with zeros to `copy_bytes`, so that damage to one costs nothing.
std::string wrap_twice(std::string_view magic, std::string_view payload, std::size_t copy_bytes);

struct Unwrapped {
  std::string_view payload;
  bool both_intact = false;
};

std::expected<Unwrapped, EnvelopeFault> unwrap_either(std::string_view magic,
                                                      std::string_view bytes,
                                                      std::size_t copy_bytes);

}  // namespace sluice::io
