// What is behind the public handles that others depend on.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "engine/base/access.h"
#include "engine/partition/stream_log.h"
#include "engine/stream/core.h"
#include "engine/stream/stream_writer.h"
#include "engine/write/batch_data.h"
#include "engine/write/router.h"
#include "io/thread.h"
#include "io/thread_worker.h"
#include "sluice/sluice.h"

namespace sluice {
namespace engine {

// An open stream, shared by its Stream handles and its Producers.
struct OpenStream {
  OpenStream(std::shared_ptr<Core> the_core, std::shared_ptr<StreamLog> the_log,
             const StreamConfig& the_config, std::unique_ptr<StreamWriter> the_writer);
  OpenStream(const OpenStream&) = delete;
  OpenStream& operator=(const OpenStream&) = delete;
  ~OpenStream();

  Result<> check_writable() const;

  const std::shared_ptr<Core> core;
  const std::shared_ptr<StreamLog> log;
  const std::unique_ptr<StreamWriter> writer;  // Null if the stream is read-only.
  const Router router;
  std::atomic<std::size_t> max_record_bytes;

  mutable std::mutex config_mutex;
  StreamConfig config;
};

// Shares an object whose destructor waits for the engine's threads. If the last owner is a callback
// on one of those, the object is destroyed on a thread of its own.
template <typename T>
std::shared_ptr<T> share_across_callbacks(std::unique_ptr<T> object) {
  return {
      object.release(), [](T* unused) {
        if (!io::ThreadWorker::on_any_worker()) {
          delete unused;
        } else if (auto thread = io::start_thread("sluice-close", [unused] { delete unused; })) {
          thread->detach();
        }
      }};
}

// An engine on any runtime. `describe` answers Engine::info.
Engine make_engine(std::unique_ptr<io::Runtime> runtime, const EngineOptions& options,
                   std::size_t descriptor_limit, std::function<EngineInfo()> describe);

// Engine::start, on any disk.
Result<Engine> start_engine(std::unique_ptr<io::Disk> disk, const EngineOptions& options);

Producer make_producer(std::shared_ptr<OpenStream> stream, std::shared_ptr<ProducerCore> core);
Result<Reader> make_reader(const OpenStream& stream, const ReaderOptions& options);

}  // namespace engine

struct Batch::State {
  engine::BatchData data;
};

struct Stream::State {
  std::filesystem::path path;
  std::shared_ptr<engine::OpenStream> open;
};

}  // namespace sluice
