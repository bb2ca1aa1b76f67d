#include "perf/usage.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>

namespace sluice::cli::perf {
namespace {

// The numbers at the start of a file, after the first word that is `label` if that is given.
std::vector<std::uint64_t> numbers_in(const std::filesystem::path& file,
                                      std::string_view label = {}) {
  std::ifstream words(file);
  for (std::string word; !label.empty() && words >> word && word != label;) {
  }
  return {std::istream_iterator<std::uint64_t>(words), {}};
}

std::optional<std::uint64_t> number_at(const std::vector<std::uint64_t>& numbers,
                                       std::size_t place) {
  return place < numbers.size() ? std::optional(numbers[place]) : std::nullopt;
}

std::optional<std::uint64_t> growth(std::optional<std::uint64_t> from,
                                    std::optional<std::uint64_t> to) {
  return from && to ? std::optional(*to - *from) : std::nullopt;
}

double share_of(double part, double whole) { return whole > 0 ? part / whole : 0; }

}  // namespace

double Usage::busy_share(const std::string& thread_name) const {
  const auto found = longest_running.find(thread_name);
  if (found == longest_running.end()) return 0;
  return std::min(1.0, share_of(in_seconds(found->second), in_seconds(elapsed)));
}

std::vector<Figure> Usage::write_figures(std::uint64_t body_bytes) const {
  if (written_bytes.value_or(0) == 0) {  // As in memory.
    return {Figure::words("device_bytes", "written to the drive", {}),
            Figure::words("write_amplification", "write amplification", {}),
            Figure::words("flushes", "flushes", {})};
  }
  return {Figure::size("device_bytes", "written to the drive", *written_bytes),
          Figure::number("write_amplification", "write amplification",
                         static_cast<double>(*written_bytes) / static_cast<double>(body_bytes)),
          flushes ? Figure::count("flushes", "flushes", *flushes)
                  : Figure::words("flushes", "flushes", {})};
}

Figure Usage::contention_figure() const {
  return Figure::number("cpu_wait_percent", "% waiting for a CPU", 100 * contention_share);
}

UsageMeter::ThreadTimes UsageMeter::times_in(const std::filesystem::path& task) {
  ThreadTimes times;
  std::getline(std::ifstream(task / "comm"), times.name);
  const std::vector<std::uint64_t> numbers = numbers_in(task / "schedstat");
  times.running = Nanoseconds(number_at(numbers, 0).value_or(0));
  times.waiting = Nanoseconds(number_at(numbers, 1).value_or(0));
  return times;
}

UsageMeter::Reading UsageMeter::read() const {
  // As proc(5) and the kernel's Documentation/block/stat.rst have them.
  constexpr std::size_t kStealPlace = 7;
  constexpr std::size_t kFlushesPlace = 15;
  Reading reading{.time = Clock::now(),
                  .written_bytes = number_at(numbers_in("/proc/self/io", "write_bytes:"), 0),
                  .flushes = number_at(numbers_in(drive_ / "stat"), kFlushesPlace)};
  std::error_code error;
  for (std::filesystem::directory_iterator task("/proc/self/task", error), end;
       !error && task != end; task.increment(error)) {
    reading.threads[task->path().filename()] = times_in(task->path());
  }
  const std::vector<std::uint64_t> ticks = numbers_in("/proc/stat", "cpu");
  for (const std::size_t place : {0, 1, 2, 5, 6}) {
    reading.busy_ticks += number_at(ticks, place).value_or(0);
  }
  reading.stolen_ticks = number_at(ticks, kStealPlace).value_or(0);
  return reading;
}

void UsageMeter::restart() {
  Reading now = read();
  const std::scoped_lock lock(mutex_);
  first_ = std::move(now);
}

void UsageMeter::note_this_thread() {
  ThreadTimes times = times_in("/proc/thread-self");
  const std::scoped_lock lock(mutex_);
  ended_threads_[std::to_string(::gettid())] = std::move(times);
}

Usage UsageMeter::finish() {
  Reading last = read();
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, times] : ended_threads_) last.threads[id] = times;
  Usage usage{.elapsed = last.time - first_.time,
              .written_bytes = growth(first_.written_bytes, last.written_bytes),
              .flushes = growth(first_.flushes, last.flushes)};
  Nanoseconds running{};
  Nanoseconds waiting{};
  for (const auto& [id, times] : last.threads) {
    const ThreadTimes& before = first_.threads[id];
    if (times.running < before.running) continue;  // It ended as it was looked at.
    Nanoseconds& longest = usage.longest_running[times.name];
    longest = std::max(longest, times.running - before.running);
    running += times.running - before.running;
    waiting += times.waiting - before.waiting;
  }
  const auto stolen = static_cast<double>(last.stolen_ticks - first_.stolen_ticks);
  const auto busy = static_cast<double>(last.busy_ticks - first_.busy_ticks);
  usage.contention_share = 1 - (1 - share_of(in_seconds(waiting), in_seconds(running + waiting))) *
                                   (1 - share_of(stolen, stolen + busy));
  return usage;
}

}  // namespace sluice::cli::perf
