#include "engine/write/append.h"

#include "engine/errors.h"

namespace sluice::engine {

std::unexpected<Error> ProducerCore::stopped_error() const {
  return fail(ErrorCode::kProducerFailed,
              "an earlier append of this producer failed, so it stores nothing more; make a new "
              "one and send again from the first batch that was not confirmed");
}

Append::Append(BatchData batch, Routes routes, std::shared_ptr<ProducerCore> producer,
               ConfirmCallback on_confirm, WriteBudget& budget, std::size_t budget_bytes)
    : batch_(std::move(batch)),
      routes_(std::move(routes)),
      producer_(std::move(producer)),
      on_confirm_(std::move(on_confirm)),
      budget_(budget),
      budget_bytes_(budget_bytes),
      parts_left_(routes_.parts.size()) {
  receipt_.partitions.reserve(routes_.parts.size());
  for (const Routes::Part& part : routes_.parts) {
    receipt_.partitions.push_back({.partition = part.partition});
  }
  ++producer_->batches_in_flight;
}

void Append::finish_part(const std::optional<Error>& error) {
  if (error) {
    if (producer_->stops_after_error) producer_->stopped = true;
    if (error->code == ErrorCode::kProducerFailed) {
      stopped_ = true;
    } else if (!failed_.exchange(true)) {
      error_ = *error;
    }
  }
  if (--parts_left_ == 0) report();
}

void Append::report() {
  batch_ = {};
  budget_.give_back(budget_bytes_);
  Result<Receipt> result = std::move(receipt_);
  if (stopped_) result = producer_->stopped_error();
  if (failed_) result = std::unexpected(std::move(error_));
  if (on_confirm_) std::exchange(on_confirm_, nullptr)(std::move(result));
  if (--producer_->batches_in_flight == 0) producer_->idle_waiters.wake_all();
}

}  // namespace sluice::engine
