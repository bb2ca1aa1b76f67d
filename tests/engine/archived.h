// A stream with a file:/// archive, for the tests of both tiers.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "tests/support/patience.h"
#include "tests/support/records.h"
#include "tests/support/scratch.h"

namespace sluice::test {

class Archived : public testing::Test {
 protected:
  static constexpr std::uint64_t kTagValues = 100;

  static std::string body_of(std::uint64_t number, char filler = 'x') {
    return std::to_string(number) + std::string(300, filler);
  }
  static Time time_of(std::uint64_t number) { return Time(std::chrono::seconds(number)); }

  // The records with the numbers from `first`, which are their ids too, less 1.
  static void fill(const Stream& stream, std::uint64_t first, std::uint64_t count,
                   char filler = 'x', std::uint64_t batch_size = 50) {
    Producer producer = ok(stream.producer({.name = "filler"}));
    for (std::uint64_t number = first; number < first + count;) {
      Batch batch;
      for (; batch.size() < batch_size && number < first + count; ++number) {
        const std::string key = "key " + std::to_string(number);
        const std::string tag = "t:" + std::to_string(number * 37 % kTagValues);
        ok(batch.add({.body = body_of(number, filler),
                      .key = key,
                      .time = time_of(number),
                      .publishing_id = number + 1},
                     {tag}));
      }
      ok(producer.append(std::move(batch)));
    }
  }

  static std::vector<std::string> bodies(std::uint64_t first, std::uint64_t count,
                                         char filler = 'x') {
    std::vector<std::string> all;
    for (std::uint64_t number = first; number < first + count; ++number) {
      all.push_back(body_of(number, filler));
    }
    return all;
  }

  static PartitionInfo first_partition(const Stream& stream) {
    return ok(stream.info()).partitions[0];
  }

  // Every archived segment leaves the disk at once.
  StreamConfig evicting(std::uint64_t segment_bytes = 64 << 10) const {
    return {.segment_bytes = segment_bytes,
            .archive = url,
            .local_max_age = std::chrono::nanoseconds(1)};
  }
  Stream archived_stream(std::uint64_t count) const {
    Stream stream = ok(engine.create(path, evicting()));
    fill(stream, 0, count);
    ok(stream.archive());
    return stream;
  }
  Stream restored(std::string_view name, std::optional<std::uint64_t> copy = {}) const {
    ok(engine.restore_archive(url, scratch / name, copy));
    return ok(engine.open(scratch / name));
  }
  std::vector<std::filesystem::path> objects() const { return files_in(bucket / "segments"); }

  Scratch scratch;
  std::filesystem::path path = scratch / "stream";
  std::filesystem::path bucket = scratch / "the bucket";
  std::string url = "file://" + bucket.native();
  Engine engine = ok(Engine::start());
};

}  // namespace sluice::test
