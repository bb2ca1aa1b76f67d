#pragma once

#include <cstddef>
#include <cstdint>
#include <expected>
#include <optional>
#include <string>

namespace sluice {

// The numbers are stable.
enum class ErrorCode {
  kInvalidArgument = 1,
  kLimitExceeded = 2,  // See limits.h and StreamConfig::max_record_bytes.
  kNotFound = 3,       // The directory is missing, or is not a stream.
  kAlreadyExists = 4,  // The directory is a stream already, or holds something else.
  kInUse = 5,          // Another writer has the stream, or another handle has the name.
  kReadOnly = 6,       // The stream was opened read-only, or its file system is.
  kPermissionDenied = 7,
  kDiskFull = 8,      // No space or no quota left. Appends succeed again once there is room.
  kIo = 9,            // Any other failure of the device or the kernel.
  kDamaged = 10,      // Stored bytes fail their checksum, or are missing.
  kUnsupported = 11,  // Written by a later version, or a forced back end is not available.
  kWouldBlock = 12,   // try_append found the write budget spent.
  kTimedOut = 13,
  kClosed = 14,
  kInCallback = 15,      // A call that waits was made from one of Sluice's callbacks.
  kProducerFailed = 16,  // An earlier append of this producer failed.
  kNoResources = 17,     // Out of memory, threads or file descriptors.
  kIdRefused = 18,       // See Refusal. The rest of the batch is confirmed.
  kConflict = 19,        // A condition of a batch, or of Stream::alter, does not hold.
  kUnavailable = 20,     // An archive or etcd cannot be reached. The call may be made again.
  kNotLeader = 21,       // Another replica takes the appends. The batch may or may not be stored.
};

// Why a batch with conditions was not stored.
struct Conflict {
  // The first that does not hold, by its place among the batch's conditions, from 0.
  std::size_t condition = 0;
  // The partition's next offset, or that of the key's last record. Empty if the key has none.
  std::optional<std::uint64_t> actual_offset;
  friend bool operator==(const Conflict&, const Conflict&) = default;
};

struct Error {
  ErrorCode code = ErrorCode::kIo;
  // Names the file, the cause and what to do. One line, with control characters escaped.
  std::string message;
  // The errno behind the failure, or 0.
  int system_error = 0;
  std::optional<Conflict> conflict;  // Only with a batch's kConflict.
};

// Failures are returned, never thrown.
template <typename T = void>
using Result = std::expected<T, Error>;

}  // namespace sluice
