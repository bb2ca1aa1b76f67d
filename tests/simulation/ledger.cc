#include "tests/simulation/ledger.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>
#include <utility>

#include "engine/format/key_routes.h"

namespace sluice::test {
namespace {

// It holds, since no body is JSON.
constexpr std::array<std::string_view, 1> kPromise = {"field"};

std::string place_of(const OwnedRecord& record) {
  return "partition " + std::to_string(record.partition) + ", offset " +
         std::to_string(record.offset);
}

std::size_t body_size(Dice& dice, bool bulky) {
  if (bulky) return dice.between(200'000, 300'000);
  return dice.percent(95) ? dice.below(300) : dice.below(20'000);
}

}  // namespace

Ledger::Ledger(StreamConfig config) : config_(std::move(config)), trims_(config_.partitions) {}

std::size_t Ledger::invent_batch(Dice& dice, std::size_t producer, bool named) {
  SentBatch batch{producer, named};
  std::map<std::uint32_t, Share> shares;
  // With the usual write budget, only runs this large are written several at a time.
  const bool bulky = config_.segment_bytes > (1U << 20) && dice.percent(40);
  const bool has_stray_keys = bulky || dice.percent(15);
  const engine::KeyRoutes routes(config_);
  const std::uint64_t count = bulky ? 4 : dice.between(1, dice.pick<std::uint64_t>({1, 5, 60}));
  for (std::uint64_t left = count; left > 0; --left) {
    OwnedRecord record{
        .partition = bulky ? 0 : static_cast<std::uint32_t>(dice.below(config_.partitions)),
        .body = std::to_string(entries_.size()) + ' ',
        .key = "key " + std::to_string(dice.below(12)),
        .time = Time(std::chrono::nanoseconds(dice.below(1000))),
        .tombstone = dice.percent(10)};
    record.body.append(body_size(dice, bulky), static_cast<char>('a' + dice.below(26)));
    if (dice.percent(80)) record.tags.push_back("tag " + std::to_string(dice.below(4)));
    if (dice.percent(30)) record.tags.push_back("field:" + std::to_string(dice.below(40)));
    if (!has_stray_keys) record.partition = *routes.partition_of(*record.key);
    Share& share = shares[record.partition];
    share.records.push_back(entries_.size());
    batch.records.push_back(entries_.size());
    entries_.push_back({.record = std::move(record), .place_in_share = share.records.size() - 1});
  }
  for (auto& [partition, share] : shares) {
    for (const std::size_t number : share.records) entries_[number].share = shares_.size();
    share.partition = partition;
    share.batch = batches_.size();
    batch.shares.push_back(shares_.size());
    shares_.push_back(std::move(share));
  }
  batches_.push_back(std::move(batch));
  return batches_.size() - 1;
}

Batch Ledger::build(std::size_t batch) const {
  Batch built;
  for (const std::size_t number : batches_[batch].records) {
    const OwnedRecord& record = entries_[number].record;
    const std::vector<std::string_view> tags(record.tags.begin(), record.tags.end());
    ok(built.add({.body = record.body,
                  .key = record.key,
                  .time = record.time,
                  .publishing_id = number,
                  .partition = record.partition,
                  .tombstone = record.tombstone,
                  .tagged_fields = std::span(kPromise).first(batch % 2)},
                 tags));
  }
  return built;
}

std::vector<Ledger::Probe> Ledger::invent_probes(Dice& dice, std::size_t producer) const {
  const auto is_own = [&](const Share& share) {
    return batches_[share.batch].producer == producer;
  };
  std::map<std::uint32_t, std::size_t> last_ids;
  for (const Share& share : shares_) {
    if (is_own(share) && share.fate == Fate::kPromised)
      last_ids[share.partition] = share.records.back();
  }
  std::vector<Probe> probes;
  for (const auto& [partition, last_id] : last_ids) {
    for (std::uint64_t left = dice.below(6); left > 0; --left) {
      const std::size_t id = dice.below(last_id + 1);
      const Share& share = shares_[entries_[id].share];
      if (!is_own(share) || share.partition != partition) {
        probes.push_back({id, partition, Probe::Kind::kNeverSent});
      } else if (share.fate == Fate::kPromised) {
        probes.push_back(
            {id, partition, dice.pick({Probe::Kind::kSame, Probe::Kind::kOtherContent})});
      }
    }
  }
  return probes;
}

Batch Ledger::build(const std::vector<Probe>& probes) const {
  Batch built;
  for (const Probe& probe : probes) {
    const OwnedRecord& record = entries_[probe.id].record;
    ok(built.add(
        {.body = probe.kind == Probe::Kind::kSame ? std::string_view(record.body) : "probe",
         .key = record.key,
         .publishing_id = probe.id,
         .partition = probe.partition,
         .tombstone = record.tombstone}));
  }
  return built;
}

std::size_t Ledger::check_probes(const std::vector<Probe>& probes, const Receipt& receipt,
                                 bool compares) const {
  std::map<std::size_t, Refusal::Reason> refused;
  for (const PartitionReceipt& part : receipt.partitions) {
    for (const Refusal& refusal : part.refused) refused[refusal.record] = refusal.reason;
  }
  require(receipt.stored() == 0 && receipt.duplicates() + refused.size() == probes.size(),
          "an old id is neither a duplicate nor refused");
  for (std::size_t number = 0; number < probes.size(); ++number) {
    const Probe& probe = probes[number];
    std::optional<Refusal::Reason> expected;
    if (probe.kind == Probe::Kind::kNeverSent) expected = Refusal::Reason::kNeverStored;
    if (probe.kind == Probe::Kind::kOtherContent && compares)
      expected = Refusal::Reason::kOtherContent;
    const bool evidence_may_be_gone =
        config_.compact || may_expire() || trims_[probe.partition].asked > 0;
    const auto answer = refused.find(number);
    require(
        answer == refused.end() ? !expected || evidence_may_be_gone : answer->second == expected,
        "the id " + std::to_string(probe.id) + " gets the wrong answer");
  }
  return refused.size();
}

bool Ledger::in_doubt(std::size_t batch, std::uint64_t losses) const {
  return std::ranges::any_of(batches_[batch].shares,
                             [&](std::size_t share) { return !is_owed(shares_[share], losses); });
}

void Ledger::note_sent(std::size_t batch, std::uint64_t losses) {
  for (const std::size_t number : batches_[batch].shares) {
    Share& share = shares_[number];
    if (is_owed(share, losses)) continue;
    share.fate = Fate::kUnknown;
    share.losses_when_sent = losses;
    share.first_offset.reset();
  }
}

void Ledger::note_receipt(std::size_t batch, const Receipt& receipt) {
  const std::vector<std::size_t>& shares = batches_[batch].shares;
  require(receipt.partitions.size() == shares.size(),
          "a receipt names each partition of its batch");
  for (std::size_t part = 0; part < shares.size(); ++part) {
    Share& share = shares_[shares[part]];
    const PartitionReceipt& answer = receipt.partitions[part];
    require(answer.partition == share.partition &&
                std::max(answer.stored, answer.duplicates.size()) == share.records.size() &&
                std::min(answer.stored, answer.duplicates.size()) == 0,
            "a share is stored whole, or is a duplicate whole");
    if (share.fate == Fate::kPromised) {
      require(answer.stored == 0, "a batch that was confirmed is a duplicate when sent again");
      continue;
    }
    share.fate = config_.durability == Durability::kSync ? Fate::kPromised : Fate::kWritten;
    if (answer.stored > 0) share.first_offset = answer.first_offset;
  }
}

void Ledger::note_flushed(std::uint64_t losses) {
  for (Share& share : shares_) {
    if (is_owed(share, losses)) share.fate = Fate::kPromised;
  }
}

void Ledger::note_trim(std::uint32_t partition, std::uint64_t before_offset, bool succeeded) {
  std::uint64_t& offset = succeeded ? trims_[partition].done : trims_[partition].asked;
  offset = std::max(offset, before_offset);
}

std::vector<std::size_t> Ledger::superseded(std::uint64_t losses) const {
  std::map<std::pair<std::uint32_t, std::string>, std::map<std::uint64_t, std::size_t>> by_key;
  for (std::size_t number = 0; config_.compact && number < entries_.size(); ++number) {
    const Entry& entry = entries_[number];
    const Share& share = shares_[entry.share];
    if (!is_owed(share, losses) || !share.first_offset) continue;
    by_key[{share.partition, *entry.record.key}][*share.first_offset + entry.place_in_share] =
        number;
  }
  std::vector<std::size_t> numbers;
  for (const auto& [key, by_offset] : by_key) {
    for (const auto& [offset, number] : by_offset) numbers.push_back(number);
    numbers.pop_back();
  }
  return numbers;
}

void Ledger::note_dropped(const std::vector<std::size_t>& records) {
  for (const std::size_t number : records) entries_[number].dropped = true;
}

void Ledger::check(const std::vector<OwnedRecord>& records, const StreamInfo& info,
                   std::uint64_t losses, bool settled) {
  check_order(records, info);
  std::map<std::size_t, std::uint64_t> first_offsets;  // Of the shares that are there.
  std::set<std::size_t> present;
  KeyOffsets keys;
  for (const OwnedRecord& record : records) {
    const std::size_t number = identify(record);
    Entry& entry = entries_[number];
    const Share& share = shares_[entry.share];
    const std::uint64_t first_offset = record.offset - entry.place_in_share;
    require(present.insert(number).second, "a record is there twice, at " + place_of(record));
    keys[{record.partition, *record.key}].push_back(record.offset);
    require(share.fate != Fate::kAbsent && !entry.dropped,
            "a record came back, at " + place_of(record));
    require(first_offsets.emplace(entry.share, first_offset).first->second == first_offset,
            "a batch is broken up, at " + place_of(record));
    require(!is_owed(share, losses) || share.first_offset.value_or(first_offset) == first_offset,
            "a record is not where its receipt said, at " + place_of(record));
    require(entry.append_time.value_or(record.append_time) == record.append_time,
            "an append time changed, at " + place_of(record));
    if (settled) entry.append_time = record.append_time;
  }

  std::set<std::pair<std::size_t, std::uint32_t>> with_gap;  // Producer and partition.
  for (std::size_t number = 0; number < shares_.size(); ++number) {
    Share& share = shares_[number];
    const SentBatch& batch = batches_[share.batch];
    const auto found = first_offsets.find(number);
    const bool there = found != first_offsets.end();
    const std::string name =
        "batch " + std::to_string(share.batch) + " in partition " + std::to_string(share.partition);
    const bool owed = is_owed(share, losses);
    std::optional<std::uint64_t> offset = owed ? share.first_offset : std::nullopt;
    if (there) offset = found->second;
    const bool accounted_for = std::ranges::all_of(share.records, [&](std::size_t record) {
      return present.contains(record) || may_be_missing(record, offset, keys, info);
    });
    require(accounted_for || !there, name + " is there in part");
    require(accounted_for || !owed, name + " was confirmed, and is lost");
    if (batch.named && !accounted_for) with_gap.emplace(batch.producer, share.partition);
    require(!there || !with_gap.contains({batch.producer, share.partition}),
            name + " is stored after a gap in its producer's ids");
    if (!settled) continue;
    share.fate = there || owed ? Fate::kPromised : Fate::kAbsent;
    share.first_offset = offset;
  }
}

// Where its offset is unknown, a record gets the benefit of the doubt.
bool Ledger::may_be_missing(std::size_t number, std::optional<std::uint64_t> share_offset,
                            const KeyOffsets& keys, const StreamInfo& info) const {
  const OwnedRecord& record = entries_[number].record;
  const std::uint64_t offset = share_offset ? *share_offset + entries_[number].place_in_share : 0;
  if (offset < info.partitions[record.partition].first_offset) return true;
  if (!config_.compact) return false;
  // Once a key's tombstone has gone, so must all that came before it.
  if (const auto same = keys.find({record.partition, *record.key}); same != keys.end()) {
    return same->second.back() >= offset;
  }
  return config_.tombstone_grace.count() == 0 &&
         std::ranges::any_of(entries_, [&](const Entry& other) {
           const Share& share = shares_[other.share];
           return other.record.tombstone && other.record.key == record.key &&
                  share.partition == record.partition &&
                  (share.fate != Fate::kPromised || !share.first_offset ||
                   *share.first_offset + other.place_in_share >= offset);
         });
}

bool Ledger::may_expire() const {
  return config_.max_bytes || (config_.max_age && config_.max_age != kLongerThanAnySchedule);
}

bool Ledger::is_owed(const Share& share, std::uint64_t losses) {
  return share.fate == Fate::kPromised ||
         (share.fate == Fate::kWritten && share.losses_when_sent == losses);
}

std::size_t Ledger::identify(const OwnedRecord& record) const {
  const std::size_t number = std::strtoull(record.body.c_str(), nullptr, 10);
  require(number < entries_.size(), "a record was never appended, at " + place_of(record));
  const OwnedRecord& sent = entries_[number].record;
  require(record.partition == sent.partition && record.body == sent.body &&
              record.key == sent.key && record.tags == sent.tags && record.time == sent.time &&
              record.tombstone == sent.tombstone,
          "a record differs from what was appended, at " + place_of(record));
  return number;
}

void Ledger::check_order(const std::vector<OwnedRecord>& records, const StreamInfo& info) const {
  auto record = records.begin();
  for (const PartitionInfo& partition : info.partitions) {
    std::uint64_t offset = partition.first_offset;
    const Trims& trims = trims_[partition.partition];
    require(offset >= trims.done, "trimmed records came back");
    require(offset <= trims.asked || may_expire(), "more was trimmed than asked for");
    std::uint64_t count = 0;
    Time append_time = Time::min();
    std::map<std::size_t, std::size_t> last_of_producer;
    for (; record != records.end() && record->partition == partition.partition; ++record, ++count) {
      require(record->offset == offset || (config_.compact && record->offset > offset),
              "offsets are out of step, at " + place_of(*record));
      offset = record->offset + 1;
      require(std::exchange(append_time, record->append_time) <= record->append_time ||
                  clock_was_ahead_,
              "an append time goes back, at " + place_of(*record));
      const std::size_t number = identify(*record);
      std::size_t& last =
          last_of_producer[batches_[shares_[entries_[number].share].batch].producer];
      require(std::exchange(last, number) <= number,
              "a producer's records are out of order, at " + place_of(*record));
    }
    require(
        (offset == partition.next_offset || (config_.compact && offset < partition.next_offset)) &&
            count == partition.records,
        "info disagrees with the records of partition " + std::to_string(partition.partition));
  }
}

}  // namespace sluice::test
