// What the tests of retention and rewrites share.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <system_error>

#include "tests/engine/fixture.h"
#include "tests/engine/steered_engine.h"

namespace sluice::test {

inline PartitionInfo first_partition(const Stream& stream) {
  return ok(stream.info()).partitions.at(0);
}

// What the file system has given to the files of a directory, some of which may go meanwhile.
inline std::uint64_t allocated_bytes(const std::filesystem::path& directory) {
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    struct stat status = {};
    if (::stat(entry.path().c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      bytes += static_cast<std::uint64_t>(status.st_blocks) * 512;
    }
  }
  return bytes;
}

// Live traffic: the record at an offset has 200 bytes that tell it, and one of 100 tags.
inline std::string live_body(std::uint64_t offset) {
  std::string body = '#' + std::to_string(offset);
  body.resize(200, '.');
  return body;
}

inline std::string live_tag(std::uint64_t offset) {
  return "v:" + std::to_string(((offset * 0x9E37'79B9'7F4A'7C15) >> 32) % 100);
}

inline Batch live_batch(std::uint64_t first_offset, std::uint64_t count) {
  Batch batch;
  for (std::uint64_t offset = first_offset; offset < first_offset + count; ++offset) {
    ok(batch.add({.body = live_body(offset)}, {live_tag(offset)}));
  }
  return batch;
}

// Each batch is a run of its own.
inline void append_live(const Stream& stream, int batches, std::uint64_t records_per_batch = 50) {
  Producer producer = ok(stream.producer());
  for (std::uint64_t offset = first_partition(stream).next_offset; batches > 0; --batches) {
    ok(producer.append(live_batch(offset, records_per_batch)));
    offset += records_per_batch;
  }
}

class WithSteeredEngine : public testing::Test {
 protected:
  Engine start(Background background = Background::kOff, EngineOptions options = {}) const {
    options.cpus = workers(1);
    return start_steered(clock, background, options);
  }
  Stream create(const StreamConfig& config, Background background = Background::kOff) const {
    return ok(start(background).create(path, config));
  }
  // With an engine of its own, so that nothing is cached.
  Stream open_cold() const { return ok(start().open(path, {.read_only = true})); }

  // The part of the stream's bytes that a cold read of one tag of live traffic takes.
  double share_read_for_one_tag() const {
    const PartitionInfo info = first_partition(open_cold());
    Reader reader = ok(open_cold().reader({.filter = {.any_tag = {live_tag(0)}}}));
    Strings found;
    for (const OwnedRecord& record : replay(reader).records) found.push_back(record.body);
    Strings expected;
    for (std::uint64_t offset = 0; offset < info.next_offset; ++offset) {
      if (live_tag(offset) == live_tag(0)) expected.push_back(live_body(offset));
    }
    EXPECT_EQ(found, expected);
    return static_cast<double>(reader.stats().bytes_read) / static_cast<double>(info.bytes);
  }

  SteeredClock clock;
  Scratch scratch;
  std::filesystem::path path = scratch / "stream";
};

}  // namespace sluice::test
