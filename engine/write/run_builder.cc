#include "engine/write/run_builder.h"

#include <algorithm>
#include <utility>

#include "engine/base/errors.h"

namespace sluice::engine {
namespace {

// A run takes whole batches up to this size, or one larger batch.
constexpr std::size_t kMaxGatheredBytes = std::size_t{1152} << 10;

void store_record(Share& share, const BatchData& batch, std::uint32_t record, RunEncoder& run) {
  run.add(batch.stored(record), run.record_count(), batch.first_tag(record));
  share.tally.add(batch, record);
}

void store_new_ids(Share& share, RunEncoder& run, RunIds& run_ids, std::uint64_t first_offset,
                   ProducerTable& producers) {
  const ProducerCore& producer = share.append->producer();
  const auto known = producers.find(producer.name);
  if (known == producers.end() && producers.size() >= limits::kMaxProducerNames) {
    share.rejection = over_limit("the count of a partition's producer names", producers.size() + 1,
                                 limits::kMaxProducerNames)
                          .error();
    return;
  }
  std::optional<Mark> mark = known == producers.end() ? std::nullopt : std::optional(known->second);
  const BatchData& batch = share.append->batch();
  IdList* ids = nullptr;
  std::optional<std::uint32_t> last_stored;
  share.for_each_record([&](std::uint32_t record) {
    const BatchData::Directions directions = batch.directions(record);
    const std::uint64_t id = *directions.publishing_id;
    const std::uint64_t offset = first_offset + run.record_count();
    if (directions.shares_id && last_stored == record - 1) {
      ids->token = directions.token;
    } else if (!mark || id > mark->publishing_id) {
      if (!ids) ids = &run_ids[producer.name];
      ids->add({id, offset, 1, mark ? id - mark->publishing_id - 1 : id}, directions.token);
    } else {
      share.unchecked_records.push_back(record);
      return;
    }
    mark = {id, directions.token, offset + 1};
    last_stored = record;
    store_record(share, batch, record, run);
  });
  if (last_stored) producers.insert_or_assign(producer.name, *mark);
}

void add_share(Share& share, RunEncoder& run, RunIds& run_ids, std::uint64_t first_offset,
               ProducerTable& producers) {
  const ProducerCore& producer = share.append->producer();
  share.rejection = producer.why_stopped();
  if (share.rejection) return;
  const std::uint32_t records_before = run.record_count();
  const BatchData& batch = share.append->batch();
  run.expect(batch.most_tags(), batch.tagged_fields());
  if (producer.name.empty()) {
    share.for_each_record([&](std::uint32_t record) { store_record(share, batch, record, run); });
  } else {
    store_new_ids(share, run, run_ids, first_offset, producers);
  }
  share.receipt().first_offset = first_offset + records_before;
  share.receipt().stored = run.record_count() - records_before;
}

// With no ids to check, the worker need not look at its records.
bool take_as_encoded(Share& share, std::uint64_t first_offset, BuiltRun& built) {
  const ProducerCore& producer = share.append->producer();
  if (!share.encoded || !producer.name.empty()) return false;
  share.rejection = producer.why_stopped();
  if (share.rejection) return true;
  share.tally = share.encoded->tally;
  share.receipt().first_offset = first_offset;
  share.receipt().stored = built.record_count = share.encoded->draft.record_count();
  built.encoded = std::move(share.encoded);
  return true;
}

bool can_be_stamped(const EncodedPart& encoded, const BuiltRun& built) {
  return encoded.draft.record_count() == built.record_count &&
         encoded.draft.final_bytes(built.stored_ids.size()) <= encoded.buffer->size_bytes();
}

}  // namespace

void RunBuilder::add(Share share) {
  waiting_bytes_ += share.size_bytes();
  has_met_stray_keys_ |= share.append->routes().has_stray_keys;
  waiting_.push_back(std::move(share));
}

Share RunBuilder::take_first() {
  waiting_bytes_ -= first_share_bytes();
  Share first = std::move(waiting_.front());
  waiting_.pop_front();
  return first;
}

BuiltRun RunBuilder::build(RunEncoder& run, std::uint64_t first_offset, std::uint64_t room_bytes,
                           ProducerTable& producers) {
  BuiltRun built;
  Share& first = built.shares.emplace_back(take_first());
  if (take_as_encoded(first, first_offset, built)) return built;
  std::unique_ptr<EncodedPart> encoded = std::move(first.encoded);

  run.clear();
  RunIds ids;
  add_share(first, run, ids, first_offset, producers);
  room_bytes = encoded ? 0 : std::min<std::uint64_t>(room_bytes, kMaxGatheredBytes);
  for (std::size_t gathered_bytes = first.size_bytes();
       !empty() && !waiting_.front().encoded &&
       gathered_bytes + first_share_bytes() <= room_bytes;) {
    gathered_bytes += first_share_bytes();
    add_share(built.shares.emplace_back(take_first()), run, ids, first_offset, producers);
  }
  built.record_count = run.record_count();
  encode_run_ids(ids, first_offset, built.stored_ids);
  if (encoded && can_be_stamped(*encoded, built)) built.encoded = std::move(encoded);
  return built;
}

std::size_t RunBuilder::fail_all(const Error& error) {
  const std::size_t count = waiting_.size();
  while (!empty()) take_first().finish(error);
  return count;
}

}  // namespace sluice::engine
