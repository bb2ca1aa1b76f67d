// The I/O layer on its own.
#include <gtest/gtest.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include "io/checksum.h"
#include "io/envelope.h"
#include "io/linux_disk.h"
#include "io/queue.h"
#include "io/support/bytes.h"
#include "tests/support/scratch.h"

namespace sluice::io {
namespace {

constexpr std::size_t kBlock = kMaxAlignmentBytes;  // Suits any file system.

// Answers each attempt with the next of `results`, and then with the last for ever.
class ScriptedFile final : public File {
 public:
  using Positions = std::vector<std::uint64_t>;

  explicit ScriptedFile(std::vector<std::int64_t> results)
      : File("scripted", 512), results_(std::move(results)) {}

  const Positions& attempts() const { return attempts_; }

  std::int64_t read_some(std::uint64_t at, std::span<char> /*into*/) override { return next(at); }
  std::int64_t write_some(std::uint64_t at, std::string_view /*from*/) override { return next(at); }
  Result<> sync() override { return fail(static_cast<int>(-next(0)), "flush"); }
  Result<std::uint64_t> size_bytes() override { return 0; }
  Result<> truncate(std::uint64_t /*size_bytes*/) override { return {}; }
  Result<> allocate(ByteRange /*range*/) override { return {}; }
  Result<bool> try_lock(ByteRange /*range*/) override { return true; }
  Result<> unlock(ByteRange /*range*/) override { return {}; }
  Result<std::optional<ByteRange>> find_lock(ByteRange /*range*/) override { return {}; }

 private:
  std::int64_t next(std::uint64_t position) {
    attempts_.push_back(position);
    return results_[std::min(attempts_.size(), results_.size()) - 1];
  }

  std::vector<std::int64_t> results_;
  Positions attempts_;
};

TEST(Transfer, AShortOrInterruptedWriteGoesOnFromItsLastWholeBlock) {
  ScriptedFile file({700, -EINTR, 100, 1536});
  EXPECT_TRUE(file.write(0, std::string(2048, 'x')));
  EXPECT_EQ(file.attempts(), (ScriptedFile::Positions{0, 512, 512, 512}));
}

TEST(Transfer, AReadStopsShortOnlyAtTheEndOfTheFile) {
  std::string into(2048, '\0');
  EXPECT_EQ(ScriptedFile({512, -EAGAIN, 1536}).read(0, into).value(), 2048U);
  EXPECT_EQ(ScriptedFile({512, 100}).read(0, into).value(), 612U);
  EXPECT_EQ(ScriptedFile({512, 0}).read(0, into).value(), 512U);
}

TEST(Transfer, FailsWithTheCauseAndNeverRetriesForEver) {
  const std::string bytes(1024, 'x');
  ScriptedFile broken({512, -EIO});
  const Error error = broken.write(0, bytes).error();
  EXPECT_EQ(error.number, EIO);
  EXPECT_EQ(error.action + " " + error.path, "write scripted");
  EXPECT_EQ(broken.attempts().size(), 2U);
  EXPECT_EQ(ScriptedFile({0}).write(0, bytes).error().number, ENOSPC);
  EXPECT_EQ(ScriptedFile({-EAGAIN}).write(0, bytes).error().number, EAGAIN);
}

TEST(Transfer, AQueueGoesOnWithAShortWriteButNeverRepeatsAFailedFlush) {
  const auto queue = make_posix_queue();
  const auto buffer = queue->buffers().acquire(1024).value();
  const auto file = std::make_shared<ScriptedFile>(std::vector<std::int64_t>{512, 512, -EINTR});
  Result<std::size_t> outcome;
  const auto keep = [&](Result<std::size_t> result) { outcome = std::move(result); };
  queue->submit({Request::Kind::kWrite, file, 4096, buffer, buffer->bytes().first(1024), keep});
  queue->drain();
  EXPECT_EQ(outcome.value(), 1024U);
  queue->submit({.kind = Request::Kind::kSync, .file = file, .on_done = keep});
  queue->drain();
  EXPECT_EQ(outcome.error().number, EINTR);
  EXPECT_EQ(file->attempts(), (ScriptedFile::Positions{4096, 4608, 0}));
}

class Queues : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    auto made =
        GetParam() == "posix" ? make_posix_queue() : make_uring_queue(Issuer::kAnyThread, {});
    if (!made) GTEST_SKIP() << "cannot " << made.error().action;
    queue = std::move(*made);
  }

  Result<std::size_t> run(Request::Kind kind, std::uint64_t position,
                          const std::shared_ptr<Buffer>& buffer) {
    Result<std::size_t> outcome = fail(0, "finish");
    queue->submit({kind, file, position, buffer, buffer->bytes(),
                   [&](Result<std::size_t> result) { outcome = std::move(result); }});
    queue->drain();
    return outcome;
  }

