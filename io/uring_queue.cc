#include <liburing.h>
#include <poll.h>
#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <limits>
#include <utility>
#include <vector>

#include "io/cpu_set.h"
#include "io/process_limits.h"
#include "io/queue.h"

namespace sluice::io {
namespace {

constexpr unsigned kDepth = 127;  // With the wake-up poll, a full submission ring.
constexpr unsigned kBufferSlots = 64;
constexpr unsigned kMaxHelperThreads = 16;

std::atomic<std::size_t> registered_bytes_in_process = 0;

// The memlock limit is the user's, and rings count against it too: leave most of it to others.
std::size_t registration_limit_bytes() {
  return memlock_limit_bytes().value_or(std::numeric_limits<std::size_t>::max()) / 2;
}

class UringQueue final : public Queue {
 public:
  UringQueue() : Queue(kDepth) {}

  ~UringQueue() override {
    if (!open_) return;
    drain();
    registered_bytes_in_process -= registered_bytes_;
    io_uring_queue_exit(&ring_);
  }

  Result<> open(Issuer issuer, std::span<const int> helper_cpus) {
    // An older kernel refuses the flags that it does not know.
    constexpr std::array<unsigned, 3> kFlagChoices = {
        IORING_SETUP_SUBMIT_ALL | IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN,
        IORING_SETUP_SUBMIT_ALL, 0};
    int result = -EINVAL;
    for (std::size_t choice = issuer == Issuer::kThisThread ? 0 : 1;
         result == -EINVAL && choice < kFlagChoices.size(); ++choice) {
      result = io_uring_queue_init(kDepth + 1, &ring_, kFlagChoices[choice]);
    }
    if (result < 0) return fail(-result, "set up io_uring");
    open_ = true;
    // liburing maps rings with raw system calls, so ThreadSanitizer cannot tell that an address has
    // a new one. This orders what follows after the destruction of any earlier ring.
    std::ignore = registered_bytes_in_process.load();
    // This feature came with the multishot poll that wait() needs, in Linux 5.13.
    if ((ring_.features & IORING_FEAT_RSRC_TAGS) == 0) return fail(ENOSYS, "set up io_uring");
    // A seccomp filter can allow one of the calls and refuse another.
    if (result = io_uring_get_events(&ring_); result < 0) return fail(-result, "enter io_uring");
    if (result = io_uring_unregister_eventfd(&ring_); result != -ENXIO) {
      return fail(-result, "register with io_uring");
    }

    // The rest is best effort: the ring works without it.
    io_uring_ring_dontfork(&ring_);
    if (!helper_cpus.empty()) {
      CpuSet cpus(helper_cpus);
      io_uring_register_iowq_aff(&ring_, cpus.size_bytes(), cpus.data());
      std::array<unsigned, 2> limits = {kMaxHelperThreads, kMaxHelperThreads};
      io_uring_register_iowq_max_workers(&ring_, limits.data());
    }
    return {};
  }

  void poll() override {
    if (idle()) return;
    // Entering can be cut short, or leave entries unsubmitted; the next call takes them up.
    io_uring_submit_and_get_events(&ring_);
    reap();
    if (io_uring_sq_ready(&ring_) == 0) return;
    io_uring_submit(&ring_);
    if (announce_ != nullptr) announce_->set();
  }

  void wait(const Event* wake, Deadline deadline) override {
    if (wake != nullptr && !watching_wake_) {
      // Reports each write to the eventfd, so it never needs clearing.
      io_uring_sqe* const entry = io_uring_get_sqe(&ring_);
      io_uring_prep_poll_multishot(entry, wake->descriptor(), POLLIN);
      io_uring_sqe_set_data(entry, nullptr);
      watching_wake_ = true;
    }
    const timespec left = time_until(deadline);
    __kernel_timespec timeout{.tv_sec = left.tv_sec, .tv_nsec = left.tv_nsec};
    io_uring_cqe* first = nullptr;
    io_uring_submit_and_wait_timeout(&ring_, &first, 1, deadline == kNever ? nullptr : &timeout,
                                     nullptr);
    reap();
  }

