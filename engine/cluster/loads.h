#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "engine/cluster/catalog.h"

namespace sluice::cluster {

// The members that a partition will have, once any change is done.
const NodeNames& intended_members(const Register& held);
// Likewise its leader, which is one of those. A guess if the register does not say.
std::string intended_leader(const Register& held);

// How much each node has to do, and so which to give more. It counts what it has handed out.
class Loads {
 public:
  Loads(const Catalog& catalog, const NodeNames& up);

  // The nodes that are not drained, the best for a new replica first.
  NodeNames open_nodes() const;
  bool is_up(std::string_view node) const { return load_of(node).is_up; }

  // `among` is not empty.
  std::string choose_leader(const NodeNames& among);
  // Empty if every open node is among `members`.
  std::optional<std::string> choose_newcomer(const NodeNames& members);
  // It spares `leader`, unless that is drained or down.
  std::string choose_leaver(const NodeNames& members, std::string_view leader);

 private:
  struct Load {
    bool is_up = false;
    bool is_drained = true;
    std::ptrdiff_t leads = 0;
    std::ptrdiff_t replicas = 0;
  };

  Load load_of(std::string_view node) const;

  ByName<Load> loads_;
};

}  // namespace sluice::cluster
