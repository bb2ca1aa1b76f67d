#include "engine/write/batch_data.h"

#include <utility>

#include "engine/base/errors.h"
#include "engine/format/record_format.h"
#include "filter/expression/tagging.h"
#include "io/prefetch.h"
#include "io/support/short_bytes.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kMinCapacityBytes = 256;
constexpr std::size_t kMaxExpectedBytes = std::size_t{32} << 20;

}  // namespace

Result<> BatchData::add(const Record& record, std::span<const std::string_view> tags,
                        std::span<const Header> headers) {
  const std::size_t record_bytes = SLUICE_TRY(measure_record(record, tags, headers));
  const std::size_t needed_bytes = size_bytes_ + record_bytes;
  if (needed_bytes > limits::kMaxBatchBytes) {
    return over_limit("the batch's size in bytes", needed_bytes, limits::kMaxBatchBytes);
  }
  // All that can throw comes before the record counts.
  if (entries_.empty() || !tagged_fields_.empty()) narrow_tagged_fields(record, tags, headers);
  if (needed_bytes > capacity_bytes_) grow(needed_bytes);
  if (entries_.size() == entries_.capacity()) entries_.reserve(2 * entries_.size() + 1);
  if (record.publishing_id || record.partition) {
    directions_.reserve(entries_.capacity());
    directions_.resize(entries_.size());
    directions_.push_back({record.publishing_id, record.token, record.partition, record.shares_id});
  }

  io::prefetch_ahead_of_writing(bytes_.get() + size_bytes_, record_bytes);
  io::prefetch_ahead_of_writing(std::to_address(entries_.end()), sizeof(Entry));
  encode_record(record, tags, headers, record_bytes, bytes_.get() + size_bytes_);
  entries_.emplace_back(static_cast<std::uint32_t>(size_bytes_),
                        static_cast<std::uint32_t>(record_bytes),
                        static_cast<std::uint32_t>(record.body.size()),
                        tags.empty() ? filter::TagHash{} : filter::hash_tag(tags.front()));
  size_bytes_ = needed_bytes;
  most_tags_ = std::max(most_tags_, tags.size());
  all_have_keys_ &= record.key.has_value();
  largest_body_bytes_ = std::max(largest_body_bytes_, record.body.size());
  return {};
}

void BatchData::narrow_tagged_fields(const Record& record, std::span<const std::string_view> tags,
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
  all_have_keys_ = true;
  entries_.clear();
  directions_.clear();
}

BatchData BatchData::take() {
  BatchData taken = std::exchange(*this, {});
  if (taken.size_bytes_ <= kMaxExpectedBytes) {
    expected_bytes_ = taken.size_bytes_ + taken.size_bytes_ / 8;
    expected_records_ = taken.size() + taken.size() / 8;
  }
  return taken;
}

std::size_t BatchData::memory_bytes() const {
  return size_bytes_ + entries_.size() * sizeof(Entry) + directions_.size() * sizeof(Directions);
}

void BatchData::grow(std::size_t needed_bytes) {
  const std::size_t capacity_bytes =
      std::max({needed_bytes, 2 * capacity_bytes_, expected_bytes_, kMinCapacityBytes});
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  auto bytes = std::make_unique_for_overwrite<char[]>(capacity_bytes);
  io::store_bytes(bytes.get(), {bytes_.get(), size_bytes_});
  bytes_ = std::move(bytes);
  capacity_bytes_ = capacity_bytes;
  entries_.reserve(expected_records_);
}

}  // namespace sluice::engine
