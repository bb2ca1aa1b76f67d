#include "tests/simulation/cluster_clients.h"

#include <algorithm>
#include <array>
#include <functional>
#include <stdexcept>

namespace sluice::test {
namespace {

// A record's name is 'n' and its publishing id, or 'u' and a count. All else follows from that.
constexpr std::uint64_t kNamedKeys = 4;

std::string named(std::uint64_t id) { return "n" + std::to_string(id); }
std::uint64_t id_of(const std::string& name) {
  return name.starts_with('n') ? std::stoull(name.substr(1)) : 0;
}
std::string key_of(const std::string& name) {
  return id_of(name) == 0 ? name : "k" + std::to_string(id_of(name) % kNamedKeys);
}
bool is_tombstone(const std::string& name) { return id_of(name) % 3 == 2; }
std::string body_of(const std::string& name) {
  constexpr std::array<std::size_t, 4> kSizes = {0, 30, 400, 1500};
  const std::size_t hash = std::hash<std::string>()(name);
  return is_tombstone(name) ? "" : std::string(kSizes.at(hash % 4), static_cast<char>(hash >> 8));
}

}  // namespace

void ClusterClients::fail(const std::string& what) const {
  throw std::runtime_error("partition " + std::to_string(partition_) + ": " + what);
}

void ClusterClients::check_callbacks() const {
  if (!broken_promise_.empty()) fail(broken_promise_);
}

void ClusterClients::forget_from(std::uint64_t offset) {
  known_.erase(known_.lower_bound(offset), known_.end());
  confirmed_id_ = 0;
  for (auto& [name, connection] : connections_) connection.has_failed = true;
}

void ClusterClients::note(std::uint64_t offset, const std::string& name) {
  const std::string& first = known_.try_emplace(offset, name).first->second;
  if (first != name && broken_promise_.empty()) {
    broken_promise_ = "offset " + std::to_string(offset) + " was " + first + ", and is " + name;
  }
}

void ClusterClients::add(Batch& batch, const std::string& name,
                         std::optional<std::uint64_t> id) const {
  const std::string body = body_of(name);
  const std::string key = key_of(name);
  const std::array<std::string_view, 2> tags = {key, name};
  if (!batch.add({.body = body,
                  .key = key,
                  .publishing_id = id,
                  .partition = partition_,
                  .tombstone = is_tombstone(name)},
                 tags)) {
    fail("a record is refused");
  }
}

void ClusterClients::publish(SimulatedNode& machine, const Stream& stream, bool has_news) {
  Connection& connection = connections_[machine.name()];
  if (has_news && world_.dice.percent(50)) {
    publish_unnamed(connection, stream);
  } else {
    publish_named(connection, stream, has_news);
  }
  machine.run_engine_soon();
}

void ClusterClients::publish_named(Connection& connection, const Stream& stream, bool has_news) {
  if (connection.has_failed || !connection.named) {
    // Its destructor would wait for them.
    if (connection.named_in_flight > 0) return;
    connection.named.reset();
    Result<Producer> made = stream.producer({.name = "p" + std::to_string(partition_)});
    if (!made) return;
    connection.named = *std::move(made);
    connection.has_failed = false;
    connection.sent_id = confirmed_id_ - std::min(confirmed_id_, world_.dice.below(3));
  }
  connection.sent_id =
      std::max(connection.sent_id, confirmed_id_ - std::min<std::uint64_t>(confirmed_id_, 2));
  if (has_news && connection.sent_id >= last_id_) last_id_ += world_.dice.between(1, 3);
  Batch batch;
  std::vector<std::string> names;
  for (std::uint64_t id = connection.sent_id + 1; id <= last_id_; ++id) {
    add(batch, names.emplace_back(named(id)), id);
  }
  if (names.empty()) return;
  const auto on_confirm = [this, &connection, names,
                           id = last_id_](const Result<Receipt>& receipt) {
    --connection.named_in_flight;
    if (receipt) {
      confirmed_id_ = std::max(confirmed_id_, id);
      take_receipt(*receipt, names);
      return;
    }
    connection.has_failed = true;
    if (receipt.error().code == ErrorCode::kIdRefused) broken_promise_ = receipt.error().message;
  };
  if (const Result<> accepted = connection.named->try_append(std::move(batch), on_confirm)) {
    ++connection.named_in_flight;
    connection.sent_id = last_id_;
  } else {
    connection.has_failed |= accepted.error().code != ErrorCode::kWouldBlock;
  }
}

void ClusterClients::publish_unnamed(Connection& connection, const Stream& stream) {
  if (!connection.unnamed) {
    Result<Producer> made = stream.producer();
    if (!made) return;
    connection.unnamed = *std::move(made);
  }
  Batch batch;
  std::vector<std::string> names;
  for (auto left = world_.dice.between(1, 3); left > 0; --left) {
    add(batch, names.emplace_back("u" + std::to_string(++unnamed_count_)), std::nullopt);
  }
  std::ignore = connection.unnamed->try_append(std::move(batch),
                                               [this, names](const Result<Receipt>& receipt) {
                                                 if (receipt) take_receipt(*receipt, names);
                                               });
}

// The records that were not duplicates are the last ones.
void ClusterClients::take_receipt(const Receipt& receipt, const std::vector<std::string>& names) {
  const PartitionReceipt& part = receipt.partitions.front();
  world_.trace("confirmed up to " + names.back() + ": " + std::to_string(part.stored) + " at " +
               std::to_string(part.first_offset));
  confirmed_records_ += part.stored;
  for (std::uint64_t place = 0; place < part.stored; ++place) {
    note(part.first_offset + place, names[names.size() - part.stored + place]);
  }
}

std::optional<std::map<std::uint64_t, std::string>> ClusterClients::read(const Stream& stream,
                                                                         From from) {
  Result<Reader> reader =
      stream.reader({.from = from, .partitions = {partition_}, .follow = false});
  std::map<std::uint64_t, std::string> records;
  while (reader) {
    const Result<Slice> slice = reader->next();
    if (!slice) break;
    if (slice->caught_up()) return records;
    if (slice->kind() == Slice::Kind::kRewound) fail("a reader is rewound");
    for (const RecordView& record : *slice) {
      const std::string name(*std::next(record.tags().begin()));
      if (record.body() != body_of(name) || record.key() != key_of(name))
        fail(name + " is changed");
      records[record.offset()] = name;
      note(record.offset(), name);
    }
    check_callbacks();
  }
  return std::nullopt;
}

void ClusterClients::read_some(const Stream& stream) {
  const Result<OffsetRange> offsets = stream.offsets(partition_);
  if (!offsets || offsets->first == offsets->next) return;
  const std::uint64_t back = std::min(offsets->next, world_.dice.between(1, 8));
  if (const auto records = read(stream, From::offset(offsets->next - back))) {
    check_ids(*records, /*is_complete=*/false);
  }
}

void ClusterClients::check_ids(const std::map<std::uint64_t, std::string>& records,
                               bool is_complete) const {
  std::optional<std::uint64_t> last_id;
  if (is_complete) last_id = 0;
  for (const auto& [offset, name] : records) {
    const std::uint64_t id = id_of(name);
    if (id == 0) continue;
    if (last_id && (id <= *last_id || (id != *last_id + 1 && !config_.compact))) {
      fail(name + " follows " + named(*last_id));
    }
    last_id = id;
  }
  if (is_complete && last_id != last_id_) fail("the ids end at " + named(*last_id));
}

bool ClusterClients::read_all(const Stream& stream) {
  const Result<OffsetRange> before = stream.offsets(partition_);
  if (!before || (!known_.empty() && before->next <= known_.rbegin()->first)) return false;
  const auto records = read(stream, From::first());
  const Result<StreamInfo> info = stream.info();
  if (!records || !info) return false;
  const auto mark = std::ranges::find(info->producers, partition_, &ProducerMark::partition);
  if ((mark == info->producers.end() ? 0 : mark->publishing_id) != last_id_) return false;

  const PartitionInfo& held = info->partitions[partition_];
  if (held.first_offset > 0 && !config_.max_bytes) fail("it has been trimmed");
  check_ids(*records, held.first_offset == 0 && !config_.compact);
  for (const auto& [offset, name] : known_) {
    const bool may_be_compacted = config_.compact && id_of(name) != 0 &&
                                  (is_tombstone(name) || id_of(name) + kNamedKeys <= last_id_);
    if (offset >= held.first_offset && !records->contains(offset) && !may_be_compacted) {
      fail(name + " is gone from offset " + std::to_string(offset));
    }
  }
  std::map<std::string, std::string> newest;
  for (const auto& [offset, name] : *records) newest[key_of(name)] = name;
  for (const auto& [key, name] : newest) {
    if (id_of(name) != 0 && id_of(name) + kNamedKeys <= last_id_ && !is_tombstone(name)) {
      fail(name + " has outlived what replaced it");
    }
  }
  return true;
}

}  // namespace sluice::test
