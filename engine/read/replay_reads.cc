// How a Replay gets a window's bytes, from the device or from the archive.
#include <cerrno>
#include <utility>

#include "engine/base/file_window.h"
#include "engine/read/blocking_read_meter.h"
#include "engine/read/replay.h"
#include "engine/remote/remote_files.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kIdleFetchBufferBytes = std::size_t{32} << 20;

const RemoteObject& object_of(const Window& window) {
  return dynamic_cast<RemoteLog&>(*window.segment->file().file).object();
}

}  // namespace

Result<> Replay::start_reads(Window& window) {
  if (window.extents.empty()) return {};
  if (window.is_remote()) return start_fetches(window);
  if (!queue_) queue_.emplace(pool_);
  window.buffer = SLUICE_TRY((*queue_)->buffers().acquire(window.read_bytes));
  for (Extent& extent : window.extents) {
    const std::span<char> bytes =
        window.buffer->bytes().subspan(extent.position_in_buffer, extent.size_bytes);
    queue_->submit({.kind = io::Request::Kind::kRead,
                    .file = window.segment->file().file,
                    .position = extent.position,
                    .buffer = window.buffer,
                    .bytes = bytes,
                    .on_done = [this, &window, &extent, bytes](io::Result<std::size_t> result) {
                      --window.reads_in_flight;
                      io::insist([&] {
                        if (!result && result.error().number == EIO && skip_bad_blocks_)
                          result = read_around_bad_blocks(*window.segment->file().file,
                                                          extent.position, bytes);
                        if (!result) window.error = as_error(result.error());
                      });
                      extent.filled_bytes = result.value_or(0);
                      stats_.bytes_read += extent.filled_bytes;
                    }});
    ++window.reads_in_flight;
  }
  return {};
}

Result<> Replay::start_fetches(Window& window) {
  const BlockingReadMeter meter(stats_);
  SLUICE_TRY(descriptor());
  if (!fetch_buffers_) fetch_buffers_.emplace(kIdleFetchBufferBytes);
  window.buffer = SLUICE_TRY(fetch_buffers_->acquire(window.read_bytes));

  for (Extent& extent : window.extents) {
    extent.fetch = object_of(window).fetch_into(
        extent.position, window.buffer,
        window.buffer->bytes().subspan(extent.position_in_buffer, extent.size_bytes),
        [wakeups = wakeups_] { wakeups->event.set(); });
    ++window.reads_in_flight;
  }
  return {};
}

void Replay::await_fetches(Window& window, Wait wait) {
  for (Extent& extent : window.extents) {
    if (!extent.fetch) continue;
    if (!extent.fetch->done.is_open()) {
      if (wait == Wait::kNever) return;
      object_of(window).finish(extent.fetch);
    }
    const std::shared_ptr<Fetch> fetch = std::move(extent.fetch);
    --window.reads_in_flight;
    extent.filled_bytes = fetch->filled_bytes.value_or(0);
    stats_.bytes_read += extent.filled_bytes;
    if (fetch->filled_bytes) continue;
    window.error = io::sure_copy(fetch->filled_bytes.error());
    window.reads_in_flight = 0;  // The window is dropped, with the others.
    return;
  }
}

// Only reads from the device are waited for: a fetch holds its own buffer.
void Replay::release_buffers() {
  queue_.reset();
  fetch_buffers_.reset();
}

Result<> Replay::await(Window& window, Wait wait) {
  if (window.is_remote()) {
    await_fetches(window, wait);
    return {};
  }
  if (!queue_) return {};
  const PacedQueue& queue = *queue_;
  if (wait == Wait::kNever) SLUICE_TRY(queue->announce_to(&wakeups_->event));
  const bool was_ready = window.reads_in_flight == 0;
  while (wait == Wait::kForDevice && window.reads_in_flight > 0) queue->wait(nullptr, io::kNever);
  // Even if this window is ready, so that the device works on the next while it is decoded.
  if (wait == Wait::kNever || was_ready || queue_->is_pacing()) queue->poll();
  return {};
}

}  // namespace sluice::engine
