#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/error.h"
#include "sluice/object_store.h"
#include "sluice/stream.h"

namespace sluice {

enum class IoBackend {
  // What the environment variable SLUICE_IO names (io_uring or posix); without it, io_uring where
  // the kernel allows it.
  kAuto = 0,
  kIoUring = 1,
  kPosix = 2,  // Plain pread and pwrite: the same files and the same promises.
};

// "auto", "io_uring" or "posix".
std::string_view to_string(IoBackend backend) noexcept;

// Such as "0.1.0".
std::string_view version() noexcept;

// What other processes may have a stream's writer do for them, if they may write its files.
enum class GuestRights {
  kNone = 0,
  kAdminister = 1,  // Stream::alter, trim, apply_retention, compact, archive and erase.
  kAll = 2,         // Also append, and Engine::remove.
};

// What a guest has done that a host may need to hear of.
enum class GuestChange { kAltered = 0, kRemoved = 1 };

// Each file system that has streams gets its own threads and budgets, so that one which stalls
// holds up no other. The figures here are for each.
struct EngineOptions {
  // One worker is pinned to each. Empty means every CPU that this thread may run on, but no more
  // than the CPU quota of its cgroup, rounded up.
  std::vector<int> cpus;
  IoBackend io_backend = IoBackend::kAuto;
  // Appends wait while this many bytes are accepted and not yet confirmed.
  std::size_t write_budget_bytes = std::size_t{32} << 20;
  // Readers stop reading ahead while they hold this many bytes between them.
  std::size_t read_budget_bytes = std::size_t{64} << 20;
  // The newest writes, kept for the readers that follow them.
  std::size_t cache_bytes = std::size_t{32} << 20;
  // How long a confirmed record of a Durability::kWritten stream may wait for its flush.
  std::chrono::milliseconds flush_interval{200};
  // What background regrouping and compaction may read and write, for each stream. Compaction
  // goes faster where it must, to keep up with appends.
  std::uint64_t rewrite_bytes_per_second = std::uint64_t{64} << 20;
  // A compaction's map of keys, at 30 bytes each. With more keys than fit, it uses a temporary
  // file.
  std::size_t compaction_memory_bytes = std::size_t{64} << 20;
  // The engine keeps segments open with about half of this many descriptors. 0 means the
  // process's limit, RLIMIT_NOFILE.
  std::size_t descriptor_limit = 0;
  // How long small writes with tags wait before they are regrouped, once there are 256 KiB of them.
  std::chrono::milliseconds regroup_delay{5000};
  // For the last offsets of keys, where batches have conditions on them, at 30 to 60 bytes each. A
  // key that does not fit is looked up in the log.
  std::size_t key_table_bytes = std::size_t{64} << 20;
  // The scrub reads each stream that is open for writing, and reports damage in Stream::notices and
  // the metrics. This is for all of them together. 0 turns it off.
  std::uint64_t scrub_bytes_per_second = std::uint64_t{8} << 20;
  // Between two passes over a stream. The first begins after 10 minutes, if that is sooner.
  std::chrono::milliseconds scrub_interval = std::chrono::hours(24);
  // With any, each stream that is open for writing listens on a socket in its directory.
  GuestRights guest_rights = GuestRights::kNone;
  // Called with Stream::path on a thread of the engine's, before the guest is answered. After
  // kRemoved the stream is closed. It must not throw, close that stream, or drop its last handle.
  std::function<void(const std::filesystem::path&, GuestChange)> on_guest_change;
  // For archives other than file:/// ones, such as sluice::s3::open. Called from any thread.
  OpenStore open_store;
  // For each stream. Uploads go faster where they must, to keep up with appends.
  std::uint64_t upload_bytes_per_second = std::uint64_t{64} << 20;
  // What was last fetched from archives: half for records, and half for indexes.
  std::size_t archive_cache_bytes = std::size_t{64} << 20;
};

// What the engine chose on this host.
struct EngineInfo {
  IoBackend io_backend = IoBackend::kAuto;  // Never kAuto.
  std::string simd;                         // The Bloom probe's instruction set, such as "AVX2".
  std::vector<int> cpus;                    // Of the workers.
  // Each fallback that was taken, with its reason. One line each, for the host's log.
  std::vector<std::string> notices;
};

struct OpenOptions {
  // Takes no lock, writes nothing and needs no write permission. Sees what the writer, in this
  // process or another, has confirmed.
  bool read_only = false;
  // If the directory is missing or empty, makes the stream there with this config. An existing
  // stream keeps its own. Not with `read_only`.
  std::optional<StreamConfig> create_if_missing;
  // Retention and compaction begin with the stream's first producer or reader, or 3 s after it is
  // opened, so that an alter which comes first replaces a limit before it is applied. With this
  // set, they also wait until Stream::alter has succeeded, however long that takes.
  bool hold_upkeep = false;
  // The caller will close the stream in a moment, so another writer that opens it meanwhile waits
  // for up to 10 s instead of failing with kInUse.
  bool briefly = false;
  // If the stream has a writer that grants these rights, become its guest instead of failing with
  // kInUse. The handle then reads as a read-only one does, and the writer makes its changes. Its
  // appends are flushed before their confirms. If that writer goes, appends fail, and so does a
  // compaction or erasure under way; later calls to administer it do their work themselves.
  GuestRights guest = GuestRights::kNone;
  // Scrub it even though it is read-only.
  bool scrub = false;
};

// The threads and memory that streams share. Copies share one engine, which stops when they and
// every handle made from them are gone, in any order. No handle may be used in a forked child.
// Threads: any number of callers at once.
class Engine {
 public:
  // Starts its own threads, and changes nothing else about the process. Fails with kUnsupported if
  // io_uring is forced and refused, and with kInvalidArgument for an option out of range.
  [[nodiscard]] static Result<Engine> start(const EngineOptions& options = {});

