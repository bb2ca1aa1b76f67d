#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "serve/catalog.h"
#include "serve/offset_store.h"
#include "serve/publisher.h"
#include "serve/read_scheduler.h"
#include "serve/users.h"

namespace sluice::serve {

// What the sessions share.
struct Broker {
  EventLoop& loop;
  Log& log;
  Catalog& catalog;
  std::optional<Users> users;  // For Lane::kPasswords. Without it, there is only guest.
  std::size_t max_frame_bytes = 0;
  std::size_t max_subscriptions = 0;

  // With those that have closed and still have messages on their way.
  std::size_t sessions = 0;
  std::size_t subscriptions = 0;
  OffsetStore offsets{loop, log};
  ReadScheduler scheduler{loop};
  SubBatchOpener opener{kMaxSubBatchBytes};
};

}  // namespace sluice::serve
