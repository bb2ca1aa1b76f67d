// The promises of the public headers about handles, callbacks, waiting and threads.
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

#include "tests/engine/fixture.h"

// A batch that was handed over, or refused, is in a stated condition, which these tests check.
// NOLINTBEGIN(bugprone-use-after-move)
namespace sluice::test {
namespace {

namespace fs = std::filesystem;
using Streams = WithEngine;
using Callbacks = WithEngine;
using Reading = WithEngine;
using Concurrency = OnEachBackend;

bool engines_have_stopped() { return threads_named("sluice-").empty(); }

TEST(Engines, RefuseOptionsThatCannotWork) {
  for (const EngineOptions& options :
       {EngineOptions{.cpus = {-1}}, EngineOptions{.write_budget_bytes = 0},
        EngineOptions{.flush_interval = std::chrono::milliseconds(-1)}}) {
    EXPECT_EQ(code_of(Engine::start(options)), ErrorCode::kInvalidArgument);
  }
}

TEST_F(Streams, CreateMakesParentsAndTakesAnEmptyDirectory) {
  const StreamConfig config{.partitions = 3, .metadata = {{"owner", "billing"}}};
  const std::uint64_t id = ok(engine.create(scratch / "a/b/c/", config)).id();
  const Stream reopened = ok(engine.open(scratch / "a/./b/c"));
  EXPECT_EQ(reopened.id(), id);
  EXPECT_TRUE(reopened.config() == config);
  EXPECT_TRUE(read_all(reopened).empty());
  fs::create_directory(path);
  EXPECT_NE(create().id(), id);
}

TEST_F(Streams, CreateRefusesWhatIsThereAndLeavesItAlone) {
  append(create(), {"kept"});
  fs::create_directory(scratch / "notes");
  write_file(scratch / "notes/config", "mine");
  for (const char* name : {"stream", "notes", "notes/config"}) {
    const Error error = error_of(engine.create(scratch / name));
    EXPECT_EQ(error.code, ErrorCode::kAlreadyExists) << name;
    EXPECT_TRUE(error.message.contains((scratch / name).native())) << error.message;
  }
  for (const char* name : {"missing", "notes", "notes/config"}) {
    EXPECT_EQ(code_of(engine.open(scratch / name)), ErrorCode::kNotFound) << name;
    EXPECT_EQ(code_of(engine.remove(scratch / name)), ErrorCode::kNotFound) << name;
  }
  EXPECT_EQ(files_in(scratch / "notes").size(), 1U);
  EXPECT_EQ(read_file(scratch / "notes/config"), "mine");
  EXPECT_EQ(read_bodies(ok(engine.open(path))), Strings{"kept"});
}

TEST_F(Streams, OpenCreatesOnlyWhatIsMissingAndOnlyIfAsked) {
  const auto open = [&](const std::filesystem::path& directory, std::uint32_t partitions) {
    return engine.open(directory, {.create_if_missing = {{.partitions = partitions}}});
  };
  EXPECT_EQ(code_of(engine.open(path)), ErrorCode::kNotFound);
  EXPECT_EQ(code_of(engine.open(path, {.read_only = true, .create_if_missing = StreamConfig{}})),
            ErrorCode::kInvalidArgument);
  const Stream made = ok(open(path, 3));
  EXPECT_EQ(code_of(open(path, 3)), ErrorCode::kInUse);
  ok(made.close());
  const Stream again = ok(open(path, 5));
  EXPECT_EQ(again.id(), made.id());
  EXPECT_EQ(again.config().partitions, 3U);
  EXPECT_EQ(code_of(open(path.parent_path(), 1)), ErrorCode::kAlreadyExists);
}

TEST_F(Streams, CreateRefusesAConfigOrPathThatMakesNoSense) {
  for (const StreamConfig& config :
       {StreamConfig{.partitions = 0}, StreamConfig{.max_record_bytes = 0},
        StreamConfig{.binding_keys = {"a", "a"}},
        StreamConfig{.partitions = 3, .binding_keys = {"a", "b"}}}) {
    EXPECT_EQ(code_of(engine.create(path, config)), ErrorCode::kInvalidArgument);
  }
  EXPECT_EQ(code_of(engine.create("")), ErrorCode::kInvalidArgument);
  EXPECT_EQ(code_of(engine.create(path.native() + '\0' + "x")), ErrorCode::kInvalidArgument);
  EXPECT_TRUE(fs::is_empty(scratch.path()));
}

TEST_F(Streams, RemoveRefusesAWrittenStreamAndDeletesOnlyTheStreamsFiles) {
  const Stream stream = create({.partitions = 2});
  append(stream, {"a", "b"});
  EXPECT_EQ(code_of(engine.remove(path)), ErrorCode::kInUse);
  ok(stream.close());
  ok(engine.remove(path));
  EXPECT_FALSE(fs::exists(path));

  append(create(), {"c"});
  write_file(path / "partition-0/notes.txt", "mine");
  ok(engine.remove(path));
  EXPECT_EQ(files_in(path), std::vector{path / "partition-0/notes.txt"});
}

TEST_F(Streams, CloseConfirmsWhatWasAcceptedThenRefusesMore) {
  const Stream stream = create({.durability = Durability::kWritten});
  std::atomic<int> confirmed = 0;
  Producer producer = ok(stream.producer());
  Reader reader = ok(stream.reader());
  for (int number = 0; number < 100; ++number) {
    ok(producer.append(batch_of({"x"}),
                       [&](const Result<Receipt>& got) { confirmed += got ? 1 : 0; }));
  }
  ok(stream.close());
  EXPECT_EQ(confirmed, 100);
  EXPECT_TRUE(stream.close());
  EXPECT_EQ(code_of(producer.append(batch_of({"late"}))), ErrorCode::kClosed);
  EXPECT_EQ(code_of(stream.producer()), ErrorCode::kClosed);
  EXPECT_EQ(code_of(stream.alter({})), ErrorCode::kClosed);
  EXPECT_EQ(replay(reader).records.size(), 100U);
  EXPECT_EQ(code_of(reader.next(kPatience)), ErrorCode::kClosed);
  EXPECT_EQ(append(ok(engine.open(path)), {"next"}).partitions.at(0).first_offset, 100U);
}

TEST_F(Streams, AlterLastsButCannotChangeThePartitions) {
  const StreamConfig wanted{.partitions = 2,
                            .durability = Durability::kWritten,
                            .segment_bytes = 4096,
                            .max_record_bytes = 3000,
                            .metadata = {{"owner", "billing"}}};
  {
    const Stream stream = create({.partitions = 2});
    ok(stream.alter(wanted));
    EXPECT_EQ(code_of(stream.alter({.partitions = 3})), ErrorCode::kInvalidArgument);
    EXPECT_EQ(code_of(stream.alter({.binding_keys = {"a", "b"}})), ErrorCode::kInvalidArgument);
    EXPECT_TRUE(stream.config() == wanted);
    EXPECT_EQ(code_of(ok(stream.producer()).append(batch_of({std::string(3001, 'x')}))),
              ErrorCode::kLimitExceeded);
  }
  const Stream stream = ok(engine.open(path));
  EXPECT_TRUE(stream.config() == wanted);
  for (int round = 0; round < 6; ++round) append(stream, {std::string(3000, 'x')});
  EXPECT_EQ(ok(stream.info()).partitions[0].segments, 3U);
}

TEST_F(Streams, ASecondEngineMayFollowButNotWriteUntilTheFirstLetsGo) {
  const Engine second = ok(Engine::start({.cpus = workers(1), .io_backend = IoBackend::kPosix}));
  std::optional producer = ok(create().producer());
  EXPECT_EQ(code_of(second.open(path)), ErrorCode::kInUse);
  EXPECT_EQ(code_of(engine.open(path)), ErrorCode::kInUse);

  const Stream follower = ok(second.open(path, {.read_only = true}));
  EXPECT_EQ(code_of(follower.producer()), ErrorCode::kReadOnly);
  EXPECT_EQ(code_of(follower.alter({})), ErrorCode::kReadOnly);
  Reader reader = ok(follower.reader());
  ok(producer->append(batch_of({"first"})));
  EXPECT_EQ(ok(reader.next(kPatience)).size(), 1U);

  producer.reset();
  append(ok(second.open(path)), {"second"});
  EXPECT_EQ(ok(reader.next(kPatience)).size(), 1U);
  EXPECT_EQ(read_bodies(follower), (Strings{"first", "second"}));
}

struct Handles {
  explicit Handles(const fs::path& path)
      : engine(ok(Engine::start({.cpus = workers(1)}))),
        stream(ok(engine->create(path))),
        producer(ok(stream->producer())),
        reader(ok(stream->reader())) {}

