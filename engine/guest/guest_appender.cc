#include "engine/guest/guest_appender.h"

#include <algorithm>
#include <utility>

#include "io/thread.h"

namespace sluice::engine {
namespace {

// No other has its address until it has been dropped.
std::uint64_t number_of(const ProducerCore& producer) {
  return reinterpret_cast<std::uintptr_t>(&producer);
}

}  // namespace

Result<std::unique_ptr<GuestAppender>> GuestAppender::start(io::Runtime& runtime, WriterLine line) {
  std::unique_ptr<GuestAppender> appender(new GuestAppender(runtime, std::move(line)));
  appender->thread_ =
      SLUICE_TRY(io::start_thread("sluice-guest", [self = appender.get()] { self->run(); }));
  return appender;
}

Result<std::shared_ptr<ProducerCore>> GuestAppender::add_producer(const ProducerOptions& options) {
  auto producer =
      std::make_shared<ProducerCore>(options, std::make_shared<std::atomic<unsigned>>(0));
  const auto exchange = [&]() -> Result<> {
    SLUICE_TRY(line_.send(FieldWriter().put(Call::kAddProducer, number_of(*producer), options)));
    return line_.receive();
  };
  SLUICE_TRY(call(exchange));
  return producer;
}

Result<std::vector<ProducerMark>> GuestAppender::marks(const ProducerCore& producer) {
  std::vector<ProducerMark> marks;
  const auto exchange = [&]() -> Result<> {
    SLUICE_TRY(line_.send(FieldWriter().put(Call::kMarks, number_of(producer))));
    return line_.receive(marks);
  };
  SLUICE_TRY(call(exchange));
  return marks;
}

void GuestAppender::remove_producer(const ProducerCore& producer) noexcept {
  post([this, number = number_of(producer)] {
    std::ignore =
        guarded([&] { return line_.send(FieldWriter().put(Call::kDropProducer, number)); });
  });
}

void GuestAppender::submit(std::shared_ptr<Append> append) noexcept {
  post([this, append = std::move(append)] {
    // A failure breaks the line, which collect() then finds.
    std::ignore = guarded([&] {
      FieldWriter message;
      put_batch(append->batch(), message.put(Call::kAppend, number_of(append->producer())));
      return line_.send(message);
    });
    io::insist([&] { sent_.push_back(append); });
  });
}

void GuestAppender::close() {
  const std::scoped_lock close_lock(close_mutex_);
  if (const std::scoped_lock lock(mutex_); closing_.exchange(true)) return;
  has_jobs_.notify_one();
  if (thread_.joinable()) thread_.join();
  // The callbacks come on this worker.
  io::Latch called_back;
  runtime_.worker(0).post([&] { called_back.open(); });
  runtime_.wait(called_back, io::kNever);
}

void GuestAppender::post(io::Task job) noexcept {
  const std::scoped_lock lock(mutex_);
  if (has_ended_) {
    job();
    collect();
    return;
  }
  io::insist([&] { jobs_.push_back(std::move(job)); });
  has_jobs_.notify_one();
}

Result<> GuestAppender::call(Exchange exchange) {
  Result<> result;
  io::Latch done;
  post([&] {
    result = guarded(std::move(exchange));
    done.open();
  });
  runtime_.wait(done, io::kNever);
  return result;
}

Result<> GuestAppender::guarded(Exchange exchange) noexcept {
  try {
    return exchange();
  } catch (const std::bad_alloc&) {
    return io::insist([&] { return line_.hang_up(); });
  }
}

void GuestAppender::collect() {
  if (sent_.empty()) return;
  std::ignore = guarded([&] { return line_.send(FieldWriter().put(Call::kCollect)); });
  for (; !sent_.empty(); sent_.pop_front()) {
    Result<Receipt> outcome;
    if (Result<> got = guarded([&] { return line_.receive(outcome->partitions); }); !got) {
      outcome = std::unexpected(std::move(got.error()));
    }
    runtime_.worker(0).post(
        [append = std::move(sent_.front()), outcome = std::move(outcome)]() mutable {
          append->finish_as(std::move(outcome));
        });
  }
}

void GuestAppender::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_jobs_.wait(lock, [&] { return !jobs_.empty() || closing_; });
    if (jobs_.empty()) break;
    for (std::size_t left = std::min(jobs_.size(), kMaxUncollectedBatches); left > 0; --left) {
      io::Task job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
      lock.lock();
    }
    lock.unlock();
    collect();
    lock.lock();
  }
  std::ignore = io::insist([&] { return line_.hang_up(); });
  has_ended_ = true;
}

}  // namespace sluice::engine
