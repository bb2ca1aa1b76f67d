#include "engine/format/config_format.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "engine/base/errors.h"
#include "io/support/bytes.h"
#include "sluice/limits.h"

namespace sluice::engine {
namespace {

constexpr io::EnvelopeKind kConfigKind{"SLUICEcf"};
constexpr std::string_view kRoutingHashName = "murmur3-x86-32/104729";

// A field that a reader must not ignore comes with a required feature.
enum class Field : std::uint16_t {
  kStreamId = 1,
  kRoutingHash = 2,
  kPartitions = 3,
  kBindingKey = 4,  // Repeats.
  kDurability = 5,
  kSegmentBytes = 6,
  kMaxRecordBytes = 7,
  kMetadata = 8,  // Repeats: a counted name, then the value.
  kCompression = 9,
  kMaxAgeNs = 10,  // Absent if there is none.
  kMaxBytes = 11,  // Likewise.
  kRegroup = 12,
  kCompact = 13,
  kTombstoneGraceNs = 14,
  kFirstOffset = 15,  // Absent if it is 0.
  kArchive = 16,      // It and the others are absent if there is none.
  kLocalMaxBytes = 17,
  kLocalMaxAgeNs = 18,
  kArchiveDelayNs = 19,
};

void put(std::string& to, Field field, std::string_view value) {
  to += io::bytes_of(field);
  io::append_counted<std::uint32_t>(to, value);
}

void put(std::string& to, Field field, std::uint64_t value) { put(to, field, io::bytes_of(value)); }

Result<> check_binding_keys(const StreamConfig& config) {
  std::set<std::string_view> seen;
  for (const std::string& key : config.binding_keys) {
    if (key.size() > limits::kMaxNameBytes) {
      return over_limit("a binding key's size in bytes", key.size(), limits::kMaxNameBytes);
    }
    if (!seen.insert(key).second) {
      return fail(ErrorCode::kInvalidArgument, "the binding key '" + key + "' is given twice");
    }
  }
  if (!seen.empty() && config.partitions != 1 && config.partitions != seen.size()) {
    return fail(ErrorCode::kInvalidArgument,
                "a stream with binding keys has one partition for each; leave the count out");
  }
  return {};
}

Result<> check_metadata(const StreamConfig& config) {
  std::size_t total_bytes = 0;
  for (const auto& [name, value] : config.metadata) {
    if (name.size() > limits::kMaxNameBytes) {
      return over_limit("a metadata name's size in bytes", name.size(), limits::kMaxNameBytes);
    }
    total_bytes += name.size() + value.size();
  }
  if (total_bytes > limits::kMaxMetadataBytes) {
    return over_limit("the metadata's size in bytes", total_bytes, limits::kMaxMetadataBytes);
  }
  return {};
}

Result<> check_age(std::optional<std::chrono::nanoseconds> age, const std::string& what) {
  if (!age || (age->count() > 0 && *age <= limits::kMaxAge)) return {};
  return fail(ErrorCode::kLimitExceeded, what + " must be above 0, and at most 100 years");
}

Result<> check_retained_bytes(std::optional<std::uint64_t> bytes, const std::string& what) {
  if (!bytes || *bytes >= limits::kMinRetainedBytes) return {};
  return fail(ErrorCode::kLimitExceeded, what + " is " + std::to_string(*bytes) +
                                             ", below the limit of " +
                                             std::to_string(limits::kMinRetainedBytes));
}

Result<> check_upkeep(const StreamConfig& config) {
  using std::chrono::nanoseconds;
  if (config.compression != Compression::kNone && config.compression != Compression::kLz4 &&
      config.compression != Compression::kZstd) {
    return fail(ErrorCode::kInvalidArgument, "the compression is not one of none, lz4 and zstd");
  }
  SLUICE_TRY(check_age(config.max_age, "the maximum age"));
  if (config.tombstone_grace < nanoseconds::zero() || config.tombstone_grace > limits::kMaxAge) {
    return fail(ErrorCode::kLimitExceeded, "the tombstone grace must be from 0 to 100 years");
  }
  return check_retained_bytes(config.max_bytes, "the maximum size in bytes");
}

Result<> check_archive(const StreamConfig& config) {
  SLUICE_TRY(check_age(config.local_max_age, "the local maximum age"));
  SLUICE_TRY(check_age(config.archive_delay, "the archive's delay"));
  SLUICE_TRY(check_retained_bytes(config.local_max_bytes, "the local maximum size in bytes"));
  if (config.archive.empty()) {
    if (!config.local_max_age && !config.local_max_bytes) return {};
    return fail(ErrorCode::kInvalidArgument,
                "a local limit needs an archive, for the segments that leave the disk");
  }
  if (config.compact) {
    return fail(ErrorCode::kInvalidArgument,
                "a compacted stream cannot have an archive, since each compaction would fetch "
                "and upload all of it again");
  }
  return check_archive_url(config.archive);
}

}  // namespace

// No message repeats it, since it may hold a secret.
Result<> check_archive_url(std::string_view url) {
  constexpr std::string_view kSeparator = "://";
  if (url.size() > limits::kMaxArchiveUrlBytes) {
    return over_limit("the size in bytes of an archive's URL", url.size(),
                      limits::kMaxArchiveUrlBytes);
  }
  const std::size_t scheme_bytes = url.find(kSeparator);
  if (scheme_bytes == 0 || scheme_bytes == std::string_view::npos || printable(url) != url) {
    return fail(ErrorCode::kInvalidArgument,
                "an archive is a URL, such as s3://BUCKET/PREFIX or file:///DIRECTORY");
  }
  const std::string_view rest = url.substr(scheme_bytes + kSeparator.size());
  const std::string_view authority = rest.substr(0, rest.find('/'));
  if (authority.contains('@') || (authority.contains(':') && rest.contains('@'))) {
    return fail(ErrorCode::kInvalidArgument,
                "an archive's URL is stored with the stream, so it cannot hold credentials; put "
                "them in the environment or a profile");
  }
  if (url.starts_with("file://") && (rest.empty() || !authority.empty())) {
    return fail(ErrorCode::kInvalidArgument,
                "a file:// archive needs an absolute path, as in file:///mnt/archive");
  }
  return {};
}

std::uint64_t segment_limit_bytes(const StreamConfig& config) {
  constexpr std::uint64_t kNone = std::numeric_limits<std::uint64_t>::max();
  return std::min({config.segment_bytes, config.max_bytes.value_or(kNone) / 4,
                   config.local_max_bytes.value_or(kNone) / 4});
}

Result<StreamConfig> normalize_config(StreamConfig config) {
  using namespace limits;
  const std::size_t partitions =
      std::max<std::size_t>(config.partitions, config.binding_keys.size());
  if (partitions > kMaxPartitions)
    return over_limit("the partition count", partitions, kMaxPartitions);
  if (partitions == 0)
    return fail(ErrorCode::kInvalidArgument, "a stream needs at least 1 partition");
  SLUICE_TRY(check_binding_keys(config));
  SLUICE_TRY(check_metadata(config));
  SLUICE_TRY(check_upkeep(config));
  SLUICE_TRY(check_archive(config));
  if (config.archive.empty()) config.archive_delay = StreamConfig().archive_delay;
  config.partitions = static_cast<std::uint32_t>(partitions);

  if (config.segment_bytes > kMaxSegmentBytes) {
    return over_limit("the segment size in bytes", config.segment_bytes, kMaxSegmentBytes);
  }
  if (config.segment_bytes < kMinSegmentBytes) {
    return fail(ErrorCode::kLimitExceeded,
                "the segment size in bytes is " + std::to_string(config.segment_bytes) +
                    ", below the limit of " + std::to_string(kMinSegmentBytes));
  }
  if (config.max_record_bytes > kMaxRecordBytes) {
    return over_limit("the largest record's size in bytes", config.max_record_bytes,
                      kMaxRecordBytes);
  }
  if (config.first_offset > kMaxFirstOffset) {
    return over_limit("the first offset", config.first_offset, kMaxFirstOffset);
  }
  if (config.max_record_bytes == 0) {
    return fail(ErrorCode::kInvalidArgument, "the largest record's size must be at least 1 byte");
  }
  if (config.durability != Durability::kSync && config.durability != Durability::kWritten) {
    return fail(ErrorCode::kInvalidArgument, "the durability is neither sync nor written");
  }
  return config;
}

std::string encode_config(std::uint64_t stream_id, const StreamConfig& config) {
  std::string fields;
  put(fields, Field::kStreamId, stream_id);
  put(fields, Field::kRoutingHash, kRoutingHashName);
  put(fields, Field::kPartitions, config.partitions);
  for (const std::string& key : config.binding_keys) put(fields, Field::kBindingKey, key);
  put(fields, Field::kDurability, std::to_underlying(config.durability));
  put(fields, Field::kSegmentBytes, config.segment_bytes);
  put(fields, Field::kMaxRecordBytes, config.max_record_bytes);
  put(fields, Field::kCompression, std::to_underlying(config.compression));
  if (config.max_age) put(fields, Field::kMaxAgeNs, config.max_age->count());
  if (config.max_bytes) put(fields, Field::kMaxBytes, *config.max_bytes);
  put(fields, Field::kRegroup, config.regroup ? 1U : 0U);
  put(fields, Field::kCompact, config.compact ? 1U : 0U);
  put(fields, Field::kTombstoneGraceNs, config.tombstone_grace.count());
  if (config.first_offset != 0) put(fields, Field::kFirstOffset, config.first_offset);
  if (!config.archive.empty()) {
    put(fields, Field::kArchive, config.archive);
    put(fields, Field::kArchiveDelayNs, config.archive_delay.count());
  }
  if (config.local_max_bytes) put(fields, Field::kLocalMaxBytes, *config.local_max_bytes);
  if (config.local_max_age) put(fields, Field::kLocalMaxAgeNs, config.local_max_age->count());
  for (const auto& [name, value] : config.metadata) {
    std::string entry;
    io::append_counted<std::uint8_t>(entry, name);
    put(fields, Field::kMetadata, entry + value);
  }
  return io::wrap_twice(kConfigKind, fields, io::kEnvelopeBytes + fields.size());
}

std::expected<StoredConfig, io::EnvelopeFault> parse_config(std::string_view bytes) {
  const auto unwrapped = io::unwrap_either(kConfigKind, bytes, bytes.size() / 2);
  if (!unwrapped) return std::unexpected(unwrapped.error());
  StoredConfig stored{.both_intact = unwrapped->both_intact};
  StreamConfig& config = stored.config;
  io::ByteReader fields(unwrapped->payload);
  while (!fields.empty()) {
    const auto field = fields.take<Field>();
    io::ByteReader value(fields.take_counted<std::uint32_t>());
    switch (field) {
      case Field::kStreamId:
        stored.stream_id = value.take<std::uint64_t>();
        break;
      case Field::kRoutingHash:
        if (value.rest() != kRoutingHashName) return std::unexpected(io::EnvelopeFault::kTooNew);
        break;
      case Field::kPartitions:
        config.partitions = value.take<std::uint32_t>();
        break;
      case Field::kBindingKey:
        config.binding_keys.emplace_back(value.rest());
        break;
      case Field::kDurability:
        config.durability = Durability{value.take<std::uint8_t>()};
        break;
      case Field::kSegmentBytes:
        config.segment_bytes = value.take<std::uint64_t>();
        break;
      case Field::kMaxRecordBytes:
        config.max_record_bytes = value.take<std::uint64_t>();
        break;
      case Field::kCompression:
        config.compression = Compression{value.take<std::uint8_t>()};
        break;
      case Field::kMaxAgeNs:
        config.max_age = std::chrono::nanoseconds(value.take<std::int64_t>());
        break;
      case Field::kMaxBytes:
        config.max_bytes = value.take<std::uint64_t>();
        break;
      case Field::kRegroup:
        config.regroup = value.take<std::uint8_t>() != 0;
        break;
      case Field::kCompact:
        config.compact = value.take<std::uint8_t>() != 0;
        break;
      case Field::kTombstoneGraceNs:
        config.tombstone_grace = std::chrono::nanoseconds(value.take<std::int64_t>());
        break;
      case Field::kFirstOffset:
        config.first_offset = value.take<std::uint64_t>();
        break;
      case Field::kArchive:
        config.archive = value.rest();
        break;
      case Field::kLocalMaxBytes:
        config.local_max_bytes = value.take<std::uint64_t>();
        break;
      case Field::kLocalMaxAgeNs:
        config.local_max_age = std::chrono::nanoseconds(value.take<std::int64_t>());
        break;
      case Field::kArchiveDelayNs:
        config.archive_delay = std::chrono::nanoseconds(value.take<std::int64_t>());
        break;
      case Field::kMetadata: {
        const std::string name(value.take_counted<std::uint8_t>());
        config.metadata[name] = value.rest();
        break;
      }
    }
  }
  const Result<StreamConfig> normal = normalize_config(config);
  if (!fields.ok() || !normal || *normal != config) {
    return std::unexpected(io::EnvelopeFault::kDamaged);
  }
  return stored;
}

}  // namespace sluice::engine
