#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "engine/api/states.h"
#include "engine/directory/stream_directory.h"
#include "filter/bloom.h"
#include "io/cpu_set.h"
#include "io/linux_disk.h"
#include "io/thread_runtime.h"

namespace sluice {

using detail::Access;

struct Engine::State {
  State(std::shared_ptr<engine::Core> the_core, std::function<EngineInfo()> the_describe)
      : core(std::move(the_core)), describe(std::move(the_describe)) {}

  std::shared_ptr<engine::Core> core;
  std::function<EngineInfo()> describe;
};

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
  if (options.rewrite_bytes_per_second == 0 ||
      !std::in_range<std::int64_t>(options.rewrite_bytes_per_second)) {
    return fail(ErrorCode::kInvalidArgument, "rewrite_bytes_per_second must be from 1 to 2^63 - 1");
  }
  if (options.flush_interval < std::chrono::milliseconds(0) ||
      options.flush_interval > std::chrono::hours(24)) {
    return fail(ErrorCode::kInvalidArgument, "flush_interval must be from 0 to 24 hours");
  }
  if (options.regroup_delay.count() < 0 || options.regroup_delay > std::chrono::hours(24)) {
    return fail(ErrorCode::kInvalidArgument, "regroup_delay must be from 0 to 24 hours");
  }
  return {};
}

// Absolute, so that the host may change its working directory.
Result<Layout> layout_of(const std::filesystem::path& directory) {
  if (directory.empty() || directory.native().contains('\0')) {
    return fail(ErrorCode::kInvalidArgument, "a stream's path cannot be empty or hold a NUL byte");
  }
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(directory, error);
  if (error) return std::unexpected(as_error(io::Error{error.value(), "find", directory}));
  std::filesystem::path tidy;
  for (const std::filesystem::path& part : absolute) {
    if (!part.empty() && part != ".") tidy /= part;
  }
  return Layout(tidy);
}

// With a lock, for writing.
Result<Stream> open_stream(const std::shared_ptr<Core>& core, const std::filesystem::path& path,
                           const Layout& layout, std::optional<WriterLock> lock,
                           bool hold_upkeep = false) {
  io::Disk& disk = core->runtime().disk();
  const StoredConfig stored = SLUICE_TRY(read_config(disk, layout));
  auto log = std::make_shared<StreamLog>(
      std::make_shared<StreamContext>(core->runtime(), layout, stored,
                                      lock ? Role::kWriter : Role::kObserver),
      core->segment_cache(), stored.config.partitions);
  log->context().clock.resume(SLUICE_TRY(log->context().state.read_header()));
  if (!stored.both_intact) {
    const bool mended = lock && write_config(disk, layout, stored.stream_id, stored.config);
    log->context().notices.add("one of the two copies in " + layout.file(Layout::kConfig) +
                               (mended ? " was damaged, and is rebuilt" : " is damaged"));
  }
  std::unique_ptr<StreamWriter> writer;
  if (lock) {
    writer =
        SLUICE_TRY(StreamWriter::open(*core, log, stored.config, hold_upkeep, std::move(*lock)));
  }
  return Access::make_shared<Stream>(
      path, share_across_callbacks(std::make_unique<OpenStream>(core, std::move(log), stored.config,
                                                                std::move(writer))));
}

}  // namespace

Engine make_engine(std::unique_ptr<io::Runtime> runtime, const EngineOptions& options,
                   std::size_t descriptor_limit, std::function<EngineInfo()> describe) {
  return Access::make_shared<Engine>(
      share_across_callbacks(std::make_unique<Core>(std::move(runtime), options, descriptor_limit)),
      std::move(describe));
}

Result<Engine> start_engine(std::unique_ptr<io::Disk> disk, const EngineOptions& options) {
  SLUICE_TRY(check_options(options));
  const io::Backend backend = SLUICE_TRY(choose_backend(options.io_backend));
  auto started = io::ThreadRuntime::start(std::move(disk), backend, options.cpus);
  if (!started && started.error().action.contains("io_uring")) {
    return fail(ErrorCode::kUnsupported, "io_uring was asked for, but is not available (" +
                                             io::why_no_uring(started.error()) +
                                             "); let Sluice choose, or ask for posix");
  }
  auto runtime = SLUICE_TRY(std::move(started));
  auto describe = [&threads = *runtime] {
    return EngineInfo{threads.uses_uring() ? IoBackend::kIoUring : IoBackend::kPosix,
                      std::string(filter::simd_name()), threads.cpus(), threads.notices()};
  };
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  return make_engine(std::move(runtime), options,
                     options.descriptor_limit == 0
                         ? descriptors.rlim_cur
                         : std::min<std::size_t>(options.descriptor_limit, descriptors.rlim_cur),
                     describe);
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
      [&] { return engine::start_engine(std::make_unique<io::LinuxDisk>(), options); });
}

Result<Stream> Engine::create(const std::filesystem::path& directory,
                              const StreamConfig& config) const {
  return state_->core->blocking("create", [&]() -> Result<Stream> {
    io::Runtime& runtime = state_->core->runtime();
    const engine::Layout layout = SLUICE_TRY(engine::layout_of(directory));
    const StreamConfig normal = SLUICE_TRY(engine::normalize_config(config));
    auto lock = SLUICE_TRY(create_stream_directory(runtime, layout, normal));
    return engine::open_stream(state_->core, directory, layout, std::move(lock));
  });
}

Result<Stream> Engine::open(const std::filesystem::path& directory,
                            const OpenOptions& options) const {
  return state_->core->blocking("open", [&]() -> Result<Stream> {
    io::Disk& disk = state_->core->runtime().disk();
    const engine::Layout layout = SLUICE_TRY(engine::layout_of(directory));
    if (options.read_only && options.create_if_missing) {
      return engine::fail(ErrorCode::kInvalidArgument,
                          "read_only writes nothing, so it cannot go with create_if_missing");
    }
    if (options.read_only)
      return engine::open_stream(state_->core, directory, layout, std::nullopt);
    const auto stored = read_config(disk, layout);  // Before a lock file is put there.
    if (!stored && stored.error().code == ErrorCode::kNotFound && options.create_if_missing) {
      Result<Stream> created = create(directory, *options.create_if_missing);
      // Another process may have just made it.
      if (created || created.error().code != ErrorCode::kAlreadyExists ||
          !read_config(disk, layout))
        return created;
    } else if (!stored) {
      return std::unexpected(stored.error());
    }
    using Tenure = engine::WriterLock::Tenure;
    auto lock = SLUICE_TRY(engine::WriterLock::acquire(
        state_->core->runtime(), layout, options.briefly ? Tenure::kBrief : Tenure::kLasting));
    return engine::open_stream(state_->core, directory, layout, std::move(lock),
                               options.hold_upkeep);
  });
}

Result<> Engine::remove(const std::filesystem::path& directory) const {
  return state_->core->blocking("remove", [&]() -> Result<> {
    return remove_stream_directory(state_->core->runtime(),
                                   SLUICE_TRY(engine::layout_of(directory)));
  });
}

EngineInfo Engine::info() const { return state_->describe(); }

}  // namespace sluice