  std::shared_ptr<Buffer> filled(std::size_t size_bytes, char byte) {
    auto buffer = queue->buffers().acquire(size_bytes).value();
    std::ranges::fill(buffer->bytes(), byte);
    return buffer;
  }

  test::Scratch scratch;
  std::string path = scratch / "file";
  std::shared_ptr<File> file = LinuxDisk().open(path, Access::kCreate, Caching::kDirect).value();
  Event event = Event::make().value();
  std::unique_ptr<Queue> queue;
};

TEST_P(Queues, ReadWhatWasWrittenAndStopAtTheEndOfTheFile) {
  EXPECT_EQ(run(Request::Kind::kWrite, 0, filled(kBlock, 'a')).value(), kBlock);
  EXPECT_EQ(run(Request::Kind::kWriteDurably, kBlock, filled(kBlock, 'b')).value(), kBlock);
  EXPECT_TRUE(run(Request::Kind::kSync, 0, filled(kBlock, '-')));
  ASSERT_TRUE(file->truncate(kBlock + 10));

  const auto into = filled(4 * kBlock, '-');
  EXPECT_EQ(run(Request::Kind::kRead, 0, into).value(), kBlock + 10);
  EXPECT_EQ(std::string_view(into->data() + kBlock - 2, 12), "aabbbbbbbbbb");
  EXPECT_EQ(run(Request::Kind::kRead, 2 * kBlock, into).value(), 0U);
}

TEST_P(Queues, TakeMoreRequestsThanTheirDepthAndReportOnlyWhenAsked) {
  const std::size_t size_bytes = file->alignment_bytes();
  std::string expected;
  std::size_t done_bytes = 0;
  for (int number = 0; number < 600; ++number) {
    const auto buffer = filled(size_bytes, static_cast<char>(number));
    queue->submit({Request::Kind::kWrite, file, expected.size(), buffer,
                   buffer->bytes().first(size_bytes),
                   [&](const Result<std::size_t>& moved) { done_bytes += moved.value(); }});
    expected.append(size_bytes, static_cast<char>(number));
  }
  file.reset();  // The queue holds it, and the buffers.
  EXPECT_EQ(done_bytes, 0U);
  queue->drain();
  EXPECT_EQ(done_bytes, expected.size());
  EXPECT_TRUE(test::read_file(path) == expected);
}

TEST_P(Queues, ReportAFailureWithItsErrnoAndFile) {
  file = LinuxDisk().open(path, Access::kRead, Caching::kDirect).value();
  const Error error = run(Request::Kind::kWrite, 0, filled(kBlock, 'a')).error();
  EXPECT_EQ(error.number, EBADF);
  EXPECT_EQ(error.path, path);
}

TEST_P(Queues, MoveTheRightBytesThroughBuffersThatAreRegisteredAndDroppedAgain) {
  for (char byte = 'a'; byte < 'j'; ++byte) {
    if (byte % 3 == 0) queue->buffers().shrink_to(0);
    const auto from = filled(4 * kBlock, byte);
    const auto into = filled(4 * kBlock, '-');
    ASSERT_TRUE(run(Request::Kind::kWrite, 0, from));
    ASSERT_TRUE(run(Request::Kind::kRead, 0, into));
    EXPECT_TRUE(std::string_view(into->data(), 4 * kBlock) == std::string(4 * kBlock, byte));
  }
}

TEST_P(Queues, StopWaitingAtTheDeadlineOrWhenWoken) {
  queue->wait(&event, deadline_after(std::chrono::milliseconds(1)));
  for (int round = 0; round < 3; ++round) {
    Latch woken;
    const std::jthread waker([&] {
      woken.open();
      event.set();
    });
    const Deadline deadline = deadline_after(std::chrono::seconds(60));
    while (!woken.is_open()) queue->wait(&event, deadline);
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
  }
}

