#include "perf/hardware.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>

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

std::string file_system_of(const std::string& device_number) {
  std::string mount = text_after("/proc/self/mountinfo", fmt::format(" {} ", device_number));
  const std::size_t dash_at = mount.find(" - ");
  if (dash_at == std::string::npos) return {};
  mount.erase(0, dash_at + 3);
  return mount.substr(0, mount.find(' '));
}

// The whole drive's directory in sysfs, or one that does not exist.
std::filesystem::path drive_of(const std::string& device_number) {
  std::error_code error;
  const auto device = std::filesystem::canonical("/sys/dev/block/" + device_number, error);
  if (error) return "/sys/dev/block/none/";
  return std::filesystem::exists(device / "partition", error) ? device.parent_path() : device;
}

}  // namespace

Section describe_hardware(const std::filesystem::path& directory, const EngineInfo& engine) {
  struct stat status = {};
  ::stat(directory.c_str(), &status);
  const std::string number = fmt::format("{}:{}", major(status.st_dev), minor(status.st_dev));
  const std::filesystem::path drive = drive_of(number);
  utsname system = {};
  ::uname(&system);
  return {.key = "hardware",
          .title = "Hardware",
          .figures = {
              Figure::words("cpu", "CPU", text_after("/proc/cpuinfo", "model name")),
              Figure::count("cpus", "CPUs", ::sysconf(_SC_NPROCESSORS_ONLN)),
              Figure::size("memory_bytes", "memory", ::sysconf(_SC_PHYS_PAGES) * ::getpagesize()),
              Figure::words("kernel", "kernel", system.release),
              Figure::words("file_system", "file system", file_system_of(number)),
              Figure::words("device", "device", drive.filename().string()),
              Figure::words("device_model", "model", text_after(drive / "device/model")),
              Figure::words("write_cache", "write cache", text_after(drive / "queue/write_cache")),
              Figure::words("scheduler", "scheduler", text_after(drive / "queue/scheduler")),
              Figure::words("io_backend", "I/O", to_string(engine.io_backend)),
              Figure::words("simd", "SIMD", engine.simd)}};
}

}  // namespace sluice::cli::perf
