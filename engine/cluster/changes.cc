#include "engine/cluster/changes.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "engine/cluster/failure.h"
#include "io/support/try.h"

namespace sluice::cluster {
namespace {

// False if a condition did not hold.
Result<bool> submit_plan(Etcd& etcd, const Plan& plan, const std::stop_token& stop) {
  bool has_succeeded = true;
  for (const Transaction& transaction : plan) {
    has_succeeded &= SLUICE_TRY(etcd.transact(transaction, stop)).succeeded;
  }
  return has_succeeded;
}

}  // namespace

Result<Catalog> read_catalog(Etcd& etcd, const std::stop_token& stop) {
  Catalog catalog = Catalog::of(SLUICE_TRY(etcd.list("", stop)));
  if (catalog.unreadable_keys.empty()) return catalog;
  return failure(ErrorCode::kUnsupported,
                 "the key " + in_quotes(*catalog.unreadable_keys.begin()) +
                     " in etcd is damaged, or from a later version; use the cluster's version");
}

Result<> carry_out(Etcd& etcd, const std::function<Result<Plan>(const Catalog&)>& planner,
                   const std::stop_token& stop) {
  constexpr int kMaxAttempts = 32;
  constexpr int kMaxUnanswered = 3;
  constexpr std::chrono::milliseconds kPauseStep{5};

  int unanswered = 0;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    std::this_thread::sleep_for(attempt * kPauseStep);
    const Catalog catalog = SLUICE_TRY(read_catalog(etcd, stop));
    const Plan plan = SLUICE_TRY(planner(catalog));
    const Result<bool> succeeded = submit_plan(etcd, plan, stop);
    if (succeeded && *succeeded) return {};
    if (!succeeded &&
        (succeeded.error().code != ErrorCode::kUnavailable || ++unanswered == kMaxUnanswered)) {
      return std::unexpected(succeeded.error());
    }
  }
  return failure(ErrorCode::kUnavailable,
                 "the cluster keeps changing while this change is planned; try again");
}

}  // namespace sluice::cluster
