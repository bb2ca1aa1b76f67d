#include "tests/simulation/witness.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "tests/simulation/ledger.h"

namespace sluice::test {
namespace {

void require_of(bool kept, const char* fault, const OwnedRecord& record) {
  if (kept) return;
  std::ostringstream message;
  message << "a consumer " << fault << ": " << record;
  require(false, message.str());
}

}  // namespace

void Witness::attach(const Stream& stream) {
  // From an offset, so that it is told of whatever has expired.
  ReaderOptions options{.from = From::offset(0)};
  for (const Partition& partition : partitions_) {
    if (partition.position) options.resume.push_back(*partition.position);
  }
  Result<Reader> reader = stream.reader(options);
  if (reader) reader_ = std::move(*reader);
}

bool Witness::read_one(Coverage& coverage) {
  if (!reader_) return false;
  const Result<Slice> slice = reader_->next();
  if (!slice) {
    const ErrorCode code = slice.error().code;
    require(code != ErrorCode::kNotFound && (code != ErrorCode::kDamaged || lenient),
            slice.error().message);
  }
  if (!slice || slice->caught_up()) return false;

  Partition& partition = partitions_[slice->partition()];
  if (slice->kind() == Slice::Kind::kRewound) {
    ++coverage.rewinds;
    partition.seen.erase(partition.seen.lower_bound(slice->loss().first_offset),
                         partition.seen.end());
  } else if (slice->kind() == Slice::Kind::kExpired) {
    partition.expired_before = slice->loss().end_offset;
  } else if (slice->kind() == Slice::Kind::kDeletionsMissed) {
    require(config_.compact && config_.tombstone_grace.count() == 0,
            "a consumer is told of tombstones that cannot have been dropped");
    ++coverage.missed_deletions;
    partition.deletions_missed_before = slice->loss().end_offset;
  }
  for (const RecordView& view : *slice) {
    const OwnedRecord record = own(slice->partition(), view);
    require_of(partition.seen.empty() || partition.seen.rbegin()->first < record.offset,
               "went back unannounced", record);
    partition.seen.emplace(record.offset, record);
  }
  partition.position = slice->position();
  return true;
}

void Witness::check(const std::vector<OwnedRecord>& records, const StreamInfo& info,
                    bool recovered) const {
  for (const OwnedRecord& record : records) {
    const auto& seen = partitions_[record.partition].seen;
    const auto same = seen.find(record.offset);
    if (same == seen.end()) {
      require_of(may_have_missed(record, records), "missed a record", record);
    } else {
      require_of(same->second == record, "saw another record in the place of", record);
    }
  }
  for (const PartitionInfo& partition : info.partitions) {
    const auto& seen = partitions_[partition.partition].seen;
    if (!recovered || seen.empty()) continue;
    require_of(seen.rbegin()->first < partition.next_offset, "was not told of the loss of",
               seen.rbegin()->second);
    if (config_.compact) check_deletions(records, partition);
  }
}

void Witness::check_deletions(const std::vector<OwnedRecord>& records,
                              const PartitionInfo& info) const {
  const Partition& partition = partitions_[info.partition];
  std::map<std::string, const OwnedRecord*> newest;
  for (const auto& [offset, record] : partition.seen) newest[*record.key] = &record;
  for (const OwnedRecord& record : records) {
    if (record.partition == info.partition) newest.erase(*record.key);
  }
  for (const auto& [key, record] : newest) {
    require_of(
        record->tombstone || record->offset < std::max({info.first_offset, partition.expired_before,
                                                        partition.deletions_missed_before}),
        "was not told that it may have missed the deletion of", *record);
  }
}

bool Witness::may_have_missed(const OwnedRecord& record,
                              const std::vector<OwnedRecord>& records) const {
  if (record.offset < partitions_[record.partition].expired_before) return true;
  if (!config_.compact) return false;
  return (record.tombstone && config_.tombstone_grace.count() == 0) ||
         std::ranges::any_of(records, [&](const OwnedRecord& later) {
           return later.partition == record.partition && later.key == record.key &&
                  later.offset > record.offset;
         });
}

}  // namespace sluice::test
