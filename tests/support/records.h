// Short ways to write and read records in a test.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "sluice/sluice.h"

namespace sluice::test {

// The value, or an exception with the error's message, which fails the test.
template <typename T>
T ok(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(result).value();
}

// The error, or an exception if there is none.
template <typename T>
Error error_of(const Result<T>& result) {
  if (result) throw std::runtime_error("the call succeeded, and should have failed");
  return result.error();
}

// Throws if a promise is broken.
inline void require(bool kept, const std::string& promise) {
  if (!kept) throw std::runtime_error(promise);
}

// A record that owns its bytes.
struct OwnedRecord {
  std::uint32_t partition = 0;
  std::uint64_t offset = 0;
  std::string body;
  std::optional<std::string> key;
  std::vector<std::string> tags;
  Time time;
  Time append_time;
  bool tombstone = false;

  friend bool operator==(const OwnedRecord&, const OwnedRecord&) = default;
};

std::ostream& operator<<(std::ostream& out, const OwnedRecord& record);

OwnedRecord own(std::uint32_t partition, const RecordView& view);

Batch batch_of(const std::vector<std::string>& bodies);

// One batch, through a producer of its own.
Receipt append(const Stream& stream, const std::vector<std::string>& bodies);

// All that a reader says until it has caught up or failed.
struct Replayed {
  std::vector<OwnedRecord> records;  // By partition, each in the order it was delivered.
  std::vector<Loss> damaged;
  std::vector<Loss> expired;
  std::vector<Loss> rewound;
  std::vector<Loss> deletions_missed;
  std::vector<Position> positions;  // The last for each partition that had a slice.
  std::optional<Error> error;
};

Replayed replay(Reader& reader);
Replayed replay(const Stream& stream, const ReaderOptions& options = {});

// In the order that the reader gives them, across partitions. It passes over news.
Result<std::vector<OwnedRecord>> read_in_order(const Stream& stream, ReaderOptions options);

// These throw if the replay fails or reports damage.
std::vector<OwnedRecord> read_all(const Stream& stream, const ReaderOptions& options = {});
std::vector<std::string> read_bodies(const Stream& stream, const ReaderOptions& options = {});

}  // namespace sluice::test
