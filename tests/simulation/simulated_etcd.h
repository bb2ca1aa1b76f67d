#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/cluster/records/registry.h"

namespace sluice::test {

// What etcd's members agree on. When a request reaches it, if ever, is the caller's to decide.
class SimulatedEtcd {
 public:
  cluster::Revision revision() const { return revision_; }

  cluster::Entry get(const std::string& key) const {
    const auto found = keys_.find(key);
    return found == keys_.end() ? cluster::Entry{key} : found->second;
  }

  cluster::Listing list() const {
    cluster::Listing listing{.revision = revision_};
    for (const auto& [key, entry] : keys_) listing.entries.push_back(entry);
    return listing;
  }

  std::vector<cluster::Entry> changes(cluster::Revision after, cluster::Revision through) const {
    const auto from = [&](cluster::Revision revision) {
      return std::ranges::upper_bound(history_, revision, {}, &cluster::Entry::revision);
    };
    return {from(after), from(through)};
  }

  // No schedule deletes a key.
  cluster::TransactionOutcome apply(const cluster::Transaction& transaction) {
    cluster::TransactionOutcome outcome{.succeeded = true};
    for (const auto& condition : transaction.conditions) {
      const cluster::Entry entry = get(condition.key);
      outcome.succeeded &= entry.revision == condition.revision;
      if (entry.value) outcome.current.push_back(entry);
    }
    if (outcome.succeeded) {
      outcome.current.clear();
      if (!transaction.puts.empty()) ++revision_;
      for (const auto& [key, value] : transaction.puts) {
        history_.push_back(keys_[key] = {key, value, revision_});
      }
    }
    outcome.revision = revision_;
    return outcome;
  }

 private:
  cluster::Revision revision_ = 1;
  std::map<std::string, cluster::Entry> keys_;
  std::vector<cluster::Entry> history_;
};

}  // namespace sluice::test
