// The asynchronous half of the seam to the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "io/buffer_pool.h"
#include "io/disk.h"
#include "io/event.h"
#include "io/insist.h"

namespace sluice::io {

struct Request {
  enum class Kind {
    kRead,
    kWrite,
    kWriteDurably,  // Finishes once these bytes, and no others, would survive a power cut.
    kSync,          // As File::sync. It covers only writes that finished before it was submitted.
  };

  Kind kind = Kind::kRead;
  std::shared_ptr<File> file;
  std::uint64_t position = 0;
  std::shared_ptr<Buffer> buffer;  // From the queue's own pool, or one that registers none.
  std::span<char> bytes;           // Within `buffer`.
  // Gets the bytes moved, which are fewer than asked only for a read at the end of the file.
  SureFunction<void(Result<std::size_t>)> on_done;
};

// Requests run and finish in any order. The queue continues short transfers, retries interrupted
// ones, and holds each file and buffer until the device has let go of it.
// Threads: one caller at a time. `on_done` is called only from poll() and wait().
class Queue : private BufferRegistry {
 public:
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  virtual ~Queue() = default;

  BufferPool& buffers() { return buffers_; }

  // The request begins by the next poll() or wait(). There is no limit on how many are waiting.
  void submit(Request request) noexcept;
  bool idle() const { return started_ == 0; }

  // Begins what was submitted and reports what has finished.
  virtual void poll() = 0;
  // As poll(), but first waits for a request to finish, for `wake` to be set, or for the deadline.
  // It may return early. `wake` is optional, but always the same one, and is the queue's to clear.
  virtual void wait(const Event* wake, Deadline deadline) = 0;
  // Has `event` set whenever poll() may have something to report; null stops that.
  virtual Result<> announce_to(const Event* event) = 0;

  // Waits for every request.
  void drain();

 protected:
  // What is left of a request.
  struct Attempt {
    Attempt(Request&& the_request, const Transfer& the_transfer)
        : request(std::move(the_request)), transfer(the_transfer) {}

    Request request;
    Transfer transfer;

    std::uint64_t position() const { return request.position + transfer.done_bytes(); }
    std::span<char> bytes() const { return request.bytes.subspan(transfer.done_bytes()); }
  };

  explicit Queue(std::size_t depth) : buffers_(*this), depth_(depth) {}

  // At most `depth` attempts are between these two calls. `result` is a count or a negated errno.
  virtual void start(std::unique_ptr<Attempt> attempt) = 0;
  void finish(std::unique_ptr<Attempt> attempt, std::int64_t result);

 private:
  std::optional<int> register_buffer(std::span<char> /*bytes*/) override { return {}; }
  void unregister_buffer(int /*slot*/, std::size_t /*size_bytes*/) override {}

  BufferPool buffers_;
  std::size_t depth_;
  std::size_t started_ = 0;
  std::deque<std::unique_ptr<Attempt>> waiting_;
};

// Does each request with blocking calls, in poll() and wait().
std::unique_ptr<Queue> make_posix_queue();

enum class Issuer {
  kThisThread,  // The queue is used, and destroyed, only by the thread that makes it.
  kAnyThread,
};

// The kernel's helper threads for this queue may run on `helper_cpus`, if it names any.
Result<std::unique_ptr<Queue>> make_uring_queue(Issuer issuer, std::span<const int> helper_cpus);

}  // namespace sluice::io
