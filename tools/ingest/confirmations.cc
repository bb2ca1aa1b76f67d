#include "ingest/confirmations.h"

#include "common/output.h"
#include "common/stop.h"

namespace sluice::cli {
namespace {

constexpr std::size_t kMaxUnprintedBytes = std::size_t{1} << 20;

}  // namespace

Confirmations::Confirmations(AckOptions acks) : acks_(acks), printing_(acks.print) {
  if (acks.print) printer_ = std::thread([this] { print_acks(); });
}

Confirmations::~Confirmations() { stop_printing(); }

void Confirmations::record(Result<Receipt> receipt) {
  const std::lock_guard lock(mutex_);
  if (!receipt) {
    if (!failure_) failure_ = std::move(receipt).error();
    request_stop();
    return;
  }
  totals_.stored += receipt->stored();
  totals_.duplicates += receipt->duplicates();
  for (const PartitionReceipt& share : receipt->partitions) {
    // ResendCheck should have met it first. It must not pass for stored.
    if (share.refused.empty() || failure_) continue;
    failure_ = fail("the stream refused id {}", share.refused.front().publishing_id).error();
    request_stop();
  }
  if (!printing_) return;
  for (const PartitionReceipt& share : receipt->partitions) {
    if (share.stored == 0) continue;
    unprinted_ += fmt::format("{} {} {}\n", share.partition, share.first_offset,
                              share.first_offset + share.stored - 1);
  }
  changed_.notify_all();
}

void Confirmations::wait_for_room() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return unprinted_.size() < kMaxUnprintedBytes; });
}

Outcome<> Confirmations::finish() {
  stop_printing();
  const std::lock_guard lock(mutex_);
  if (failure_) return std::unexpected(*failure_);
  return {};
}

Confirmations::Totals Confirmations::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

void Confirmations::print_acks() {
  Output output;
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return !unprinted_.empty() || !printing_; });
    if (unprinted_.empty()) return;
    output.buffer().swap(unprinted_);
    changed_.notify_all();
    lock.unlock();
    const Outcome<> printed = output.flush_in_small_writes();
    lock.lock();
    if (printed) continue;

    const bool unread = printed.error().kind == Failure::Kind::kOutputClosed;
    if (!unread && !failure_) failure_ = printed.error();
    if (!unread || acks_.stop_when_unread) request_stop();
    printing_ = false;
    unprinted_.clear();
    changed_.notify_all();
  }
}

void Confirmations::stop_printing() {
  {
    const std::lock_guard lock(mutex_);
    printing_ = false;
  }
  changed_.notify_all();
  if (printer_.joinable()) printer_.join();
}

}  // namespace sluice::cli
