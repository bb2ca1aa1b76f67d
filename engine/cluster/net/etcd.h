#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string_view>
#include <vector>

#include "engine/cluster/records/registry.h"
#include "sluice/cluster.h"

namespace sluice::cluster {

// One cluster's keys in etcd, through its JSON gateway. It goes on to the next URL when one fails.
// Threads: any number of callers at once. Every call but `make` blocks, for some seconds at most.
class Etcd {
 public:
  struct Watcher {
    std::function<void(Listing)> on_listing;
    std::function<void(std::vector<Entry>)> on_changes;  // Never part of a transaction.
    std::function<void(const Result<>&)> on_contact;     // Whenever it is lost, or is back.
  };

  // Checks the options, and asks etcd nothing.
  [[nodiscard]] static Result<std::shared_ptr<Etcd>> make(const EtcdOptions& options);

  Etcd() = default;
  Etcd(const Etcd&) = delete;
  Etcd& operator=(const Etcd&) = delete;
  virtual ~Etcd() = default;

  // Linearizable.
  [[nodiscard]] virtual Result<Listing> list(std::string_view prefix,
                                             const std::stop_token& stop = {}) = 0;
  // After kUnavailable it may have happened, or happen later. It is never sent twice if so.
  [[nodiscard]] virtual Result<TransactionOutcome> transact(const Transaction& transaction,
                                                            const std::stop_token& stop = {}) = 0;
  // Tells of every change after that revision, or of a new listing where it cannot, as after any
  // break. If etcd has gone back to an earlier revision, on_contact gets kDamaged before the
  // listing. Contact is taken for granted at first. It returns only when it is stopped.
  virtual void watch(Revision after, const Watcher& watcher, const std::stop_token& stop) = 0;
};

}  // namespace sluice::cluster
