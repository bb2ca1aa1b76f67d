#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>
#include <utility>

#include "engine/base/read_pacer.h"
#include "engine/format/run_encoder.h"
#include "engine/format/run_indexer.h"
#include "engine/write/key_table.h"
#include "engine/write/shared_flusher.h"
#include "io/runtime.h"

namespace sluice::engine {

// Keeps a worker's newest write buffers alive, for the readers that follow its partitions.
class WriteCache {
 public:
  void set_limit(std::size_t limit_bytes) {
    limit_bytes_ = limit_bytes;
    drop_oldest();
  }

  void keep(std::shared_ptr<io::Buffer> buffer) {
    size_bytes_ += buffer->size_bytes();
    io::insist([&] { buffers_.push_back(std::move(buffer)); });
    drop_oldest();
  }

 private:
  void drop_oldest() {
    // With many workers, a share of the cache can be smaller than one run.
    const std::size_t min_kept = limit_bytes_ > 0 ? 1 : 0;
    for (; size_bytes_ > limit_bytes_ && buffers_.size() > min_kept; buffers_.pop_front()) {
      size_bytes_ -= buffers_.front()->size_bytes();
    }
  }

  std::size_t limit_bytes_ = 0;
  std::size_t size_bytes_ = 0;
  std::deque<std::shared_ptr<io::Buffer>> buffers_;
};

// Shares a worker's file descriptors among any number of partitions. While some wait for a slot,
// those that have held one longest are asked to give it back.
class FileSlots {
 public:
  // Neither call may use the FileSlots.
  class Holder {
   public:
    virtual void on_slot_granted() = 0;
    virtual void on_slot_wanted_back() = 0;

   protected:
    ~Holder() = default;
  };

  explicit FileSlots(std::size_t count) : free_(count) {}

  void request(Holder& holder) {
    io::insist([&] { waiting_.push_back(&holder); });
    rebalance();
  }

  void give_back(Holder& holder) {
    if (std::erase(unasked_, &holder) == 0) --asked_;
    ++free_;
    rebalance();
  }

 private:
  void rebalance() {
    for (; free_ > 0 && !waiting_.empty(); --free_, waiting_.pop_front()) {
      io::insist([&] { unasked_.push_back(waiting_.front()); });
      waiting_.front()->on_slot_granted();
    }
    for (; asked_ < waiting_.size() && !unasked_.empty(); ++asked_, unasked_.pop_front()) {
      unasked_.front()->on_slot_wanted_back();
    }
  }

  std::size_t free_;
  std::size_t asked_ = 0;
  std::deque<Holder*> unasked_;
  std::deque<Holder*> waiting_;
};

// What the partitions of one worker share. Used on that worker alone, so it needs no lock.
struct WorkerContext {
  io::Worker& worker;
  io::Worker& housekeeper;
  SharedFlusher& flusher;  // For the housekeeper.
  ReadPacer& read_pacer;
  KeyTableBudget& key_table_budget;
  WriteCache cache;
  FileSlots file_slots;
  RunEncoder encoder;
  RunIndexer indexer;
};

}  // namespace sluice::engine
