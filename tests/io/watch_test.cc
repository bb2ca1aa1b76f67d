// LinuxDisk::watch, with inotify and without.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <deque>
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "io/event.h"
#include "io/linux_disk.h"
#include "tests/faults/own_process.h"
#include "tests/support/scratch.h"

namespace sluice::io {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

template <typename Condition>
bool comes_true(Condition condition) {
  const Deadline deadline = deadline_after(60s);
  while (!condition() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
  return condition();
}

// A directory that counts its callbacks. Its file stays open, since a close brings later calls.
class Watched {
 public:
  Watched(Disk& disk, const fs::path& directory) {
    fs::create_directories(directory);
    file_.open(directory / "file");
    watch_ = disk.watch(directory, [this] { ++calls_; }).value();
  }

  int calls() const { return calls_; }
  void write() { file_ << 'x' << std::flush; }
  void stop() { watch_.reset(); }

  bool hears_a_write() {
    const int before = calls_;
    write();
    return comes_true([&] { return calls_ > before; });
  }

 private:
  std::atomic<int> calls_ = 0;
  std::ofstream file_;
  std::unique_ptr<Watch> watch_;
};

struct InotifyUse {
  int instances = 0;
  int watches = 0;
};

InotifyUse inotify_use() {
  InotifyUse use;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    if (fs::read_symlink(entry, closed) != "anon_inode:inotify") continue;
    ++use.instances;
    std::ifstream info("/proc/self/fdinfo" / entry.path().filename());
    for (std::string line; std::getline(info, line);) {
      if (line.starts_with("inotify wd:")) ++use.watches;
    }
  }
  return use;
}

std::ptrdiff_t watch_threads() {
  return std::ranges::count_if(fs::directory_iterator("/proc/self/task"), [](const auto& task) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    return name == "sluice-watch";
  });
}

TEST(Watches, ShareOneThreadAndOneInotifyInstance) {
  const test::Scratch scratch;
  LinuxDisk disk;
  std::deque<Watched> all;
  for (int number = 0; number < 200; ++number) {
    all.emplace_back(disk, scratch / std::to_string(number));
  }
  for (Watched& watched : all) EXPECT_TRUE(watched.hears_a_write());
  EXPECT_TRUE(comes_true([] { return watch_threads() == 1; })) << watch_threads();
  EXPECT_EQ(inotify_use().instances, 1);
  EXPECT_EQ(inotify_use().watches, 200);

  all.clear();
  EXPECT_EQ(inotify_use().watches, 0);
  EXPECT_THAT(disk.notices(), testing::IsEmpty());
}

TEST(Watches, HearOnlyOfTheirOwnDirectory) {
  const test::Scratch scratch;
  LinuxDisk disk;
  const Watched quiet(disk, scratch / "quiet");
  Watched busy(disk, scratch / "busy");
  for (int round = 0; round < 10; ++round) EXPECT_TRUE(busy.hears_a_write());
  EXPECT_EQ(quiet.calls(), 0);
}

TEST(Watches, OfOneDirectoryEachHearOfItAndEndApart) {
  const test::Scratch scratch;
  LinuxDisk disk;
  Watched first(disk, scratch / "stream");
  fs::create_directory_symlink("stream", scratch / "link");
  Watched second(disk, scratch / "link");
  EXPECT_TRUE(first.hears_a_write());
  EXPECT_TRUE(second.hears_a_write());
  EXPECT_EQ(inotify_use().watches, 1);

  first.stop();
  const int calls = first.calls();
  for (int round = 0; round < 3; ++round) EXPECT_TRUE(second.hears_a_write());
  EXPECT_EQ(first.calls(), calls);
}

TEST(Watches, OfADeletedDirectoryLeaveItsSuccessorsAlone) {
  const test::Scratch scratch;
  LinuxDisk disk;
  Watched old(disk, scratch / "stream");
  fs::remove_all(scratch / "stream");
  EXPECT_TRUE(comes_true([&] { return old.calls() > 0; }));
  Watched successor(disk, scratch / "stream");
  old.stop();
  EXPECT_TRUE(successor.hears_a_write());
}

TEST(Watches, LookAgainAfterACloseSinceLocksGoLater) {
  const test::Scratch scratch;
  LinuxDisk disk;
  const Watched watched(disk, scratch.path());
  std::ofstream(scratch / "lock").close();
  EXPECT_TRUE(comes_true([&] { return watched.calls() >= 4; }));
}

