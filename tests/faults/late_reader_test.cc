// Readers that come to a file after it has changed, and a callback that comes too late.
#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <string>
#include <vector>

#include "tests/support/records.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

class LateReader : public testing::Test {
 protected:
  // One run for each record.
  static void append_one_by_one(const Stream& stream, int count, std::size_t body_bytes) {
    for (int number = 0; number < count; ++number) append(stream, {std::string(body_bytes, 'x')});
  }

  std::size_t deleted_files_held_open() const {
    std::size_t count = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code closed_meanwhile;
      const std::string target = std::filesystem::read_symlink(entry, closed_meanwhile);
      count += target.starts_with(path.native()) && target.ends_with(".log (deleted)") ? 1 : 0;
    }
    return count;
  }

  Scratch scratch;
  std::filesystem::path path = scratch / "stream";
  Engine engine = ok(Engine::start());
};

TEST_F(LateReader, ThatOutlivesItsWriterReadsWhatTheNextOneRewroteAndTrimmed) {
  const Stream first = ok(engine.create(path));
  append_one_by_one(first, 20, 100);
  Reader reader = ok(first.reader());
  ok(first.close());
  const std::vector<OwnedRecord> all = read_all(ok(engine.open(path, {.read_only = true})));
  ASSERT_EQ(all.size(), 20U);

  const Stream second = ok(engine.open(path));
  ok(second.trim(0, 5));
  ok(second.compact());

  const Replayed replayed = replay(reader);
  EXPECT_FALSE(replayed.error.has_value());
  EXPECT_EQ(replayed.expired, (std::vector<Loss>{{0, 0, 5, 5}}));
  EXPECT_EQ(replayed.records, std::vector(all.begin() + 5, all.end()));
}

TEST_F(LateReader, InAnotherProcessLetsGoOfTrimmedSegmentsAtTheNextOne) {
  const Stream writer = ok(engine.create(path, {.segment_bytes = 4096, .regroup = false}));
  append_one_by_one(writer, 30, 3000);
  ok(writer.close());
  Reader reader = ok(ok(engine.open(path, {.read_only = true})).reader({.follow = false}));
  ASSERT_EQ(ok(reader.next()).size(), 1U);

  ok(ok(engine.open(path)).trim(0, 25));
  ASSERT_EQ(deleted_files_held_open(), 1U);

  const Replayed replayed = replay(reader);
  EXPECT_EQ(replayed.expired, (std::vector<Loss>{{0, 1, 25, 24}}));
  EXPECT_EQ(replayed.records.size(), 5U);
  EXPECT_EQ(deleted_files_held_open(), 0U);
}

TEST(LateCallback, AProducerThatHasGoneIsNotToldOfRoom) {
  const Scratch scratch;
  const Engine engine = ok(Engine::start({.cpus = {0}, .write_budget_bytes = 1}));
  const Stream stream = ok(engine.create(scratch / "stream"));
  Producer busy = ok(stream.producer());
  std::promise<void> held;
  std::promise<void> released;
  ok(busy.append(batch_of({"holds the worker"}), [&](const Result<Receipt>&) {
    held.set_value();
    released.get_future().wait();
  }));
  held.get_future().wait();
  ok(busy.try_append(batch_of({"spends the budget"}), {}));

  std::atomic<int> calls = 0;
  Producer staying = ok(stream.producer());
  EXPECT_FALSE(staying.try_append(batch_of({"x"}), {}, [&] { calls += 1; }));
  EXPECT_FALSE(ok(stream.producer()).try_append(batch_of({"x"}), {}, [&] { calls += 10; }));
  released.set_value();
  ok(busy.wait());
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace sluice::test
