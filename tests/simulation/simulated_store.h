#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sluice/object_store.h"
#include "tests/simulation/simulated_disk.h"
#include "tests/support/dice.h"

namespace sluice::test {

struct StoreCounts {
  std::uint64_t puts = 0;
  std::uint64_t gets = 0;
  std::uint64_t removals = 0;
  std::uint64_t failures = 0;
  std::uint64_t stalled_calls = 0;
  std::uint64_t late_changes = 0;
  std::uint64_t abandoned_uploads = 0;
};

// An object store in memory that keeps only what ObjectStore promises.
class SimulatedStore final : public ObjectStore {
 public:
  // No call reaches it from a machine whose disk has stopped.
  SimulatedStore(Dice& dice, const SimulatedDisk& disk, StoreCounts& counts)
      : dice_(dice), disk_(disk), counts_(counts) {}

  // For each call. A change that fails may be made all the same, now or much later.
  std::uint64_t failure_percent = 0;
  // Whether an object that is put may come out shorter, and be called stored.
  bool cuts_objects_short = false;

  // So many calls from now on time out.
  void stall(std::uint64_t calls) { stalled_calls_ = calls; }
  // Ends its faults, and makes the changes that are still on their way.
  void settle();

  std::size_t count(std::string_view prefix) const;
  bool has_unfinished() const { return !unfinished_.empty(); }

  Result<> put(std::string_view key, std::uint64_t size_bytes, const Source& source,
               const std::stop_token& stop) override;
  Result<std::size_t> get(std::string_view key, std::uint64_t position, std::span<char> into,
                          const std::stop_token& stop) override;
  Result<std::vector<Object>> list(std::string_view prefix, const std::stop_token& stop) override;
  Result<> remove(std::string_view key, const std::stop_token& stop) override;
  Result<> discard_unfinished(std::string_view prefix, const std::stop_token& stop) override;

 private:
  Result<> answer();
  Result<> change(std::function<void()> effect);

  Dice& dice_;
  const SimulatedDisk& disk_;
  StoreCounts& counts_;
  std::map<std::string, std::string, std::less<>> objects_;
  std::set<std::string> unfinished_;
  std::vector<std::function<void()>> late_;
  std::uint64_t stalled_calls_ = 0;
};

}  // namespace sluice::test
