#include "engine/write/router.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "engine/base/errors.h"
#include "engine/format/record_format.h"
#include "io/checksum.h"

namespace sluice::engine {
namespace {

// What makes one good run.
constexpr std::size_t kTurnBytes = std::size_t{1} << 20;

}  // namespace

Router::Router(const KeyRoutes& keys, std::uint64_t first_turn)
    : keys_(keys),
      partition_count_(keys.partition_count()),
      turn_(static_cast<std::uint32_t>(first_turn % partition_count_)),
      dealt_bytes_(partition_count_) {}

Result<std::uint32_t> Router::route_key(std::string_view key) const {
  if (const std::optional<std::uint32_t> partition = keys_.partition_of(key)) return *partition;
  return fail(ErrorCode::kInvalidArgument, "the key '" +
                                               std::string(key.substr(0, limits::kMaxNameBytes)) +
                                               "' is not one of the stream's binding keys");
}

Router::Turns Router::turns_for(const BatchData& batch) const {
  const std::size_t wanted = (batch.size_bytes() + kTurnBytes / 2) / kTurnBytes;
  const std::uint64_t fair_bytes = all_dealt_bytes_ / partition_count_;
  std::uint32_t first = turn_;
  for (std::uint32_t left = partition_count_; left > 0 && dealt_bytes_[first] > fair_bytes;
       --left) {
    first = (first + 1) % partition_count_;
  }
  return {first, static_cast<std::uint32_t>(
                     std::clamp<std::size_t>(wanted, 1, std::min(partition_count_, batch.size())))};
}

void Router::note_accepted(const Routes& routes) const {
  if (routes.turns == 0 || partition_count_ == 1) return;
  std::size_t batch_bytes = 0;
  for (const Routes::Part& part : routes.parts) batch_bytes += part.size_bytes;
  const std::size_t turn_bytes = batch_bytes / routes.turns;
  all_dealt_bytes_ += turn_bytes * routes.turns;
  for (std::uint32_t turn = 0; turn < routes.turns; ++turn) {
    dealt_bytes_[(routes.first_turn + turn) % partition_count_] += turn_bytes;
  }
  turn_ = (routes.first_turn + routes.turns) % partition_count_;
}

Routes Router::route_by_turns(const BatchData& batch) const {
  const Turns turns = turns_for(batch);
  Routes routes{
      .turns = turns.count, .first_turn = turns.first, .has_keys = batch.keyed_count() > 0};
  for (std::uint32_t turn = 0, begin = 0; turn < turns.count; ++turn) {
    const auto end =
        static_cast<std::uint32_t>((turn + std::uint64_t{1}) * batch.size() / turns.count);
    routes.parts.push_back({(turns.first + turn) % partition_count_, begin, end,
                            batch.bytes_before(end) - batch.bytes_before(begin)});
    begin = end;
  }
  std::ranges::sort(routes.parts, {}, &Routes::Part::partition);
  return routes;
}

Result<Routes> Router::route(const BatchData& batch, std::string_view producer_name) const {
  if (batch.size() == 0) return Routes{};
  if ((partition_count_ == 1 || batch.keyed_count() == 0) && !keys_.has_bindings() &&
      producer_name.empty() && !batch.has_directions()) {
    return route_by_turns(batch);
  }

  std::vector<std::uint32_t> partition_of(batch.size());
  Turns turns = turns_for(batch);
  bool has_stray_keys = false;
  for (std::uint32_t record = 0; record < batch.size(); ++record) {
    partition_of[record] = SLUICE_TRY(route_record(batch, record, producer_name, turns));
    has_stray_keys = has_stray_keys || is_stray(batch, record);
    // Otherwise it would be taken for a duplicate.
    if (!producer_name.empty() && batch.directions(record).shares_id &&
        (record == 0 || partition_of[record] != partition_of[record - 1] ||
         batch.directions(record).publishing_id != batch.directions(record - 1).publishing_id)) {
      return fail(
          ErrorCode::kInvalidArgument,
          "record " + std::to_string(record) +
              " of the batch has shares_id, but does not follow one with its id and partition");
    }
  }
  const std::uint32_t turns_taken = turns.used ? turns.count : 0;
  if (std::ranges::count(partition_of, partition_of.front()) == batch.size()) {
    return Routes{.parts = {{partition_of.front(), 0, batch.size(), batch.size_bytes()}},
                  .turns = turns_taken,
                  .first_turn = turns.first,
                  .has_keys = batch.keyed_count() > 0,
                  .has_stray_keys = has_stray_keys};
  }

  // A counting sort, which keeps each partition's records in order.
  std::vector<Routes::Part> parts(partition_count_);
  for (std::uint32_t record = 0; record < batch.size(); ++record) {
    ++parts[partition_of[record]].records_end;
    parts[partition_of[record]].size_bytes += batch.stored(record).size();
  }
  std::uint32_t before = 0;
  for (std::uint32_t partition = 0; partition < partition_count_; ++partition) {
    parts[partition].partition = partition;
    parts[partition].records_begin = before;
    before += std::exchange(parts[partition].records_end, before);
  }
  Routes routes{.order = std::vector<std::uint32_t>(batch.size()),
                .turns = turns_taken,
                .first_turn = turns.first,
                .has_keys = batch.keyed_count() > 0,
                .has_stray_keys = has_stray_keys};
  for (std::uint32_t record = 0; record < batch.size(); ++record) {
    routes.order[parts[partition_of[record]].records_end++] = record;
  }
  std::ranges::copy_if(parts, std::back_inserter(routes.parts),
                       [](const Routes::Part& part) { return part.size_bytes > 0; });
  return routes;
}

Result<> Router::check_conditions(const BatchData& batch, const Routes& routes) const {
  if (batch.conditions().empty()) return {};
  const auto is_placed = [&](std::uint32_t record) {
    return partition_count_ == 1 || batch.directions(record).partition ||
           StoredRecord(&batch.stored(record).front()).key();
  };
  if (routes.parts.size() != 1 ||
      !std::ranges::all_of(std::views::iota(0U, batch.size()), is_placed)) {
    return fail(ErrorCode::kInvalidArgument,
                "a batch with conditions needs records that all go to one partition; give them one "
                "key, or that partition's number");
  }
  const std::uint32_t partition = routes.parts.front().partition;
  for (const BatchData::Condition& condition : batch.conditions()) {
    // One who chooses partitions may have put the key in any.
    if (!condition.key || batch.directions(0).partition) continue;
    if (SLUICE_TRY(route_key(*condition.key)) != partition) {
      return fail(ErrorCode::kInvalidArgument,
                  "a condition is on the key '" + condition.key->substr(0, limits::kMaxNameBytes) +
                      "', which goes to another partition than the batch's records");
    }
  }
  return {};
}

bool Router::is_stray(const BatchData& batch, std::uint32_t record) const {
  const std::optional<std::uint32_t> chosen = batch.directions(record).partition;
  if (!chosen || partition_count_ == 1) return false;
  const auto key = StoredRecord(&batch.stored(record).front()).key();
  return key && keys_.partition_of(*key) != chosen;
}

Result<std::uint32_t> Router::route_record(const BatchData& batch, std::uint32_t record,
                                           std::string_view producer_name, Turns& turns) const {
  const BatchData::Directions directions = batch.directions(record);
  const auto refuse = [&](const std::string& reason) {
    return fail(ErrorCode::kInvalidArgument,
                "record " + std::to_string(record) + " of the batch " + reason);
  };
  if (!producer_name.empty() && !directions.publishing_id) {
    return refuse("has no publishing id, which a named producer needs");
  }
  if (directions.partition) {
    if (*directions.partition < partition_count_) return *directions.partition;
    return refuse("names partition " + std::to_string(*directions.partition) +
                  ", but the stream's last is " + std::to_string(partition_count_ - 1));
  }
  if (partition_count_ == 1 && !keys_.has_bindings()) return 0;
  if (const auto key = StoredRecord(&batch.stored(record).front()).key()) return route_key(*key);
  if (keys_.has_bindings()) return refuse("has no key, which a stream with binding keys needs");
  turns.used = producer_name.empty();
  // A retry must meet the partition that knows its id.
  const std::uint64_t choice =
      turns.used ? turns.first + std::uint64_t{record} * turns.count / batch.size()
                 : io::checksum(producer_name, *directions.publishing_id);
  return static_cast<std::uint32_t>(choice % partition_count_);
}

}  // namespace sluice::engine
