#include "engine/write/shared_flusher.h"

#include <map>
#include <utility>

#include "engine/base/errors.h"

namespace sluice::engine {
namespace {

// Fewer are not worth setting up a queue.
constexpr std::size_t kMinQueuedFlushes = 3;

using FlushKey = std::pair<std::string, std::shared_ptr<io::File>>;
using FlushOutcomes = std::map<FlushKey, io::Result<>>;

void flush_each(io::Runtime& runtime, FlushOutcomes& outcomes) {
  const auto queue =
      outcomes.size() >= kMinQueuedFlushes ? runtime.make_queue() : io::make_posix_queue();
  for (auto& [key, outcome] : outcomes) {
    const auto& [path, known] = key;
    auto file =
        known ? known : runtime.disk().open(path, io::Access::kDirectory, io::Caching::kCached);
    if (!file) {
      outcome = std::unexpected(file.error());
      continue;
    }
    queue->submit({.kind = io::Request::Kind::kSync,
                   .file = *std::move(file),
                   .on_done = [&into = outcome](io::Result<std::size_t> result) {
                     if (!result) into = std::unexpected(std::move(result.error()));
                   }});
  }
  queue->drain();
}

}  // namespace

void SharedFlusher::flush(FlushTargets targets, Then then) {
  Request request{std::move(targets), std::move(then)};
  io::insist([&] { requests_.push_back(std::move(request)); });
  if (requests_.size() == 1) housekeeper_.post([this] { flush_all(); });
}

void SharedFlusher::flush_all() {
  std::vector<Request> requests = std::exchange(requests_, {});
  const Result<> attempted = without_exceptions([&]() -> Result<> {
    FlushOutcomes outcomes;
    for (const Request& request : requests) {
      for (const FlushTarget& target : request.targets) outcomes[{target.path, target.file}];
    }
    flush_each(runtime_, outcomes);
    for (Request& request : requests) {
      for (const FlushTarget& target : request.targets) {
        const io::Result<>& outcome = outcomes[{target.path, target.file}];
        if (!outcome) request.result = std::unexpected(as_error(outcome.error()));
      }
    }
    return {};
  });
  for (Request& request : requests) request.targets.clear();  // So that the files can be closed.
  for (Request& request : requests)
    request.then(attempted ? std::move(request.result) : Result<>(attempted));
}

}  // namespace sluice::engine
