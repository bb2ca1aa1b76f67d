#include "engine/directory/replica_file.h"

#include <string>
#include <utility>

#include "engine/base/errors.h"
#include "engine/directory/files.h"
#include "engine/format/run_format.h"
#include "io/envelope.h"
#include "io/support/bytes.h"

namespace sluice::engine {
namespace {

constexpr io::EnvelopeKind kReplicaKind{"SLUICErp"};
constexpr std::uint64_t kMaxReplicaFileBytes = std::uint64_t{1} << 20;

std::string encode_replica_file(ChunkSeed seed, const ReplicaFile::Contents& contents) {
  std::string payload(io::bytes_of(seed));
  payload.append(io::bytes_of(contents.owner)).append(io::bytes_of(contents.promised_epoch));
  payload += contents.is_whole ? '\1' : '\0';
  payload += io::bytes_of(static_cast<std::uint32_t>(contents.markers.size()));
  for (const LogPoint& marker : contents.markers) {
    payload.append(io::bytes_of(marker.epoch)).append(io::bytes_of(marker.offset));
  }
  return io::wrap_twice(kReplicaKind, payload, io::kEnvelopeBytes + payload.size());
}

std::optional<ReplicaFile::Contents> parse_replica_file(ChunkSeed seed, std::string_view payload) {
  io::ByteReader reader(payload);
  if (reader.take<ChunkSeed>() != seed) return std::nullopt;
  ReplicaFile::Contents contents{reader.take<std::uint64_t>(),
                                 reader.take<std::uint32_t>(),
                                 reader.take<std::uint8_t>() != 0,
                                 {}};
  for (auto left = reader.take<std::uint32_t>(); left > 0 && reader.ok(); --left) {
    contents.markers.push_back({reader.take<std::uint32_t>(), reader.take<std::uint64_t>()});
  }
  if (!reader.ok() || contents.markers.empty()) return std::nullopt;
  return contents;
}

}  // namespace

Result<> ReplicaFile::load() {
  if (contents_) return {};
  const std::string path = stream_.layout.replica_file(partition_);
  const auto bytes = SLUICE_TRY(read_if_present(stream_.disk, path, kMaxReplicaFileBytes));
  std::optional<Contents> found;
  if (bytes) {
    const auto stored = io::unwrap_either(kReplicaKind, *bytes, bytes->size() / 2);
    if (!stored && stored.error() == io::EnvelopeFault::kTooNew) return too_new(path);
    if (stored) found = parse_replica_file(chunk_seed(stream_.id, partition_), stored->payload);
    if (!found) stream_.notices.add(path + " is damaged; the replica is made anew");
    may_differ_ = !found || !stored->both_intact;
  }
  contents_ = found.value_or(Contents());
  return {};
}

Result<ReplicaFile::Contents> ReplicaFile::read() {
  const std::scoped_lock lock(mutex_);
  SLUICE_TRY(load());
  return *contents_;
}

Result<> ReplicaFile::update(const std::function<void(Contents&)>& change) {
  const std::scoped_lock lock(mutex_);
  SLUICE_TRY(load());
  Contents changed = *contents_;
  change(changed);
  if (changed == *contents_ && !may_differ_) return {};
  if (!stream_.may_write()) return closed_error(stream_.layout.directory());
  may_differ_ = true;
  SLUICE_TRY(replace_file(stream_.disk, stream_.layout.file(Layout::kReplica),
                          stream_.layout.replica_file(partition_),
                          encode_replica_file(chunk_seed(stream_.id, partition_), changed),
                          io::Caching::kCached, std::to_string(partition_) + ".next"));
  may_differ_ = false;
  contents_ = std::move(changed);
  return {};
}

Result<> ReplicaFile::note_loss() {
  ++losses_;
  return update([](Contents& contents) { contents.is_whole = false; });
}

}  // namespace sluice::engine
