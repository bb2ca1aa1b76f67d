// What the kernel says that a phase took of the CPUs and the drive.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "perf/clocks.h"
#include "perf/report.h"

namespace sluice::cli::perf {

// Each part is empty, or 0, where the kernel does not tell.
struct Usage {
  // Of the time, for the busiest thread of that name.
  double busy_share(const std::string& thread_name) const;
  // `body_bytes` are those that were appended.
  std::vector<Figure> write_figures(std::uint64_t body_bytes) const;
  Figure contention_figure() const;

  Nanoseconds elapsed{};
  std::map<std::string, Nanoseconds> longest_running;  // By thread name.
  // Of the time that threads could run, the share for which they had to wait for a CPU, or the
  // hypervisor had taken it.
  double contention_share = 0;
  std::optional<std::uint64_t> written_bytes;  // By this process.
  std::optional<std::uint64_t> flushes;        // Of the whole drive.
};

// Measures from when it is made, or restarted.
// Threads: any.
class UsageMeter {
 public:
  // `drive` is its directory in sysfs.
  explicit UsageMeter(std::filesystem::path drive) : drive_(std::move(drive)) { restart(); }

  void restart();
  // For a thread that ends before finish().
  void note_this_thread();
  Usage finish();

 private:
  struct ThreadTimes {
    std::string name;
    Nanoseconds running{};
    Nanoseconds waiting{};
  };
  struct Reading {
    Clock::time_point time;
    std::map<std::string, ThreadTimes> threads;  // By id.
    std::uint64_t busy_ticks = 0;
    std::uint64_t stolen_ticks = 0;
    std::optional<std::uint64_t> written_bytes;
    std::optional<std::uint64_t> flushes;
  };

  static ThreadTimes times_in(const std::filesystem::path& task);
  Reading read() const;

  const std::filesystem::path drive_;
  std::mutex mutex_;
  Reading first_;
  std::map<std::string, ThreadTimes> ended_threads_;
};

}  // namespace sluice::cli::perf
