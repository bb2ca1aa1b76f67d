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
                   .on_done = [&into = outcome](const io::Result<std::size_t>& result) {
                     if (!result) into = std::unexpected(result.error());
                   }});
  }
  queue->drain();
}

}  // namespace

void SharedFlusher::flush(FlushTargets targets, Then then) {
  requests_.push_back({std::move(targets), std::move(then)});
  if (requests_.size() == 1) housekeeper_.post([this] { flush_all(); });
}

void SharedFlusher::flush_all() {
  std::vector<Request> requests = std::exchange(requests_, {});
  FlushOutcomes outcomes;
  const Result<> attempted = without_exceptions([&]() -> Result<> {
    for (const Request& request : requests) {
      for (const FlushTarget& target : request.targets) outcomes[{target.path, target.file}];
    }
    flush_each(runtime_, outcomes);
    return {};
  });
  std::vector<Result<>> results(requests.size(), attempted);
  for (std::size_t number = 0; attempted && number < requests.size(); ++number) {
    for (const FlushTarget& target : std::exchange(requests[number].targets, {})) {
      const io::Result<>& outcome = outcomes[{target.path, target.file}];
      if (!outcome) results[number] = std::unexpected(as_error(outcome.error()));
    }
  }
  outcomes.clear();  // So that the files can be closed.
  for (std::size_t number = 0; number < requests.size(); ++number) {
    requests[number].then(results[number]);
  }
}

}  // namespace sluice::engine
