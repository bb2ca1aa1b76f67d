#include "io/queue.h"

#include <utility>

namespace sluice::io {

void Queue::submit(Request request) noexcept {
  const Transfer transfer(request.kind == Request::Kind::kRead ? Transfer::Direction::kRead
                                                               : Transfer::Direction::kWrite,
                          request.bytes.size(), request.file->alignment_bytes());
  auto attempt = insist([&] { return std::make_unique<Attempt>(std::move(request), transfer); });
  if (started_ == depth_) {
    insist([&] { waiting_.push_back(std::move(attempt)); });
    return;
  }
  ++started_;
  start(std::move(attempt));
}

void Queue::drain() {
  while (!idle()) wait(nullptr, kNever);
}

void Queue::finish(std::unique_ptr<Attempt> attempt, std::int64_t result) {
  Result<std::size_t> outcome = 0;
  if (attempt->request.kind == Request::Kind::kSync) {
    // Never tried again: a second sync can succeed although the data is gone.
    if (result < 0) {
      outcome = insist(
          [&] { return fail(static_cast<int>(-result), "flush", attempt->request.file->path()); });
    }
  } else if (attempt->transfer.advance(result)) {
    start(std::move(attempt));
    return;
  } else {
    outcome = insist([&] { return attempt->transfer.outcome(*attempt->request.file); });
  }

  if (waiting_.empty()) {
    --started_;
  } else {
    start(std::move(waiting_.front()));
    waiting_.pop_front();
  }
  // Let go of the file first, so that `on_done` can close it and free its locks.
  auto on_done = std::move(attempt->request.on_done);
  attempt.reset();
  on_done(std::move(outcome));
}

}  // namespace sluice::io
