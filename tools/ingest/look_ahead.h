#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "ingest/input/field_extractor.h"
#include "ingest/input/splitter.h"

namespace sluice::cli {

// Parses the later lines of what has been read on a second thread, while the caller does the
// earlier ones. It stops at any line that is not plainly a good record, and leaves that to the
// caller, so it changes nothing but the speed.
class LookAhead {
 public:
  struct Prepared {
    InputBuffer::Line line;
    Attributes attributes;
  };

  LookAhead(FieldExtractor extractor, std::size_t max_record_bytes);
  LookAhead(const LookAhead&) = delete;
  LookAhead& operator=(const LookAhead&) = delete;
  ~LookAhead();

  // Forgets what it has of the input before.
  void begin_input() {
    halt(State::kIdle);
    start_byte_.reset();
  }

  // Call it before each record. Returns the records that `upcoming` begins with, if it
  // has them; they last until the next call.
  std::span<const Prepared> advance(const Splitter::Upcoming& upcoming) {
    if (upcoming.text.empty()) return {};
    if (start_byte_) return upcoming.first_byte < *start_byte_ ? Ready() : collect(upcoming);
    if (upcoming.text.size() >= kWorthSharingBytes) offer(upcoming);
    return {};
  }

 private:
  using Ready = std::span<const Prepared>;
  enum class State { kIdle, kOffered, kWorking, kLeaving };
  static constexpr std::size_t kWorthSharingBytes = std::size_t{128} << 10;

  void offer(const Splitter::Upcoming& upcoming);
  void keep_off_callers_cpu();
  Ready collect(const Splitter::Upcoming& upcoming);
  void halt(State next);

  void work();
  void prepare();
  std::string_view keep(std::string_view text);
  template <typename T>
  std::span<T> keep_all(std::span<const T> items);
  Attributes keep(const Attributes& attributes);

  const std::size_t max_record_bytes_;
  std::optional<std::uint64_t> start_byte_;  // Of `text_` in the input, while it is on offer.

  std::size_t callers_percent_ = 30;
  int callers_cpu_ = -1;

  std::mutex mutex_;
  std::condition_variable changed_;
  State state_ = State::kIdle;

  // The thread has the members below while it is kWorking. They get cache lines of their own.
  alignas(128) std::atomic<bool> wanted_back_ = false;
  std::atomic<bool> finished_ = false;
  std::string text_;  // A copy, since the caller's buffer moves when it reads more.
  JsonParser parser_;
  FieldExtractor extractor_;
  std::vector<std::byte> arena_storage_;
  std::optional<std::pmr::monotonic_buffer_resource> arena_;
  std::size_t arena_used_bytes_ = 0;
  std::vector<Prepared> prepared_;

  std::jthread thread_;
};

}  // namespace sluice::cli
