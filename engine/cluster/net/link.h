#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/cluster/net/channel.h"
#include "engine/cluster/net/frames.h"
#include "engine/cluster/net/hello.h"
#include "engine/cluster/net/links.h"

namespace sluice::cluster {

// Who this node is, and whom it talks to.
struct Roster {
  std::string cluster;
  std::string node;
  std::uint64_t incarnation = 0;
  std::map<std::string, Links::Peer> peers;
  TlsContext tls;  // Null for plain TCP.
};

// What is said on one connection: the handshake, the hellos, and then packets. Its owner waits for
// the socket, and closes it once there is an ending.
class Link {
 public:
  // Above the 64 MiB and one packet that the protocol may leave unanswered.
  static constexpr std::size_t kMaxQueuedBytes = std::size_t{512} << 20;

  // `dialled_peer` is empty for a connection that was accepted.
  Link(const Roster& roster, std::string dialled_peer)
      : roster_(roster), peer_(std::move(dialled_peer)), has_dialled_(!peer_.empty()) {}

  // Once the socket is connected.
  void start(int socket);
  bool has_started() const { return channel_ != nullptr; }

  // Reads once. Returns whether more may be there without a wait for the socket. Before each call,
  // take all packets.
  bool read();
  // The hello is not among them. It opens the link, and then nothing is returned for once.
  std::optional<Packet> take_packet();
  bool is_within_frame() const { return parser_.is_within_frame(); }

  void send(Packet packet);
  // Returns whether nothing is left to write.
  bool write();

  // Both sides have said who they are.
  bool is_open() const { return is_open_; }
  const std::string& peer() const { return peer_; }
  bool has_dialled() const { return has_dialled_; }

  // Why it is over. The text is empty if the log need not know. The first one stays.
  const std::optional<std::string>& ending() const { return ending_; }
  void end(std::string cause);

 private:
  void break_off(const std::string& cause);  // As the channel gives it.
  void shake_hands();
  void send_hello(std::string refusal);
  void take_hello(const std::string& head);
  // Empty if it is welcome.
  std::string objection_to(const Hello& hello) const;

  const Roster& roster_;
  std::string peer_;
  bool has_dialled_;
  bool has_shaken_hands_ = false;
  bool is_open_ = false;
  std::optional<std::string> ending_;
  std::unique_ptr<Channel> channel_;
  FrameParser parser_;
  FrameQueue queue_;
};

}  // namespace sluice::cluster
