// What the tests of consumers and copies share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <fstream>

#include "tests/support/records.h"
#include "tests/support/scratch.h"

namespace sluice::test {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Texts = std::vector<std::string>;

inline constexpr std::size_t kFirstSlotPosition = 1024;
inline constexpr std::size_t kSlotCopyBytes = 128;

inline Texts numbers(int first, int end) {
  Texts texts;
  for (int number = first; number < end; ++number) texts.push_back(std::to_string(number));
  return texts;
}

// Each body is a number. Its key is that modulo 10, and it is tagged "odd" or "even".
inline void append_numbers(const Stream& stream, int first, int end,
                           std::optional<std::uint32_t> partition = {}) {
  Batch batch;
  for (int number = first; number < end; ++number) {
    ok(batch.add({.body = std::to_string(number),
                  .key = std::to_string(number % 10),
                  .partition = partition},
                 {number % 2 == 0 ? "even" : "odd"}));
  }
  ok(ok(stream.producer()).append(std::move(batch)));
}

inline Texts drain(Consumer& consumer) {
  Texts bodies;
  for (Slice slice = ok(consumer.next()); !slice.caught_up(); slice = ok(consumer.next())) {
    for (const RecordView& record : slice) bodies.emplace_back(record.body());
  }
  return bodies;
}

inline Texts consume(const Stream& stream, const ConsumerOptions& options) {
  Consumer consumer = ok(Consumer::join(stream, options));
  return drain(consumer);
}

inline std::uint64_t offset_of(const Stream& stream, std::string_view name,
                               std::uint32_t partition = 0) {
  return ok(stored_position(stream, name, partition)).value().offset;
}

// In place: emptying the file first would make the file system flush it.
inline void overwrite(const fs::path& file, std::string_view bytes) {
  std::fstream(file, std::ios::in | std::ios::out | std::ios::binary) << bytes;
}

// Gives up after a minute, so that a hang is reported.
template <typename Done>
void repeat_until(Done done) {
  const auto deadline = std::chrono::steady_clock::now() + 1min;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("it never happened");
  }
}

class Streams : public testing::Test {
 protected:
  Stream create(std::string_view name, const StreamConfig& config = {}) const {
    return ok(engine.create(scratch / name, config));
  }
  Stream observe(std::string_view name) const {
    return ok(engine.open(scratch / name, {.read_only = true}));
  }
  fs::path only_file(std::string_view suffix) const {
    return files_in(scratch.path(), suffix).at(0);
  }
  void flip_bit(std::string_view suffix, std::size_t position) const {
    std::string bytes = read_file(only_file(suffix));
    bytes.at(position) ^= 1;
    overwrite(only_file(suffix), bytes);
  }

  Scratch scratch;
  Engine engine = ok(Engine::start());
};

// Leaves "s" as a power cut would: without its records from 3 on, but with the consumers' files.
// `in_between` sees it with the records up to 6.
template <typename InBetween>
Stream take_back_records(const Engine& engine, const Scratch& scratch, InBetween in_between) {
  {
    const Stream stream = ok(engine.create(scratch / "live"));
    append_numbers(stream, 0, 3);
    copy_as_if_killed(scratch / "live", scratch / "s");
    append_numbers(stream, 3, 6);
    in_between(stream);
  }
  if (fs::exists(scratch / "live/consumers")) {
    fs::copy(scratch / "live/consumers", scratch / "s/consumers");
  }
  return ok(engine.open(scratch / "s"));
}

}  // namespace sluice::test
