#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "engine/cluster/net/etcd.h"
#include "engine/cluster/net/etcd_json.h"
#include "engine/cluster/net/gateway.h"

namespace sluice::cluster {

// One call of Etcd::watch. After any break it lists all keys anew: an etcd that was restored
// meanwhile may have used the same revisions for other changes.
class EtcdWatch {
 public:
  EtcdWatch(Etcd& etcd, Gateway& gateway, const EtcdJson& json, const Etcd::Watcher& watcher,
            const std::stop_token& stop)
      : etcd_(etcd), gateway_(gateway), json_(json), watcher_(watcher), stop_(stop) {}

  void run(Revision after);

 private:
  using Time = std::chrono::steady_clock::time_point;

  // What is known of the one request that is open.
  struct Feed {
    std::size_t member = 0;
    std::string unread;
    bool is_created = false;
    bool is_ended_here = false;  // And not by a fault of its own.
    std::optional<std::string> fault;
    Revision heard_revision = 0;
    Revision probed_revision = 0;
    Time probed_at;
  };

  // These return whether to go on.
  bool list_anew();
  bool take_messages();
  bool take(WatchMessage message);
  bool seems_sound(std::chrono::milliseconds silence);

  // Until the feed ends. Returns whether etcd had created it.
  bool follow();
  Result<Revision> probe();
  void report(const Result<>& contact);

  Etcd& etcd_;
  Gateway& gateway_;
  const EtcdJson& json_;
  const Etcd::Watcher& watcher_;
  const std::stop_token& stop_;

  Revision told_revision_ = 0;
  std::optional<ErrorCode> reported_error_;
  Time next_doubt_at_;
  Feed feed_;
};

}  // namespace sluice::cluster
