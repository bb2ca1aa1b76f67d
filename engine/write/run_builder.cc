#include "engine/write/run_builder.h"

#include <algorithm>
#include <utility>

#include "engine/base/errors.h"

namespace sluice::engine {
namespace {

// A run while its shares are added.
struct Gathering {
  std::uint64_t next_offset() const { return first_offset + encoder.record_count(); }

  RunEncoder& encoder;
  std::uint64_t first_offset;
  ProducerTable& producers;
  ConditionChecker& conditions;
  RunIds ids;
};

void store_record(Share& share, const BatchData& batch, std::uint32_t record, Gathering& run) {
  if (run.conditions.tracks_keys()) run.conditions.note(batch, record, run.next_offset());
  run.encoder.add(batch.stored(record), run.encoder.record_count(), batch.first_tag(record));
  share.tally.add(batch, record);
}

void store_new_ids(Share& share, Gathering& run) {
  ProducerTable& producers = run.producers;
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
    const std::uint64_t offset = run.next_offset();
    if (directions.shares_id && last_stored == record - 1) {
      ids->token = directions.token;
      ++ids->spans.back().sharers;
    } else if (!mark || id > mark->publishing_id) {
      if (!ids) ids = &run.ids[producer.name];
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

// Its conditions held when it was first sent, and its own records have made them false since.
bool is_resend(const Share& share, const ProducerTable& producers) {
  const auto known = producers.find(share.append->producer().name);
  bool has_new_id = known == producers.end();
  share.for_each_record([&](std::uint32_t record) {
    has_new_id = has_new_id || share.append->batch().directions(record).publishing_id >
                                   known->second.publishing_id;
  });
  return !has_new_id;
}

void add_share(Share& share, Gathering& run) {
  const ProducerCore& producer = share.append->producer();
  const BatchData& batch = share.append->batch();
  const std::uint64_t first_offset = run.next_offset();
  share.rejection = producer.why_stopped();
  if (!share.rejection && !batch.conditions().empty() && !is_resend(share, run.producers)) {
    share.rejection = run.conditions.check(share, first_offset);
    // Now, so that the producer's later batches in this run are stopped too.
    if (share.rejection && share.rejection->code != ErrorCode::kConflict) {
      share.append->producer().note_failure();
    }
  }
  if (share.rejection) return;
  run.encoder.expect(batch.most_tags(), batch.tagged_fields());
  if (producer.name.empty()) {
    share.for_each_record([&](std::uint32_t record) { store_record(share, batch, record, run); });
  } else {
    store_new_ids(share, run);
  }
  share.receipt().first_offset = first_offset;
  share.receipt().stored = run.next_offset() - first_offset;
}

bool can_be_stamped(const EncodedPart& encoded, const BuiltRun& built) {
  return encoded.draft.record_count() == built.record_count &&
         encoded.draft.final_bytes(built.stored_ids.size()) <= encoded.buffer->size_bytes();
}

}  // namespace

void RunBuilder::add(Share share) {
  waiting_bytes_ += share.size_bytes();
  has_met_stray_keys_ |= share.append->routes().has_stray_keys;
  io::insist([&] { waiting_.push_back(std::move(share)); });
}

Share& RunBuilder::take_first(std::vector<Share>& taken) {
  Share& first = taken.emplace_back(std::move(waiting_.front()));
  waiting_.pop_front();
  waiting_bytes_ -= first.size_bytes();
  return first;
}

// With no ids to check, the worker need not look at its records, unless it tracks their keys.
bool RunBuilder::take_as_encoded(Share& share, std::uint64_t first_offset, BuiltRun& built) {
  const ProducerCore& producer = share.append->producer();
  if (!share.encoded || !producer.name.empty()) return false;
  if (conditions_.tracks_keys() && share.append->routes().has_keys) {
    if (share.append->batch().size() > 0) return false;
    conditions_.forget_keys();
  }
  share.rejection = producer.why_stopped();
  if (share.rejection) return true;
  share.tally = share.encoded->tally;
  share.receipt().first_offset = first_offset;
  share.receipt().stored = built.record_count = share.encoded->draft.record_count();
  built.encoded = std::move(share.encoded);
  return true;
}

BuiltRun RunBuilder::build(RunEncoder& run, std::uint64_t first_offset, std::uint64_t room_bytes,
                           ProducerTable& producers, std::vector<Share>& taken) {
  BuiltRun built;
  Share& first = take_first(taken);
  if (take_as_encoded(first, first_offset, built)) return built;
  std::unique_ptr<EncodedPart> encoded = std::move(first.encoded);

  run.clear();
  Gathering gathering{run, first_offset, producers, conditions_};
  add_share(first, gathering);
  room_bytes = encoded ? 0 : std::min<std::uint64_t>(room_bytes, kMaxGatheredBytes);
  for (std::size_t gathered_bytes = first.size_bytes();
       first_is_ready() && !waiting_.front().encoded &&
       gathered_bytes + first_share_bytes() <= room_bytes;) {
    gathered_bytes += first_share_bytes();
    add_share(take_first(taken), gathering);
  }
  built.record_count = run.record_count();
  encode_run_ids(gathering.ids, first_offset, built.stored_ids);
  if (encoded && can_be_stamped(*encoded, built)) built.encoded = std::move(encoded);
  return built;
}

std::size_t RunBuilder::fail_all(const Error& error) {
  const std::size_t count = waiting_.size();
  for (waiting_bytes_ = 0; !empty(); waiting_.pop_front()) waiting_.front().finish(&error);
  return count;
}

}  // namespace sluice::engine
