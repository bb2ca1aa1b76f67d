#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "engine/cluster/changes.h"
#include "engine/cluster/offset_client.h"
#include "engine/cluster/offset_keeper.h"

namespace sluice::cluster {

// One node's whole part in stored offsets. It also makes their stream when that is first needed,
// and gives it to nodes that join. Threads: the node's, except where OffsetClient says otherwise.
class OffsetService {
 public:
  OffsetService(Surroundings& surroundings, const Catalog& catalog, const Views& views,
                std::uint64_t start_token)
      : surroundings_(surroundings),
        catalog_(catalog),
        views_(views),
        client_(surroundings, catalog, start_token),
        keeper_(surroundings, catalog, views) {}

  OffsetClient& client() { return client_; }
  [[nodiscard]] Result<> start() { return keeper_.start(); }
  // Once the streams are closed.
  void finish();

  void set_view(Views::StreamView view);
  // False if the body is malformed.
  [[nodiscard]] bool take_request(const std::string& node, std::string_view body);
  [[nodiscard]] bool take_answer(std::string_view body);
  void tick();

 private:
  Plan plan_stream() const;

  Surroundings& surroundings_;
  const Catalog& catalog_;
  const Views& views_;
  OffsetClient client_;
  OffsetKeeper keeper_;
  bool leads_ = false;
  bool is_transacting_ = false;
  Uptime next_plan_{};
};

// Whether a key could be that of a consumer.
[[nodiscard]] Result<> check_offset_key(const OffsetKey& key, std::size_t partitions);

}  // namespace sluice::cluster
