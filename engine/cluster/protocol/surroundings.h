#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "engine/cluster/records/packet.h"
#include "engine/cluster/records/registry.h"

namespace sluice::cluster {

using Task = std::move_only_function<void()>;
using Uptime = std::chrono::nanoseconds;

// All that a Node takes from outside, but for the engine. The simulation replaces it.
// Threads: the node's, except where noted. Nothing here calls the node from within the call.
class Surroundings {
 public:
  // Empty if there was no answer. The transaction may then have happened, or happen later.
  using OnOutcome = std::move_only_function<void(std::optional<TransactionOutcome>)>;

  Surroundings() = default;
  Surroundings(const Surroundings&) = delete;
  Surroundings& operator=(const Surroundings&) = delete;
  virtual ~Surroundings() = default;

  virtual Uptime now() = 0;
  virtual std::uint64_t random() = 0;

  // It may be lost, repeated or overtaken.
  virtual void send(const std::string& node, Packet packet) = 0;
  virtual void transact(Transaction transaction, OnOutcome on_outcome) = 0;
  // On other threads, side by side.
  virtual void run_blocking(Task work) = 0;
  // From any thread, in order. The engine may call it for as long as a stream is open.
  virtual void post(Task task) = 0;

  virtual void notice(const std::string& line) = 0;
  // What Node::describe gives for it may have changed. It can come often.
  virtual void note_stream_change(const std::string& name) = 0;
  // Likewise Node::is_up.
  virtual void note_peer_change() = 0;
};

}  // namespace sluice::cluster
