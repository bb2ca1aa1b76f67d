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
  share.body_bytes += batch.body_bytes(record);
  share.untagged_records += batch.first_tag(record) == filter::TagHash{} ? 1 : 0;
}

void store_new_ids(Share& share, RunEncoder& run, std::uint64_t first_offset,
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
      if (!ids) ids = &run.ids_of(producer.name);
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

void add_share(Share& share, RunEncoder& run, std::uint64_t first_offset,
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
    store_new_ids(share, run, first_offset, producers);
  }
  share.receipt().first_offset = first_offset + records_before;
  share.receipt().stored = run.record_count() - records_before;
}

}  // namespace

void RunBuilder::add(Share share) {
  waiting_bytes_ += share.size_bytes();
  has_met_stray_keys_ |= share.append->routes().has_stray_keys;
  waiting_.push_back(std::move(share));
}

std::vector<Share> RunBuilder::build(RunEncoder& run, std::uint64_t first_offset,
                                     std::uint64_t room_bytes, ProducerTable& producers) {
  room_bytes = std::min<std::uint64_t>(room_bytes, kMaxGatheredBytes);
  run.clear();
  std::vector<Share> shares;
  std::size_t gathered_bytes = 0;
  do {
    gathered_bytes += first_share_bytes();
    add_share(shares.emplace_back(std::move(waiting_.front())), run, first_offset, producers);
    waiting_.pop_front();
  } while (!empty() && gathered_bytes + first_share_bytes() <= room_bytes);
  waiting_bytes_ -= gathered_bytes;
  return shares;
}

void RunBuilder::fail_all(const Error& error) {
  for (; !empty(); waiting_.pop_front()) waiting_.front().finish(error);
  waiting_bytes_ = 0;
}

}  // namespace sluice::engine
