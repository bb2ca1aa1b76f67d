#include "engine/cluster/net/link.h"

#include <utility>

#include "engine/cluster/net/text.h"

namespace sluice::cluster {

void Link::start(int socket) {
  channel_ = Channel::make(socket, roster_.tls, has_dialled_);
  shake_hands();
}

void Link::end(std::string cause) {
  if (!ending_) ending_ = std::move(cause);
}

void Link::break_off(const std::string& cause) {
  const bool is_unexplained = cause.empty() && has_dialled_ && !is_open_;
  end(is_unexplained ? "it hung up before its hello; see its log, and use TLS on all nodes or none"
                     : cause);
}

void Link::shake_hands() {
  const auto is_over = channel_->shake_hands();
  if (!is_over) break_off(is_over.error());
  has_shaken_hands_ = is_over.value_or(false);
  if (!has_shaken_hands_ || !has_dialled_) return;
  if (channel_->may_be(peer_)) {
    send_hello("");
  } else {
    end("its certificate does not name the node " + peer_);
  }
}

bool Link::read() {
  if (!has_shaken_hands_) shake_hands();
  if (!has_shaken_hands_ || ending_) return false;
  const std::span<char> space = parser_.space();
  const auto read_bytes = channel_->read(space);
  if (!read_bytes) break_off(read_bytes.error());
  if (read_bytes.value_or(0) == 0) return false;
  parser_.filled(*read_bytes);
  return *read_bytes == space.size() || channel_->holds_input();
}

std::optional<Packet> Link::take_packet() {
  if (ending_) return std::nullopt;
  auto packet = parser_.next();
  if (!packet) {
    end(is_open_ ? "it sent a bad frame: " + std::string(packet.error())
                 : "it is not a Sluice node, or only one of the two uses TLS");
    return std::nullopt;
  }
  if (is_open_) return std::move(*packet);
  if (*packet) take_hello((*packet)->head);
  return std::nullopt;
}

void Link::send_hello(std::string refusal) {
  const auto known = roster_.peers.find(peer_);
  // Whoever is refused must not learn what would get it in.
  const bool is_refusal = !refusal.empty();
  const Hello hello{
      .cluster = roster_.cluster,
      .from = roster_.node,
      .from_incarnation = is_refusal ? 0 : roster_.incarnation,
      .to = peer_,
      .to_incarnation = is_refusal || known == roster_.peers.end() ? 0 : known->second.incarnation,
      .refusal = std::move(refusal)};
  queue_.push({hello.encode()});
}

void Link::take_hello(const std::string& head) {
  const auto hello = Hello::decode(head);
  const std::string objection = hello ? objection_to(*hello) : hello.error();
  if (!has_dialled_) {
    if (objection.empty()) peer_ = hello->from;
    send_hello(objection);
  }
  if (objection.empty()) {
    is_open_ = true;
    parser_.allow_bodies();
  } else {
    write();
    ending_ = objection;
  }
}

std::string Link::objection_to(const Hello& hello) const {
  const std::string from = one_line(hello.from);
  if (!hello.refusal.empty()) return "it refuses: " + one_line(hello.refusal);
  if (!channel_->may_be(hello.from)) return "the certificate does not name the node " + from;
  if (hello.cluster != roster_.cluster) {
    return from + " is of the cluster " + one_line(hello.cluster) + ", and " + roster_.node +
           " of " + roster_.cluster;
  }
  if (hello.to != roster_.node) {
    return "the address of " + one_line(hello.to) + " leads to " + roster_.node;
  }
  const auto known = roster_.peers.find(hello.from);
  if (known == roster_.peers.end()) return roster_.node + " knows of no node " + from;
  if (has_dialled_ ? hello.from != peer_ : hello.from >= roster_.node) {
    return from + " is not the node to be expected on this connection";
  }
  const auto outdated = [](const std::string& node, const std::string& other) {
    return node + " is another incarnation than " + other + " knows from etcd";
  };
  if (hello.from_incarnation != known->second.incarnation) return outdated(from, roster_.node);
  if (hello.to_incarnation != roster_.incarnation) return outdated(roster_.node, from);
  return {};
}

void Link::send(Packet packet) {
  if (ending_) return;
  const std::size_t body_bytes = packet.body ? packet.body->size() : 0;
  if (packet.head.size() > Packet::kMaxHeadBytes || body_bytes > Packet::kMaxBodyBytes) {
    end("a packet for it is too long");
  } else if (queue_.size_bytes() + body_bytes > kMaxQueuedBytes) {
    end("over " + std::to_string(kMaxQueuedBytes >> 20) + " MiB wait to be sent to it");
  } else {
    queue_.push(std::move(packet));
  }
}

bool Link::write() {
  const auto is_done = channel_->write(queue_);
  if (!is_done) break_off(is_done.error());
  return is_done.value_or(true);
}

}  // namespace sluice::cluster
