// How `sluice serve` and `sluice cluster` are told where a cluster is.
#pragma once

#include <string>
#include <vector>

#include "common/outcome.h"
#include "sluice/cluster.h"

namespace sluice::server {

struct EtcdFlags {
  std::string cluster;
  std::vector<std::string> urls;
  std::string authority_file;
  std::string certificate_file;
  std::string key_file;
  std::string user;
  std::string password_file;
};

// Reads the password.
[[nodiscard]] cli::Outcome<EtcdOptions> etcd_options_for(const EtcdFlags& flags);

}  // namespace sluice::server
