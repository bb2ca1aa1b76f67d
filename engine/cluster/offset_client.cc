#include "engine/cluster/offset_client.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "engine/cluster/failure.h"
#include "engine/cluster/views.h"

namespace sluice::cluster {
namespace {

constexpr std::size_t kMaxGatheredCallbacks = std::size_t{1} << 20;
constexpr std::chrono::seconds kOffsetPatience{8};  // Longer than a failover.
constexpr std::chrono::seconds kOffsetResendInterval{1};

}  // namespace

void OffsetClient::Calls::fail(const Error& error) const {
  for (const auto& [key, store] : stores) {
    for (const OnStored& on_stored : store.callbacks) on_stored(std::unexpected(error));
  }
  for (const auto& [key, waiting] : queries) {
    for (const OnAnswer& on_answer : waiting) on_answer(std::unexpected(error));
  }
}

Result<> OffsetClient::admit(bool is_new_key) {
  if (is_closed_) return stopped_failure();
  const std::size_t keys = gathered_.stores.size() + gathered_.queries.size();
  if ((is_new_key && keys >= OffsetRequest::kMaxKeys) ||
      gathered_.callbacks >= kMaxGatheredCallbacks) {
    return failure(ErrorCode::kUnavailable,
                   "too many offsets are waiting to be stored or read; try again");
  }
  if (keys == 0) surroundings_.post([this] { begin_request(); });
  return {};
}

void OffsetClient::store(OffsetKey key, std::uint64_t offset, OnStored on_stored) {
  const std::scoped_lock lock(mutex_);
  if (Result<> admitted = admit(!gathered_.stores.contains(key)); !admitted) {
    if (on_stored) surroundings_.post(std::bind_front(std::move(on_stored), std::move(admitted)));
    return;
  }
  const std::uint32_t recovered_epoch = last_recovery_of(key, recoveries_);
  Calls::Store& store = gathered_.stores[std::move(key)];
  store.offset = offset;
  store.recovered_epoch = recovered_epoch;
  if (!on_stored) return;
  store.callbacks.push_back(std::move(on_stored));
  ++gathered_.callbacks;
}

void OffsetClient::query(OffsetKey key, OnAnswer on_answer) {
  const std::scoped_lock lock(mutex_);
  if (const Result<> admitted = admit(!gathered_.queries.contains(key)); !admitted) {
    surroundings_.post(std::bind_front(std::move(on_answer), std::unexpected(admitted.error())));
    return;
  }
  gathered_.queries[std::move(key)].push_back(std::move(on_answer));
  ++gathered_.callbacks;
}

void OffsetClient::begin_request() {
  if (sent_) return;
  Calls calls;
  {
    const std::scoped_lock lock(mutex_);
    std::swap(calls, gathered_);
  }
  if (calls.stores.empty() && calls.queries.empty()) return;

  ++last_id_.number;
  OffsetRequest request{.id = last_id_};
  for (const auto& [key, store] : calls.stores) {
    request.stores[key] = {store.offset, store.recovered_epoch, catalog_.revision};
  }
  for (const auto& [key, waiting] : calls.queries) request.queries.push_back(key);
  sent_ = Sent{.calls = std::move(calls),
               .packet = foreign_packet(ForeignKind::kOffsetRequest, encode_record(request)),
               .deadline = surroundings_.now() + kOffsetPatience};
  send_request();
}

void OffsetClient::send_request() {
  if (!sent_ || leader_.empty()) return;
  sent_->next_try = surroundings_.now() + kOffsetResendInterval;
  surroundings_.send(leader_, sent_->packet);
}

void OffsetClient::set_leader(const std::string& leader) {
  if (std::exchange(leader_, leader) != leader) send_request();
}

void OffsetClient::note_catalog_change() {
  const std::scoped_lock lock(mutex_);
  if (recoveries_ != catalog_.recoveries) recoveries_ = catalog_.recoveries;
}

void OffsetClient::take_answer(const OffsetAnswer& answer) {
  if (!sent_ || answer.id != last_id_) return;
  if (!answer.is_done) {
    sent_->next_try = {};
    return;
  }
  const Calls calls = std::exchange(sent_, std::nullopt)->calls;
  begin_request();
  for (const auto& [key, store] : calls.stores) {
    Result<> stored;
    if (std::ranges::binary_search(answer.refused, key)) {
      stored =
          failure(ErrorCode::kLimitExceeded,
                  "the cluster holds as many offsets as it can; delete a stream that has many");
    }
    for (const OnStored& on_stored : store.callbacks) on_stored(stored);
  }
  for (const auto& [key, waiting] : calls.queries) {
    std::optional<std::uint64_t> offset;
    if (const auto found = answer.found.find(key); found != answer.found.end()) {
      offset = resume_offset(key, found->second, catalog_.recoveries);
    }
    for (const OnAnswer& on_answer : waiting) on_answer(offset);
  }
}

void OffsetClient::tick() {
  if (!sent_) return;
  const Uptime now = surroundings_.now();
  if (now >= sent_->deadline) {
    std::exchange(sent_, std::nullopt)
        ->calls.fail({ErrorCode::kUnavailable,
                      "the nodes that hold the stored offsets have no majority; see the cluster's "
                      "status"});
    begin_request();
  } else if (now >= sent_->next_try) {
    send_request();
  }
}

void OffsetClient::close() {
  Calls calls;
  {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
    std::swap(calls, gathered_);
  }
  if (sent_) std::exchange(sent_, std::nullopt)->calls.fail(stopped_failure().error());
  calls.fail(stopped_failure().error());
}

}  // namespace sluice::cluster
