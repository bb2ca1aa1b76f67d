// A batch on its way from a producer to its confirm.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/log/wait_list.h"
#include "engine/write/batch_data.h"
#include "engine/write/write_budget.h"
#include "sluice/producer.h"

namespace sluice::engine {

// What a Producer shares with its batches.
struct ProducerCore {
  explicit ProducerCore(const ProducerOptions& options)
      : name(options.name), stops_after_error(options.stop_after_error || !name.empty()) {}

  std::unexpected<Error> stopped_error() const;

  const std::string name;
  const bool stops_after_error;
  std::atomic<bool> stopped = false;
  std::atomic<bool> has_handle = true;
  std::atomic<std::uint64_t> batches_in_flight = 0;
  WaitList idle_waiters;
};

// Where a batch's records go.
struct Routes {
  struct Part {
    std::uint32_t partition = 0;
    std::uint32_t records_end = 0;  // Its records follow the last part's, up to here.
    std::size_t size_bytes = 0;
  };

  std::vector<Part> parts;  // In partition order. An empty batch has none.
  // Record numbers, part by part; empty if there is one part.
  std::vector<std::uint32_t> order;
};

class Append {
 public:
  // `budget_bytes` have been taken from `budget`.
  Append(BatchData batch, Routes routes, std::shared_ptr<ProducerCore> producer,
         ConfirmCallback on_confirm, WriteBudget& budget, std::size_t budget_bytes);

  const BatchData& batch() const { return batch_; }
  const Routes& routes() const { return routes_; }
  std::chrono::nanoseconds age() const { return std::chrono::steady_clock::now() - accepted_at_; }
  ProducerCore& producer() const { return *producer_; }

  // For the part's worker alone.
  PartitionReceipt& receipt(std::size_t part) { return receipt_.partitions[part]; }

  // Once for each part, from its worker. The last call reports to the producer.
  void finish_part(const std::optional<Error>& error);
  void report();

 private:
  BatchData batch_;
  const Routes routes_;
  const std::shared_ptr<ProducerCore> producer_;
  ConfirmCallback on_confirm_;
  WriteBudget& budget_;
  const std::size_t budget_bytes_;
  const std::chrono::steady_clock::time_point accepted_at_ = std::chrono::steady_clock::now();

  Receipt receipt_;
  std::atomic<std::size_t> parts_left_;
  // A part that was stopped only follows from one that failed, which has the better message.
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> failed_ = false;
  Error error_;
};

// One partition's part of an Append.
struct Share {
  std::shared_ptr<Append> append;
  std::size_t part = 0;
  bool refused = false;  // Its producer had stopped by the time its turn came.
  // Of the records that are stored.
  std::uint64_t body_bytes = 0;
  std::uint64_t untagged_records = 0;

  std::size_t size_bytes() const { return append->routes().parts[part].size_bytes; }

  template <typename Visit>
  void for_each_record(Visit visit) const {
    const Routes& routes = append->routes();
    const std::uint32_t end = routes.parts[part].records_end;
    for (std::uint32_t at = part == 0 ? 0 : routes.parts[part - 1].records_end; at < end; ++at) {
      visit(routes.order.empty() ? at : routes.order[at]);
    }
  }
};

}  // namespace sluice::engine
