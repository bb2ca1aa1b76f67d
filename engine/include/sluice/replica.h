// One copy of a replicated partition, for a host that has its own way to agree on who leads. It
// knows no network. docs/internals/replication.md has the protocol that these calls are made for,
// and <sluice/cluster.h> is that protocol ready made.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/engine.h"

namespace sluice {

// A place in a replicated log. As a marker, it says that the epoch began at that offset. As a log's
// end, it has the epoch of the last marker. The higher end is the more complete log.
struct LogPoint {
  std::uint32_t epoch = 0;
  std::uint64_t offset = 0;
  friend auto operator<=>(const LogPoint&, const LogPoint&) = default;
};

struct ReplicaState {
  LogPoint end() const { return {markers.back().epoch, flushed_offset}; }

  std::uint64_t owner = 0;  // As given to Replica::enroll. 0 before that.
  std::uint32_t promised_epoch = 0;
  std::vector<LogPoint> markers;  // Oldest first, and never empty.
  std::uint64_t committed_offset = 0;
  std::uint64_t flushed_offset = 0;
  // False if it may have lost records that it reported as flushed. It must not vote then.
  bool is_whole = false;
  // A torn tail was cut off, which cannot be told from flushed records that the disk has damaged.
  bool has_cut_torn_tail = false;
};

// Part of a log on its way to another replica. It carries its own checksums.
struct Parcel {
  std::uint64_t first_offset = 0;  // Where the receiver's log must end.
  std::uint64_t end_offset = 0;    // Where it then will.
  // It has no records, but stands for some that retention or compaction has removed.
  bool is_base = false;
  std::shared_ptr<const std::string> bytes;
};

// Called on the engine's threads, one at a time and in order. They must be quick, and not throw.
struct ReplicaEvents {
  // Of a leader: each run, just before its own write begins.
  std::function<void(Parcel)> on_run;
  std::function<void(std::uint64_t flushed_offset)> on_flushed;
  // A write failed, or a parcel was bad. It neither leads nor follows any longer.
  std::function<void(const Error&)> on_stopped;
};

// Reads a replica's log for another that is behind.
// Threads: one caller at a time. It blocks.
class ParcelReader {
 public:
  ParcelReader(ParcelReader&& other) noexcept;
  ParcelReader& operator=(ParcelReader&& other) noexcept;
  ~ParcelReader();

  // What follows `from_offset`: about `max_bytes`, or one run, and nothing from `end_offset` on,
  // which must be flushed. The receiver must have taken every base that this reader has given.
  [[nodiscard]] Result<Parcel> read(std::uint64_t from_offset, std::uint64_t end_offset,
                                    std::size_t max_bytes);

 private:
  friend struct detail::Access;
  struct State;
  explicit ParcelReader(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

// Makes a new copy of one damaged segment, from what is intact in it and parcels for the rest. A
// partition may have only one at a time.
// Threads: one caller at a time. It blocks.
class Mender {
 public:
  Mender(Mender&& other) noexcept;
  Mender& operator=(Mender&& other) noexcept;
  ~Mender();

  // Returns the offsets that it needs from another replica's read_committed. Empty once the copy
  // has taken the segment's place.
  [[nodiscard]] Result<std::optional<OffsetRange>> advance();
  [[nodiscard]] Result<> take(const Parcel& parcel);
  // In place of that, where retention has removed them from the other replica: trims this one too.
  [[nodiscard]] Result<> trim(std::uint64_t others_first_offset);

 private:
  friend struct detail::Access;
  struct State;
  explicit Mender(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

// It begins neither leading nor following. Readers, retention and rewrites see only what is
// committed, and the stream's producers get kNotLeader unless it leads.
// Threads: commit, append, damaged_offset and keep_tombstones never wait, and are for any thread.
// The others block. Those that change its state are for one caller at a time.
class Replica {
 public:
  // `stream` is from create_replicated or open_replicated. The events replace any earlier ones.
  [[nodiscard]] static Result<Replica> attach(const Stream& stream, std::uint32_t partition,
                                              ReplicaEvents events);

  // Takes no more appends or parcels, and flushes. What it has led is still confirmed once it is
  // committed.
  [[nodiscard]] Result<ReplicaState> stop() const;
  // Stops, fails what is not confirmed, and durably refuses to lead or follow in an earlier epoch.
  // It and the next two fail with kConflict if a later one is promised.
  [[nodiscard]] Result<ReplicaState> promise(std::uint32_t epoch) const;
  // Adds the epoch's marker, and takes appends. Nothing counts as committed until a majority's ends
  // have that epoch. An epoch is led once: after a stop or a restart, this fails with kConflict.
  [[nodiscard]] Result<ReplicaState> lead(std::uint32_t epoch) const;
  // Promises the epoch of the leader's last marker, cuts off what the leader's log does not have,
  // and takes parcels. Fails with kDamaged rather than cut off a committed record.
  [[nodiscard]] Result<ReplicaState> follow(std::span<const LogPoint> leaders_markers) const;

  // Of a follower, for a parcel that is no base.
  void append(Parcel parcel) const;
  // Of a follower, for one that is. It goes on following.
  [[nodiscard]] Result<ReplicaState> install(const Parcel& base) const;
  // All that its log has before this offset, or gets from its present leader, is on a majority.
  void commit(std::uint64_t offset) const;

  // For a replica that is new, or whose disk cannot be trusted to be as it was left. It stops, and
  // promises `epoch`, which must be at least any that it may have forgotten. `owner` is the host's.
  [[nodiscard]] Result<ReplicaState> enroll(std::uint64_t owner, std::uint32_t epoch,
                                            bool is_whole) const;
  // It has all that its leader had at some time after it ceased to be whole. It goes on following.
  [[nodiscard]] Result<> mark_whole() const;
  // Stops, and removes every record. It keeps its promise, and is not whole.
  [[nodiscard]] Result<ReplicaState> clear() const;

  ParcelReader reader() const;
  // While a replica copies a compacted log, each dropped tombstone makes it start again.
  void keep_tombstones(bool keeps) const;

  // Of a record that the scrub or a reader has found damaged, if there is one.
  std::optional<std::uint64_t> damaged_offset() const;
  // It and Mender::take fail with kUnsupported where compaction has dropped tombstones on either
  // replica, since a deleted key could come back. Clear the replica then. It fails with
  // kUnavailable until the segment is sealed, which it sets in motion.
  [[nodiscard]] Result<Mender> mend(std::uint64_t damaged_offset) const;
  // The first of those offsets, for a Mender. Fails with kNotFound if it does not have them.
  [[nodiscard]] Result<Parcel> read_committed(OffsetRange offsets, std::size_t max_bytes) const;

 private:
  friend struct detail::Access;
  struct State;
  explicit Replica(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

// As Engine's create, open and remove, which refuse to change a replicated stream. All its replicas
// have one id. Opening a plain stream makes it a replicated one, with its records committed.
[[nodiscard]] Result<Stream> create_replicated(const Engine& engine,
                                               const std::filesystem::path& directory,
                                               const StreamConfig& config, std::uint64_t stream_id);
[[nodiscard]] Result<Stream> open_replicated(const Engine& engine,
                                             const std::filesystem::path& directory);
[[nodiscard]] Result<> remove_replicated(const Engine& engine,
                                         const std::filesystem::path& directory);
bool is_replicated(const Stream& stream) noexcept;

// For sending a config to other nodes. Encoding checks it as Engine::create would.
[[nodiscard]] Result<std::string> encode_config(const StreamConfig& config);
[[nodiscard]] Result<StreamConfig> decode_config(std::string_view bytes);

}  // namespace sluice
