#include "server/broker/replicated_offsets.h"

#include "server/broker/quotas.h"

namespace sluice::server {
namespace {

std::unexpected<Error> offset_unavailable(const char* why) {
  return std::unexpected(
      Error{ErrorCode::kUnavailable, std::string("an offset cannot be looked up: ") + why});
}

}  // namespace

bool ReplicatedOffsets::store(const ServedPartition& partition, const std::string& name,
                              std::uint64_t offset) {
  send({partition.key(), name}, {partition.stream->replicated, offset});
  return under_way_.size() < Quotas::kUnwrittenOffsets;
}

void ReplicatedOffsets::send(const Owner& owner, const Unstored& unstored) {
  if (peers_.has_left()) return;
  const std::uint64_t serial = latest_[owner] = ++last_serial_;
  under_way_.insert(serial);
  failed_.erase(owner);
  // The highest offset, which is -1 to some clients, wraps to the position before any record.
  peers_.cluster().store_offset(
      *unstored.stream, owner.first.number, owner.second, unstored.offset + 1,
      [=, this](const Result<>& stored) {
        loop_.post([=, this] { settle(serial, owner, unstored, stored); });
      });
}

void ReplicatedOffsets::settle(std::uint64_t serial, const Owner& owner, const Unstored& unstored,
                               const Result<>& stored) {
  under_way_.erase(serial);
  if (const auto latest = latest_.find(owner);
      latest != latest_.end() && latest->second == serial) {
    latest_.erase(latest);
    if (!stored && stored.error().code != ErrorCode::kNotFound) {
      if (failed_.empty()) log_.warn("an offset is not stored yet: " + stored.error().message);
      if (failed_.size() < Quotas::kFailedOffsets) failed_.emplace(owner, unstored);
    }
  }
  while (!waiting_.empty() &&
         (under_way_.empty() || waiting_.front().first < *under_way_.begin())) {
    Task then = std::move(waiting_.front().second);
    waiting_.pop_front();
    then();
  }
}

void ReplicatedOffsets::when_settled(Task then) {
  if (under_way_.empty() && waiting_.empty()) {
    then();
  } else {
    waiting_.emplace_back(last_serial_, std::move(then));
  }
}

void ReplicatedOffsets::retry_failed() {
  for (const auto& [owner, unstored] : std::map(failed_)) send(owner, unstored);
}

void ReplicatedOffsets::query(const ServedPartition& partition, const std::string& name,
                              std::move_only_function<void(Queried)> then) {
  const Owner owner(partition.key(), name);
  if (const auto failed = failed_.extract(owner)) send(owner, failed.mapped());
  if (!latest_.contains(owner)) {
    ask(partition, name, std::move(then));
    return;
  }
  // What a query has returned must not be lost, so the store has to succeed first.
  when_settled([this, partition, owner, then = std::move(then)]() mutable {
    if (failed_.contains(owner)) {
      then(offset_unavailable("its last store has yet to reach a majority"));
    } else {
      ask(partition, owner.second, std::move(then));
    }
  });
}

void ReplicatedOffsets::ask(const ServedPartition& partition, const std::string& name,
                            std::move_only_function<void(Queried)> then) {
  if (peers_.has_left()) {
    then(offset_unavailable("the server is stopping"));
    return;
  }
  const std::uint64_t serial = ++last_serial_;
  queries_.emplace(serial, std::move(then));
  peers_.cluster().query_offset(*partition.stream->replicated, partition.number, name,
                                [this, serial](Queried next) {
                                  if (next && *next)
                                    *next = **next == 0 ? std::nullopt : std::optional(**next - 1);
                                  loop_.post([this, serial, next] {
                                    if (auto query = queries_.extract(serial)) query.mapped()(next);
                                  });
                                });
}

void ReplicatedOffsets::abandon() {
  for (const auto& [owner, serial] : std::exchange(latest_, {})) failed_[owner] = {};
  under_way_.clear();
  for (auto& [serial, then] : std::exchange(waiting_, {})) then();
  for (auto& [serial, then] : std::exchange(queries_, {})) {
    then(offset_unavailable("the server is stopping"));
  }
}

}  // namespace sluice::server
