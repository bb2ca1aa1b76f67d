#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/guest/writer_line.h"
#include "engine/write/append.h"
#include "io/runtime.h"

namespace sluice::engine {

// Has a stream's writer in another process store this one's batches. Its thread sends all that are
// waiting, and then collects their receipts, so they share their flushes as any others do.
// Threads: any number of callers at once.
class GuestAppender {
 public:
  static Result<std::unique_ptr<GuestAppender>> start(io::Runtime& runtime, WriterLine line);
  GuestAppender(const GuestAppender&) = delete;
  GuestAppender& operator=(const GuestAppender&) = delete;
  ~GuestAppender() { close(); }

  // These two wait for the writer.
  Result<std::shared_ptr<ProducerCore>> add_producer(const ProducerOptions& options);
  Result<std::vector<ProducerMark>> marks(const ProducerCore& producer);
  // These two do not.
  void remove_producer(const ProducerCore& producer) noexcept;
  void submit(std::shared_ptr<Append> append) noexcept;

  bool closing() const { return closing_; }
  // Waits for what has been submitted to be answered.
  void close();

 private:
  GuestAppender(io::Runtime& runtime, WriterLine line)
      : runtime_(runtime), line_(std::move(line)) {}

  // Runs it on the thread, or here once that has ended.
  void post(io::Task job) noexcept;
  using Exchange = io::SureFunction<Result<>()>;
  Result<> call(Exchange exchange);
  // If memory runs out in it, the line is given up.
  Result<> guarded(Exchange exchange) noexcept;
  void collect();
  void run();

  io::Runtime& runtime_;
  WriterLine line_;
  std::deque<std::shared_ptr<Append>> sent_;

  std::mutex mutex_;
  std::condition_variable has_jobs_;
  std::deque<io::Task> jobs_;
  std::atomic<bool> closing_ = false;
  bool has_ended_ = false;

  std::mutex close_mutex_;
  std::thread thread_;
};

}  // namespace sluice::engine
