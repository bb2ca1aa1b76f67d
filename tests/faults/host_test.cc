// Hosts that forbid or limit what the engine would like to use. It works, and says what it chose.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <atomic>
#include <cerrno>
#include <filesystem>

#include "engine/api/states.h"
#include "io/cpu_set.h"
#include "tests/faults/confinement.h"
#include "tests/faults/host_fakes.h"
#include "tests/faults/numbered.h"
#include "tests/faults/own_process.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;
using std::chrono::hours;

// Small runs, large pipelined ones and rolls, after whatever the stream holds.
void append_variously(const Stream& stream) {
  append_numbered(stream, 5, 1);
  Producer producer = ok(stream.producer());
  const std::uint64_t first = read_numbered(stream);
  for (std::uint64_t offset = first; offset < first + 3600; offset += 1200) {
    ok(producer.append(numbered_batch(offset, 1200),
                       [](const Result<Receipt>& receipt) { EXPECT_TRUE(receipt); }));
  }
  ok(producer.wait());
  append_numbered(stream, 5, 1);
  EXPECT_EQ(read_numbered(stream), first + 3605);
}

// Returns the stream's notices.
std::string expect_works(const Engine& engine) {
  const Scratch scratch;
  append_variously(ok(engine.create(scratch / "stream", {.segment_bytes = 2 << 20})));
  const Stream stream = ok(engine.open(scratch / "stream"));
  append_numbered(stream, 1, 1);
  EXPECT_EQ(verify_clean(stream), 3611U);
  return joined(stream.notices());
}

void on_own_host(void (*body)()) {
  if (in_own_process()) {
    ::unsetenv("SLUICE_IO");  // NOLINT(concurrency-mt-unsafe): no other thread runs yet.
    body();
  } else {
    rerun_in_own_process();
  }
}

void expect_falls_back_to_posix() {
  const Engine engine = ok(Engine::start());
  expect_works(engine);
  EXPECT_EQ(engine.info().io_backend, IoBackend::kPosix);
  const std::string notices = joined(engine.info().notices);
  EXPECT_TRUE(notices.contains("posix back end") && notices.contains("seccomp")) << notices;

  const Error refusal = error_of(Engine::start({.io_backend = IoBackend::kIoUring}));
  EXPECT_EQ(refusal.code, ErrorCode::kUnsupported);
  EXPECT_TRUE(refusal.message.contains("seccomp")) << refusal.message;
}

TEST(Host, WhoseSeccompFilterForbidsIoUringGetsThePosixBackEnd) {
  on_own_host([] {
    for (const long call : {SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register}) {
      refuse_call(call, EPERM);
    }
    expect_falls_back_to_posix();
  });
}

TEST(Host, ThatAllowsARingButNotItsUseGetsThePosixBackEnd) {
  on_own_host([] {
    refuse_call(SYS_io_uring_enter, ENOSYS);
    expect_falls_back_to_posix();
  });
}

TEST(Host, ThatForbidsOnlyRegistrationStillServesAnEventLoop) {
  on_own_host([] {
    refuse_call(SYS_io_uring_register, EPERM);
    const Engine engine = ok(Engine::start());
    expect_works(engine);

    const Scratch scratch;
    const Stream stream = ok(engine.create(scratch / "stream"));
    append_numbered(stream, 1, 10);
    Reader reader = ok(stream.reader());
    std::uint64_t offset = 0;
    while (offset < 10) check_numbered(ok(reader.try_next()), offset);
  });
}

TEST(Host, WithNoLockedMemoryForAnOrdinaryUserWorksAndSaysSo) {
  on_own_host([] {
    const bool has_uring = ok(Engine::start()).info().io_backend == IoBackend::kIoUring;
    const rlimit none{};
    check_call(::setrlimit(RLIMIT_MEMLOCK, &none), "setrlimit");
    become_nobody();
    if (::access(fs::temp_directory_path().c_str(), W_OK) != 0) {
      ::unsetenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): no other thread runs.
    }
    const Engine engine = ok(Engine::start());
    expect_works(engine);
    const std::string notices = joined(engine.info().notices);
    EXPECT_TRUE(notices.contains(has_uring ? "memlock" : "posix back end")) << notices;
  });
}

TEST(Host, ThatRefusesDirectIoUsesThePageCacheAndSaysSo) {
  on_own_host([] {
    refuse_open_flags(O_DIRECT, EINVAL);
    const std::string notices = expect_works(ok(Engine::start()));
    EXPECT_TRUE(notices.contains("page cache in place of O_DIRECT")) << notices;
  });
}

TEST(Host, ThatCannotPreallocateWorks) {
  on_own_host([] {
    refuse_call(SYS_fallocate, EOPNOTSUPP);
    expect_works(ok(Engine::start()));
  });
}

TEST(Host, WithOneCpuGetsOneWorkerOnIt) {
  on_own_host([] {
    const int cpu = ok(Engine::start()).info().cpus.back();
    io::CpuSet only(std::span(&cpu, 1));
    check_call(::sched_setaffinity(0, only.size_bytes(), only.data()), "sched_setaffinity");
    const Engine engine = ok(Engine::start());
    expect_works(engine);
    EXPECT_EQ(engine.info().cpus, std::vector{cpu});
  });
}

TEST(Host, WithoutTheCpuThatWasAskedForWorksUnpinnedAndSaysSo) {
  const Engine engine = ok(Engine::start({.cpus = {io::CpuSet::kMaxCpus - 1}}));
  expect_works(engine);
  EXPECT_TRUE(joined(engine.info().notices).contains("is not pinned"));
}

