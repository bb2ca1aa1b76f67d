// Real processes beside each other, and killed.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>
#include <map>
#include <random>
#include <thread>

#include "io/support/descriptor.h"
#include "tests/faults/child.h"
#include "tests/faults/numbered.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

using std::chrono::microseconds;
using std::chrono::steady_clock;

constexpr int kKilled = 128 + SIGKILL;
constexpr std::uint64_t kRecordsPerBatch = 3;  // For each partition, as the actor writes them.

class Writer : public Child {
 public:
  // `batches` keeps a slow test from being outrun without end.
  Writer(const std::filesystem::path& stream, IoBackend backend, microseconds pause, int batches)
      : Child({SLUICE_ACTOR_PATH, "write", stream, std::string(to_string(backend)),
               std::to_string(pause.count()), std::to_string(batches)}) {
    if (read_line() != "opening") throw std::runtime_error("the writer did not start");
  }

  void await_confirms(std::uint64_t count) {
    for (; count > 0; --count) {
      if (!take_confirm()) throw std::runtime_error("the writer ended by itself");
    }
  }

  // Returns the offset up to which it had been confirmed, in every partition.
  std::uint64_t crash() {
    EXPECT_EQ(kill(), kKilled);
    while (take_confirm()) {
    }
    return confirms_.empty() ? 0 : confirms_.rbegin()->first;
  }

  // By the end offset of the batch.
  const std::map<std::uint64_t, steady_clock::time_point>& confirms() const { return confirms_; }

 private:
  bool take_confirm() {
    const std::optional<std::string> line = read_line();
    if (!line) return false;
    confirms_[std::stoull(*line)] +=
        steady_clock::duration(std::stoll(line->substr(line->find(' '))));
    return true;
  }

  std::map<std::uint64_t, steady_clock::time_point> confirms_;
};

class Processes : public testing::Test {
 protected:
  void create(const StreamConfig& config) const { ok(engine.create(path, config)); }
  Stream follower() const { return ok(engine.open(path, {.read_only = true})); }

  // The four tests together kill 100 times.
  void kill_25_times(Durability durability, IoBackend wanted) const {
    constexpr std::uint32_t kPartitions = 3;
    if (const auto able = Engine::start({.io_backend = wanted}); !able) {
      GTEST_SKIP() << able.error().message;
    }
    create({.partitions = kPartitions, .durability = durability, .segment_bytes = 24 << 10});
    std::mt19937 random(std::random_device{}());
    std::vector<std::uint64_t> ends(kPartitions);
    for (int life = 0; life < 25; ++life) {
      SCOPED_TRACE("life " + std::to_string(life));
      Writer writer(path, wanted, microseconds(0), 1000);
      // Some kills fall in the recovery from the one before.
      if (life % 4 != 3) writer.await_confirms(1 + random() % 16);
      std::this_thread::sleep_for(microseconds(random() % 3000));
      const std::uint64_t confirmed = writer.crash();
      if (life == 24) await_writes_in_flight();
      check_after_kill(confirmed, ends);
    }

    const Stream stream = ok(engine.open(path));
    const StreamInfo info = ok(stream.info());
    for (std::uint32_t partition = 0; partition < kPartitions; ++partition) {
      EXPECT_EQ(read_numbered(stream, partition), ends[partition]);
      EXPECT_EQ(info.producers.at(partition).publishing_id + 1, ends[partition]);
      EXPECT_GT(info.partitions.at(partition).segments, 1U);
    }
    EXPECT_EQ(verify_clean(stream), ends[0] + ends[1] + ends[2]);
  }

  // A killed process's writes can land after it has gone. Their file stays locked until they have.
  void await_writes_in_flight() const {
    for (const std::filesystem::path& segment : files_in(path, ".log")) {
      const io::Descriptor file(::open(segment.c_str(), O_RDONLY | O_CLOEXEC));
      struct flock lock{.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_len = 1};
      ASSERT_EQ(::fcntl(file.number(), F_OFD_SETLKW, &lock), 0);
    }
  }

  // Read-only, so that recovery is left to the next writer.
  void check_after_kill(std::uint64_t confirmed, std::vector<std::uint64_t>& ends) const {
    const Stream stream = follower();
    const StreamInfo info = ok(stream.info());
    for (std::uint32_t partition = 0; partition < ends.size(); ++partition) {
      const std::uint64_t end = read_numbered(stream, partition, ends[partition]);
      EXPECT_EQ(info.partitions.at(partition).next_offset, end) << "a record that was read is gone";
      EXPECT_GE(end, confirmed);
      EXPECT_EQ(end % kRecordsPerBatch, 0U) << "part of a batch is there";
      ends[partition] = end;
    }
  }

  const Scratch scratch;
  const std::filesystem::path path = scratch / "stream";
  const Engine engine = ok(Engine::start());
  const IoBackend backend = engine.info().io_backend;
};

TEST_F(Processes, KillLosesNothingConfirmedInSyncModeOnIoUring) {
  kill_25_times(Durability::kSync, IoBackend::kIoUring);
}

