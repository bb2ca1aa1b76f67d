#include "ingest/resend_check.h"

#include <xxhash.h>

#include <algorithm>
#include <utility>

namespace sluice::cli {

using Verdict = ResendCheck::Held::Verdict;

ResendCheck::ResendCheck(std::string producer, std::span<const ProducerMark> marks,
                         std::uint32_t partitions)
    : producer_(std::move(producer)), last_ids_(partitions) {
  for (const ProducerMark& mark : marks) {
    last_ids_[mark.partition] = mark.publishing_id;
    highest_id_ = std::max(highest_id_.value_or(0), mark.publishing_id);
  }
}

// The formula is a part of the stored format: see docs/internals/format.md.
std::uint32_t ResendCheck::keyless_partition(std::uint64_t id) const {
  return static_cast<std::uint32_t>(XXH3_64bits_withSeed(producer_.data(), producer_.size(), id) %
                                    last_ids_.size());
}

Outcome<> ResendCheck::hold(const Record& record, std::uint32_t partition, std::uint64_t line) {
  if (held_.empty()) {
    bodies_.clear();
    body_ends_.clear();
  }
  const bool resent = record.publishing_id <= last_ids_[partition];
  if (resent) SLUICE_TRY(resent_.add(record));
  held_.push_back({resent ? Verdict::kDuplicate : Verdict::kNew, line, *record.publishing_id});
  body_ends_.push_back(bodies_.append(record.body).size());
  return {};
}

Outcome<std::vector<ResendCheck::Held>> ResendCheck::judge(
    const std::function<Result<Receipt>(Batch&&)>& append) {
  std::vector<Held> held = std::exchange(held_, {});
  for (std::size_t i = 0, begin = 0; i < held.size(); begin = body_ends_[i++]) {
    held[i].body = std::string_view(bodies_).substr(begin, body_ends_[i] - begin);
  }
  if (resent_.empty()) return held;
  const Receipt receipt = SLUICE_TRY(append(std::exchange(resent_, {})));
  for (const PartitionReceipt& share : receipt.partitions) {
    for (const Refusal& refusal : share.refused) {
      // The ids of an input increase.
      std::ranges::lower_bound(held, refusal.publishing_id, {}, &Held::id)->verdict =
          refusal.reason == Refusal::Reason::kNeverStored ? Verdict::kNeverStored
                                                          : Verdict::kOtherContent;
    }
  }
  return held;
}

}  // namespace sluice::cli
