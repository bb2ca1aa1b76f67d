#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/cluster/offset_records.h"
#include "engine/cluster/protocol/surroundings.h"

namespace sluice::cluster {

// Takes one node's stores and queries to the leader of the stream of offsets. One request is on its
// way at a time, and what is asked meanwhile gathers for the next.
// Threads: the node's, but for store and query.
class OffsetClient {
 public:
  using OnStored = std::function<void(Result<>)>;
  using OnAnswer = std::function<void(Result<std::optional<std::uint64_t>>)>;

  OffsetClient(Surroundings& surroundings, const Catalog& catalog, std::uint64_t start_token)
      : surroundings_(surroundings), catalog_(catalog), last_id_{start_token} {}

  void store(OffsetKey key, std::uint64_t offset, OnStored on_stored);
  void query(OffsetKey key, OnAnswer on_answer);

  void set_leader(const std::string& leader);  // Empty if there is none.
  void note_catalog_change();
  void take_answer(const OffsetAnswer& answer);
  void tick();
  bool is_busy() const { return sent_.has_value(); }
  // Fails all that waits. Later calls are dropped.
  void close();

 private:
  struct Calls {
    struct Store {
      std::uint64_t offset = 0;
      std::uint32_t recovered_epoch = 0;  // As of the call, however long it then waits.
      std::vector<OnStored> callbacks;
    };

    void fail(const Error& error) const;

    std::map<OffsetKey, Store> stores;
    std::map<OffsetKey, std::vector<OnAnswer>> queries;
    std::size_t callbacks = 0;
  };

  struct Sent {
    Calls calls;
    Packet packet;
    Uptime deadline{};
    Uptime next_try{};
  };

  // With the mutex held. If it fails, the caller gets that error.
  Result<> admit(bool is_new_key);
  void begin_request();
  void send_request();

  Surroundings& surroundings_;
  const Catalog& catalog_;
  RequestId last_id_;
  std::string leader_;
  std::optional<Sent> sent_;

  std::mutex mutex_;
  Calls gathered_;
  ByName<Recoveries> recoveries_;  // The catalog's, for other threads.
  bool is_closed_ = false;
};

}  // namespace sluice::cluster