  void drop(int number) {
    if (number == 0) engine.reset();
    if (number == 1) stream.reset();
    if (number == 2) producer.reset();
    if (number == 3) reader.reset();
  }

  std::optional<Engine> engine;
  std::optional<Stream> stream;
  std::optional<Producer> producer;
  std::optional<Reader> reader;
};

TEST(Lifetimes, HandlesGoInAnyOrderAndThoseLeftStillWork) {
  const Scratch scratch;
  std::array order = {0, 1, 2, 3};
  do {
    std::size_t sent = 0;
    std::atomic<std::size_t> confirmed = 0;
    std::size_t read = 0;
    Handles handles(scratch / "stream");
    for (const int number : order) {
      if (handles.producer) {
        ++sent;
        ok(handles.producer->append(batch_of({"x"}),
                                    [&](const Result<Receipt>& got) { confirmed += got ? 1 : 0; }));
      }
      handles.drop(number);
      if (handles.producer) ok(handles.producer->wait());
      ASSERT_EQ(confirmed, sent);
      if (handles.reader) read += replay(*handles.reader).records.size();
      ASSERT_TRUE(!handles.reader || read == sent);
    }
    ASSERT_TRUE(eventually(engines_have_stopped));
    fs::remove_all(scratch / "stream");
  } while (std::ranges::next_permutation(order).found);
}

TEST(Lifetimes, ACallbackMayDestroyEveryHandle) {
  const Scratch scratch;
  io::Latch all_sent;
  std::atomic<int> confirmed = 0;
  auto handles = std::make_unique<Handles>(scratch / "stream");
  Producer& producer = *handles->producer;
  ok(producer.append(batch_of({"first"}), [&](const Result<Receipt>& got) {
    await(all_sent);
    handles.reset();
    confirmed += got ? 1 : 0;
  }));
  ok(producer.append(batch_of({"second"}),
                     [&](const Result<Receipt>& got) { confirmed += got ? 1 : 0; }));
  all_sent.open();

  ASSERT_TRUE(eventually([&] { return confirmed == 2 && engines_have_stopped(); }));
  EXPECT_EQ(read_bodies(ok(ok(Engine::start()).open(scratch / "stream"))),
            (Strings{"first", "second"}));
}

TEST(Lifetimes, SlicesOutliveTheEngineAndTheFiles) {
  const std::string body(300'000, 'x');
  std::vector<Slice> slices;
  {
    const Scratch scratch;
    Handles handles(scratch / "stream");
    append(*handles.stream, {body});
    slices.push_back(ok(handles.reader->next()));
    const Stream from_disk = ok(handles.engine->open(scratch / "stream", {.read_only = true}));
    slices.push_back(ok(ok(from_disk.reader()).next(kPatience)));
    // These would take over any buffer that was let go too soon.
    for (int round = 0; round < 4; ++round) append(*handles.stream, {std::string(300'000, 'y')});
    read_all(from_disk);
  }
  for (const Slice& slice : slices) {
    ASSERT_EQ(slice.size(), 1U);
    EXPECT_TRUE(slice.begin()->body() == body);
  }
}

// An engine whose write budget is spent until `held` is released.
class BackPressure : public testing::Test {
 protected:
  BackPressure() { ok(producer.try_append(batch_of({"spends the budget"}), {})); }

  Scratch scratch;
  Stream stream = ok(
      ok(Engine::start({.cpus = workers(1), .write_budget_bytes = 1})).create(scratch / "stream"));
  Producer producer = ok(stream.producer());
  HeldWorker held{stream};
  Batch batch = batch_of({"waits"});
};

TEST_F(BackPressure, ATimeoutStoresNothingAndLeavesTheBatch) {
  EXPECT_EQ(code_of(producer.append(std::move(batch), std::chrono::milliseconds(1))),
            ErrorCode::kTimedOut);
  EXPECT_EQ(code_of(producer.append(
                std::move(batch), [](const Result<Receipt>&) { ADD_FAILURE() << "called back"; },
                std::chrono::nanoseconds(0))),
            ErrorCode::kTimedOut);
  EXPECT_EQ(batch.size(), 1U);

  const std::jthread releaser([&] { held.release(); });
  ok(producer.append(std::move(batch), std::chrono::nanoseconds::max()));
  EXPECT_TRUE(batch.empty());
  ok(batch.add({.body = "refilled"}));
  ok(producer.append(std::move(batch)));
  EXPECT_EQ(read_bodies(stream), (Strings{"hold", "spends the budget", "waits", "refilled"}));
}

TEST_F(BackPressure, TryAppendRefusesAtOnceAndSaysOnceWhenThereIsRoom) {
  const auto calls = std::make_shared<std::atomic<int>>(0);
  EXPECT_EQ(code_of(producer.try_append(
                std::move(batch), [](const Result<Receipt>&) { ADD_FAILURE() << "called back"; },
                [calls] { ++*calls; })),
            ErrorCode::kWouldBlock);
  EXPECT_EQ(*calls, 0);

  held.release();
  ASSERT_TRUE(eventually([&] { return *calls > 0; }));
  ok(producer.try_append(std::move(batch), {}, [calls] { ++*calls; }));
  ok(producer.wait());
  EXPECT_EQ(*calls, 1);
  EXPECT_EQ(read_bodies(stream), (Strings{"hold", "spends the budget", "waits"}));
}

TEST_F(BackPressure, ReadersAreNotHeldUpAndSeeOnlyWhatIsConfirmed) {
  EXPECT_EQ(read_bodies(stream), Strings{"hold"});
}

TEST_F(Callbacks, ComeOnceEachInTheOrderOfTheAppends) {
  const Stream stream = create({.segment_bytes = 2 << 20});
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint64_t> expected;
  Producer producer = ok(stream.producer());
  for (std::uint64_t number = 0; number < 500; ++number) {
    expected.push_back(number);
    // The large ones put several writes in flight.
    ok(producer.append(batch_of({std::string(number % 50 == 0 ? 900'000 : 10, 'x')}),
                       [&, number](const Result<Receipt>& got) {
                         if (got->partitions[0].first_offset == number) offsets.push_back(number);
                       }));
  }
  ok(producer.wait());
  EXPECT_EQ(offsets, expected);
}

TEST_F(Callbacks, ComeInOrderWhenBatchesShareOnlySomePartitions) {
  const Stream stream = create({.partitions = 2});
  std::atomic<int> calls = 0;
  std::array<int, 2> ranks{};
  Producer producer = ok(stream.producer());
  HeldWorker held(stream, 1);
  Batch batch;
  ok(batch.add({.partition = 0}));
  ok(batch.add({.partition = 1}));
  ok(producer.append(std::move(batch), [&](const Result<Receipt>&) { ranks[0] = ++calls; }));
  ok(batch.add({.partition = 0}));
  ok(producer.append(std::move(batch), [&](const Result<Receipt>&) { ranks[1] = ++calls; }));
  // Once this is confirmed, partition 0 is done with both.
  ok(batch.add({.partition = 0}));
  ok(ok(stream.producer()).append(std::move(batch)));
  held.release();
  ok(producer.wait());
  EXPECT_EQ(ranks, (std::array{1, 2}));
}

TEST_F(Callbacks, AnEmptyBatchIsConfirmedAndUsesNoOffset) {
  const Stream stream = create();
  EXPECT_TRUE(append(stream, {}).partitions.empty());
  EXPECT_EQ(append(stream, {""}).partitions.at(0).first_offset, 0U);
}

TEST_F(Callbacks, CannotWaitButCanTryToAppend) {
  const Stream stream = create();
  Reader reader = ok(stream.reader());
  std::vector<std::optional<ErrorCode>> codes;
  Producer producer = ok(stream.producer());
  ok(producer.append(batch_of({"outer"}), [&](const Result<Receipt>&) {
    Batch batch = batch_of({"inner"});
    codes = {code_of(producer.append(std::move(batch))),
             code_of(producer.append(std::move(batch), ConfirmCallback())),
             code_of(producer.wait()),
             code_of(producer.marks()),
             code_of(reader.next()),
             code_of(reader.next(kPatience)),
             code_of(reader.try_next()),
             code_of(stream.reader()),
             code_of(stream.info()),
             code_of(stream.verify()),
             code_of(stream.alter({})),
             code_of(stream.close()),
             code_of(engine.create(scratch / "other")),
             code_of(engine.open(path)),
             code_of(engine.remove(path))};
    EXPECT_TRUE(producer.try_append(std::move(batch), {}));
  }));
  ok(producer.wait());
  EXPECT_EQ(codes, decltype(codes)(15, ErrorCode::kInCallback));
  EXPECT_EQ(read_bodies(stream), (Strings{"outer", "inner"}));
}

TEST_F(Reading, RefusesAPartitionOrPositionThatIsNotTheStreams) {
  const Stream stream = create({.partitions = 2});
  for (const ReaderOptions& options :
       {ReaderOptions{.partitions = {2}}, ReaderOptions{.resume = {{.stream_id = stream.id() + 1}}},
        ReaderOptions{.resume = {{.stream_id = stream.id(), .partition = 2}}}}) {
    EXPECT_EQ(code_of(stream.reader(options)), ErrorCode::kInvalidArgument);
  }
}

TEST_F(Reading, GoesOnWhenATrimmedLastSegmentIsDeletedUnderIt) {
  const Stream stream = create({.segment_bytes = 4096, .regroup = false});
  Producer producer = ok(stream.producer());
  ok(producer.append(batch_of({"a", "b", "c"})));
  ok(stream.trim(0, 3));
  // Another epoch has the reader look into the segment before anything else.
  Reader reader =
      ok(ok(engine.open(path, {.read_only = true}))
             .reader({.resume = {{.stream_id = stream.id(), .epoch = 7, .offset = 2}}}));
  ok(producer.append(batch_of({std::string(5000, 'd')})));
  ASSERT_TRUE(eventually([&] { return files_in(path, ".log").size() == 1; }));
  EXPECT_EQ(ok(reader.next()).kind(), Slice::Kind::kExpired);
  EXPECT_EQ(ok(reader.next()).records().front().offset(), 3U);
}

TEST_F(Reading, ResumingDuringASeekByTimeReturnsNothingBeforeItsStart) {
  const Stream stream = create({.segment_bytes = 4096});
  Producer producer = ok(stream.producer());
  for (const std::int64_t time_ns : {1, 2, 3, 100}) {
    Batch batch;
    ok(batch.add({.body = std::string(4000, 'x'), .time = at_ns(time_ns)}));
    ok(producer.append(std::move(batch)));
  }
  ReaderOptions options{.from = From::time(at_ns(100))};
  const Slice first = ok(ok(stream.reader(options)).next());
  options.resume = {first.position()};
  EXPECT_EQ(first.size() + read_all(stream, options).size(), 1U);
}

TEST_F(Reading, AWaitEndsWithARecordOrWithClose) {
  const Stream stream = create();
  Reader reader = ok(stream.reader({.from = From::offset(1)}));
  EXPECT_TRUE(ok(reader.next(std::chrono::milliseconds(1))).caught_up());
  const std::jthread writer([&] {
    append(stream, {"before the start"});
    append(stream, {"awaited"});
    ok(stream.close());
  });
  const Slice slice = ok(reader.next(std::chrono::nanoseconds::max()));
  ASSERT_EQ(slice.size(), 1U);
  EXPECT_EQ(slice.begin()->body(), "awaited");
  EXPECT_EQ(code_of(reader.next(std::chrono::nanoseconds::max())), ErrorCode::kClosed);
}

// Serves readers as a host's event loop would.
class EventLoop {
 public:
  EventLoop(const Stream& stream, std::uint32_t trigger) {
    for (std::uint32_t number = 0; number < kReaders; ++number) {
      readers_.push_back(ok(stream.reader()));
      epoll_event event{.events = EPOLLIN | trigger, .data = {.u32 = number}};
      EXPECT_EQ(
          ::epoll_ctl(epoll_.number(), EPOLL_CTL_ADD, ok(readers_.back().descriptor()), &event), 0);
    }
  }

  // False if no reader was ready in time.
  bool serve_one(int timeout_ms) {
    epoll_event event{};
    const int ready = ::epoll_wait(epoll_.number(), &event, 1, timeout_ms);
    if (ready <= 0) return ready < 0 && errno == EINTR;
    while (true) {
      const Slice slice = ok(readers_[event.data.u32].try_next());
      if (slice.caught_up() || slice.kind() == Slice::Kind::kPending) return true;
      records_ += slice.size();
    }
  }

  std::size_t records_per_reader() const { return records_ / kReaders; }

 private:
  static constexpr std::uint32_t kReaders = 3;
  io::Descriptor epoll_{::epoll_create1(EPOLL_CLOEXEC)};
  std::vector<Reader> readers_;
  std::size_t records_ = 0;
};

TEST_P(Concurrency, AnEpollLoopMissesNoRecordAndThenGoesQuiet) {
  for (const std::uint32_t trigger : {0U, std::uint32_t{EPOLLET}}) {
    // With no cache, live records come from the device too.
    const Stream stream = ok(start({.cpus = workers(2), .cache_bytes = 0})
                                 .create(scratch / std::to_string(trigger), {.partitions = 2}));
    append(stream, Strings(200, std::string(10'000, 'x')));
    EventLoop loop(stream, trigger);
    {
      const std::jthread writer([&] {
        for (int number = 0; number < 50; ++number) append(stream, {"live"});
      });
      while (loop.records_per_reader() < 250) ASSERT_TRUE(loop.serve_one(kPatienceMs));
    }
    EXPECT_TRUE(eventually([&] { return !loop.serve_one(0); }));
    EXPECT_EQ(loop.records_per_reader(), 250U);
  }
}

constexpr std::size_t kWriters = 4;
constexpr std::size_t kRecordsPerWriter = 1500;
constexpr std::size_t kBatchRecords = 25;

// Each record has its writer's number as key and tag, and counts up in its body.
void write_counting(Producer& producer, std::size_t writer) {
  const std::string name = std::to_string(writer);
  Batch batch;
  for (std::size_t number = 0; number < kRecordsPerWriter; ++number) {
    ok(batch.add({.body = std::to_string(number) + std::string(200, ' '), .key = name}, {name}));
    if (batch.size() < kBatchRecords) continue;
    if (writer % 2 == 0) {
      ok(producer.append(std::move(batch)));
    } else {
      ok(producer.append(std::move(batch), ConfirmCallback()));
    }
  }
}

void expect_counting(const Stream& stream, const Filter& filter, std::size_t writers) {
  Reader reader = ok(stream.reader({.filter = filter}));
  std::array<std::size_t, kWriters> next{};
  for (std::size_t left = writers * kRecordsPerWriter; left > 0;) {
    const Slice slice = ok(reader.next(kPatience));
    ASSERT_FALSE(slice.caught_up());
    for (const RecordView& record : slice) {
      ASSERT_EQ(std::stoul(std::string(record.body())), next.at(record.key()->at(0) - '0')++);
    }
    left -= slice.size();
  }
}

TEST_P(Concurrency, ManyThreadsAppendAndReadAtOnceAndEachKeyStaysInOrder) {
  const Engine engine = start({.write_budget_bytes = 30'000, .cache_bytes = 100'000});
  const Stream stream = ok(engine.create(path, {.partitions = 3, .segment_bytes = 100'000}));
  const Stream follower = ok(engine.open(path, {.read_only = true}));
  Producer shared = ok(stream.producer());
  {
    std::vector<std::jthread> threads;
    threads.emplace_back([&] { expect_counting(stream, {}, kWriters); });
    threads.emplace_back([&] { expect_counting(follower, {}, kWriters); });
    for (std::size_t writer = 0; writer < kWriters; ++writer) {
      threads.emplace_back([&, writer] { write_counting(shared, writer); });
      threads.emplace_back([&, writer] {
        expect_counting(writer == 0 ? follower : stream, {.any_tag = {std::to_string(writer)}}, 1);
      });
    }
    for (int round = 0; round < 5; ++round) {
      EXPECT_EQ(ok(stream.info()).partitions.size(), 3U);
      EXPECT_TRUE(ok(stream.verify()).damage.empty());
    }
  }
  EXPECT_EQ(ok(stream.verify()).records, kWriters * kRecordsPerWriter);
}

TEST_P(Concurrency, CloseAmidAppendsKeepsExactlyWhatWasConfirmed) {
  const Engine engine = start({.write_budget_bytes = 2000});
  const Stream stream = ok(engine.create(path, {.partitions = 2}));
  std::atomic<std::size_t> confirmed = 0;
  std::vector<std::jthread> threads;
  threads.reserve(kWriters);
  for (std::size_t writer = 0; writer < kWriters; ++writer) {
    threads.emplace_back([&confirmed, producer = ok(stream.producer())]() mutable {
      Result<Receipt> got;
      while ((got = producer.append(batch_of({"one", "for each"})))) confirmed += got->stored();
      EXPECT_EQ(got.error().code, ErrorCode::kClosed);
    });
  }
  EXPECT_TRUE(eventually([&] { return confirmed > 20; }));
  EXPECT_TRUE(stream.close());
  threads.clear();
  EXPECT_EQ(read_all(ok(engine.open(path))).size(), confirmed);
}

INSTANTIATE_TEST_SUITE_P(, Concurrency, OnEachBackend::backends(), OnEachBackend::name);

}  // namespace
}  // namespace sluice::test
// NOLINTEND(bugprone-use-after-move)
