#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <utility>

#include "server/net/event_loop.h"

namespace sluice::server {

// Bounds what others keep for later. It has them drop what was used least recently when there is
// too much, and whatever has lain unused for a while.
class RecentlyUsed {
  struct Item {
    std::size_t cost = 0;
    Task drop;
    Clock::time_point used = Clock::now();
  };

 public:
  // One kept thing, which counts for as long as this exists.
  class Entry {
   public:
    Entry() = default;
    Entry(RecentlyUsed& owner, std::list<Item>::iterator item) : owner_(&owner), item_(item) {}
    Entry(Entry&& other) noexcept { *this = std::move(other); }
    Entry& operator=(Entry&& other) noexcept {
      std::swap(owner_, other.owner_);
      std::swap(item_, other.item_);
      return *this;
    }
    ~Entry() {
      if (owner_ == nullptr) return;
      owner_->total_cost_ -= item_->cost;
      owner_->items_.erase(item_);
    }

    void note_use() const {
      item_->used = Clock::now();
      owner_->items_.splice(owner_->items_.end(), owner_->items_, item_);
    }

   private:
    RecentlyUsed* owner_ = nullptr;
    std::list<Item>::iterator item_;
  };

  explicit RecentlyUsed(std::size_t max_cost) : max_cost_(max_cost) {}

  // `drop` must destroy the Entry. It is never called from within the call that adds it.
  Entry add(std::size_t cost, Task drop) {
    while (!items_.empty() && total_cost_ + cost > max_cost_) drop_oldest();
    total_cost_ += cost;
    return {*this, items_.insert(items_.end(), {cost, std::move(drop)})};
  }

  void tick(Clock::time_point now) {
    while (!items_.empty() && now >= items_.front().used + kMaxIdleTime) drop_oldest();
  }

 private:
  static constexpr std::chrono::seconds kMaxIdleTime{2};

  void drop_oldest() { std::exchange(items_.front().drop, nullptr)(); }

  const std::size_t max_cost_;
  std::size_t total_cost_ = 0;
  std::list<Item> items_;  // The least recently used first.
};

}  // namespace sluice::server
