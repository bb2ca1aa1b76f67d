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
  if (peers_.has_left()) return true;
  const std::uint64_t serial = ++last_serial_;
  under_way_.insert(serial);
  // The highest offset, which is -1 to some clients, wraps to the position before any record.
  peers_.cluster().store_offset(*partition.stream->replicated, partition.number, name, offset + 1,
                                [this, serial](const Result<>& stored) {
                                  loop_.post([this, serial, stored] { settle(serial, stored); });
                                });
  return under_way_.size() < Quotas::kUnwrittenOffsets;
}

void ReplicatedOffsets::settle(std::uint64_t serial, const Result<>& stored) {
  if (under_way_.erase(serial) == 0) return;
  if (!stored) {
    ++dropped_count_;
    if (peers_.has_left()) ++abandoned_count_;
    if (!is_failing_) log_.warn("stores of offsets are dropped: " + stored.error().message);
  }
  is_failing_ = !stored;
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

void ReplicatedOffsets::query(const ServedPartition& partition, const std::string& name,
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
  abandoned_count_ += std::exchange(under_way_, {}).size();
  for (auto& [serial, then] : std::exchange(waiting_, {})) then();
  for (auto& [serial, then] : std::exchange(queries_, {})) {
    then(offset_unavailable("the server is stopping"));
  }
}

}  // namespace sluice::server
