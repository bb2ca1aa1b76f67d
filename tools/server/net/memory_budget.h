#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <utility>

namespace sluice::server {

// Bounds the memory that all connections together use for one purpose.
class MemoryBudget {
 public:
  // So many bytes of the budget, until it is destroyed.
  class Share {
   public:
    Share(MemoryBudget& budget, std::size_t bytes) : budget_(budget), bytes_(bytes) {
      budget_.used_bytes_ += bytes_;
    }
    Share(Share&& other) noexcept
        : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
    Share& operator=(Share&&) = delete;
    ~Share() {
      if (bytes_ == 0) return;
      budget_.used_bytes_ -= bytes_;
      budget_.grant();
    }

   private:
    MemoryBudget& budget_;
    std::size_t bytes_;
  };

  explicit MemoryBudget(std::size_t limit_bytes) : limit_bytes_(limit_bytes) {}

  // For memory that is in use already, so this may pass the limit.
  Share charge(std::size_t bytes) { return {*this, bytes}; }
  // Requests are granted in order, as soon as they fit, which may be within this call.
  void request(std::size_t bytes, std::move_only_function<void(Share)> on_granted) {
    requests_.push_back({bytes, std::move(on_granted)});
    grant();
  }
  bool has_requests() const { return !requests_.empty(); }
  bool has_room() const { return used_bytes_ < limit_bytes_ && !has_requests(); }

 private:
  struct Request {
    std::size_t bytes = 0;
    std::move_only_function<void(Share)> on_granted;
  };

  void grant() {
    if (std::exchange(granting_, true)) return;
    while (has_requests() && used_bytes_ + requests_.front().bytes <= limit_bytes_) {
      Request request = std::move(requests_.front());
      requests_.pop_front();
      request.on_granted(charge(request.bytes));
    }
    granting_ = false;
  }

  const std::size_t limit_bytes_;
  std::size_t used_bytes_ = 0;
  std::deque<Request> requests_;
  bool granting_ = false;  // A share can be given back from within its grant.
};

}  // namespace sluice::server