  Result<> announce_to(const Event* event) override {
    if (event == announce_) return {};
    if (std::exchange(announce_, nullptr) != nullptr) io_uring_unregister_eventfd(&ring_);
    if (event == nullptr) return {};
    const int result = io_uring_register_eventfd(&ring_, event->descriptor());
    if (result < 0) return fail(-result, "register an eventfd with io_uring");
    announce_ = event;
    return {};
  }

 private:
  void start(std::unique_ptr<Attempt> attempt) override {
    io_uring_sqe* const entry = io_uring_get_sqe(&ring_);  // The depth leaves room.
    const Request& request = attempt->request;
    const int file = request.file->descriptor();
    if (request.kind == Request::Kind::kSync) {
      io_uring_prep_fsync(entry, file, request.file->is_directory() ? 0 : IORING_FSYNC_DATASYNC);
    } else {
      const bool reading = request.kind == Request::Kind::kRead;
      const std::span<char> bytes = attempt->bytes();
      io_uring_prep_rw(reading ? IORING_OP_READ : IORING_OP_WRITE, entry, file, bytes.data(),
                       static_cast<unsigned>(bytes.size()), attempt->position());
      if (const std::optional<int> slot = request.buffer->slot()) {
        entry->opcode = reading ? IORING_OP_READ_FIXED : IORING_OP_WRITE_FIXED;
        entry->buf_index = static_cast<std::uint16_t>(*slot);
      }
      if (request.kind == Request::Kind::kWriteDurably) entry->rw_flags = RWF_DSYNC;
    }
    io_uring_sqe_set_data(entry, attempt.release());
  }

  void reap() {
    io_uring_cqe* completion = nullptr;
    while (io_uring_peek_cqe(&ring_, &completion) == 0) {
      std::unique_ptr<Attempt> attempt(static_cast<Attempt*>(io_uring_cqe_get_data(completion)));
      const std::int32_t result = completion->res;
      const bool more = (completion->flags & IORING_CQE_F_MORE) != 0;
      io_uring_cqe_seen(&ring_, completion);
      if (attempt) {
        finish(std::move(attempt), result);
      } else {
        watching_wake_ = more;
      }
    }
  }

  std::optional<int> register_buffer(std::span<char> bytes) override {
    if (!slots_made_) {
      free_slots_.reserve(kBufferSlots);
      slots_made_ = true;
      limit_bytes_ = registration_limit_bytes();
      if (io_uring_register_buffers_sparse(&ring_, kBufferSlots) == 0) {
        for (int slot = 0; std::cmp_less(slot, kBufferSlots); ++slot) free_slots_.push_back(slot);
      }
    }
    if (free_slots_.empty() || registered_bytes_in_process + bytes.size() > limit_bytes_) return {};
    const int slot = free_slots_.back();
    if (!fill_slot(slot, bytes)) {
      limit_bytes_ = 0;  // The kernel's limit is lower than it seemed: stop asking.
      return {};
    }
    free_slots_.pop_back();
    registered_bytes_ += bytes.size();
    registered_bytes_in_process += bytes.size();
    return slot;
  }

  void unregister_buffer(int slot, std::size_t size_bytes) override {
    if (!fill_slot(slot, {})) return;
    free_slots_.push_back(slot);
    registered_bytes_ -= size_bytes;
    registered_bytes_in_process -= size_bytes;
  }

  bool fill_slot(int slot, std::span<char> bytes) {
    const iovec vector{.iov_base = bytes.data(), .iov_len = bytes.size()};
    const __u64 no_tag = 0;
    return io_uring_register_buffers_update_tag(&ring_, slot, &vector, &no_tag, 1) == 1;
  }

  io_uring ring_{};
  bool open_ = false;
  bool watching_wake_ = false;
  const Event* announce_ = nullptr;

  bool slots_made_ = false;
  std::vector<int> free_slots_;
  std::size_t limit_bytes_ = 0;
  std::size_t registered_bytes_ = 0;
};

}  // namespace

Result<std::unique_ptr<Queue>> make_uring_queue(Issuer issuer, std::span<const int> helper_cpus) {
  auto queue = std::make_unique<UringQueue>();
  SLUICE_TRY(queue->open(issuer, helper_cpus));
  return queue;
}

}  // namespace sluice::io