TEST_F(Processes, KillLosesNothingConfirmedInSyncModeOnPosix) {
  kill_25_times(Durability::kSync, IoBackend::kPosix);
}

TEST_F(Processes, KillLosesNothingConfirmedInWrittenModeOnIoUring) {
  kill_25_times(Durability::kWritten, IoBackend::kIoUring);
}

TEST_F(Processes, KillLosesNothingConfirmedInWrittenModeOnPosix) {
  kill_25_times(Durability::kWritten, IoBackend::kPosix);
}

TEST_F(Processes, SecondWriterIsToldTheHoldersPidAndGetsInOnceThatHasDied) {
  create({});
  Writer writer(path, backend, microseconds(1000), 1000);
  writer.await_confirms(1);

  const Error refusal = error_of(engine.open(path));
  EXPECT_EQ(refusal.code, ErrorCode::kInUse);
  EXPECT_TRUE(refusal.message.contains("pid " + std::to_string(writer.pid()) + ';'))
      << refusal.message;
  EXPECT_EQ(error_of(engine.remove(path)).code, ErrorCode::kInUse);
  writer.await_confirms(3);

  const std::uint64_t confirmed = writer.crash();
  const Stream stream = ok(engine.open(path));  // At the first try.
  EXPECT_TRUE(joined(stream.notices()).contains("was not closed cleanly"));
  append_numbered(stream, 1, 1);
  EXPECT_GT(read_numbered(stream), confirmed);
}

// Waits until the observer has checked this many records.
void await_seen(Child& observer, std::uint64_t& seen, std::uint64_t records) {
  while (seen < records) {
    const std::optional<std::string> line = observer.read_line();
    if (!line) throw std::runtime_error("the observer gave up");
    seen = std::stoull(*line);
  }
}

TEST_F(Processes, ReaderWithoutWritePermissionFollowsAcrossCrashesUntilTheStreamIsDeleted) {
  const mode_t mask = ::umask(022);
  std::filesystem::permissions(scratch.path(), std::filesystem::perms(0755));
  create({.partitions = 2, .segment_bytes = 64 << 10});
  Child observer({SLUICE_ACTOR_PATH, "observe", path});
  ASSERT_EQ(observer.read_line(), "0");

  std::uint64_t seen = 0;
  for (int life = 0; life < 8; ++life) {
    Writer writer(path, backend, microseconds(2000), 30);
    writer.await_confirms(8);
    await_seen(observer, seen, 2 * writer.confirms().rbegin()->first);
    const std::uint64_t confirmed = writer.crash();
    // Every other time, the next writer comes while the observer is still catching up.
    if (life % 2 == 1) await_seen(observer, seen, 2 * confirmed);
  }
  // A write that landed after the observer's last look is shown to it by the next writer.
  ok(ok(engine.open(path)).close());
  ::umask(mask);
  const std::uint64_t records = verify_clean(follower());
  await_seen(observer, seen, records);
  EXPECT_EQ(seen, records);

  ok(engine.remove(path));
  std::string last_words;
  while (const auto line = observer.read_line()) last_words = *line;
  EXPECT_EQ(observer.wait(), 0) << "it did not end with kNotFound";
  EXPECT_TRUE(last_words.contains(path.native())) << last_words;
}

TEST_F(Processes, FollowerOfADeletedStreamNeverReadsTheOneThatTakesItsPlace) {
  append_numbered(ok(engine.create(path)), 1, 2);
  Reader reader = ok(follower().reader());
  ASSERT_EQ(replay(reader).records.size(), 2U);

  ok(engine.remove(path));
  append_numbered(ok(engine.create(path)), 1, 5);

  EXPECT_EQ(error_of(reader.next(std::chrono::seconds(10))).code, ErrorCode::kNotFound);
}

TEST_F(Processes, FollowerIsWokenForEveryConfirm) {
  constexpr std::uint64_t kRecords = 100 * kRecordsPerBatch;
  create({});
  Reader reader = ok(follower().reader());
  Writer writer(path, backend, microseconds(3000), kRecords / kRecordsPerBatch);
  std::vector<steady_clock::time_point> seen_at;  // By offset.
  for (std::uint64_t offset = 0; offset < kRecords;) {
    const Slice slice = ok(reader.next(std::chrono::minutes(1)));
    ASSERT_FALSE(slice.caught_up());
    check_numbered(slice, offset);
    seen_at.resize(offset, steady_clock::now());
  }
  writer.await_confirms(kRecords / kRecordsPerBatch);

  std::vector<microseconds::rep> delays;
  for (const auto& [end, confirmed_at] : writer.confirms()) {
    delays.push_back(duration_cast<microseconds>(seen_at.at(end - 1) - confirmed_at).count());
  }
  std::ranges::sort(delays);
  std::cout << "measured: from confirm to follower, median " << delays[delays.size() / 2]
            << " us, 90th percentile " << delays[delays.size() * 9 / 10] << " us, most "
            << delays.back() << " us\n";
}

}  // namespace
}  // namespace sluice::test
