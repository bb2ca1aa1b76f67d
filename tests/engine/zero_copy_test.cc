// No body is copied on its way out, and nothing is allocated for each record.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>

#include "engine/api/states.h"
#include "tests/engine/fixture.h"
#include "tests/support/counted_new.h"
#include "tests/support/real_runtime.h"

namespace sluice::test {
namespace {

// Memory that the device filled, and from where in the file.
struct Fill {
  std::span<const char> bytes;
  std::uint64_t position = 0;

  bool holds(std::string_view view) const {
    return std::less_equal()(bytes.data(), view.data()) &&
           std::less_equal()(view.data() + view.size(), bytes.data() + bytes.size());
  }
};

// Passes each read on to a real queue, and notes what it filled.
class WatchedQueue final : public io::Queue {
 public:
  WatchedQueue(std::unique_ptr<io::Queue> real, std::vector<Fill>& fills)
      : Queue(64), real_(std::move(real)), fills_(fills) {}

  void poll() override { real_->poll(); }
  void wait(const io::Event* wake, io::Deadline deadline) override { real_->wait(wake, deadline); }
  io::Result<> announce_to(const io::Event* event) override { return real_->announce_to(event); }

 private:
  void start(std::unique_ptr<Attempt> attempt) override {
    io::Request request{.kind = attempt->request.kind,
                        .file = attempt->request.file,
                        .position = attempt->position(),
                        .buffer = attempt->request.buffer,
                        .bytes = attempt->bytes()};
    request.on_done = [this, done = std::move(attempt)](io::Result<std::size_t> moved) mutable {
      fills_.push_back({done->bytes().first(moved.value()), done->position()});
      finish(std::move(done), static_cast<std::int64_t>(*moved));
    };
    real_->submit(std::move(request));
  }

  std::unique_ptr<io::Queue> real_;
  std::vector<Fill>& fills_;
};

// The real runtime, but for the queues that readers get.
class WatchedRuntime final : public RealRuntime {
 public:
  WatchedRuntime(io::Backend backend, std::vector<Fill>& fills)
      : RealRuntime(backend, workers(1)), fills_(fills) {}
  ~WatchedRuntime() override { stop_threads(); }

  std::unique_ptr<io::Queue> make_queue() override {
    return std::make_unique<WatchedQueue>(RealRuntime::make_queue(), fills_);
  }

 private:
  std::vector<Fill>& fills_;
};

constexpr std::size_t kBatchRecords = 5000;

// With interleaved tags, so that runs are grouped and a reader must put them back in order.
void append_events(const Stream& stream, std::size_t batches) {
  const std::array<std::string_view, 3> regions = {"APAC", "EMEA", "AMER"};
  Producer producer = ok(stream.producer({.name = "events"}));
  std::string body(100, '.');
  Batch batch;
  for (std::size_t number = 0; number < batches * kBatchRecords; ++number) {
    std::memcpy(body.data(), &number, sizeof number);
    ok(batch.add(
        {.body = body, .key = std::string_view(body).substr(0, 20), .publishing_id = number},
        {regions[number % regions.size()], "event"}, {{"source", "a sensor far away"}}));
    if (batch.size() == kBatchRecords) ok(producer.append(std::exchange(batch, {})));
  }
}

using ZeroCopy = OnEachBackend;

TEST_P(ZeroCopy, ViewsPointAtTheVeryBytesThatTheDeviceFilled) {
  append_events(ok(start().create(path)), 3);
  const std::string file = read_file(files_in(path, ".log").at(0));

  std::vector<Fill> fills;
  const auto backend = GetParam() == IoBackend::kPosix ? io::Backend::kPosix : io::Backend::kUring;
  const Engine watched = engine::make_engine(std::make_unique<WatchedRuntime>(backend, fills), {},
                                             1024, [] { return EngineInfo(); });
  const Stream stream = ok(watched.open(path, {.read_only = true}));
  // Only bytes that nothing has moved lie as far into a fill as they do into its part of the file.
  const auto lies_where_it_was_read = [&](std::string_view view) {
    return std::ranges::any_of(fills, [&](const Fill& fill) {
      return fill.holds(view) && file.compare(fill.position + (view.data() - fill.bytes.data()),
                                              view.size(), view) == 0;
    });
  };

  for (const auto& [filter, expected] : {std::pair(Filter(), 3 * kBatchRecords),
                                         std::pair(Filter{.any_tag = {"EMEA"}}, kBatchRecords)}) {
    fills.clear();
    Reader reader = ok(stream.reader({.filter = filter}));
    std::size_t in_place = 0;
    for (const Slice& slice : slices_of(reader)) {
      in_place += std::ranges::count_if(slice, [&](const RecordView& record) {
        return lies_where_it_was_read(record.body()) && lies_where_it_was_read(*record.key()) &&
               lies_where_it_was_read(*record.tags().begin()) &&
               lies_where_it_was_read((*record.headers().begin()).name);
      });
    }
    EXPECT_EQ(in_place, expected);
  }
}

TEST_P(ZeroCopy, LiveReadersShareOneCopyOfARecord) {
  const Stream stream = ok(start().create(path));
  Reader one = ok(stream.reader());
  Reader other = ok(stream.reader());
  append(stream, {"shared"});
  const Slice ones = ok(one.next());
  const Slice others = ok(other.next());
  ASSERT_EQ(ones.size(), 1U);
  ASSERT_EQ(others.size(), 1U);
  EXPECT_EQ(static_cast<const void*>(ones.begin()->body().data()), others.begin()->body().data());
}

TEST_P(ZeroCopy, NeitherAppendingNorReadingAllocatesPerRecord) {
  constexpr std::size_t kBatches = 10;
  constexpr std::size_t kRecords = kBatches * kBatchRecords;
  const Stream stream = ok(start({.cpus = workers(2)}).create(path, {.partitions = 2}));

  std::size_t before = allocation_count;
  append_events(stream, kBatches);
  const std::size_t appending = allocation_count - before;
  RecordProperty("allocations_appending", std::to_string(appending));
  EXPECT_GT(appending, 0U);
  EXPECT_LT(appending, kRecords / 20);

  for (const Filter& filter : {Filter(), Filter{.all_tags = {"event"}, .since = Time()}}) {
    before = allocation_count;
    Reader reader = ok(stream.reader({.filter = filter}));
    std::size_t whole = 0;
    for (const Slice& slice : slices_of(reader)) {
      whole += std::ranges::count_if(slice, [](const RecordView& record) {
        return record.key() && record.header("source") && std::ranges::distance(record.tags()) == 2;
      });
    }
    const std::size_t reading = allocation_count - before;
    RecordProperty("allocations_reading", std::to_string(reading));
    EXPECT_EQ(whole, kRecords);
    EXPECT_LT(reading, kRecords / 50);
  }
}

INSTANTIATE_TEST_SUITE_P(, ZeroCopy, OnEachBackend::backends(), OnEachBackend::name);

}  // namespace
}  // namespace sluice::test
