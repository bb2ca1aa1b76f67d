#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "sluice/error.h"
#include "sluice/record.h"

namespace sluice {

// A record to append. It only borrows its bytes, until Batch::add returns.
struct Record {
  std::string_view body;
  // Picks the partition: by its hash, or by the stream's binding keys if it has any.
  std::optional<std::string_view> key;
  // In any order. Without one, the record's time is its append time.
  std::optional<Time> time;
  // A named producer needs one on every record; others ignore it.
  std::optional<std::uint64_t> publishing_id;
  // The caller's own, kept with a named producer's last publishing id: see ProducerMark.
  std::uint64_t token = 0;
  // Overrides routing by key.
  std::optional<std::uint32_t> partition;
  Encoding encoding = Encoding::kRaw;
  // Says that the key was deleted. Needs a key.
  bool tombstone = false;
  // For several records under one publishing id: set on each but the first. It is then stored if
  // the record before it is. A named producer refuses the batch with kInvalidArgument unless that
  // one is in the same batch, with the same id and partition.
  bool shares_id = false;
};

// Records that are appended in one call. After a crash, each partition has all of its share of a
// batch or none of it.
// Threads: one caller at a time.
class Batch {
 public:
  Batch() noexcept;
  Batch(Batch&& other) noexcept;
  Batch& operator=(Batch&& other) noexcept;
  ~Batch();

  // Copies the record in. Readers filter by `tags`; the first one also decides which records are
  // stored side by side, so put the one that is filtered by most first.
  // Fails with kLimitExceeded or kInvalidArgument, and leaves the batch as it was.
  [[nodiscard]] Result<> add(const Record& record, std::span<const std::string_view> tags = {},
                             std::span<const Header> headers = {});
  [[nodiscard]] Result<> add(const Record& record, std::initializer_list<std::string_view> tags,
                             std::initializer_list<Header> headers = {}) {
    return add(record, std::span(tags), std::span(headers));
  }

  std::size_t size() const noexcept;
  bool empty() const noexcept { return size() == 0; }
  // What the records take when stored. About 1 MiB for each partition filters and writes best.
  std::size_t size_bytes() const noexcept;
  void clear() noexcept;

 private:
  friend struct detail::Access;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice
