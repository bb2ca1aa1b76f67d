#include "engine/cluster/protocol/stream_set.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <utility>
#include <vector>

#include "engine/cluster/protocol/timing.h"
#include "io/support/try.h"

namespace sluice::cluster {
namespace {

// Takes a number, and the slash after it, off the front of part of a key.
std::optional<std::uint64_t> take_key_number(std::string_view& rest) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), number);
  if (error != std::errc()) return std::nullopt;
  rest = {end == rest.end() ? end : end + 1, rest.end()};
  return number;
}

Result<Stream> open_or_create(const Engine& engine, const std::filesystem::path& directory,
                              std::uint64_t stream_id, const StreamConfig& config) {
  const Result<Stream> present = engine.open(directory, {.read_only = true});
  if (!present && present.error().code == ErrorCode::kNotFound) {
    return create_replicated(engine, directory, config, stream_id);
  }
  if (!present) return present;
  // A restored copy has the id too, and may have gone its own way since. A creation that was cut
  // short has no record.
  bool is_replica = present->id() == stream_id;
  if (is_replica && !is_replicated(*present)) {
    const StreamInfo info = SLUICE_TRY(present->info());
    is_replica = std::ranges::all_of(info.partitions, [&](const PartitionInfo& partition) {
      return partition.next_offset == config.first_offset;
    });
  }
  if (is_replica) return open_replicated(engine, directory);
  return std::unexpected(
      Error{ErrorCode::kAlreadyExists, "its directory holds another stream; move that away"});
}

Result<> remove_if_it_is(const Engine& engine, const std::filesystem::path& directory,
                         std::uint64_t stream_id) {
  if (const Result<Stream> present = engine.open(directory, {.read_only = true})) {
    if (present->id() != stream_id || !is_replicated(*present)) return {};
  } else if (present.error().code != ErrorCode::kNotFound) {
    return std::unexpected(present.error());
  }
  // This also finishes a deletion that was cut short.
  const Result<> removed = remove_replicated(engine, directory);
  return removed || removed.error().code == ErrorCode::kNotFound ? Result<>() : removed;
}

}  // namespace

void StreamSet::take_listing(const Listing& listing) {
  if (listing.revision < listed_revision_) {
    node_.surroundings.notice("etcd has gone back to an earlier state, and is not believed");
    return;
  }
  listed_revision_ = listing.revision;
  std::set<std::string_view> keys;
  for (const Entry& entry : listing.entries) keys.insert(entry.key);
  std::vector<std::string> gone;
  for (const auto& [name, hosted] : streams_) {
    if (!keys.contains(stream_key(name))) gone.push_back(name);
  }
  for (const std::string& name : gone) drop(name);
  take_changes(listing.entries);
}

// Registers come before any replica is opened, which would otherwise take itself for the first.
void StreamSet::take_changes(std::span<const Entry> changes) {
  const std::string own_deletions = deletions_prefix(node_.setup.name);
  for (const Entry& entry : changes) {
    listed_revision_ = std::max(listed_revision_, entry.revision);
    if (entry.key.starts_with(kStreamsPrefix)) {
      take_stream(entry.key.substr(kStreamsPrefix.size()), entry);
    }
  }
  for (const Entry& entry : changes) {
    if (entry.key.starts_with(kRegistersPrefix)) take_register(entry);
    if (entry.key.starts_with(own_deletions)) take_deletion(entry);
  }
  tick();
}

void StreamSet::take_stream(const std::string& name, const Entry& entry) {
  const auto known = streams_.find(name);
  if (known != streams_.end() && entry.revision <= known->second->identity.revision) return;
  if (!entry.value) {
    drop(name);
    return;
  }
  const std::optional<StreamRecord> record = decode_record<StreamRecord>(*entry.value);
  Result<StreamConfig> config = record ? decode_config(record->config) : std::unexpected(Error{});
  if (!config || !is_stream_name(name) || !record->first_register(0).is_sound()) {
    node_.surroundings.notice("etcd has a stream that this release cannot read; upgrade this node");
    return;
  }
  if (known != streams_.end() && known->second->identity.id != record->id) drop(name);
  if (!streams_.contains(name) && by_id_.contains(record->id)) return;
  std::unique_ptr<HostedStream>& hosted = streams_[name];
  if (!hosted) {
    hosted = std::make_unique<HostedStream>();
    hosted->identity = {name, record->id};
    by_id_[record->id] = hosted.get();
    for (std::uint32_t number = 0; number < config->partitions; ++number) {
      hosted->partitions.emplace_back(node_, hosted->identity, number,
                                      record->first_register(number));
    }
  }
  hosted->identity.revision = entry.revision;
  hosted->replicas = record->replicas;
  hosted->is_up_to_date &= hosted->config == *config;
  hosted->config = *std::move(config);
  node_.surroundings.note_stream_change(name);
}

void StreamSet::take_register(const Entry& entry) {
  std::string_view rest = std::string_view(entry.key).substr(kRegistersPrefix.size());
  const std::optional<std::uint64_t> stream_id = take_key_number(rest);
  const std::optional<std::uint64_t> number = take_key_number(rest);
  if (!entry.value || !stream_id || !number || !std::in_range<std::uint32_t>(*number)) return;
  Partition* const partition = find(*stream_id, static_cast<std::uint32_t>(*number));
  if (partition == nullptr) return;
  if (const std::optional<Register> value = decode_register(*entry.value)) {
    partition->take({entry.revision, *value});
    return;
  }
  // Going by the first register could make it give up records.
  const std::string name = by_id_.at(*stream_id)->identity.name;
  node_.surroundings.notice("etcd has a register of " + name +
                            " that this release cannot read; upgrade this node");
  drop(name);
}

