#include "tests/engine/model.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>

#include "tests/support/records.h"

namespace sluice::test {
namespace {

[[noreturn]] void mismatch(std::uint32_t partition, std::uint64_t offset, std::string_view what) {
  throw std::runtime_error("partition " + std::to_string(partition) + ", offset " +
                           std::to_string(offset) + ": " + std::string(what));
}

}  // namespace

Header ModelHeader::view() const {
  if (const auto* flag = std::get_if<bool>(&value)) return {name, *flag};
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return {name, *integer};
  if (const auto* real = std::get_if<double>(&value)) return {name, *real};
  if (const auto* text = std::get_if<std::string>(&value)) return {name, std::string_view(*text)};
  if (const auto* large = std::get_if<Unsigned>(&value)) return {name, *large};
  if (std::holds_alternative<std::monostate>(value)) return {name, std::monostate()};
  return {name, Binary{std::get<Bytes>(value).bytes}};
}

bool ModelRecord::passes(const Filter& filter) const {
  if (filter.since && time() < *filter.since) return false;
  if (filter.until && time() >= *filter.until) return false;
  if (filter.untagged && tags.empty()) return true;
  if (filter.any_tag.empty() && filter.all_tags.empty()) return !filter.untagged;
  const auto has = [&](const std::string& tag) {
    return std::ranges::find(tags, tag) != tags.end();
  };
  return (filter.any_tag.empty() || std::ranges::any_of(filter.any_tag, has)) &&
         std::ranges::all_of(filter.all_tags, has);
}

void ModelRecord::add_to(Batch& batch, std::optional<std::uint32_t> partition) const {
  const std::vector<std::string_view> tag_views(tags.begin(), tags.end());
  std::vector<Header> header_views(headers.size());
  std::ranges::transform(headers, header_views.begin(), &ModelHeader::view);
  ok(batch.add({.body = body,
                .key = key,
                .time = given_time,
                .partition = partition,
                .encoding = encoding,
                .tombstone = tombstone},
               tag_views, header_views));
}

std::string_view ModelRecord::difference(const RecordView& view) const {
  if (view.offset() != offset) return "offset";
  if (view.body() != body) return "body";
  if (view.key() != key) return "key";
  if (view.time() != time()) return "time";
  if (view.append_time() != append_time) return "append time";
  if (view.encoding() != encoding) return "encoding";
  if (view.tombstone() != tombstone) return "tombstone";
  if (!std::ranges::equal(view.tags(), tags)) return "tags";
  if (!std::ranges::equal(view.headers(), headers, {}, {}, &ModelHeader::view)) return "headers";
  for (const ModelHeader& header : headers) {
    const ModelHeader& first = *std::ranges::find(headers, header.name, &ModelHeader::name);
    if (view.header(header.name) != first.view().value) return "header by name";
  }
  return view.header("absent") ? "absent header" : "";
}

From Start::from() const {
  switch (kind) {
    case Kind::kFirst:
      return From::first();
    case Kind::kLast:
      return From::last();
    case Kind::kNext:
      return From::next();
    case Kind::kOffset:
      return From::offset(offset);
    case Kind::kTime:
      return From::time(time);
    case Kind::kAppendTime:
      return From::append_time(time);
  }
  std::unreachable();
}

void ModelPartition::append(ModelRecord record) {
  record.offset = next_offset++;
  records.push_back(std::move(record));
}

void ModelPartition::trim(std::uint64_t before_offset) {
  first_offset = std::max(first_offset, before_offset);
  const auto kept = std::ranges::lower_bound(records, first_offset, {}, &ModelRecord::offset);
  for (auto record = records.begin(); record != kept; ++record) {
    removed.emplace(record->offset, Removed{*record, true, removed.size()});
  }
  records.erase(records.begin(), kept);
}

std::uint64_t ModelPartition::compact(Time tombstone_cutoff) {
  std::map<std::string, std::uint64_t> newest;
  for (const ModelRecord& record : records) newest[record.key.value()] = record.offset;
  for (const ModelRecord& record : records) {
    if (record.offset != newest[*record.key] ||
        (record.tombstone && record.append_time <= tombstone_cutoff)) {
      removed.emplace(record.offset,
                      Removed{record, false, removed.size(), record.offset == newest[*record.key]});
    }
  }
  return std::erase_if(records,
                       [&](const ModelRecord& record) { return removed.contains(record.offset); });
}

std::optional<std::uint64_t> ModelPartition::start_offset(const Start& start) const {
  using enum Start::Kind;
  if (start.kind == kFirst) return first_offset;
  if (start.kind == kLast) return records.empty() ? next_offset : records.back().offset;
  if (start.kind == kNext) return next_offset;
  if (start.kind == kOffset) return start.offset;
  for (const ModelRecord& record : records) {
    const Time time = start.kind == kTime ? record.time() : record.append_time.value();
    if (time >= start.time) return record.offset;
  }
  return std::nullopt;
}

const ModelRecord* ModelPartition::next_match(std::uint64_t offset, const Filter& filter) const {
  auto record = std::ranges::lower_bound(records, offset, {}, &ModelRecord::offset);
  while (record != records.end() && !record->passes(filter)) ++record;
  return record == records.end() ? nullptr : &*record;
}

void Model::learn_append_times(const Stream& stream) {
  for (std::uint32_t partition = 0; partition < partitions.size(); ++partition) {
    std::vector<ModelRecord>& records = partitions[partition].records;
    auto record = std::ranges::find(records, std::optional<Time>(), &ModelRecord::append_time);
    if (record == records.end()) continue;
    Reader reader =
        ok(stream.reader({.from = From::offset(record->offset), .partitions = {partition}}));
    for (Slice slice = ok(reader.next()); !slice.caught_up(); slice = ok(reader.next())) {
      for (const RecordView& view : slice) {
        if (record == records.end()) mismatch(partition, view.offset(), "was never appended");
        if (record != records.begin() && view.append_time() < std::prev(record)->append_time) {
          mismatch(partition, view.offset(), "the append time goes back");
        }
        (record++)->append_time = view.append_time();
      }
    }
    if (record != records.end()) mismatch(partition, record->offset, "is missing");
  }
}

Expectation::Expectation(const Model& model, const Start& start, ReaderOptions options)
    : model_(model), start_(start), options_(std::move(options)) {
  for (const ModelPartition& partition : model.partitions) {
    places_.push_back({.chosen = options_.partitions.empty(),
                       .offset = partition.start_offset(start),
                       .end_offset = options_.follow ? std::numeric_limits<std::uint64_t>::max()
                                                     : partition.next_offset,
                       .removed_at_start = partition.removed.size()});
  }
  for (const std::uint32_t partition : options_.partitions) places_[partition].chosen = true;
  for (const Position& position : options_.resume) {
    places_[position.partition].offset = position.offset;
  }
  for (Place& place : places_) place.accounted_offset = place.offset;
}

const ModelRecord* Expectation::next_match(std::uint32_t partition) {
  Place& place = places_.at(partition);
  if (!place.offset) place.offset = model_.partitions[partition].start_offset(start_);
  if (!place.chosen || !place.offset) return nullptr;
  const ModelRecord* record =
      model_.partitions[partition].next_match(*place.offset, options_.filter);
  // So that the records in between are scanned only once.
  place.offset =
      record ? record->offset : std::max(*place.offset, model_.partitions[partition].next_offset);
  return record && record->offset < place.end_offset ? record : nullptr;
}

void Expectation::account_up_to(std::uint32_t partition, std::uint64_t offset) {
  Place& place = places_[partition];
  const auto& removed = model_.partitions[partition].removed;
  for (auto each = removed.lower_bound(place.accounted_offset.value_or(offset));
       each != removed.end() && each->first < std::min(offset, place.end_offset); ++each) {
    if (each->second.expired && each->second.record.passes(options_.filter)) {
      mismatch(partition, each->first, "expired, and the reader was not told");
    }
    if (each->second.outlived && each->second.record.passes(options_.filter) &&
        place.removed_at_first_record && each->second.order >= place.removed_at_first_record &&
        each->first >= place.deletions_missed_before) {
      mismatch(partition, each->first, "the tombstone was dropped, and the reader was not told");
    }
  }
  place.accounted_offset = std::max(offset, place.accounted_offset.value_or(0));
}

void Expectation::check_record(std::uint32_t partition, const RecordView& view) {
  Place& place = places_[partition];
  const ModelRecord* record = next_match(partition);
  const auto& removed = model_.partitions[partition].removed;
  if (const auto gone = removed.find(view.offset());
      gone != removed.end() && gone->second.order >= place.removed_at_start &&
      gone->second.record.passes(options_.filter) && view.offset() >= place.accounted_offset &&
      view.offset() < (record ? record->offset : place.end_offset)) {
    record = &gone->second.record;
  }
  if (!record) mismatch(partition, view.offset(), "should not be returned");
  if (const std::string_view field = record->difference(view); !field.empty()) {
    mismatch(partition, record->offset, "wrong " + std::string(field));
  }
  account_up_to(partition, record->offset);
  place.accounted_offset = record->offset + 1;
  place.offset = std::max(place.offset, place.accounted_offset);
  if (!place.removed_at_first_record) place.removed_at_first_record = removed.size();
  ++records_seen_;
}

void Expectation::check_expired(const Slice& slice) {
  const Loss loss = slice.loss();
  Place& place = places_[slice.partition()];
  if (loss.partition != slice.partition() || loss.first_offset != place.accounted_offset ||
      loss.end_offset != slice.position().offset ||
      loss.end_offset > model_.partitions[slice.partition()].first_offset) {
    mismatch(slice.partition(), loss.first_offset, "the wrong range is said to have expired");
  }
  place.accounted_offset = loss.end_offset;
}

void Expectation::check_deletions_missed(const Slice& slice) {
  const Loss loss = slice.loss();
  const auto& removed = model_.partitions[slice.partition()].removed;
  const auto last = removed.find(loss.end_offset - 1);
  if (last == removed.end() || !last->second.record.tombstone ||
      loss.first_offset >= loss.end_offset || loss.first_offset < slice.position().offset) {
    mismatch(slice.partition(), loss.first_offset, "no tombstone was dropped there");
  }
  places_[slice.partition()].deletions_missed_before = loss.end_offset;
}

void Expectation::check(const Slice& slice) {
  if (slice.caught_up()) {
    for (std::uint32_t partition = 0; partition < places_.size(); ++partition) {
      if (const ModelRecord* left = next_match(partition)) {
        mismatch(partition, left->offset, "the reader caught up without it");
      }
      if (places_[partition].chosen && places_[partition].accounted_offset) {
        account_up_to(partition, model_.partitions[partition].first_offset);
      }
    }
    return;
  }
  const std::uint32_t partition = slice.partition();
  const std::uint64_t position = slice.position().offset;
  Place& place = places_.at(partition);
  if (!place.chosen) mismatch(partition, position, "the partition was not asked for");
  if (slice.kind() == Slice::Kind::kDeletionsMissed) {
    check_deletions_missed(slice);
    return;
  }
  if (slice.kind() == Slice::Kind::kExpired) {
    check_expired(slice);
  } else if (slice.kind() != (slice.empty() ? Slice::Kind::kProgress : Slice::Kind::kRecords)) {
    mismatch(partition, position, "the slice is of the wrong kind");
  }
  for (const RecordView& view : slice) {
    check_record(partition, view);
    if (position <= view.offset()) mismatch(partition, position, "the position repeats a record");
  }
  account_up_to(partition, position);

  const ModelRecord* next = next_match(partition);
  if (position > (next ? next->offset : model_.partitions[partition].next_offset)) {
    mismatch(partition, position, "the position skips a record");
  }
  if (std::exchange(place.last_position, position) >= position) {
    mismatch(partition, position, "the position has not moved on");
  }
  positions_.push_back(slice.position());
  if (!slice.empty()) positions_.push_back(slice.position_after(slice.records()[slice.size() / 2]));
}

}  // namespace sluice::test
