#include "engine/write/append.h"

#include "engine/base/errors.h"

namespace sluice::engine {
namespace {

// Empty if the receipt has no refusal.
std::optional<Error> refusal_error(const Receipt& receipt, const std::string& producer) {
  std::size_t count = 0;
  const Refusal* first = nullptr;
  for (const PartitionReceipt& part : receipt.partitions) {
    count += part.refused.size();
    if (!part.refused.empty() && (!first || part.refused.front().record < first->record)) {
      first = &part.refused.front();
    }
  }
  if (!first) return std::nullopt;
  const std::string cause = first->reason == Refusal::Reason::kNeverStored
                                ? "was never stored, and a higher one has been"
                                : "was stored with other content";
  const std::string others =
      count == 1 ? "" : " (" + std::to_string(count - 1) + " more are refused too)";
  return fail(ErrorCode::kIdRefused,
              "record " + std::to_string(first->record) + " of the batch is refused: the id " +
                  std::to_string(first->publishing_id) + " of the producer '" + producer + "' " +
                  cause + others + "; send it under a new, higher id. The rest are confirmed")
      .error();
}

}  // namespace

std::optional<Error> ProducerCore::why_stopped() const {
  if (!stops_after_error_ || (!failed_ && *losses_ == losses_at_start_)) return std::nullopt;
  return fail(ErrorCode::kProducerFailed,
              failed_
                  ? "an earlier append of this producer failed, so it stores nothing more; make "
                    "a new one and send again from the first batch that was not confirmed"
                  : "a failed flush took back confirmed records, so this producer stores nothing "
                    "more; make a new one and send again from its marks")
      .error();
}

std::uint64_t ProducerCore::take_turn() {
  ++batches_in_flight_;
  return next_turn_++;
}

void ProducerCore::report_in_turn(std::uint64_t turn, std::shared_ptr<Append> append) {
  finished_.push({turn, std::move(append)});
  if (arrivals_++ > 0) return;
  do {
    finished_.drain(
        [&](auto finished) { io::insist([&] { awaiting_turn_.insert(std::move(finished)); }); });
    for (; !awaiting_turn_.empty() && awaiting_turn_.begin()->first == due_turn_; ++due_turn_) {
      awaiting_turn_.extract(awaiting_turn_.begin()).mapped()->report();
      if (--batches_in_flight_ == 0) idle_waiters.wake_all();
    }
  } while (--arrivals_ > 0);
}

void ProducerCore::offer_room(std::move_only_function<void()>& on_room) {
  if (!wants_room_) return;
  ++batches_in_flight_;
  if (wants_room_) std::exchange(on_room, nullptr)();
  if (--batches_in_flight_ == 0) idle_waiters.wake_all();
}

Append::Append(BatchData&& batch, Routes&& routes, std::shared_ptr<ProducerCore> producer,
               ConfirmCallback&& on_confirm, WriteBudget& budget, std::size_t budget_bytes) noexcept
    : batch_(std::move(batch)),
      routes_(std::move(routes)),
      producer_(std::move(producer)),
      on_confirm_(std::move(on_confirm)),
      budget_(budget),
      budget_bytes_(budget_bytes),
      parts_to_encode_(routes_.parts.size()),
      parts_left_(routes_.parts.size()) {
  io::insist([&] { receipt_.partitions.reserve(routes_.parts.size()); });
  for (const Routes::Part& part : routes_.parts) {
    receipt_.partitions.push_back({.partition = part.partition});
  }
  turn_ = producer_->take_turn();
}

void Append::finish_part(const Error* error) noexcept {
  if (error) note_error(*error);
  if (--parts_left_ == 0) finish();
}

void Append::note_error(const Error& error) {
  if (error.code == ErrorCode::kProducerFailed) {
    stopped_ = true;
    return;
  }
  if (error.code != ErrorCode::kConflict) producer_->note_failure();
  if (!failed_.exchange(true)) error_ = io::sure_copy(error);
}

void Append::finish() noexcept {
  batch_ = {};
  producer_->report_in_turn(turn_, shared_from_this());
}

void Append::finish_as(Result<Receipt> outcome) noexcept {
  if (outcome) {
    receipt_ = *std::move(outcome);
  } else {
    if (outcome.error().code == ErrorCode::kProducerFailed) producer_->note_failure();
    note_error(outcome.error());
  }
  finish();
}

std::optional<Error> Append::error_to_report() const {
  if (failed_) return error_;
  if (stopped_) return producer_->why_stopped();
  return producer_->takes_refusals_in_receipt ? std::nullopt
                                              : refusal_error(receipt_, producer_->name);
}

void Append::report() noexcept {
  budget_.give_back(budget_bytes_);
  std::optional<Error> error = io::insist([&] { return error_to_report(); });
  Result<Receipt> result = std::move(receipt_);
  if (error) result = std::unexpected(*std::move(error));
  if (on_confirm_) std::exchange(on_confirm_, nullptr)(std::move(result));
}

}  // namespace sluice::engine
