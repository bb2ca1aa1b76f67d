#include "perf/hardware.h"

#include <fmt/chrono.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <ctime>
#include <fstream>

#include "common/text.h"

namespace sluice::cli::perf {
namespace {

// What follows `marker` on the first line that has it, without the spaces around it.
std::string text_after(const std::filesystem::path& file, std::string_view marker = {}) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t at = line.find(marker);
    if (at == std::string::npos) continue;
    line.erase(0, line.find_first_not_of(" \t:", at + marker.size()));
    return line.erase(line.find_last_not_of(' ') + 1);
  }
  return {};
}

std::string device_number_of(const std::filesystem::path& directory) {
  struct stat status = {};
  ::stat(directory.c_str(), &status);
  return fmt::format("{}:{}", major(status.st_dev), minor(status.st_dev));
}

struct Mount {
  std::string file_system;
  std::string options;  // With a comma at each end.
};

Mount mount_of(const std::filesystem::path& directory) {
  std::string line =
      text_after("/proc/self/mountinfo", fmt::format(" {} ", device_number_of(directory)));
  const std::size_t dash_at = line.find(" - ");
  if (dash_at == std::string::npos) return {};
  line.erase(0, dash_at + 3);
  return {line.substr(0, line.find(' ')), ',' + line.substr(line.rfind(' ') + 1) + ','};
}

}  // namespace

std::filesystem::path drive_under(const std::filesystem::path& directory) {
  std::error_code error;
  const auto device =
      std::filesystem::canonical("/sys/dev/block/" + device_number_of(directory), error);
  if (error) return "/sys/dev/block/none/";
  return std::filesystem::exists(device / "partition", error) ? device.parent_path() : device;
}

std::vector<std::string> advice_on_host(const std::filesystem::path& directory) {
  std::vector<std::string> advice;
  const std::filesystem::path drive = drive_under(directory);
  const std::string scheduler = text_after(drive / "queue/scheduler");
  if (scheduler.contains('[') && !scheduler.contains("[none]")) {
    advice.push_back(fmt::format("{} has an I/O scheduler, which only adds time; set it to none",
                                 drive.filename().string()));
  }
  const Mount mount = mount_of(directory);
  if (mount.options.contains(",nobarrier,") || mount.options.contains(",barrier=0,")) {
    advice.emplace_back(
        "the file system is mounted without barriers, so a power cut can take confirmed records "
        "unless the drive has power-loss protection");
  }
  if (mount.options.contains(",discard,")) {
    advice.emplace_back(
        "the file system is mounted with discard, so deleting a segment can stall confirms; run "
        "fstrim from a timer instead");
  }
  const std::string governor = text_after("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor");
  if (!governor.empty() && governor != "performance") {
    advice.push_back(fmt::format(
        "the CPU governor is {}, which lengthens confirms at low rates; try performance",
        governor));
  }
  if (text_after("/sys/kernel/mm/transparent_hugepage/enabled").contains("[never]")) {
    advice.emplace_back(
        "transparent huge pages are off, so large reads and writes cost more; set them to madvise");
  }
  return advice;
}

Section describe_run() {
  std::vector<std::string> words;
  std::ifstream arguments("/proc/self/cmdline");
  for (std::string word; std::getline(arguments, word, '\0');) words.push_back(shell_word(word));
  return {.key = "run",
          .title = "Run",
          .figures = {Figure::words("command", "command", join(words, " ")),
                      Figure::words("date", "date",
                                    fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))))}};
}

Section describe_hardware(const std::filesystem::path& directory, const EngineInfo& engine) {
  const std::filesystem::path drive = drive_under(directory);
  utsname system = {};
  ::uname(&system);
  return {.key = "hardware",
          .title = "Hardware",
          .figures = {
              Figure::words("cpu", "CPU", text_after("/proc/cpuinfo", "model name")),
              Figure::count("cpus", "CPUs", ::sysconf(_SC_NPROCESSORS_ONLN)),
              Figure::size("memory_bytes", "memory", ::sysconf(_SC_PHYS_PAGES) * ::getpagesize()),
              Figure::words("kernel", "kernel", system.release),
              Figure::words("file_system", "file system", mount_of(directory).file_system),
              Figure::words("device", "device", drive.filename().string()),
              Figure::words("device_model", "model", text_after(drive / "device/model")),
              Figure::words("write_cache", "write cache", text_after(drive / "queue/write_cache")),
              Figure::words("scheduler", "scheduler", text_after(drive / "queue/scheduler")),
              Figure::words("io_backend", "I/O", to_string(engine.io_backend)),
              Figure::words("simd", "SIMD", engine.simd)}};
}

}  // namespace sluice::cli::perf
