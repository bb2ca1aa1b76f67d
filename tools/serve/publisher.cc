#include "serve/publisher.h"

#include <fmt/core.h>

#include "common/batch_size.h"
#include "common/text.h"
#include "serve/wire/frame.h"

namespace sluice::serve {
namespace {

constexpr std::size_t kGatheredBytes = std::size_t{512} << 10;
constexpr std::size_t kOpenedInTurnBytes = std::size_t{256} << 10;
constexpr std::size_t kMaxRefusedIds = 1024;
// Estimates of the memory beyond the records' own bytes.
constexpr std::size_t kCostOfRecordBytes = 64;
constexpr std::size_t kCostOfBatchBytes = 1024;

std::size_t cost_bytes(const Batch& batch) {
  return kCostOfBatchBytes + batch.size_bytes() + batch.size() * kCostOfRecordBytes;
}

std::unexpected<Error> refusal(std::string why) {
  return std::unexpected(Error{ErrorCode::kLimitExceeded, std::move(why)});
}

}  // namespace

void answer_publish(std::string& out, std::uint8_t publisher, std::span<const std::uint64_t> ids,
                    Code code, std::size_t max_frame_bytes) {
  constexpr std::size_t kHeadingBytes = 13;
  constexpr std::size_t kAnswerBytes = 10;
  const std::size_t max_ids = (max_frame_bytes - kHeadingBytes) / kAnswerBytes;
  while (!ids.empty()) {
    const std::span<const std::uint64_t> some = ids.first(std::min(ids.size(), max_ids));
    ids = ids.subspan(some.size());
    Frame frame(out, code == Code::kOk ? Key::kPublishConfirm : Key::kPublishError);
    frame.u8(publisher).count(some.size());
    for (const std::uint64_t id : some) {
      frame.u64(id);
      if (code != Code::kOk) frame.code(code);
    }
  }
}

Publisher::Publisher(Connection& connection, Log& log, SubBatchOpener& opener, Setup setup)
    : connection_(connection),
      log_(log),
      opener_(opener),
      setup_(std::move(setup)),
      gathered_bytes_(cli::batch_bytes_for(place().stream->handle.config(), kGatheredBytes)),
      ticket_(setup_.outlet->claim(place().partition)) {}

void Publisher::drop() {
  dropped_ = true;
  setup_.outlet->give_up_claim(place().partition, ticket_);
}

bool Publisher::publish(Entries& entries) {
  std::size_t opened_bytes = 0;
  std::vector<std::uint64_t> refused;
  while (!entries.empty() && !dropped_ && opened_bytes < kOpenedInTurnBytes) {
    const Entry entry = entries.take();
    const Result<> added = take(entry, opened_bytes);
    if (!added && refused.empty()) {
      log_.warn(fmt::format("publishing id {} for {} is refused: {}", entry.publishing_id,
                            cli::excerpt(place().name()), added.error().message));
    }
    (added ? ids_ : refused).push_back(entry.publishing_id);
    if (entry.batch || batch_.size_bytes() >= gathered_bytes_) submit();
  }
  answer(refused, Code::kPreconditionFailed);
  return opened_bytes >= kOpenedInTurnBytes || dropped_;
}

// Once a later id is taken, the engine would confirm a refused one as a duplicate, unstored.
Result<> Publisher::take(const Entry& entry, std::size_t& opened_bytes) {
  const std::uint64_t id = entry.publishing_id;
  const bool is_passed = highest_id_ && id <= *highest_id_;
  if (is_passed && refused_ids_.contains(id)) {
    return refusal("it was refused before, and later ids have passed it; use a new one");
  }
  Result<> added =
      entry.batch ? add_sub_batch(entry, opened_bytes) : add(entry, entry.bytes, false);
  if (is_passed || name().empty()) return added;
  if (added) {
    highest_id_ = id;
    refused_ids_.erase(id);
  } else {
    refused_ids_.insert(id);
    if (refused_ids_.size() > kMaxRefusedIds) refused_ids_.erase(refused_ids_.begin());
  }
  return added;
}

void Publisher::refuse_gathered(Outlet::Standing standing) {
  batch_ = {};
  const std::vector<std::uint64_t> ids = std::exchange(ids_, {});
  const bool failed = standing == Outlet::Standing::kFailed;
  if (!failed) {
    log_.warn(fmt::format("messages for {} are refused: a later publisher has taken the name {}",
                          cli::excerpt(place().name()), cli::excerpt(name())));
  }
  answer(ids, failed ? Code::kInternalError : Code::kNoSuchPublisher);
  setup_.on_answered(failed && !dropped_);
}

Result<> Publisher::add(const Entry& entry, std::string_view message, bool shares_id) {
  stored_.assign_message(message);
  if (const std::size_t max_bytes = place().stream->max_record_bytes;
      stored_.body.size() > max_bytes) {
    return refusal(fmt::format("a body of {} bytes is above the stream's --max-record-bytes of {}",
                               stored_.body.size(), max_bytes));
  }
  return batch_.add({.body = stored_.body,
                     .publishing_id = entry.publishing_id,
                     .partition = place().partition,
                     .encoding = stored_.encoding,
                     .shares_id = shares_id},
                    std::span(&entry.filter_value, entry.filter_value.empty() ? 0 : 1),
                    stored_.headers);
}

// It gets a batch to itself, so that it is stored whole or not at all.
Result<> Publisher::add_sub_batch(const Entry& entry, std::size_t& opened_bytes) {
  submit();
  const auto opened = opener_.open(*entry.batch, entry.bytes);
  if (!opened) {
    opened_bytes += kMaxSubBatchBytes;  // It may have taken that much work to find out.
    return refusal(fmt::format("it is a sub-entry batch, and {}", opened.error()));
  }
  Result<> added;
  for (const std::string_view message : opened->messages) {
    added = add(entry, message, !batch_.empty());
    if (added && batch_.size_bytes() > kMaxSubBatchBytes) {
      added = refusal("it is a sub-entry batch that is too large as records");
    }
    if (!added) break;
  }
  opened_bytes += std::max(opened->size_bytes, cost_bytes(batch_));
  if (!added) batch_ = {};
  return added;
}

void Publisher::submit() {
  if (ids_.empty()) return;
  const Outlet::Standing standing = setup_.outlet->use_claim(place().partition, ticket_);
  if (standing != Outlet::Standing::kOwner) {
    refuse_gathered(standing);
    return;
  }
  const std::size_t cost = cost_bytes(batch_);
  setup_.unconfirmed_bytes += cost;
  setup_.outlet->append(batch_,
                        [self = shared_from_this(), alive = connection_.shared_from_this(), cost,
                         ids = std::exchange(ids_, {})](const Result<Receipt>& receipt) {
                          self->setup_.unconfirmed_bytes -= cost;
                          self->on_settled(ids, receipt);
                        });
}

void Publisher::on_settled(std::span<const std::uint64_t> ids, const Result<Receipt>& receipt) {
  if (receipt) {
    for (const PartitionReceipt& part : receipt->partitions) {
      if (part.stored > 0) place().note_offset(part.first_offset + part.stored - 1);
    }
  } else if (!dropped_) {
    log_.warn(fmt::format("messages for {} are not stored: {}", cli::excerpt(place().name()),
                          receipt.error().message));
  }
  answer(ids, receipt ? Code::kOk : Code::kInternalError);
  setup_.on_answered(!receipt && !dropped_ && !name().empty());
}

void Publisher::answer(std::span<const std::uint64_t> ids, Code code) {
  if (dropped_ || ids.empty()) return;
  answer_publish(connection_.output(), setup_.id, ids, code, setup_.max_frame_bytes);
}

}  // namespace sluice::serve
