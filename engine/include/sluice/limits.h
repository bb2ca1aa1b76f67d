// Going past any of these is refused with ErrorCode::kLimitExceeded.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace sluice::limits {

// The highest value of StreamConfig::max_record_bytes.
inline constexpr std::size_t kMaxRecordBytes = std::size_t{64} << 20;
// As Batch::size_bytes() counts.
inline constexpr std::size_t kMaxBatchBytes = std::size_t{128} << 20;
inline constexpr std::size_t kMaxConditions = 1024;  // Of one batch.

inline constexpr std::size_t kMaxTags = 64;
inline constexpr std::size_t kMaxTagBytes = 1024;
inline constexpr std::size_t kMaxKeyBytes = 4096;
inline constexpr std::size_t kMaxHeaders = 256;
// A record's key, tags and headers together, with up to 10 bytes of framing for each.
inline constexpr std::size_t kMaxAttributeBytes = 65'000;

// Names of headers, producers, consumers and metadata entries, and binding keys.
inline constexpr std::size_t kMaxNameBytes = 255;
// Names and values of StreamConfig::metadata together.
inline constexpr std::size_t kMaxMetadataBytes = std::size_t{64} << 10;
inline constexpr std::size_t kMaxProducerNames = 1'000'000;  // In each partition.
inline constexpr std::uint32_t kMaxPartitions = 65'536;
// At which a partition may start.
inline constexpr std::uint64_t kMaxFirstOffset = std::uint64_t{1} << 62;
inline constexpr std::uint64_t kMinSegmentBytes = std::uint64_t{4} << 10;
inline constexpr std::uint64_t kMaxSegmentBytes = std::uint64_t{4} << 30;
// Of StreamConfig::max_bytes and local_max_bytes.
inline constexpr std::uint64_t kMinRetainedBytes = 4 * kMinSegmentBytes;
// Of each duration in a StreamConfig: 100 years.
inline constexpr std::chrono::hours kMaxAge{24 * 36'525};
inline constexpr std::size_t kMaxArchiveUrlBytes = 800;
// Tags in one Filter, and likewise keys.
inline constexpr std::size_t kMaxFilterTags = 4096;
// The index keeps track of this many fields of tags, and passes over any more.
inline constexpr std::size_t kMaxTaggedFields = 32;
// Of one FieldFinder, or one export to Arrow.
inline constexpr std::size_t kMaxFields = 4096;
// By which an export to Arrow chooses the type of a field. Later ones are not refused for it.
inline constexpr std::size_t kInferenceRecords = 10'000;
// Consumers that share one name.
inline constexpr std::uint32_t kMaxConsumerMembers = 1024;
// That get threads and budgets of their own in one engine. Any more share those, and are not
// refused.
inline constexpr std::size_t kMaxIsolatedFileSystems = 16;
// Connections of guests to one stream's writer. Each guest takes one, and one more during a call.
inline constexpr std::size_t kMaxGuests = 64;
inline constexpr std::size_t kMaxGuestProducers = 1024;  // Of one guest.
// Of CopyOptions::name.
inline constexpr std::size_t kMaxCopyNameBytes = 200;
// Why a record was quarantined. A longer reason is cut to this, not refused.
inline constexpr std::size_t kMaxReasonBytes = 1024;
inline constexpr std::uint32_t kMaxReplicas = 7;  // Of one partition.
inline constexpr std::size_t kMaxClusterNodes = 64;
// Of a cluster or a node. Such a name has only letters, digits, '.', '_' and '-'.
inline constexpr std::size_t kMaxNodeNameBytes = 63;
inline constexpr std::size_t kMaxLabelBytes = 4096;  // A node's names and values together.
// Stored in one cluster: one for each consumer in each partition.
inline constexpr std::size_t kMaxClusterOffsets = 1'000'000;
inline constexpr std::size_t kMaxPeerMessageBytes = std::size_t{1} << 20;

}  // namespace sluice::limits
