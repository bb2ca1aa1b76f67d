#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "engine/base/errors.h"
#include "sluice/stream.h"

namespace sluice::engine {

// Tells a host how far a long call has come.
class ProgressMeter {
 public:
  // `work` is a noun, such as "backup".
  ProgressMeter(const OnProgress& on_progress, std::string_view work, std::string_view directory)
      : on_progress_(on_progress), work_(work), directory_(directory) {}

  // Fails with kClosed if the host has had enough.
  Result<> add(std::uint64_t bytes) {
    bytes_ += bytes;
    was_stopped_ = on_progress_ && !on_progress_(bytes_);
    if (!was_stopped_) return {};
    return fail(ErrorCode::kClosed,
                "the " + std::string(work_) + " of " + std::string(directory_) + " was stopped");
  }
  std::uint64_t bytes() const { return bytes_; }
  bool was_stopped() const { return was_stopped_; }

 private:
  const OnProgress& on_progress_;
  std::string_view work_;
  std::string_view directory_;
  std::uint64_t bytes_ = 0;
  bool was_stopped_ = false;
};

}  // namespace sluice::engine
