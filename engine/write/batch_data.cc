#include "engine/write/batch_data.h"

#include <utility>

#include "engine/base/errors.h"
#include "filter/expression/tagging.h"
#include "io/prefetch.h"
#include "io/support/short_bytes.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kMinCapacityBytes = 256;
constexpr std::size_t kMaxExpectedBytes = std::size_t{32} << 20;

}  // namespace

Result<> BatchData::add_condition(Condition condition) {
  if (conditions_.size() == limits::kMaxConditions) {
    return over_limit("a batch's count of conditions", conditions_.size() + 1,
                      limits::kMaxConditions);
  }
  if (condition.key && condition.key->size() > limits::kMaxKeyBytes) {
    return over_limit("a key's size in bytes", condition.key->size(), limits::kMaxKeyBytes);
  }
  conditions_.push_back(std::move(condition));
  return {};
}

Result<> BatchData::add(const Record& record, std::span<const std::string_view> tags,
                        std::span<const Header> headers) {
  io::store_bytes(SLUICE_TRY(begin_record(record, tags, headers, record.body.size())), record.body);
  end_record(record.body.size());
  return {};
}

// All that can throw is in here, before the record counts.
Result<char*> BatchData::begin_record(const Record& record, std::span<const std::string_view> tags,
                                      std::span<const Header> headers, std::size_t max_body_bytes) {
  // The calls that are not inlined get their own, so that this one stays in registers.
  const RecordParts parts{record, tags, headers, max_body_bytes};
  const std::size_t prefix_bytes = measure_prefix(parts);
  const bool is_directed = record.publishing_id || record.partition;
  if (prefix_bytes == 0 || size_bytes_ + prefix_bytes + parts.body_bytes > capacity_bytes_ ||
      entries_.size() == entries_.capacity() ||
      (is_directed && directions_.capacity() <= entries_.size())) [[unlikely]] {
    SLUICE_TRY(make_room({record, tags, headers, max_body_bytes}, prefix_bytes));
  }
  if (entries_.empty() || !tagged_fields_.empty()) narrow_tagged_fields(record, tags, headers);

  char* const stored = bytes_.get() + size_bytes_;
  io::prefetch_ahead_of_writing(stored, prefix_bytes + parts.body_bytes);
  store_prefix(parts, prefix_bytes, stored);
  begun_.prefix_bytes = prefix_bytes;
  begun_.first_tag = parts.tags.empty() ? filter::TagHash{} : filter::hash_tag(parts.tags.front());
  begun_.directions.reset();
  if (is_directed) {
    begun_.directions = {record.publishing_id, record.token, record.partition, record.shares_id};
  }
  most_tags_ = std::max(most_tags_, parts.tags.size());
  return stored + prefix_bytes;
}

void BatchData::end_record(std::size_t body_bytes) {
  char* const stored = bytes_.get() + size_bytes_;
  store_body_size(stored, body_bytes);
  if (begun_.directions) {
    directions_.resize(entries_.size());
    directions_.push_back(*begun_.directions);
  }
  const std::size_t record_bytes = begun_.prefix_bytes + body_bytes;
  entries_.emplace_back(static_cast<std::uint32_t>(size_bytes_),
                        static_cast<std::uint32_t>(record_bytes),
                        static_cast<std::uint32_t>(body_bytes), begun_.first_tag);
  size_bytes_ += record_bytes;
  const auto flags = io::load<std::uint8_t>(stored + offsetof(RecordHeader, flags));
  keyed_count_ += (flags & RecordHeader::kHasKey) != 0 ? 1 : 0;
  dated_count_ += (flags & RecordHeader::kHasTime) != 0 ? 1 : 0;
  largest_body_bytes_ = std::max(largest_body_bytes_, body_bytes);
}

[[gnu::noinline]] Result<> BatchData::make_room(const RecordParts& parts,
                                                std::size_t prefix_bytes) {
  if (prefix_bytes == 0) return std::unexpected(why_not_storable(parts));
  const std::size_t needed_bytes = size_bytes_ + prefix_bytes + parts.body_bytes;
  if (needed_bytes > limits::kMaxBatchBytes) {
    return over_limit("the batch's size in bytes", needed_bytes, limits::kMaxBatchBytes);
  }
  if (needed_bytes > capacity_bytes_) grow(needed_bytes);
  if (entries_.size() == entries_.capacity()) entries_.reserve(2 * entries_.size() + 1);
  if (parts.record.publishing_id || parts.record.partition) {
    directions_.reserve(entries_.capacity());
  }
  return {};
}

[[gnu::noinline]] void BatchData::narrow_tagged_fields(const Record& record,
                                                       std::span<const std::string_view> tags,
                                                       std::span<const Header> headers) {
  static_assert(limits::kMaxTaggedFields == filter::FieldSet::kMaxFields);
  if (entries_.empty()) {
    tagged_fields_.clear();
    for (const std::string_view field : record.tagged_fields) tagged_fields_.add(field);
  }
  const auto is_promised = [&](std::string_view field) {
    for (const Header& header : headers) {
      if (!io::same_short_bytes(header.name, field)) continue;
      return filter::is_header_tagged(field, for_expression(header.value), tags);
    }
    return std::ranges::any_of(record.tagged_fields, [field](std::string_view promised) {
      return io::same_short_bytes(promised, field);
    });
  };
  if (!std::ranges::all_of(tagged_fields_.names(), is_promised)) {
    tagged_fields_.keep_if(is_promised);
  }
}

void BatchData::clear() {
  size_bytes_ = largest_body_bytes_ = most_tags_ = 0;
  keyed_count_ = dated_count_ = 0;
  entries_.clear();
  directions_.clear();
  conditions_.clear();
}

BatchData BatchData::take() {
  BatchData taken = std::exchange(*this, {});
  if (taken.size_bytes_ <= kMaxExpectedBytes) {
    expected_bytes_ = taken.size_bytes_ + taken.size_bytes_ / 8;
    expected_records_ = taken.size() + taken.size() / 8;
  }
  return taken;
}

void BatchData::reuse() {
  if (size_bytes_ > kMaxExpectedBytes) *this = {};
  clear();
}

std::size_t BatchData::memory_bytes() const {
  std::size_t total_bytes =
      size_bytes_ + entries_.size() * sizeof(Entry) + directions_.size() * sizeof(Directions);
  for (const Condition& condition : conditions_) {
    total_bytes += sizeof condition + (condition.key ? condition.key->size() : 0);
  }
  return total_bytes;
}

void BatchData::grow(std::size_t needed_bytes) {
  const std::size_t capacity_bytes =
      std::min(std::max({needed_bytes, 2 * capacity_bytes_, expected_bytes_, kMinCapacityBytes}),
               limits::kMaxBatchBytes);
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  auto bytes = std::make_unique_for_overwrite<char[]>(capacity_bytes);
  io::store_bytes(bytes.get(), {bytes_.get(), size_bytes_});
  bytes_ = std::move(bytes);
  capacity_bytes_ = capacity_bytes;
  entries_.reserve(expected_records_);
}

}  // namespace sluice::engine
