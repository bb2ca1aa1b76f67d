#include "tests/simulation/simulated_file.h"

#include <algorithm>

namespace sluice::test {

void SimulatedContents::write(std::uint64_t position, std::string_view bytes, Dice& dice,
                              std::uint64_t percent) {
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, kSectorBytes - position % kSectorBytes);
    if (percent == 100 || dice.percent(percent)) {
      if (position + part.size() > visible_.size()) visible_.resize(position + part.size());
      visible_.replace(position, part.size(), part);
      const std::uint64_t sector = position - position % kSectorBytes;
      changes_.push_back({next_change_++, sector, visible_.substr(sector, kSectorBytes)});
    }
    position += part.size();
    bytes.remove_prefix(part.size());
  }
}

void SimulatedContents::resize(std::uint64_t size_bytes) {
  visible_.resize(size_bytes);
  changes_.push_back({next_change_++, size_bytes, {}});
}

void SimulatedContents::finish_flush(std::uint64_t begun) {
  for (; !changes_.empty() && changes_.front().number < begun; changes_.pop_front()) {
    make_durable(changes_.front());
  }
}

void SimulatedContents::flush_range(std::uint64_t position, std::size_t size_bytes) {
  const auto covered = [&](const Change& change) {
    return change.sector.empty() ||
           (change.position + kSectorBytes > position && change.position < position + size_bytes);
  };
  std::deque<Change> left;
  for (Change& change : changes_) {
    if (!covered(change)) {
      left.push_back(std::move(change));
      continue;
    }
    make_durable(change);
    if (change.sector.empty()) {
      std::erase_if(left, [&](const Change& cut) { return cut.position >= change.position; });
    }
  }
  changes_ = std::move(left);
}

void SimulatedContents::fail_flush(Dice& dice, bool readers_notice) {
  const std::uint64_t size_bytes = visible_.size();
  keep_some_changes(dice);
  if (readers_notice) visible_ = durable_;
  resize(size_bytes);  // The size is not in the data's cache, and the next flush takes it along.
}

void SimulatedContents::lose_power(Dice& dice) {
  keep_some_changes(dice);
  visible_ = durable_;
}

void SimulatedContents::make_durable(const Change& change) {
  const std::uint64_t end = change.position + change.sector.size();
  if (change.sector.empty() || end > durable_.size()) durable_.resize(end);
  durable_.replace(change.position, change.sector.size(), change.sector);
}

void SimulatedContents::keep_some_changes(Dice& dice) {
  const auto percent = dice.pick<std::uint64_t>({0, 10, 50, 90, 98, 100});
  for (const Change& change : changes_) {
    if (dice.percent(change.sector.empty() ? 50 : percent)) make_durable(change);
  }
  changes_.clear();
}

}  // namespace sluice::test
