// The CPU quota of a cgroup, and who is exempt from the memlock limit.
#include "io/process_limits.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "io/linux_disk.h"
#include "io/thread_runtime.h"
#include "tests/faults/confinement.h"
#include "tests/faults/own_process.h"
#include "tests/support/scratch.h"

namespace sluice::io {
namespace {

constexpr std::string_view kV2Mount =
    "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
    "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 master:2 - cgroup2 cgroup2 rw,nsdelegate\n";

// The files of /proc and of the cgroups, in a scratch directory.
class CpuQuota : public testing::Test {
 protected:
  void put(std::string_view name, std::string_view text) const {
    std::filesystem::create_directories((root / name).parent_path());
    test::write_file(root / name, text);
  }
  void join(std::string_view cgroups, std::string_view mounts) const {
    put("proc/self/cgroup", cgroups);
    put("proc/self/mountinfo", mounts);
  }
  void put_v1(const std::string& directory, std::string_view quota_us) const {
    put(directory + "/cpu.cfs_quota_us", quota_us);
    put(directory + "/cpu.cfs_period_us", "100000\n");
  }
  std::optional<std::size_t> quota() const { return cpu_quota(root.path()); }

  const test::Scratch root;
};

TEST_F(CpuQuota, IsRoundedUpToWholeCpus) {
  join("0::/\n", kV2Mount);
  for (const auto& [text, cpus] : {std::pair{"1000 100000\n", 1U},
                                   {"100000 100000\n", 1U},
                                   {"150000 100000\n", 2U},
                                   {"200000 50000\n", 4U}}) {
    put("sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(quota(), cpus) << text;
  }
}

TEST_F(CpuQuota, IsNoneUnlessOneCanBeRead) {
  EXPECT_EQ(quota(), std::nullopt);
  join("0::/\n", kV2Mount);
  EXPECT_EQ(quota(), std::nullopt);
  for (const char* text : {"max 100000\n", "", "100000\n", "100000 0\n", "many few\n"}) {
    put("sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(quota(), std::nullopt) << text;
  }
}

TEST_F(CpuQuota, IsTheTightestOfTheCgroupAndThoseAboveIt) {
  join("0::/pods/a:b/app\n", kV2Mount);
  put("sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
  put("sys/fs/cgroup/pods/cpu.max", "300000 100000\n");
  put("sys/fs/cgroup/pods/a:b/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/pods/a:b/app/cpu.max", "800000 100000\n");
  EXPECT_EQ(quota(), 3U);
  put("sys/fs/cgroup/pods/a:b/app/cpu.max", "200000 100000\n");
  EXPECT_EQ(quota(), 2U);
}

TEST_F(CpuQuota, ComesFromVersion1WhereThatHasTheController) {
  join("5:cpuset:/set\n4:cpu,cpuacct:/slice/app\n0::/slice/app\n",
       "31 30 0:27 / /cg/unified rw - cgroup2 cgroup2 rw\n"
       "32 30 0:28 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
       "33 30 0:29 / /cg/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n");
  put_v1("cg/cpuset", "100000\n");
  put_v1("cg/cpu,cpuacct", "-1\n");
  put_v1("cg/cpu,cpuacct/slice/app", "-1\n");
  EXPECT_EQ(quota(), std::nullopt);
  put_v1("cg/cpu,cpuacct/slice", "250000\n");
  EXPECT_EQ(quota(), 3U);
}

TEST_F(CpuQuota, IsFoundInAContainerThatMountsOnlyItsOwnCgroup) {
  join("4:cpu:/docker/my\\x2dapp/job\n",
       "33 30 0:29 /docker/my /other ro - cgroup cgroup rw,cpu\n"
       "34 30 0:29 /docker/my\\134x2dapp /my\\040cgroup ro - cgroup cgroup rw,cpu\n");
  put_v1("other", "100000\n");
  put_v1("my cgroup", "400000\n");
  EXPECT_EQ(quota(), 4U);
  put_v1("my cgroup/job", "200000\n");
  EXPECT_EQ(quota(), 2U);
}

TEST_F(CpuQuota, OfANamespaceDoesNotBindAProcessOutsideIt) {
  join("0::/../elsewhere\n", kV2Mount);
  put("sys/fs/cgroup/cpu.max", "100000 100000\n");
  EXPECT_EQ(quota(), std::nullopt);
}

std::unique_ptr<ThreadRuntime> start_runtime(std::vector<int> cpus = {}) {
  return ThreadRuntime::start(std::make_unique<LinuxDisk>(), Backend::kUringIfAllowed,
                              std::move(cpus))
      .value();
}

void rerun_in_user_namespace() {
  if (test::Child({"env", "unshare", "-Urm", "true"}).wait() != 0) {
    GTEST_SKIP() << "this user may not make a user namespace";
  }
  test::rerun_in_own_process({"unshare", "-Urm"});
}

TEST_F(CpuQuota, LimitsTheWorkersUnlessTheHostNamesTheirCpus) {
  if (!test::in_own_process()) {
    rerun_in_user_namespace();
    return;
  }
  const std::vector<int> all = start_runtime()->cpus();
  if (all.size() < 2) GTEST_SKIP() << "there is only one CPU";

  join("0::/\n", "30 22 0:26 / " + root.path().string() + " rw - cgroup2 cgroup2 rw\n");
  put("cpu.max", "50000 100000\n");
  for (const std::string name : {"proc/self/cgroup", "proc/self/mountinfo"}) {
    if (::mount((root / name).c_str(), ('/' + name).c_str(), nullptr, MS_BIND, nullptr) != 0) {
      GTEST_SKIP() << "this kernel does not let a process cover /" << name;
    }
  }
  EXPECT_EQ(start_runtime()->worker_count(), 1U);
  EXPECT_EQ(start_runtime(all)->cpus(), all);
}

TEST(ChosenCpus, StartWhereTheCallerRunsAndWrapAround) {
  const std::vector allowed = {2, 3, 8, 9};
  EXPECT_THAT(choose_cpus(allowed, 2, 3), testing::ElementsAre(3, 8));
  EXPECT_THAT(choose_cpus(allowed, 2, 9), testing::ElementsAre(2, 9));
  EXPECT_THAT(choose_cpus(allowed, 1, 12), testing::ElementsAre(2));
  EXPECT_THAT(choose_cpus(allowed, 1, -1), testing::ElementsAre(2));
  EXPECT_EQ(choose_cpus(allowed, 5, 8), allowed);
}

// False if the process may not have that capability.
bool set_ipc_lock(bool effective) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  test::check_call(static_cast<int>(::syscall(SYS_capget, &header, sets.data())), "capget");
  sets[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
  if (effective) sets[0].effective |= CAP_TO_MASK(CAP_IPC_LOCK);
  return ::syscall(SYS_capset, &header, sets.data()) == 0;
}

// Under a limit that has room for the rings, and not for a large buffer.
void expect_memlock_notice(bool expected) {
  const rlimit low{2 << 20, 2 << 20};
  if (::setrlimit(RLIMIT_MEMLOCK, &low) != 0) GTEST_SKIP() << "the limit is lower still";
  const auto runtime = start_runtime({::sched_getcpu()});
  if (!runtime->uses_uring()) GTEST_SKIP() << "io_uring is not available";
  EXPECT_EQ(std::ranges::any_of(runtime->notices(),
                                [](const std::string& line) { return line.contains("memlock"); }),
            expected);
}

TEST(MemlockLimit, BindsEvenRootWithoutTheCapability) {
  if (!test::in_own_process()) {
    test::rerun_in_own_process();
    return;
  }
  ASSERT_TRUE(set_ipc_lock(false));
  expect_memlock_notice(true);
}

TEST(MemlockLimit, BindsTheRootOfAUserNamespace) {
  if (!test::in_own_process()) {
    rerun_in_user_namespace();
    return;
  }
  ASSERT_TRUE(set_ipc_lock(true));
  expect_memlock_notice(true);
}

TEST(MemlockLimit, SparesAnOrdinaryUserWithTheCapability) {
  if (!test::in_own_process()) {
    test::rerun_in_own_process();
    return;
  }
  if (std::filesystem::read_symlink("/proc/self/ns/user") != "user:[4026531837]") {
    GTEST_SKIP() << "this is not the initial user namespace";
  }
  test::check_call(::prctl(PR_SET_KEEPCAPS, 1), "keep the capabilities");
  test::become_nobody();
  if (!set_ipc_lock(true)) GTEST_SKIP() << "this user cannot get CAP_IPC_LOCK";
  expect_memlock_notice(false);
}

}  // namespace
}  // namespace sluice::io
