// What the cluster needs of etcd: registers that can be swapped if they have not changed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sluice::cluster {

// etcd's count of changes. As a key's, 0 stands for one that is absent.
using Revision = std::int64_t;

// Keys here are without the cluster's prefix.
struct Entry {
  std::string key;
  std::optional<std::string> value;  // Empty if it was deleted.
  Revision revision = 0;             // Of its last change.
};

struct Transaction {
  struct Condition {
    std::string key;
    Revision revision = 0;
  };
  struct Put {
    std::string key;
    std::string value;
  };

  // etcd takes at most 128 of each kind of part.
  std::vector<Condition> conditions;
  std::vector<Put> puts;
  std::vector<std::string> deleted_keys;
  std::vector<std::string> deleted_prefixes;
};

struct TransactionOutcome {
  bool succeeded = false;
  Revision revision = 0;
  // If it did not succeed, the conditions' keys as they are, without those that are absent.
  std::vector<Entry> current;
};

// Keys as they all were at one revision.
struct Listing {
  std::vector<Entry> entries;
  Revision revision = 0;
};

}  // namespace sluice::cluster