// SIGXFSZ keeps its default action, which would end the process.
TEST(Host, WithAFileSizeLimitRefusesTheAppendAndResumesOnceItIsRaised) {
  on_own_host([] {
    constexpr rlim_t kLimitBytes = 301 << 10;  // Within a block.
    const Scratch scratch;
    const Engine engine = ok(Engine::start());
    const Stream stream = ok(engine.create(scratch / "stream"));
    Producer producer = ok(stream.producer());
    rlimit before{};
    check_call(::getrlimit(RLIMIT_FSIZE, &before), "getrlimit");
    const rlimit low{kLimitBytes, before.rlim_max};
    check_call(::setrlimit(RLIMIT_FSIZE, &low), "setrlimit");

    std::uint64_t confirmed = 0;
    Result<Receipt> receipt;
    while ((receipt = producer.append(numbered_batch(confirmed, 4)))) confirmed += 4;
    EXPECT_EQ(receipt.error().code, ErrorCode::kDiskFull);
    EXPECT_TRUE(receipt.error().message.contains("ulimit -f")) << receipt.error().message;
    EXPECT_GT(ok(stream.info()).partitions.at(0).bytes, kLimitBytes - 3 * 4096);
    EXPECT_EQ(read_numbered(stream), confirmed);

    check_call(::setrlimit(RLIMIT_FSIZE, &before), "setrlimit");
    ok(producer.append(numbered_batch(confirmed, 4)));
    EXPECT_EQ(verify_clean(stream), confirmed + 4);
  });
}

// Recovery, the config and stored positions are written by the caller's thread.
TEST(Host, WithAFileSizeLimitBelowAStreamsFilesGetsErrorsAndNoSignal) {
  on_own_host([] {
    const Scratch scratch;
    const Engine engine = ok(Engine::start());
    const Stream live = ok(engine.create(scratch / "live"));
    ok(ok(live.producer()).append(numbered_batch(0, 100)));
    copy_as_if_killed(scratch / "live", scratch / "stream");
    rlimit before{};
    check_call(::getrlimit(RLIMIT_FSIZE, &before), "getrlimit");
    const auto limit_to = [&](rlim_t limit_bytes) {
      const rlimit limit{limit_bytes, before.rlim_max};
      check_call(::setrlimit(RLIMIT_FSIZE, &limit), "setrlimit");
    };

    limit_to(0);
    const Result<Stream> created = engine.create(scratch / "new");
    limit_to(32 << 10);
    const Result<Stream> opened = engine.open(scratch / "stream");
    limit_to(before.rlim_cur);

    EXPECT_EQ(error_of(created).code, ErrorCode::kDiskFull);
    const Stream stream = ok(opened);
    EXPECT_TRUE(joined(stream.notices()).contains("recovery is put off"));
    ok(ok(stream.producer()).append(numbered_batch(100, 4)));
    EXPECT_EQ(verify_clean(stream), 104U);
  });
}

// The posix back end, because a ring would go past the disk's checks to the descriptor.
Engine engine_with_large_blocks() {
  return ok(engine::start_engine(std::make_unique<FussyDisk>(16 << 10),
                                 {.io_backend = IoBackend::kPosix}));
}

TEST(Host, WithSixteenKibibyteBlocksGetsAlignedIoAndSaysSo) {
  const std::string notices = expect_works(engine_with_large_blocks());
  EXPECT_TRUE(notices.contains("blocks of 16384 bytes")) << notices;
}

TEST(Host, OfEitherBlockSizeTakesOverTheOthersStreamClosedOrCrashed) {
  const Scratch scratch;
  const std::array engines = {ok(Engine::start()), engine_with_large_blocks()};
  fs::path path = scratch / "0";
  ok(engines[0].create(path, {.segment_bytes = 4 << 20}));
  std::uint64_t records = 0;
  for (std::size_t move = 0; move < 5; ++move, records += 3610) {
    const Engine& engine = engines.at(move % 2);
    // So that this host must find the other's runs for itself.
    for (const fs::path& index : files_in(path, ".idx")) fs::remove(index);
    EXPECT_EQ(read_numbered(ok(engine.open(path, {.read_only = true}))), records);
    const Stream stream = ok(engine.open(path));
    append_variously(stream);
    EXPECT_EQ(verify_clean(stream), records + 3610);
    if (move < 2) continue;
    path = scratch / std::to_string(move);
    copy_as_if_killed(stream.path(), path);
  }
}

TEST(Host, WhoseClockStepsBackNeverSeesAppendTimeDoSo) {
  const Time noon(hours(500'004));
  std::atomic<Time> clock = noon;
  const Scratch scratch;
  const Engine engine = engine::make_engine(std::make_unique<SetClockRuntime>(clock), {}, 1024,
                                            [] { return EngineInfo{}; });
  const fs::path path = scratch / "stream";
  const std::string body(3000, 'x');  // Each takes a segment of its own.
  {
    const Stream stream = ok(engine.create(path, {.segment_bytes = 4096}));
    append(stream, {body});
    clock = noon - hours(1);
    append(stream, {body});
  }
  clock = noon - hours(2);
  append(ok(engine.open(path)), {"after a restart"});
  for (const fs::path& index : files_in(path, ".idx")) fs::remove(index);
  fs::remove(path / "state");
  const Stream stream = ok(engine.open(path));
  append(stream, {"after a recovery"});
  clock = noon + hours(1);
  append(stream, {"later"});

  std::vector<Time> times;
  for (const OwnedRecord& record : read_all(stream)) times.push_back(record.append_time);
  EXPECT_TRUE(times == (std::vector{noon, noon, noon, noon, noon + hours(1)}));
  EXPECT_EQ(read_all(stream, {.from = From::append_time(noon)}).size(), 5U);
  EXPECT_EQ(read_all(stream, {.from = From::append_time(noon + hours(1))}).size(), 1U);
}

}  // namespace
}  // namespace sluice::test
