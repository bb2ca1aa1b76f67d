#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace sluice::cluster {

// What one node sends another. The body is apart, so that all followers can share one.
struct Packet {
  static constexpr std::size_t kMaxHeadBytes = std::size_t{64} << 10;
  static constexpr std::size_t kMaxBodyBytes = std::size_t{320} << 20;

  std::string head;
  std::shared_ptr<const std::string> body;  // Null if there is none.
};

}  // namespace sluice::cluster
