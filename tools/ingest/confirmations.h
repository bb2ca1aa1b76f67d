#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "common/outcome.h"
#include "sluice/producer.h"

namespace sluice::cli {

struct AckOptions {
  bool print = false;
  // When nobody reads them any more: request a stop, rather than go on without them.
  bool stop_when_unread = false;
};

// Adds up a producer's receipts, and prints them from a thread of its own: an engine worker must
// not wait for standard output, and the main thread may be waiting for input.
// A failure requests a stop, which wakes the main thread.
// Threads: any number of callers at once.
class Confirmations {
 public:
  struct Totals {
    std::uint64_t stored = 0;
    std::uint64_t duplicates = 0;
  };

  explicit Confirmations(AckOptions acks);
  Confirmations(const Confirmations&) = delete;
  Confirmations& operator=(const Confirmations&) = delete;
  ~Confirmations();

  // For the confirm callback. Never waits for I/O.
  void record(Result<Receipt> receipt);

  // Waits while standard output is far behind, which bounds the acks held here.
  void wait_for_room();

  // Prints the remaining acks, and returns the first failure. Call it after the last record().
  [[nodiscard]] Outcome<> finish();

  Totals totals() const;

 private:
  void print_acks();
  void stop_printing();

  const AckOptions acks_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Totals totals_;
  std::optional<Failure> failure_;
  std::string unprinted_;
  bool printing_;
  std::thread printer_;
};

}  // namespace sluice::cli
