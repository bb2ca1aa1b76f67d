// Puts an object, whole or in parts.
#pragma once

#include <cstdint>
#include <stop_token>
#include <string_view>

#include "engine/s3/client.h"
#include "sluice/error.h"
#include "sluice/object_store.h"

namespace sluice::s3 {

// S3's limits.
inline constexpr std::uint64_t kMinPartBytes = std::uint64_t{5} << 20;
inline constexpr std::uint64_t kMaxPartBytes = std::uint64_t{5} << 30;
inline constexpr std::uint64_t kMaxObjectBytes = std::uint64_t{5} << 40;
inline constexpr std::uint64_t kMaxParts = 10'000;

Result<> upload(Client& client, std::string_view key, std::uint64_t size_bytes,
                const ObjectStore::Source& source, const std::stop_token& stop);

}  // namespace sluice::s3