void StreamSet::take_deletion(const Entry& entry) {
  std::string_view rest =
      std::string_view(entry.key).substr(deletions_prefix(node_.setup.name).size());
  const std::optional<std::uint64_t> stream_id = take_key_number(rest);
  if (stream_id && entry.value && is_stream_name(*entry.value)) {
    deletions_.try_emplace(*stream_id, *entry.value);
  }
}

void StreamSet::drop(const std::string& name) {
  const auto entry = streams_.extract(name);
  if (!entry) return;
  const HostedStream& hosted = *entry.mapped();
  by_id_.erase(hosted.identity.id);
  if (hosted.stream) {
    lane_of(name).run(
        life_.watch(), [stream = *hosted.stream] { return stream.close(); },
        [](const Result<>& /*closed*/) {});
  }
  node_.surroundings.note_stream_change(name);
}

void StreamSet::tick() {
  const Uptime now = node_.surroundings.now();
  for (auto& [stream_id, deletion] : deletions_) {
    if (!deletion.is_under_way && now >= deletion.next_try && !by_id_.contains(stream_id)) {
      carry_out(stream_id, deletion);
    }
  }
  for (const auto& [name, hosted] : streams_) {
    if (!hosted->is_up_to_date && !hosted->is_updating && now >= hosted->next_update) {
      update(*hosted);
    }
  }
  std::erase_if(lanes_, [](const auto& each) { return each.second.is_idle(); });
}

void StreamSet::update(HostedStream& hosted) {
  struct Updated {
    std::optional<Stream> stream;
    Result<> result;
  };
  hosted.is_updating = true;
  const auto open_and_alter =
      [engine = node_.setup.engine, directory = node_.setup.directory / hosted.identity.name,
       id = hosted.identity.id, config = hosted.config, open = hosted.stream]() -> Updated {
    const Result<Stream> stream = open ? *open : open_or_create(engine, directory, id, config);
    if (!stream) return {std::nullopt, std::unexpected(stream.error())};
    return {*stream, stream->config() == config ? Result<>() : stream->alter(config)};
  };
  const auto take_in = [this, &hosted](Updated updated) {
    hosted.is_updating = false;
    if (updated.stream && !hosted.stream) {
      if (Result<> attached = attach(hosted, *updated.stream); !attached) updated.result = attached;
    }
    hosted.is_up_to_date = updated.result && updated.stream->config() == hosted.config;
    node_.surroundings.note_stream_change(hosted.identity.name);
    if (updated.result) return;
    hosted.next_update = node_.surroundings.now() + timing::kAfterFailure;
    const std::string& message = updated.result.error().message;
    if (std::exchange(hosted.last_failure, message) == message) return;
    node_.surroundings.notice(hosted.identity.name + " is not as the cluster has it: " + message);
  };
  lane_of(hosted.identity.name).run(hosted.life.watch(), open_and_alter, take_in);
}

Result<> StreamSet::attach(HostedStream& hosted, const Stream& stream) {
  for (Partition& partition : hosted.partitions) SLUICE_TRY(partition.attach(stream));
  hosted.stream = stream;
  return {};
}

void StreamSet::carry_out(std::uint64_t stream_id, Deletion& deletion) {
  deletion.is_under_way = true;
  const auto try_later = [this, &deletion] {
    deletion.is_under_way = false;
    deletion.next_try = node_.surroundings.now() + timing::kStale;
  };
  const auto on_removed = [this, stream_id, try_later](const Result<>& removed) {
    if (!removed) {
      node_.surroundings.notice("a deleted stream's files stay: " + removed.error().message);
      try_later();
      return;
    }
    node_.surroundings.transact({.deleted_keys = {deletion_key(node_.setup.name, stream_id)}},
                                [this, alive = life_.watch(), stream_id,
                                 try_later](const std::optional<TransactionOutcome>& outcome) {
                                  if (alive.expired()) return;
                                  if (outcome) {
                                    deletions_.erase(stream_id);
                                  } else {
                                    try_later();
                                  }
                                });
  };
  lane_of(deletion.name)
      .run(
          life_.watch(),
          [engine = node_.setup.engine, directory = node_.setup.directory / deletion.name,
           stream_id] { return remove_if_it_is(engine, directory, stream_id); },
          on_removed);
}

Result<> StreamSet::close_all() {
  Result<> outcome;
  for (const auto& [name, hosted] : streams_) {
    if (!hosted->stream) continue;
    if (Result<> closed = hosted->stream->close(); outcome) outcome = std::move(closed);
  }
  return outcome;
}

Partition* StreamSet::find(std::uint64_t stream_id, std::uint32_t partition) const {
  const auto found = by_id_.find(stream_id);
  if (found == by_id_.end() || partition >= found->second->partitions.size()) return nullptr;
  return &found->second->partitions[partition];
}

Lane& StreamSet::lane_of(const std::string& name) {
  return lanes_.try_emplace(name, node_.surroundings).first->second;
}

}  // namespace sluice::cluster
