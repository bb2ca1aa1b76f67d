#include "engine/cluster/protocol/partition_context.h"

namespace sluice::cluster {

bool PartitionContext::adopt(const Seen& seen) {
  if (seen.revision <= seen_.revision) return false;
  seen_ = seen;
  node.surroundings.note_stream_change(stream.name);
  return true;
}

void PartitionContext::send(const std::string& peer, Content content,
                            std::shared_ptr<const std::string> body) const {
  node.surroundings.send(
      peer,
      {encode_message({stream.id, number, plan().epoch, std::move(content)}), std::move(body)});
}

void PartitionContext::notice(const std::string& what) {
  if (std::exchange(last_notice_, what) == what) return;
  node.surroundings.notice("partition " + std::to_string(number) + " of " + stream.name + ": " +
                           what);
}

void PartitionContext::swap(const Life& owner, std::optional<Register> value,
                            std::function<void(bool)> then) {
  const std::string key = register_key(stream.id, number);
  Transaction transaction{
      .conditions = {{key, seen_.revision}, {stream_key(stream.name), stream.revision}}};
  if (value) transaction.puts.push_back({key, encode_record(*value)});
  auto on_outcome = [this, key, self = life_.watch(), asker = owner.watch(),
                     value = std::move(value),
                     then = std::move(then)](const std::optional<TransactionOutcome>& outcome) {
    if (self.expired()) return;
    const bool succeeded = outcome && outcome->succeeded;
    if (succeeded && value) adopt({outcome->revision, *value});
    for (const Entry& entry : outcome ? outcome->current : std::vector<Entry>()) {
      if (entry.key != key || !entry.value) continue;
      if (const auto current = decode_register(*entry.value)) adopt({entry.revision, *current});
    }
    if (!asker.expired()) then(succeeded);
    review_();
  };
  node.surroundings.transact(std::move(transaction), std::move(on_outcome));
}

}  // namespace sluice::cluster
