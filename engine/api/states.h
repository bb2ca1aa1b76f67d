// What is behind the public handles that others depend on.
#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <utility>

#include "engine/stream/cores.h"
#include "engine/stream/open_stream.h"
#include "engine/write/batch_data.h"
#include "io/thread.h"
#include "io/thread_worker.h"
#include "sluice/sluice.h"

namespace sluice {
namespace engine {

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

// What Producer::prepare has done.
struct PreparedBatch {
  std::shared_ptr<const ProducerCore> producer;
  Routes routes;
  EncodedParts encoded;
};

// An engine on any runtime. `describe` answers Engine::info.
Engine make_engine(std::unique_ptr<io::Runtime> runtime, const EngineOptions& options,
                   std::size_t descriptor_limit, std::function<EngineInfo()> describe);

// Engine::start, on any disk.
Result<Engine> start_engine(const std::shared_ptr<io::Disk>& disk, const EngineOptions& options);

Producer make_producer(std::shared_ptr<OpenStream> stream, std::shared_ptr<ProducerCore> core);

}  // namespace engine

struct Engine::State {
  State(std::shared_ptr<engine::Core> first, engine::Cores::StartCore start_core,
        std::function<EngineInfo()> the_describe)
      : cores(std::move(first), std::move(start_core)), describe(std::move(the_describe)) {}

  // Runs the body of a public call that is about `directory`.
  template <typename Body>
  auto on_disk_of(const std::filesystem::path& directory, std::string_view call, Body body) {
    using Outcome = decltype(body(cores.first(), std::declval<engine::Layout>()));
    return cores.first()->blocking(call, [&]() -> Outcome {
      const engine::Layout layout = SLUICE_TRY(engine::layout_of(directory));
      return body(SLUICE_TRY(cores.for_directory(layout.directory())), layout);
    });
  }

  engine::Cores cores;
  std::function<EngineInfo()> describe;
};

struct Batch::State {
  engine::BatchData data;
  std::unique_ptr<engine::PreparedBatch> prepared;  // Until `data` changes.
};

}  // namespace sluice
