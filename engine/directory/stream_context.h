#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "engine/base/file_window.h"
#include "engine/base/notices.h"
#include "engine/directory/age_clock.h"
#include "engine/directory/layout.h"
#include "engine/directory/state_file.h"
#include "engine/directory/writer_lock.h"
#include "engine/format/config_format.h"
#include "engine/format/key_routes.h"
#include "io/runtime.h"

namespace sluice::engine {

enum class Role {
  kWriter,    // Learns of new records from its own workers.
  kObserver,  // Learns of them from the files.
};

// What the partitions of one open stream share.
struct StreamContext {
  StreamContext(io::Runtime& the_runtime, Layout the_layout, const StoredConfig& stored,
                Role the_role)
      : runtime(the_runtime),
        disk(runtime.disk()),
        layout(std::move(the_layout)),
        id(stored.stream_id),
        role(the_role),
        is_compacted(stored.config.compact),
        key_routes(stored.config),
        state(runtime, layout, id, stored.config.partitions),
        clock(runtime, state),
        writer_probe(disk, layout) {}

  // For an observer: fails if the directory no longer holds this stream.
  Result<> check_not_deleted();

  bool may_write() const { return role == Role::kWriter && !closed; }

  // From now on, a block that cannot be read is damage even where a segment is being opened. Never
  // for a writer, which would act for good on an error that may pass.
  void begin_salvage() {
    if (role == Role::kObserver) bad_blocks = BadBlocks::kReadAsZeros;
  }

  io::Runtime& runtime;
  io::Disk& disk;
  const Layout layout;
  const std::uint64_t id;
  const Role role;
  const bool is_compacted;
  const KeyRoutes key_routes;

  StateFile state;
  AgeClock clock;
  WriterProbe writer_probe;
  Notices notices;
  // How often a failed flush has taken back confirmed records.
  const std::shared_ptr<std::atomic<unsigned>> losses = std::make_shared<std::atomic<unsigned>>(0);
  // It can become so, while it has no writer, but never ceases to be.
  std::atomic<bool> is_replicated = false;
  std::atomic<bool> closed = false;   // This process was the writer, and is no longer.
  std::atomic<bool> deleted = false;  // An observer saw the stream go.
  std::atomic<bool> watched = false;  // An observer is told of changes, so it need not look.
  std::atomic<BadBlocks> bad_blocks = BadBlocks::kFail;
};

}  // namespace sluice::engine
