#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "engine/api/opener.h"
#include "engine/api/states.h"
#include "engine/archive/archive_calls.h"
#include "engine/archive/archive_restore.h"
#include "engine/backup/manifest.h"
#include "engine/backup/restore.h"
#include "engine/directory/stream_directory.h"
#include "engine/stream/cores.h"
#include "filter/bloom.h"
#include "io/cpu_set.h"
#include "io/linux_disk.h"
#include "io/thread_runtime.h"

namespace sluice {

using detail::Access;

namespace engine {
namespace {

constexpr std::size_t kMaxWorkers = 1024;

Result<io::Backend> choose_backend(IoBackend wanted) {
  if (wanted == IoBackend::kAuto) {
    const char* const forced = std::getenv("SLUICE_IO");  // NOLINT(concurrency-mt-unsafe)
    if (forced == nullptr || *forced == '\0') return io::Backend::kUringIfAllowed;
    if (forced == to_string(IoBackend::kIoUring)) return io::Backend::kUring;
    if (forced == to_string(IoBackend::kPosix)) return io::Backend::kPosix;
    return fail(ErrorCode::kInvalidArgument, std::string("SLUICE_IO is '") + forced +
                                                 "'; set it to io_uring or posix, or unset it");
  }
  return wanted == IoBackend::kIoUring ? io::Backend::kUring : io::Backend::kPosix;
}

Result<> check_options(const EngineOptions& options) {
  if (options.cpus.size() > kMaxWorkers) {
    return over_limit("the worker count", options.cpus.size(), kMaxWorkers);
  }
  for (const int cpu : options.cpus) {
    if (cpu < 0 || cpu >= io::CpuSet::kMaxCpus) {
      return fail(ErrorCode::kInvalidArgument, "there is no CPU " + std::to_string(cpu));
    }
  }
  if (options.write_budget_bytes == 0) {
    return fail(ErrorCode::kInvalidArgument,
                "write_budget_bytes is 0, so nothing could be appended");
  }
  for (const auto& [rate, name] : {std::pair(options.rewrite_bytes_per_second, "rewrite"),
                                   std::pair(options.upload_bytes_per_second, "upload")}) {
    if (rate == 0 || !std::in_range<std::int64_t>(rate)) {
      return fail(ErrorCode::kInvalidArgument,
                  std::string(name) + "_bytes_per_second must be from 1 to 2^63 - 1");
    }
  }
  if (options.flush_interval < std::chrono::milliseconds(0) ||
      options.flush_interval > std::chrono::hours(24)) {
    return fail(ErrorCode::kInvalidArgument, "flush_interval must be from 0 to 24 hours");
  }
  if (options.regroup_delay.count() < 0 || options.regroup_delay > std::chrono::hours(24)) {
    return fail(ErrorCode::kInvalidArgument, "regroup_delay must be from 0 to 24 hours");
  }
  if (options.scrub_interval.count() < 0 || options.scrub_interval > limits::kMaxAge) {
    return fail(ErrorCode::kInvalidArgument, "scrub_interval must be from 0 to 100 years");
  }
  return {};
}

std::shared_ptr<Core> make_core(std::unique_ptr<io::Runtime> runtime, const EngineOptions& options,
                                std::size_t descriptor_limit) {
  return share_across_callbacks(
      std::make_unique<Core>(std::move(runtime), options, descriptor_limit));
}

Result<std::unique_ptr<io::ThreadRuntime>> start_runtime(std::shared_ptr<io::Disk> disk,
                                                         io::Backend backend,
                                                         std::vector<int> cpus) {
  auto started = io::ThreadRuntime::start(std::move(disk), backend, std::move(cpus));
  if (!started && started.error().action.contains("io_uring")) {
    return fail(ErrorCode::kUnsupported, "io_uring was asked for, but is not available (" +
                                             io::why_no_uring(started.error()) +
                                             "); let Sluice choose, or ask for posix");
  }
  return SLUICE_TRY(std::move(started));
}

}  // namespace

Engine make_engine(std::unique_ptr<io::Runtime> runtime, const EngineOptions& options,
                   std::size_t descriptor_limit, std::function<EngineInfo()> describe) {
  return Access::make_shared<Engine>(make_core(std::move(runtime), options, descriptor_limit),
                                     nullptr, std::move(describe));
}

Result<Engine> start_engine(const std::shared_ptr<io::Disk>& disk, const EngineOptions& options) {
  SLUICE_TRY(check_options(options));
  const io::Backend backend = SLUICE_TRY(choose_backend(options.io_backend));
  auto runtime = SLUICE_TRY(start_runtime(disk, backend, options.cpus));
  auto describe = [&threads = *runtime] {
    return EngineInfo{threads.uses_uring() ? IoBackend::kIoUring : IoBackend::kPosix,
                      std::string(filter::simd_name()), threads.cpus(), threads.notices()};
  };
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  const std::size_t descriptor_limit =
      options.descriptor_limit == 0
          ? descriptors.rlim_cur
          : std::min<std::size_t>(options.descriptor_limit, descriptors.rlim_cur);
  // Together, the later ones take no more than half as many descriptors as the first.
  auto start_core = [disk, backend, cpus = runtime->cpus(), options,
                     descriptor_limit](std::size_t number) -> Result<std::shared_ptr<Core>> {
    return make_core(SLUICE_TRY(start_runtime(disk, backend, cpus)), options,
                     descriptor_limit / (2 * number * (number + 1)));
  };
  return Access::make_shared<Engine>(make_core(std::move(runtime), options, descriptor_limit),
                                     std::move(start_core), describe);
}

}  // namespace engine

std::string_view to_string(IoBackend backend) noexcept {
  if (backend == IoBackend::kAuto) return "auto";
  return backend == IoBackend::kIoUring ? "io_uring" : "posix";
}

std::string_view version() noexcept { return SLUICE_VERSION; }

Engine::Engine(std::shared_ptr<State> state) : state_(std::move(state)) {}

Result<Engine> Engine::start(const EngineOptions& options) {
  return engine::without_exceptions(
      [&] { return engine::start_engine(std::make_shared<io::LinuxDisk>(), options); });
}

Result<Stream> Engine::create(const std::filesystem::path& directory,
                              const StreamConfig& config) const {
  return state_->on_disk_of(directory, "create", [&](const auto& core, const auto& layout) {
    return engine::Opener(core, directory, layout, {}).create(config);
  });
}

Result<Stream> Engine::open(const std::filesystem::path& directory,
                            const OpenOptions& options) const {
  return state_->on_disk_of(directory, "open", [&](const auto& core, const auto& layout) {
    return engine::Opener(core, directory, layout, options).open();
  });
}

Result<> Engine::remove(const std::filesystem::path& directory) const {
  return state_->on_disk_of(
      directory, "remove", [&](const auto& core, const auto& layout) -> Result<> {
        if (SLUICE_TRY(holds_replica(core->runtime().disk(), layout)))
          return refuse_replica(layout);
        Result<> removed = remove_stream_directory(core->runtime(), layout,
                                                   engine::archive_leaver(core->stores()));
        if (removed || removed.error().code != ErrorCode::kInUse) return removed;
        Result<> by_writer = engine::have_writer_remove(layout);
        return by_writer || by_writer.error().code != ErrorCode::kInUse ? by_writer : removed;
      });
}

Result<BackupTotals> Engine::restore(const std::filesystem::path& backup,
                                     const std::filesystem::path& directory,
                                     const OnProgress& on_progress) const {
  const auto restore_there = [&](const auto& core, const auto& layout) -> Result<BackupTotals> {
    const engine::Layout saved = SLUICE_TRY(engine::layout_of(backup));
    const BackupTotals totals = SLUICE_TRY(restore_stream(core->stores(), core->segment_cache(),
                                                          engine::archive_leaver(core->stores()),
                                                          saved, layout, on_progress));
    const auto manifest = SLUICE_TRY(read_manifest(core->runtime().disk(), saved));
    if (!manifest || !manifest->needs_archive()) return totals;
    // Until it has a catalog, other copies may delete the objects that it needs.
    const Stream stream =
        SLUICE_TRY(engine::Opener(core, directory, layout, {.hold_upkeep = true}).open());
    SLUICE_TRY(stream.archive({.seal = false, .on_progress = on_progress}));
    SLUICE_TRY(stream.close());
    return totals;
  };
  return state_->on_disk_of(directory, "restore", restore_there);
}

Result<BackupTotals> Engine::restore_archive(std::string_view url,
                                             const std::filesystem::path& directory,
                                             std::optional<std::uint64_t> copy,
                                             const OnProgress& on_progress) const {
  return state_->on_disk_of(directory, "restore", [&](const auto& core, const auto& layout) {
    return restore_from_archive(core->stores(), std::string(url), layout, copy, on_progress);
  });
}

EngineInfo Engine::info() const { return state_->describe(); }

}  // namespace sluice