  // Makes `directory`, with its parents, and opens the new stream for writing. Fails with
  // kAlreadyExists unless the directory is missing or empty.
  [[nodiscard]] Result<Stream> create(const std::filesystem::path& directory,
                                      const StreamConfig& config = {}) const;

  // Recovers from a crash if there was one: see Stream::notices. Fails with kNotFound, or with
  // kInUse, naming the process, if the stream has a writer.
  [[nodiscard]] Result<Stream> open(const std::filesystem::path& directory,
                                    const OpenOptions& options = {}) const;

  // Deletes a stream and its directory. Fails with kNotFound if the directory is not a stream, and
  // with kInUse if it has a writer that does not grant GuestRights::kAll. Files that are not the
  // stream's are left, with the directory. Its objects go from the archive, but for those that
  // another copy needs. If that fails, call it again.
  [[nodiscard]] Result<> remove(const std::filesystem::path& directory) const;

  // Makes `directory` the stream that Stream::backup saved in `backup`, with its id, and checks
  // every record on the way. It is no stream until it is whole. Fails with kNotFound if there is no
  // backup, and with kAlreadyExists as create does.
  [[nodiscard]] Result<BackupTotals> restore(const std::filesystem::path& backup,
                                             const std::filesystem::path& directory,
                                             const OnProgress& on_progress = {}) const;

  // Makes `directory` a copy of the stream that is archived at `url`, as far as it was uploaded. It
  // fetches no record. Fails with kConflict if the archive holds several streams, or copies that
  // have gone different ways, and names them: `copy` then chooses one.
  [[nodiscard]] Result<BackupTotals> restore_archive(std::string_view url,
                                                     const std::filesystem::path& directory,
                                                     std::optional<std::uint64_t> copy = {},
                                                     const OnProgress& on_progress = {}) const;

  EngineInfo info() const;

 private:
  friend struct detail::Access;
  struct State;
  explicit Engine(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

}  // namespace sluice
