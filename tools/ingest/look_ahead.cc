#include "ingest/look_ahead.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

#include "io/support/short_bytes.h"

namespace sluice::cli {
namespace {

constexpr std::size_t kMinCallersPercent = 10;
constexpr std::size_t kMaxCallersPercent = 90;
// With these two, tiny records or a great many fields cannot multiply the memory.
constexpr std::size_t kArenaBytes = std::size_t{1} << 20;
constexpr std::size_t kMaxPreparedRecords = 16'384;

}  // namespace

LookAhead::LookAhead(FieldExtractor extractor, std::size_t max_record_bytes)
    : max_record_bytes_(max_record_bytes), extractor_(std::move(extractor)) {}

LookAhead::~LookAhead() {
  halt(State::kLeaving);
  changed_.notify_all();
}

void LookAhead::offer(const Splitter::Upcoming& upcoming) {
  const std::size_t line_end =
      upcoming.text.find('\n', upcoming.text.size() * callers_percent_ / 100);
  const std::size_t callers_bytes = std::min(line_end, upcoming.text.size() - 1) + 1;
  start_byte_ = upcoming.first_byte + callers_bytes;
  // At their largest at once: growing by steps would leave holes in the heap.
  text_.reserve(upcoming.text.size() + InputBuffer::kPaddingBytes);
  prepared_.reserve(kMaxPreparedRecords);
  text_.assign(upcoming.text.substr(callers_bytes)).append(InputBuffer::kPaddingBytes, ' ');
  prepared_.clear();
  wanted_back_ = finished_ = false;
  if (!thread_.joinable()) thread_ = std::jthread([this] { work(); });
  keep_off_callers_cpu();
  {
    const std::scoped_lock lock(mutex_);
    state_ = State::kOffered;
  }
  changed_.notify_all();
}

// Linux would wake it where its waker runs, for want of a CPU that is wholly idle.
void LookAhead::keep_off_callers_cpu() {
  const int cpu = ::sched_getcpu();
  cpu_set_t others;
  if (std::exchange(callers_cpu_, cpu) == cpu ||
      ::sched_getaffinity(0, sizeof others, &others) != 0)
    return;
  CPU_CLR(cpu, &others);
  ::pthread_setaffinity_np(thread_.native_handle(), sizeof others, &others);  // Only a hint.
}

LookAhead::Ready LookAhead::collect(const Splitter::Upcoming& upcoming) {
  // The split follows whichever thread is the faster.
  callers_percent_ = std::clamp(finished_ ? callers_percent_ - 1 : callers_percent_ + 1,
                                kMinCallersPercent, kMaxCallersPercent);
  halt(State::kIdle);
  // Otherwise the line at which it began was inside a longer document.
  return std::exchange(start_byte_, std::nullopt) == upcoming.first_byte ? prepared_ : Ready();
}

void LookAhead::halt(State next) {
  wanted_back_ = true;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return state_ != State::kWorking; });
  state_ = next;
}

void LookAhead::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return state_ != State::kIdle; });
    if (state_ == State::kLeaving) return;
    state_ = State::kWorking;
    lock.unlock();
    prepare();
    finished_ = true;
    lock.lock();
    state_ = State::kIdle;
    changed_.notify_all();
  }
}

void LookAhead::prepare() {
  arena_storage_.resize(kArenaBytes);
  arena_.emplace(arena_storage_.data(), arena_storage_.size());
  arena_used_bytes_ = 0;
  std::vector<std::string> faults;
  std::string_view rest = text_;
  while (!wanted_back_.load(std::memory_order_relaxed) && arena_used_bytes_ < kArenaBytes &&
         prepared_.size() < kMaxPreparedRecords) {
    const InputBuffer::Line line = InputBuffer::first_line(rest, max_record_bytes_);
    if (!line.ended || line.too_long || !parser_.parse_padded(line.text)) return;
    const Attributes& attributes = extractor_.extract(parser_, faults);
    if (!faults.empty()) return;
    prepared_.emplace_back(line, keep(attributes));
    rest.remove_prefix(line.size_bytes);
  }
}

template <typename T>
std::span<T> LookAhead::keep_all(std::span<const T> items) {
  if (items.empty()) return {};
  arena_used_bytes_ += items.size_bytes();
  T* const kept = static_cast<T*>(arena_->allocate(items.size_bytes(), alignof(T)));
  return {kept, std::uninitialized_copy(items.begin(), items.end(), kept)};
}

std::string_view LookAhead::keep(std::string_view text) {
  arena_used_bytes_ += text.size();
  char* const kept = static_cast<char*>(arena_->allocate(text.size(), 1));
  return {kept, io::store_short_bytes(kept, text)};
}

Attributes LookAhead::keep(const Attributes& attributes) {
  const std::span<std::string_view> tags = keep_all(attributes.tags);
  for (std::string_view& tag : tags) tag = keep(tag);
  const std::span<Header> headers = keep_all(attributes.headers);
  for (Header& header : headers) {
    if (auto* text = std::get_if<std::string_view>(&header.value)) *text = keep(*text);
  }
  return {.tags = tags,
          .key = attributes.key.transform([&](std::string_view key) { return keep(key); }),
          .time = attributes.time,
          .headers = headers,
          .id = attributes.id,
          .missing_fields = keep_all(attributes.missing_fields),
          .unpromised = attributes.unpromised};
}

}  // namespace sluice::cli