TEST(Watches, WaitForTheirCallbackWhenTheyEnd) {
  const test::Scratch scratch;
  LinuxDisk disk;
  std::atomic<bool> entered = false;
  std::atomic<bool> inside = false;
  auto watch = disk.watch(scratch.path(), [&] {
    inside = entered = true;
    std::this_thread::sleep_for(50ms);
    inside = false;
  });
  test::write_file(scratch / "file", "x");
  ASSERT_TRUE(comes_true([&] { return entered.load(); }));
  watch.value().reset();
  EXPECT_FALSE(inside);
}

TEST(Watches, AllHearOfItWhenTheKernelDropsEvents) {
  int queue_length = 0;
  std::ifstream("/proc/sys/fs/inotify/max_queued_events") >> queue_length;
  if (queue_length > 100'000) GTEST_SKIP() << "the kernel's queue takes too long to fill";
  const test::Scratch scratch;
  LinuxDisk disk;
  // Equal events in a row are merged, so two directories take turns.
  Watched left(disk, scratch / "left");
  Watched right(disk, scratch / "right");
  Watched lost(disk, scratch / "lost");
  std::atomic<bool> held = false;
  std::promise<void> release;
  const auto blocker = disk.watch(scratch.path(), [&, released = release.get_future().share()] {
    held = true;
    released.wait();
  });
  test::write_file(scratch / "file", "x");
  EXPECT_TRUE(comes_true([&] { return held.load(); }));
  for (int event = 0; event <= queue_length; ++event) (event % 2 == 0 ? left : right).write();
  lost.write();
  release.set_value();
  EXPECT_TRUE(comes_true([&] { return lost.calls() > 0; }));
}

// Each user namespace has its own inotify limits, so these tests take nothing from other programs.
class WatchesBeyondTheLimit : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (test::in_own_process()) return;
    if (test::Child({"env", "unshare", "-Ur", "test", "-w", limit_file()}).wait() != 0) {
      GTEST_SKIP() << "this user may not make a user namespace";
    }
    test::rerun_in_own_process({"unshare", "-Ur"});
  }

  static std::string limit_file() { return "/proc/sys/user/max_inotify_" + GetParam(); }
  static void set_limit(int count) { std::ofstream(limit_file()) << count; }
};

INSTANTIATE_TEST_SUITE_P(Of, WatchesBeyondTheLimit, testing::Values("instances", "watches"),
                         [](const auto& limit) { return limit.param; });

TEST_P(WatchesBeyondTheLimit, ArePolledUntilThereIsRoom) {
  if (!test::in_own_process()) return;
  set_limit(0);
  const test::Scratch scratch;
  LinuxDisk disk;
  Watched watched(disk, scratch.path());
  EXPECT_TRUE(watched.hears_a_write());
  EXPECT_EQ(inotify_use().watches, 0);
  EXPECT_THAT(disk.notices(), testing::ElementsAre(testing::HasSubstr("max_user_" + GetParam())));

  set_limit(1);
  EXPECT_TRUE(comes_true([] { return inotify_use().watches == 1; }));
  EXPECT_TRUE(comes_true([&, last = -1]() mutable {
    if (last == watched.calls()) return true;
    last = watched.calls();
    std::this_thread::sleep_for(200ms);
    return false;
  })) << "polling went on";
  EXPECT_TRUE(watched.hears_a_write());
}

TEST_P(WatchesBeyondTheLimit, ArePolledLessOftenTheMoreThatCosts) {
  if (!test::in_own_process()) return;
  set_limit(0);
  const test::Scratch scratch;
  LinuxDisk disk;
  std::atomic<int> calls = 0;
  const auto start = std::chrono::steady_clock::now();
  const auto watch = disk.watch(scratch.path(), [&] {
    for (const std::clock_t end = std::clock() + CLOCKS_PER_SEC / 500; std::clock() < end;) {
    }
    ++calls;
  });
  std::this_thread::sleep_for(500ms);
  // A call takes 2 ms of CPU, so more than this would be 2% of one. A busy machine makes fewer.
  const int made = calls;
  EXPECT_LE(made, 2 + (std::chrono::steady_clock::now() - start) / 100ms);
  EXPECT_TRUE(comes_true([&] { return calls >= 2; }));
}

}  // namespace
}  // namespace sluice::io
