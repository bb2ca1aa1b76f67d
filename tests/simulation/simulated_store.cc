#include "tests/simulation/simulated_store.h"

#include <algorithm>
#include <utility>

#include "io/support/try.h"

namespace sluice::test {

void SimulatedStore::settle() {
  failure_percent = stalled_calls_ = 0;
  cuts_objects_short = false;
  for (const auto& effect : std::exchange(late_, {})) effect();
}

std::size_t SimulatedStore::count(std::string_view prefix) const {
  return std::ranges::count_if(objects_,
                               [&](const auto& each) { return each.first.starts_with(prefix); });
}

Result<> SimulatedStore::answer() {
  if (!late_.empty() && dice_.percent(5)) {
    const auto effect = late_.begin() + static_cast<long>(dice_.below(late_.size()));
    (*effect)();
    late_.erase(effect);
  }
  if (stalled_calls_ > 0) {
    --stalled_calls_;
    ++counts_.stalled_calls;
  } else if (!disk_.stopped() && !dice_.percent(failure_percent)) {
    return {};
  }
  ++counts_.failures;
  return std::unexpected(Error{ErrorCode::kUnavailable, "the store does not answer"});
}

Result<> SimulatedStore::change(std::function<void()> effect) {
  Result<> answered = answer();
  if (answered || (!disk_.stopped() && dice_.percent(30))) {
    effect();
  } else if (!disk_.stopped() && dice_.percent(50)) {
    ++counts_.late_changes;
    late_.push_back(std::move(effect));
  }
  return answered;
}

Result<> SimulatedStore::put(std::string_view key, std::uint64_t size_bytes, const Source& source,
                             const std::stop_token& /*stop*/) {
  SLUICE_TRY(answer());
  const std::string name(key);
  unfinished_.insert(name);
  ++counts_.abandoned_uploads;
  std::string bytes(size_bytes, '\0');
  for (std::size_t position = 0; position < size_bytes;) {
    const std::size_t piece_bytes = dice_.between(1, size_bytes - position);
    SLUICE_TRY(source(position, std::span(bytes).subspan(position, piece_bytes)));
    position += piece_bytes;
  }
  if (cuts_objects_short && key.starts_with("segments") && dice_.percent(20)) {
    bytes.resize(dice_.below(size_bytes));
  }
  return change([this, name, bytes = std::move(bytes)] {
    counts_.abandoned_uploads -= unfinished_.erase(name);
    objects_[name] = bytes;
    ++counts_.puts;
  });
}

Result<std::size_t> SimulatedStore::get(std::string_view key, std::uint64_t position,
                                        std::span<char> into, const std::stop_token& /*stop*/) {
  SLUICE_TRY(answer());
  ++counts_.gets;
  const auto found = objects_.find(key);
  if (found == objects_.end()) return std::unexpected(Error{ErrorCode::kNotFound, "no such key"});
  const std::string& bytes = found->second;
  return bytes.copy(into.data(), into.size(), std::min<std::uint64_t>(position, bytes.size()));
}

Result<std::vector<ObjectStore::Object>> SimulatedStore::list(std::string_view prefix,
                                                              const std::stop_token& /*stop*/) {
  SLUICE_TRY(answer());
  std::vector<Object> objects;
  for (const auto& [key, bytes] : objects_) {
    if (key.starts_with(prefix)) objects.push_back({key, bytes.size()});
  }
  std::ranges::reverse(objects);
  return objects;
}

Result<> SimulatedStore::remove(std::string_view key, const std::stop_token& /*stop*/) {
  return change([this, name = std::string(key)] { counts_.removals += objects_.erase(name); });
}

Result<> SimulatedStore::discard_unfinished(std::string_view prefix,
                                            const std::stop_token& /*stop*/) {
  SLUICE_TRY(answer());
  std::erase_if(unfinished_, [&](const std::string& key) { return key.starts_with(prefix); });
  return {};
}

}  // namespace sluice::test
