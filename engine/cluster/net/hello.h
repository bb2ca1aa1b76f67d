#pragma once

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>
#include <tuple>

namespace sluice::cluster {

// The head of the first frame in each direction. The node that dials speaks first.
struct Hello {
  static constexpr std::string_view kMagic = "sluice peer\n";
  // It follows the magic. Bytes after the known fields are passed over, and need no new version.
  static constexpr std::uint32_t kVersion = 1;

  std::string cluster;
  std::string from;
  std::uint64_t from_incarnation = 0;
  std::string to;
  std::uint64_t to_incarnation = 0;
  std::string refusal;  // In an answer: why the connection is closed, for the other node's log.

  static auto fields(auto& self) {
    return std::tie(self.cluster, self.from, self.from_incarnation, self.to, self.to_incarnation,
                    self.refusal);
  }

  std::string encode() const;
  // An error says what is wrong with the sender.
  static std::expected<Hello, std::string> decode(std::string_view head);
};

}  // namespace sluice::cluster
