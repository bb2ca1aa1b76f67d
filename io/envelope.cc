#include "io/envelope.h"

#include <algorithm>

#include "io/checksum.h"
#include "io/support/bytes.h"

namespace sluice::io {
namespace {

constexpr std::uint32_t kKnownFeatures = 0;

struct Envelope {
  std::uint64_t checksum;  // Of the rest of this and the payload.
  std::uint64_t magic;
  std::uint32_t version;
  std::uint32_t required_features;
  std::uint64_t payload_bytes;
};
static_assert(sizeof(Envelope) == kEnvelopeBytes);

}  // namespace

std::string wrap(EnvelopeKind kind, std::string_view payload) {
  std::string bytes(bytes_of(Envelope{.magic = load<std::uint64_t>(&kind.magic.front()),
                                      .version = kind.version,
                                      .payload_bytes = payload.size()}));
  bytes += payload;
  seal(bytes.data(), bytes.size(), 0);
  return bytes;
}

std::expected<std::string_view, EnvelopeFault> unwrap(EnvelopeKind kind, std::string_view bytes) {
  ByteReader reader(bytes);
  const auto envelope = reader.take<Envelope>();
  const std::string_view payload = reader.take_bytes(envelope.payload_bytes);
  if (!reader.ok() || bytes_of(envelope.magic) != kind.magic ||
      !is_sealed(bytes.substr(0, sizeof envelope + payload.size()), 0)) {
    return std::unexpected(EnvelopeFault::kDamaged);
  }
  if (envelope.version > kind.version || (envelope.required_features & ~kKnownFeatures) != 0) {
    return std::unexpected(EnvelopeFault::kTooNew);
  }
  return payload;
}

std::string wrap_twice(EnvelopeKind kind, std::string_view payload, std::size_t copy_bytes) {
  std::string copy = wrap(kind, payload);
  copy.resize(copy_bytes);
  return copy + copy;
}

std::expected<Unwrapped, EnvelopeFault> unwrap_either(EnvelopeKind kind, std::string_view bytes,
                                                      std::size_t copy_bytes) {
  const std::string_view second = bytes.substr(std::min(copy_bytes, bytes.size()), copy_bytes);
  auto payload = unwrap(kind, bytes);
  if (!payload && payload.error() == EnvelopeFault::kDamaged) payload = unwrap(kind, second);
  if (!payload) return std::unexpected(payload.error());
  return Unwrapped{*payload, bytes.substr(0, copy_bytes) == second};
}

}  // namespace sluice::io
