#include "io/process_limits.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace sluice::io {
namespace {

// Empty if it cannot be read. std::ifstream would leave its descriptor to a child that the host
// starts meanwhile.
std::string read_kernel_file(const std::filesystem::path& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"), close);
  std::string text;
  std::array<char, 4096> block{};
  while (file) {
    const std::size_t count = std::fread(block.data(), 1, block.size(), file.get());
    text.append(block.data(), count);
    if (count < block.size()) break;
  }
  return text;
}

// Removes and returns what comes before the next `separator`.
std::string_view take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

// 0 unless `text` starts with digits. "max" and "-1" both mean that there is no quota.
std::uint64_t leading_number(std::string_view text, int base = 10) {
  std::uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

bool lists_cpu_controller(std::string_view names) {
  while (!names.empty()) {
    if (take_field(names, ',') == "cpu") return true;
  }
  return false;
}

// mountinfo writes a space, tab, newline or backslash as a backslash and three octal digits.
std::filesystem::path unescape_mount_path(std::string_view text) {
  std::string path(take_field(text, '\\'));
  while (text.size() >= 3) {
    path += static_cast<char>(leading_number(text.substr(0, 3), 8));
    text.remove_prefix(3);
    path += take_field(text, '\\');
  }
  return path;
}

struct CpuCgroup {
  bool is_v1 = false;
  std::filesystem::path path;  // From the top of its hierarchy.
};

// Each line is "number:controllers:path". A controller is in v2 unless a v1 hierarchy has it.
std::optional<CpuCgroup> find_cpu_cgroup(std::string_view memberships) {
  std::optional<CpuCgroup> in_v2;
  while (!memberships.empty()) {
    std::string_view line = take_field(memberships, '\n');
    const std::string_view number = take_field(line, ':');
    if (lists_cpu_controller(take_field(line, ':'))) return CpuCgroup{true, line};
    if (number == "0") in_v2 = CpuCgroup{false, line};
  }
  return in_v2;
}

// The directories of `cgroup` and of those above it, as far as one line of mountinfo shows them.
// A container's mount often starts at its own cgroup, and not at the top.
std::vector<std::filesystem::path> cgroup_directories(const CpuCgroup& cgroup,
                                                      std::string_view mount) {
  for (int field = 0; field < 3; ++field) take_field(mount, ' ');
  const std::filesystem::path top = unescape_mount_path(take_field(mount, ' '));
  const std::filesystem::path mount_point = unescape_mount_path(take_field(mount, ' '));
  while (!mount.empty() && take_field(mount, ' ') != "-") {
  }
  const std::string_view type = take_field(mount, ' ');
  take_field(mount, ' ');  // The source. The options are left.
  const bool has_cpu =
      cgroup.is_v1 ? type == "cgroup" && lists_cpu_controller(mount) : type == "cgroup2";
  if (!has_cpu) return {};

  const std::filesystem::path below = cgroup.path.lexically_relative(top);
  if (below.empty() || *below.begin() == "..") return {};
  std::vector directories = {mount_point};
  for (const std::filesystem::path& name : below) directories.push_back(directories.back() / name);
  return directories;
}

std::optional<std::size_t> quota_of(const std::filesystem::path& directory, bool is_v1) {
  const std::string both = is_v1 ? read_kernel_file(directory / "cpu.cfs_quota_us") + ' ' +
                                       read_kernel_file(directory / "cpu.cfs_period_us")
                                 : read_kernel_file(directory / "cpu.max");
  std::string_view rest = both;
  const std::uint64_t quota_us = leading_number(take_field(rest, ' '));
  const std::uint64_t period_us = leading_number(rest);
  if (quota_us == 0 || period_us == 0) return std::nullopt;
  return (quota_us - 1) / period_us + 1;
}

bool may_lock_any_memory() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (::syscall(SYS_capget, &header, sets.data()) != 0 ||
      (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) == 0) {
    return false;
  }
  // The capability counts only in the initial user namespace, which always has this inode number.
  // A kernel without user namespaces has no such file.
  constexpr ino_t kInitialUserNamespace = 0xEFFFFFFD;
  struct stat status{};
  return ::stat("/proc/self/ns/user", &status) != 0 || status.st_ino == kInitialUserNamespace;
}

}  // namespace

std::optional<std::size_t> cpu_quota(const std::filesystem::path& root) {
  const auto cgroup = find_cpu_cgroup(read_kernel_file(root / "proc/self/cgroup"));
  if (!cgroup) return std::nullopt;
  const std::string mounts = read_kernel_file(root / "proc/self/mountinfo");
  std::optional<std::size_t> tightest;
  for (std::string_view rest = mounts; !rest.empty();) {
    for (const auto& directory : cgroup_directories(*cgroup, take_field(rest, '\n'))) {
      const auto quota = quota_of(root / directory.relative_path(), cgroup->is_v1);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
    }
  }
  return tightest;
}

std::vector<int> choose_cpus(std::vector<int> allowed, std::size_t count, int first) {
  if (count >= allowed.size()) return allowed;
  std::ranges::rotate(allowed, std::ranges::lower_bound(allowed, first));
  allowed.resize(count);
  std::ranges::sort(allowed);
  return allowed;
}

std::optional<std::uint64_t> memlock_limit_bytes() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY || may_lock_any_memory()) return std::nullopt;
  return limit.rlim_cur;
}

}  // namespace sluice::io
