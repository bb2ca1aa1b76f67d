#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <utility>

#include "engine/base/access.h"
#include "engine/guest/guest_appender.h"
#include "engine/guest/guest_calls.h"
#include "engine/guest/reception.h"
#include "engine/partition/stream_log.h"
#include "engine/read/replay.h"
#include "engine/stream/core.h"
#include "engine/stream/stream_writer.h"
#include "engine/write/router.h"
#include "sluice/stream.h"

namespace sluice {
namespace engine {

// How a stream that another process writes is changed from this one.
struct Guest {
  OpenAsWriter open_as_writer;
  std::unique_ptr<GuestAppender> appender;  // Null without GuestRights::kAll.
};

// An open stream, shared by its Stream handles and its Producers.
struct OpenStream {
  OpenStream(std::shared_ptr<Core> the_core, std::shared_ptr<StreamLog> the_log,
             const StreamConfig& the_config, std::unique_ptr<StreamWriter> the_writer);
  OpenStream(const OpenStream&) = delete;
  OpenStream& operator=(const OpenStream&) = delete;
  ~OpenStream();

  // Only before it is shared.
  void admit_guests(std::unique_ptr<Reception> the_reception, const std::filesystem::path& path);
  // Fails unless this is the stream's writer.
  Result<> check_writable() const;
  void take_config(StreamConfig new_config);
  Result<> close();

  const std::shared_ptr<Core> core;
  const std::shared_ptr<StreamLog> log;
  const std::unique_ptr<StreamWriter> writer;  // Null if it is read-only, or a guest.
  std::unique_ptr<Reception> reception;        // Null unless it admits guests.
  std::optional<Guest> guest;
  const Router router;
  std::atomic<std::size_t> max_record_bytes;

  mutable std::mutex config_mutex;
  StreamConfig config;

 private:
  void stop_serving();
};

// Stream::reader, without its check that the caller may wait.
Result<Reader> make_reader(const OpenStream& stream, const ReaderOptions& options);

}  // namespace engine

struct Stream::State {
  std::filesystem::path path;
  std::shared_ptr<engine::OpenStream> open;
};

struct Reader::State {
  State(std::shared_ptr<engine::Core> the_core, std::unique_ptr<engine::Replay> the_replay)
      : core(std::move(the_core)), replay(std::move(the_replay)) {}

  std::shared_ptr<engine::Core> core;
  std::unique_ptr<engine::Replay> replay;
};

}  // namespace sluice
