// Who a node is, and whether its directory is as it last left it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/cluster/catalog.h"
#include "engine/cluster/changes.h"
#include "io/support/descriptor.h"

namespace sluice::cluster {

// Keeps other processes out of the directory for as long as it lasts.
class Identity {
 public:
  // Makes the directory if it is missing. Fails with kInUse, or if it is another node's.
  [[nodiscard]] static Result<Identity> lock(const ClusterOptions& options);

  // Puts this start in etcd. Fails with kInUse if a node of this name answers a roll call.
  // Refuses a directory whose node etcd has known, and knows no longer.
  [[nodiscard]] Result<> join(Etcd& etcd, const ClusterOptions& options);

  // These are for after join.
  std::uint64_t incarnation() const { return stored_.incarnation; }
  std::uint64_t start_token() const { return stored_.start_tokens.back(); }
  // Whether the name was known with another incarnation.
  bool has_replaced_another() const { return has_replaced_another_; }

 private:
  // What a copy of the file does not share with it.
  struct Birth {
    static auto fields(auto& self) { return std::tie(self.inode, self.time_ns); }
    friend bool operator==(const Birth&, const Birth&) = default;

    std::uint64_t inode = 0;
    std::uint64_t time_ns = 0;  // 0 where the file system keeps none.
  };

  struct Stored {
    static auto fields(auto& self) {
      return std::tie(self.cluster, self.node, self.incarnation, self.start_tokens, self.birth,
                      self.has_joined);
    }

    std::string cluster;
    std::string node;
    std::uint64_t incarnation = 0;
    std::vector<std::uint64_t> start_tokens;  // That etcd may have or yet get, oldest first.
    Birth birth;
    bool has_joined = false;  // etcd has known the node, so there may be replicas here.
  };

  Identity(std::filesystem::path path, io::Descriptor file)
      : path_(std::move(path)), file_(std::move(file)) {}

  Result<> load(const ClusterOptions& options);
  Result<> save() const;
  bool continues(const NodeRecord& record) const;
  Result<Plan> plan_join(Etcd& etcd, const ClusterOptions& options, const Catalog& catalog);

  std::filesystem::path path_;
  io::Descriptor file_;
  Stored stored_;
  bool has_replaced_another_ = false;
};

}  // namespace sluice::cluster
