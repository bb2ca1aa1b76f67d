// What the engine's tests share.
#pragma once

#include <gtest/gtest.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "io/event.h"
#include "sluice/sluice.h"
#include "tests/support/patience.h"
#include "tests/support/records.h"
#include "tests/support/scratch.h"

namespace sluice::test {

// So that what a test finds in the files does not depend on how slowly it runs.
inline constexpr std::chrono::hours kNoEarlyRegrouping(1);

using Strings = std::vector<std::string>;

// Empty if the call succeeded.
template <typename T>
std::optional<ErrorCode> code_of(const Result<T>& result) {
  return result ? std::nullopt : std::optional(result.error().code);
}

// Until it has caught up.
inline std::vector<Slice> slices_of(Reader& reader) {
  std::vector<Slice> slices;
  for (Slice slice = ok(reader.next()); !slice.caught_up(); slice = ok(reader.next())) {
    slices.push_back(slice);
  }
  return slices;
}

// One record, whose body is its key.
inline Batch keyed(const std::string& key) {
  Batch batch;
  ok(batch.add({.body = key, .key = key}));
  return batch;
}

inline Strings bodies_in_order(const Stream& stream, const ReaderOptions& options) {
  Strings bodies;
  for (const OwnedRecord& record : ok(read_in_order(stream, options)))
    bodies.push_back(record.body);
  return bodies;
}

// Whether any file below the directory has these bytes.
inline bool is_in_a_file(const std::filesystem::path& directory, std::string_view bytes) {
  return std::ranges::any_of(files_in(directory), [&](const std::filesystem::path& file) {
    return read_file(file).contains(bytes);
  });
}

// Flips a bit of the first segment that has these bytes.
inline void damage_record(const std::filesystem::path& directory, std::string_view body,
                          std::string_view suffix = ".log") {
  for (const std::filesystem::path& file : files_in(directory, suffix)) {
    const std::size_t position = read_file(file).find(body);
    if (position == std::string::npos) continue;
    std::fstream(file, std::ios::in | std::ios::out | std::ios::binary)
        .seekp(static_cast<std::streamoff>(position))
        .put(static_cast<char>(body[0] ^ 1));
    return;
  }
  throw std::runtime_error("no segment has that record");
}

inline Time at_ns(std::int64_t nanoseconds) { return Time(std::chrono::nanoseconds(nanoseconds)); }

// Workers may share a CPU, so a test can have as many as it needs on any host.
inline std::vector<int> workers(std::size_t count) {
  std::vector<int> cpus(count, ::sched_getcpu());
  return cpus;
}

// The /proc directories of this process's threads whose names start like this.
inline std::vector<std::filesystem::path> threads_named(std::string_view prefix) {
  std::vector<std::filesystem::path> threads;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name.starts_with(prefix)) threads.push_back(task.path());
  }
  return threads;
}

// Keeps the worker of one partition inside a callback, so that what is sent to it stays
// unconfirmed. It stores one record, "hold".
class HeldWorker {
 public:
  explicit HeldWorker(const Stream& stream, std::uint32_t partition = 0)
      : producer_(ok(stream.producer())) {
    Batch batch;
    ok(batch.add({.body = "hold", .partition = partition}));
    ok(producer_.append(std::move(batch), [this](const Result<Receipt>& /*receipt*/) {
      entered_.open();
      released_.wait(io::kNever);
    }));
    await(entered_);
  }
  HeldWorker(const HeldWorker&) = delete;
  HeldWorker& operator=(const HeldWorker&) = delete;
  ~HeldWorker() { release(); }

  void release() { released_.open(); }

 private:
  io::Latch entered_;
  io::Latch released_;
  Producer producer_;  // Last, since its destructor waits for the callback.
};

class WithEngine : public testing::Test {
 protected:
  Stream create(const StreamConfig& config = {}) const { return ok(engine.create(path, config)); }

  Scratch scratch;
  std::filesystem::path path = scratch / "stream";
  Engine engine = ok(Engine::start({.cpus = workers(2), .regroup_delay = kNoEarlyRegrouping}));
};

// Runs a test on each back end that the host allows.
class OnEachBackend : public testing::TestWithParam<IoBackend> {
 public:
  static auto backends() { return testing::Values(IoBackend::kIoUring, IoBackend::kPosix); }
  static std::string name(const testing::TestParamInfo<IoBackend>& info) {
    return std::string(to_string(info.param));
  }

 protected:
  void SetUp() override {
    const Result<Engine> engine = Engine::start({.cpus = workers(1), .io_backend = GetParam()});
    if (code_of(engine) == ErrorCode::kUnsupported) GTEST_SKIP() << engine.error().message;
  }

  static Engine start(EngineOptions options = {}) {
    options.io_backend = GetParam();
    options.regroup_delay = kNoEarlyRegrouping;
    return ok(Engine::start(options));
  }

  Scratch scratch;
  std::filesystem::path path = scratch / "stream";
};

}  // namespace sluice::test
