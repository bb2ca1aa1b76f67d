#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/format/record_writing.h"
#include "filter/bloom.h"
#include "filter/field_set.h"
#include "sluice/batch.h"

namespace sluice::engine {

// The records of a Batch, already in their stored form.
class BatchData {
 public:
  // What a record says to its producer, and is not stored with it.
  struct Directions {
    std::optional<std::uint64_t> publishing_id;
    std::uint64_t token = 0;
    std::optional<std::uint32_t> partition;
    bool shares_id = false;
  };

  struct Condition {
    std::optional<std::string> key;  // Without one, it is on the partition's next offset.
    std::optional<std::uint64_t> offset;
  };

  Result<> add_condition(Condition condition);
  Result<> add(const Record& record, std::span<const std::string_view> tags,
               std::span<const Header> headers);
  // The same in two steps. The first returns where the body goes, which may be up to
  // `max_body_bytes`. The record counts once the second has told its real size.
  Result<char*> begin_record(const Record& record, std::span<const std::string_view> tags,
                             std::span<const Header> headers, std::size_t max_body_bytes);
  void end_record(std::size_t body_bytes);
  void clear();

  // Leaves this one empty, and expecting about as many records again.
  BatchData take();
  // As clear(), but lets go of memory that is far more than most batches need.
  void reuse();

  std::uint32_t size() const { return static_cast<std::uint32_t>(entries_.size()); }
  std::size_t size_bytes() const { return size_bytes_; }
  std::size_t memory_bytes() const;
  std::uint32_t keyed_count() const { return keyed_count_; }
  std::uint32_t dated_count() const { return dated_count_; }  // Those with a time of their own.
  std::size_t most_tags() const { return most_tags_; }
  // Those that every record promises, and no header belies.
  const filter::FieldSet& tagged_fields() const { return tagged_fields_; }
  std::size_t largest_body_bytes() const { return largest_body_bytes_; }
  std::span<const Condition> conditions() const { return conditions_; }

  std::string_view stored(std::uint32_t record) const {
    return {bytes_.get() + entries_[record].position, entries_[record].size_bytes};
  }
  // Of the records before this one, which may be the end.
  std::size_t bytes_before(std::uint32_t record) const {
    return record < size() ? entries_[record].position : size_bytes_;
  }
  std::uint32_t body_bytes(std::uint32_t record) const { return entries_[record].body_bytes; }
  // 0 if it has no tag.
  filter::TagHash first_tag(std::uint32_t record) const { return entries_[record].first_tag; }
  bool has_directions() const { return !directions_.empty(); }
  Directions directions(std::uint32_t record) const {
    return record < directions_.size() ? directions_[record] : Directions{};
  }

 private:
  struct Entry {
    std::uint32_t position;
    std::uint32_t size_bytes;
    std::uint32_t body_bytes;
    filter::TagHash first_tag;
  };

  // What begin_record leaves for end_record.
  struct Begun {
    std::size_t prefix_bytes = 0;
    filter::TagHash first_tag{};
    std::optional<Directions> directions;
  };

  Result<> make_room(const RecordParts& parts, std::size_t prefix_bytes);
  void narrow_tagged_fields(const Record& record, std::span<const std::string_view> tags,
                            std::span<const Header> headers);
  void grow(std::size_t needed_bytes);

  std::unique_ptr<char[]> bytes_;  // NOLINT(modernize-avoid-c-arrays): never zero-filled.
  std::size_t size_bytes_ = 0;
  std::size_t capacity_bytes_ = 0;
  std::size_t largest_body_bytes_ = 0;
  std::uint32_t keyed_count_ = 0;
  std::uint32_t dated_count_ = 0;
  std::size_t most_tags_ = 0;
  filter::FieldSet tagged_fields_;
  std::vector<Entry> entries_;
  std::vector<Directions> directions_;  // Up to the last record that has any.
  std::vector<Condition> conditions_;
  Begun begun_;

  std::size_t expected_bytes_ = 0;
  std::size_t expected_records_ = 0;
};

}  // namespace sluice::engine
