#include "io/checksum.h"

#include <xxhash.h>
#ifdef SLUICE_XXHASH_DISPATCHES
#include <xxh_x86dispatch.h>
#endif

#include "io/support/bytes.h"

namespace sluice::io {
namespace {

// xxHash sets up its dispatch at the first call, with no lock: make that call before any thread.
[[maybe_unused]] const std::uint64_t dispatch_is_set_up = checksum({}, 0);

}  // namespace

std::uint64_t checksum(std::string_view bytes, std::uint64_t seed) noexcept {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::uint64_t seal(char* structure, std::size_t size_bytes, std::uint64_t seed) noexcept {
  const std::uint64_t sum =
      checksum(std::string_view(structure, size_bytes).substr(sizeof sum), seed);
  store(structure, sum);
  return sum;
}

bool is_sealed(std::string_view structure, std::uint64_t seed) noexcept {
  return structure.size() >= sizeof(std::uint64_t) &&
         checksums_match(load<std::uint64_t>(&structure.front()),
                         checksum(structure.substr(sizeof(std::uint64_t)), seed));
}

}  // namespace sluice::io