TEST_P(Queues, AnnounceWhatIsLeftToReport) {
  ASSERT_TRUE(queue->announce_to(&event));
  const auto buffer = filled(kBlock, 'a');
  int done = 0;
  const auto write = [&](auto on_done) {
    queue->submit({Request::Kind::kWriteDurably, file, 0, buffer, buffer->bytes(), on_done});
  };
  write([&](const auto&) { write([&](const auto& moved) { done += moved ? 1 : 0; }); });
  for (queue->poll(); !queue->idle(); queue->poll()) {
    pollfd ready{.fd = event.descriptor(), .events = POLLIN};
    ASSERT_NE(::poll(&ready, 1, 60'000), 0);
    event.clear();
  }
  EXPECT_EQ(done, 1);
}

INSTANTIATE_TEST_SUITE_P(, Queues, testing::Values("io_uring", "posix"),
                         [](const auto& each) { return each.param; });

struct CountingRegistry final : BufferRegistry {
  std::optional<int> register_buffer(std::span<char> bytes) override {
    if (refuses) return std::nullopt;
    registered_bytes += bytes.size();
    return 7;
  }
  void unregister_buffer(int slot, std::size_t size_bytes) override {
    EXPECT_EQ(slot, 7);
    registered_bytes -= size_bytes;
  }

  bool refuses = false;
  std::size_t registered_bytes = 0;
};

TEST(BufferPool, GivesAlignedPaddedBuffersThatOutliveIt) {
  CountingRegistry registry;
  for (const std::size_t size_bytes : {std::size_t{1}, kBlock, 5 * kBlock, 100 * kBlock + 1}) {
    const auto buffer = BufferPool(registry).acquire(size_bytes).value();
    const std::size_t alignment = size_bytes < kBlock ? kMinAlignmentBytes : kBlock;
    EXPECT_GE(buffer->size_bytes(), size_bytes);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer->data()) % alignment, 0U);
    EXPECT_TRUE(all_zero({buffer->data() + buffer->size_bytes(), Buffer::kPaddingBytes}));
  }
}

TEST(BufferPool, ReusesOnlyABufferThatWasDroppedOnWhateverThread) {
  CountingRegistry registry;
  BufferPool pool(registry);
  auto first = pool.acquire(kBlock).value();
  first->data()[0] = 'x';
  const auto second = pool.acquire(kBlock).value();
  EXPECT_EQ(second->data()[0], '\0');
  std::thread([&] { first.reset(); }).join();
  EXPECT_EQ(pool.acquire(kBlock - 1).value()->data()[0], 'x');
}

TEST(BufferPool, RegistersALargeBufferAtItsSecondUseAndUnregistersItBeforeItGoes) {
  constexpr std::size_t kLarge = std::size_t{2} << 20;
  CountingRegistry registry;
  BufferPool pool(registry);
  for (int use = 0; use < 3; ++use) EXPECT_FALSE(pool.acquire(4096).value()->slot());
  EXPECT_FALSE(pool.acquire(kLarge).value()->slot());
  registry.refuses = true;
  EXPECT_FALSE(pool.acquire(kLarge).value()->slot());
  registry.refuses = false;
  EXPECT_EQ(pool.acquire(kLarge).value()->slot(), 7);

  auto held = pool.acquire(kLarge).value();
  pool.shrink_to(0);
  EXPECT_EQ(registry.registered_bytes, kLarge);
  held.reset();
  pool.shrink_to(0);
  EXPECT_EQ(registry.registered_bytes, 0U);
}

constexpr EnvelopeKind kTestKind{"SLUICEtt"};

TEST(Envelope, GivesBackItsPayloadAndNoticesEveryFlipAndCut) {
  const std::string whole = wrap(kTestKind, "payload");
  EXPECT_EQ(unwrap(kTestKind, whole + "and more").value(), "payload");
  EXPECT_EQ(unwrap({"SLUICEzz"}, whole).error(), EnvelopeFault::kDamaged);
  for (std::size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string flipped = whole;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << (bit % 8)));
    EXPECT_EQ(unwrap(kTestKind, flipped).error(), EnvelopeFault::kDamaged) << bit;
    EXPECT_EQ(unwrap(kTestKind, whole.substr(0, bit / 8)).error(), EnvelopeFault::kDamaged) << bit;
  }
}

TEST(Envelope, TellsALaterVersionOrFeatureFromDamage) {
  constexpr std::size_t kVersionAt = 16;
  constexpr std::size_t kFeaturesAt = 20;
  for (const std::size_t field : {kVersionAt, kFeaturesAt}) {
    std::string later = wrap(kTestKind, "payload");
    store(later.data() + field, std::uint32_t{1} << 31);
    seal(later.data(), later.size(), 0);
    EXPECT_EQ(unwrap(kTestKind, later).error(), EnvelopeFault::kTooNew);
  }
}

TEST(Envelope, OfTwoCopiesSurvivesDamageToEitherAndSaysSo) {
  constexpr std::size_t kCopyBytes = 64;
  const std::string whole = wrap_twice(kTestKind, "payload", kCopyBytes);
  EXPECT_TRUE(unwrap_either(kTestKind, whole, kCopyBytes).value().both_intact);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    const Unwrapped found = unwrap_either(kTestKind, flipped, kCopyBytes).value();
    EXPECT_EQ(found.payload, "payload") << at;
    EXPECT_FALSE(found.both_intact) << at;
  }
  EXPECT_EQ(unwrap_either(kTestKind, std::string(whole.size(), '\0'), kCopyBytes).error(),
            EnvelopeFault::kDamaged);
}

}  // namespace
}  // namespace sluice::io
