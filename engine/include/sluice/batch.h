#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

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
  // A promise that lets Filter::where skip by tags. For each name F here: if the JSON body has a
  // string, a whole number or a boolean at the path F, the record has the tag "F:value", such as
  // "region:APAC", "tier:3" or "open:true". A number such as 3.0 or 3e0 is whole, and is written 3.
  // Nothing checks it, and a filter may miss a record that breaks it. Stream::compact finds such
  // fields without a promise. Up to limits::kMaxTaggedFields names count.
  std::span<const std::string_view> tagged_fields;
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

  // Copies the record in. Readers filter by `tags`, and records with the same tags are stored side
  // by side. The first tag counts most in that.
  // Fails with kLimitExceeded or kInvalidArgument, and leaves the batch as it was.
  [[nodiscard]] Result<> add(const Record& record, std::span<const std::string_view> tags = {},
                             std::span<const Header> headers = {});
  [[nodiscard]] Result<> add(const Record& record, std::initializer_list<std::string_view> tags,
                             std::initializer_list<Header> headers = {}) {
    return add(record, std::span(tags), std::span(headers));
  }

  // As add, but the host writes the body straight into the batch, which saves a copy.
  // `write_body` is given `max_body_bytes` of memory, fills the start of it, and returns how many
  // bytes that is. `record.body` is ignored. If `write_body` throws, or returns more than it was
  // given (kInvalidArgument), the record is not added. It must not use this batch.
  template <std::invocable<std::span<char>> WriteBody>
  [[nodiscard]] Result<> add_in_place(const Record& record, std::size_t max_body_bytes,
                                      WriteBody&& write_body,
                                      std::span<const std::string_view> tags = {},
                                      std::span<const Header> headers = {}) {
    const Result<char*> body = begin_record(record, max_body_bytes, tags, headers);
    if (!body) return std::unexpected(body.error());
    return end_record(std::forward<WriteBody>(write_body)(std::span(*body, max_body_bytes)),
                      max_body_bytes);
  }

  // Conditions. The batch is stored only if all of them hold when its turn comes, counting the
  // batches that are ahead of it. Otherwise it fails with kConflict, nothing of it is stored, and
  // its producer goes on. All its records must go to one partition, by their keys or by number.
  // A named producer's batch that has only old ids is a resend, and is not checked again.
  // Each fails with kLimitExceeded, and leaves the batch as it was.

  // The partition's next offset is this.
  [[nodiscard]] Result<> expect_next_offset(std::uint64_t offset);
  // The key's last record in the partition is at `offset`, or without one, the key has no record
  // there. A tombstone counts, and a record that was trimmed or erased does not.
  [[nodiscard]] Result<> expect_key_at(std::string_view key, std::optional<std::uint64_t> offset);

  std::size_t size() const noexcept;
  bool empty() const noexcept { return size() == 0; }
  // What the records take, before repeats are left out. About 1 MiB for each partition filters and
  // writes best, or 4 MiB if records have several tags.
  std::size_t size_bytes() const noexcept;
  // Drops its conditions too.
  void clear() noexcept;

 private:
  friend struct detail::Access;
  struct State;

  Result<char*> begin_record(const Record& record, std::size_t max_body_bytes,
                             std::span<const std::string_view> tags,
                             std::span<const Header> headers);
  Result<> end_record(std::size_t body_bytes, std::size_t max_body_bytes);

  std::unique_ptr<State> state_;
};

}  // namespace sluice
