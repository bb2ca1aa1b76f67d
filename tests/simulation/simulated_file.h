#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "tests/support/dice.h"

namespace sluice::test {

inline constexpr std::size_t kSectorBytes = 512;

// A file's bytes as readers see them, as they would survive a power cut, and each change between.
class SimulatedContents {
 public:
  const std::string& visible() const { return visible_; }

  // Only so many percent of the sectors are written.
  void write(std::uint64_t position, std::string_view bytes, Dice& dice,
             std::uint64_t percent = 100);
  void resize(std::uint64_t size_bytes);

  // A flush covers the changes that were made before it began.
  std::uint64_t begin_flush() const { return next_change_; }
  void finish_flush(std::uint64_t begun);
  // Flushes these sectors and the size, and nothing else.
  void flush_range(std::uint64_t position, std::size_t size_bytes);
  // Some changes will never be flushed, and readers may or may not go on seeing them.
  void fail_flush(Dice& dice, bool readers_notice);

  void lose_power(Dice& dice);

 private:
  struct Change {
    std::uint64_t number;
    std::uint64_t position;  // Or the new size, if there is no sector.
    std::string sector;
  };

  void make_durable(const Change& change);
  void keep_some_changes(Dice& dice);

  std::string visible_;
  std::string durable_;
  std::deque<Change> changes_;
  std::uint64_t next_change_ = 0;
};

}  // namespace sluice::test
