#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <map>
#include <memory>

#include "engine/base/errors.h"
#include "engine/read/read_pool.h"
#include "engine/remote/stores.h"
#include "engine/segment/segment_cache.h"
#include "engine/stream/scrubber.h"
#include "engine/write/encoder_pool.h"
#include "engine/write/worker_context.h"
#include "engine/write/write_budget.h"
#include "io/acceptor.h"
#include "io/runtime.h"
#include "sluice/engine.h"

namespace sluice::engine {

// What an engine's streams on one file system share. The public handles keep it alive, and nothing
// that runs on its threads owns it.
class Core {
 public:
  // Keeps about half of `descriptor_limit` open at most.
  Core(std::unique_ptr<io::Runtime> runtime, const EngineOptions& options,
       std::size_t descriptor_limit);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core() { stores_.stop(); }

  io::Runtime& runtime() const { return *runtime_; }
  SegmentCache& segment_cache() { return segment_cache_; }
  Stores& stores() { return stores_; }
  WriteBudget& write_budget() { return write_budget_; }
  EncoderPool& encoders() { return encoders_; }
  ReadPool& read_pool() { return read_pool_; }
  Scrubber& scrubber() { return scrubber_; }
  io::Acceptor& acceptor() { return acceptor_; }
  const EngineOptions& options() const { return options_; }

  // Fails on an engine's own threads, where a wait could be for the caller itself.
  Result<> check_may_wait(std::string_view call) const;

  // Runs the body of a public call that may wait.
  template <typename Body>
  auto blocking(std::string_view call, Body body) const noexcept {
    return without_exceptions([&]() -> decltype(body()) {
      SLUICE_TRY(check_may_wait(call));
      return body();
    });
  }

  // Partitions go to the workers in turn. Returns the number of the first one's worker.
  std::size_t claim_workers(std::size_t partitions);
  WorkerContext& worker(std::size_t number) { return workers_[number % workers_.size()]; }

 private:
  const EngineOptions options_;
  Stores stores_;
  SegmentCache segment_cache_;
  WriteBudget write_budget_;
  EncoderPool encoders_;
  ReadPacer read_pacer_;
  ReadPool read_pool_;
  KeyTableBudget key_table_budget_;
  Scrubber scrubber_;
  io::Acceptor acceptor_;
  std::map<const io::Worker*, SharedFlusher> flushers_;  // By housekeeper.
  std::deque<WorkerContext> workers_;
  std::atomic<std::size_t> next_worker_ = 0;
  std::unique_ptr<io::Runtime> runtime_;  // Last, so that its threads stop first.
};

}  // namespace sluice::engine
