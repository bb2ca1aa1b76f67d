#pragma once

#include <deque>
#include <utility>

#include "io/runtime.h"

namespace sluice::engine {

// Runs a partition's blocking look-ups in its log, in order. That is on its housekeeper, unless
// they may wait for an archive: other partitions' rolls would then wait too.
// Threads: its worker. It must outlive its look-ups.
class LookUpLane {
 public:
  LookUpLane(io::Runtime& runtime, io::Worker& worker, io::Worker& housekeeper, io::Task on_idle)
      : runtime_(runtime),
        worker_(worker),
        housekeeper_(housekeeper),
        on_idle_(std::move(on_idle)) {}

  void set_has_archive(bool has_archive) { has_archive_ = has_archive; }
  // If so, whatever the housekeeper is given now comes after every look-up.
  bool is_idle() const { return waiting_.empty(); }

  // What `look_up` returns is then run on the worker.
  void run(io::SureFunction<io::Task()> look_up) {
    if (!has_archive_ && is_idle()) {
      housekeeper_.post(
          [&worker = worker_, look_up = std::move(look_up)]() mutable { worker.post(look_up()); });
      return;
    }
    io::insist([&] { waiting_.push_back(std::move(look_up)); });
    if (waiting_.size() == 1) start_first();
  }

 private:
  // By way of the housekeeper, which may still have earlier ones.
  void start_first() {
    const auto errand = [this, &look_up = waiting_.front()] {
      worker_.post([this, then = look_up()]() mutable {
        waiting_.pop_front();
        is_idle() ? on_idle_() : start_first();
        then();
      });
    };
    housekeeper_.post([this, errand] {
      if (!runtime_.run_errand(io::Errand::kFetch, errand)) errand();
    });
  }

  io::Runtime& runtime_;
  io::Worker& worker_;
  io::Worker& housekeeper_;
  io::Task on_idle_;
  bool has_archive_ = false;
  std::deque<io::SureFunction<io::Task()>> waiting_;  // The first is under way.
};

}  // namespace sluice::engine
