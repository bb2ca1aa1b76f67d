// A batch on its way from a producer to its confirm.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/wait_list.h"
#include "engine/write/batch_data.h"
#include "engine/write/encoder_pool.h"
#include "engine/write/routes.h"
#include "engine/write/write_budget.h"
#include "sluice/producer.h"

namespace sluice::engine {

class Append;

// What a Producer shares with its batches.
struct ProducerCore {
  // `losses` counts the times that the stream has lost confirmed records.
  ProducerCore(const ProducerOptions& options, std::shared_ptr<const std::atomic<unsigned>> losses)
      : name(options.name),
        compares_duplicates(options.compare_duplicates),
        takes_refusals_in_receipt(options.refusals_in_receipt),
        stops_after_error_(options.stop_after_error || !name.empty()),
        losses_(std::move(losses)),
        losses_at_start_(*losses_) {}

  // Empty unless the producer has stopped for good.
  std::optional<Error> why_stopped() const;
  void note_failure() { failed_ = true; }

  // Gives an accepted batch its turn among the callbacks.
  std::uint64_t take_turn();
  // From any worker. Reports the batch once those before it have been, and never two at once.
  void report_in_turn(std::uint64_t turn, std::shared_ptr<Append> append);
  // Calls `on_room` unless the handle is going, which then waits for it as for a confirm.
  void offer_room(std::move_only_function<void()>& on_room);
  void stop_offering_room() { wants_room_ = false; }
  bool idle() const { return batches_in_flight_ == 0; }

  const std::string name;
  const bool compares_duplicates;
  const bool takes_refusals_in_receipt;
  std::atomic<bool> has_handle = true;
  WaitList idle_waiters;

 private:
  const bool stops_after_error_;
  const std::shared_ptr<const std::atomic<unsigned>> losses_;
  const unsigned losses_at_start_;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> wants_room_ = true;

  std::atomic<std::uint64_t> next_turn_ = 0;
  std::atomic<std::uint64_t> batches_in_flight_ = 0;
  io::Mailbox<std::pair<std::uint64_t, std::shared_ptr<Append>>> finished_;
  // Whoever raises this from 0 reports, and has the members below, until it is 0 again.
  std::atomic<std::uint64_t> arrivals_ = 0;
  std::map<std::uint64_t, std::shared_ptr<Append>> awaiting_turn_;
  std::uint64_t due_turn_ = 0;
};

class Append : public std::enable_shared_from_this<Append> {
 public:
  // `budget_bytes` have been taken from `budget`. `batch` may be empty if every part is encoded.
  Append(BatchData&& batch, Routes&& routes, std::shared_ptr<ProducerCore> producer,
         ConfirmCallback&& on_confirm, WriteBudget& budget, std::size_t budget_bytes) noexcept;

  const BatchData& batch() const { return batch_; }
  const Routes& routes() const { return routes_; }
  std::chrono::steady_clock::time_point accepted_at() const { return accepted_at_; }
  ProducerCore& producer() const { return *producer_; }

  // For the part's worker alone.
  PartitionReceipt& receipt(std::size_t part) { return receipt_.partitions[part]; }

  // The part has no more use for the batch, whose memory goes after the last such call.
  void note_part_encoded() {
    if (--parts_to_encode_ == 0) batch_ = {};
  }
  // Once for each part, from its worker. The last call reports to the producer.
  void finish_part(const Error* error) noexcept;
  // For a batch with no parts, or after the last.
  void finish() noexcept;
  // For a batch with no parts, which the stream's writer has dealt with in another process.
  void finish_as(Result<Receipt> outcome) noexcept;
  void report() noexcept;

 private:
  void note_error(const Error& error);
  std::optional<Error> error_to_report() const;

  BatchData batch_;
  const Routes routes_;
  const std::shared_ptr<ProducerCore> producer_;
  ConfirmCallback on_confirm_;
  WriteBudget& budget_;
  const std::size_t budget_bytes_;
  const std::chrono::steady_clock::time_point accepted_at_ = std::chrono::steady_clock::now();

  std::uint64_t turn_ = 0;
  Receipt receipt_;
  std::atomic<std::size_t> parts_to_encode_;
  std::atomic<std::size_t> parts_left_;
  // A part that was stopped only follows from one that failed, which has the better message.
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> failed_ = false;
  Error error_;
};

// One partition's part of an Append.
struct Share {
  std::shared_ptr<Append> append;
  std::size_t part = 0;
  std::unique_ptr<EncodedPart> encoded;  // Null if that is left to the worker.
  std::optional<Error> rejection;        // Why none of it was written, whatever becomes of its run.
  // The records whose ids were too low to be stored, and are yet to be told from duplicates.
  std::vector<std::uint32_t> unchecked_records;
  RecordTally tally;

  PartitionReceipt& receipt() const { return append->receipt(part); }
  std::size_t size_bytes() const { return append->routes().parts[part].size_bytes; }
  // A conflict may have been with records that have now failed.
  void finish(const Error* error = nullptr) const {
    const bool is_rejected =
        rejection && (error == nullptr || rejection->code != ErrorCode::kConflict);
    append->finish_part(is_rejected ? &*rejection : error);
  }

  template <typename Visit>
  void for_each_record(Visit visit) const {
    append->routes().for_each_record(part, visit);
  }
};

}  // namespace sluice::engine
