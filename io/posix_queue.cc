#include <cerrno>
#include <utility>
#include <vector>

#include "io/queue.h"

namespace sluice::io {
namespace {

class PosixQueue final : public Queue {
 public:
  PosixQueue() : Queue(kDepth) {}

  void poll() override {
    for (auto& attempt : std::exchange(started_, {})) {
      const std::int64_t result = run(*attempt);
      finish(std::move(attempt), result);
    }
    if (announce_ != nullptr && !started_.empty()) announce_->set();
  }

  void wait(const Event* wake, Deadline deadline) override {
    if (started_.empty() && wake != nullptr) {
      wake->wait(deadline);
      wake->clear();
    }
    poll();
  }

  Result<> announce_to(const Event* event) override {
    announce_ = event;
    return {};
  }

 private:
  static constexpr std::size_t kDepth = 256;

  void start(std::unique_ptr<Attempt> attempt) override {
    insist([&] { started_.push_back(std::move(attempt)); });
  }

  static std::int64_t sync(File& file, std::int64_t on_success) {
    try {
      const Result<> synced = file.sync();
      return synced ? on_success : -synced.error().number;
    } catch (const std::bad_alloc&) {
      return -ENOMEM;  // Only a failure allocates.
    }
  }

  static std::int64_t run(const Attempt& attempt) {
    File& file = *attempt.request.file;
    const Request::Kind kind = attempt.request.kind;
    if (kind == Request::Kind::kSync) return sync(file, 0);
    if (kind == Request::Kind::kRead) return file.read_some(attempt.position(), attempt.bytes());
    const std::int64_t written =
        file.write_some(attempt.position(), {attempt.bytes().data(), attempt.bytes().size()});
    return kind == Request::Kind::kWriteDurably && written > 0 ? sync(file, written) : written;
  }

  std::vector<std::unique_ptr<Attempt>> started_;
  const Event* announce_ = nullptr;
};

}  // namespace

std::unique_ptr<Queue> make_posix_queue() { return std::make_unique<PosixQueue>(); }

}  // namespace sluice::io
