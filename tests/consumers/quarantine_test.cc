// Records that keep failing.
#include <csignal>
#include <thread>

#include "tests/consumers/fixture.h"

namespace sluice::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using Handled = std::expected<void, std::string>;

class Poison : public Streams {
 protected:
  ConsumerOptions options(std::chrono::milliseconds retry_delay = 0ms) const {
    return {.name = "worker",
            .reading = {.follow = false},
            .quarantine = Quarantine{engine, scratch / "q", 3, retry_delay}};
  }

  static void process_all(Consumer& consumer, const Consumer::Handler& handler) {
    for (Slice slice = ok(consumer.next()); !slice.caught_up(); slice = ok(consumer.next())) {
      ok(consumer.process(slice, handler));
    }
  }

  Slice quarantined() const { return ok(ok(observe("q").reader()).next()); }
};

TEST_F(Poison, IsQuarantinedWithItsOriginAfterItsTries) {
  const Stream stream = create("s", {.partitions = 2});
  append_numbers(stream, 0, 5, 1);
  Consumer consumer = ok(Consumer::join(stream, options()));
  Texts tried;
  process_all(consumer, [&](const RecordView& record) -> Handled {
    tried.emplace_back(record.body());
    if (tried.size() == 1) throw std::runtime_error("only once");
    return record.body() == "2" ? std::unexpected("no good") : Handled();
  });
  EXPECT_THAT(tried, ElementsAre("0", "0", "1", "2", "2", "2", "3", "4"));
  EXPECT_EQ(offset_of(stream, "worker", 1), 5U);

  const Slice slice = quarantined();
  ASSERT_EQ(slice.size(), 1U);
  const RecordView& record = *slice.begin();
  EXPECT_EQ(record.body(), "2");
  EXPECT_EQ(record.key(), "2");
  EXPECT_EQ(*record.tags().begin(), "even");
  EXPECT_EQ(record.header("sluice.partition"), HeaderValue(std::int64_t{1}));
  EXPECT_EQ(record.header("sluice.offset"), HeaderValue(std::int64_t{2}));
  EXPECT_EQ(record.header("sluice.consumer"), HeaderValue(std::string_view("worker")));
  EXPECT_EQ(record.header("sluice.reason"), HeaderValue(std::string_view("no good")));
}

TEST_F(Poison, HoldsUpOnlyItsOwnPartitionAndUntilTheQuarantineHasIt) {
  const Stream stream = create("s", {.partitions = 2});
  const Stream busy = create("q");
  append_numbers(stream, 0, 3, 0);
  ConsumerOptions following = options();
  following.reading.follow = true;
  Consumer consumer = ok(Consumer::join(stream, following));
  Texts handled;
  const auto work = [&] {
    ok(consumer.process(ok(consumer.next(1ms)), [&](const RecordView& record) -> Handled {
      if (record.body() == "1") return std::unexpected("no good");
      handled.emplace_back(record.body());
      return {};
    }));
    return true;
  };
  repeat_until([&] {
    return work() && testing::Value(stream.notices(), Contains(HasSubstr("its quarantine")));
  });
  append_numbers(stream, 10, 12, 1);
  repeat_until([&] { return work() && handled.size() >= 3; });
  EXPECT_THAT(handled, ElementsAre("0", "10", "11"));
  EXPECT_EQ(offset_of(stream, "worker"), 1U);

  ok(busy.close());
  repeat_until([&] { return work() && handled.size() >= 4; });
  EXPECT_EQ(handled.back(), "2");
  EXPECT_THAT(read_bodies(observe("q")), ElementsAre("1"));
}

TEST_F(Poison, IsNotQuarantinedTwiceAfterACrash) {
  const Stream stream = create("s");
  append_numbers(stream, 0, 1);
  const auto refuse = [](const RecordView&) -> Handled { return std::unexpected("no good"); };
  {
    const Stream busy = create("q");
    Consumer consumer = ok(Consumer::join(stream, options()));
    for (int tries = 0; tries < 3; ++tries) ok(consumer.process(ok(consumer.next()), refuse));
  }
  // As a crash would leave it between the record's confirm in the quarantine and the store.
  const std::string tried_out = read_file(only_file(".pos"));
  for (int run = 0; run < 2; ++run) {
    overwrite(only_file(".pos"), tried_out);
    Consumer consumer = ok(Consumer::join(stream, options()));
    process_all(consumer, refuse);
    EXPECT_EQ(offset_of(stream, "worker"), 1U);
    EXPECT_THAT(read_bodies(observe("q")), ElementsAre("0"));
  }
}

TEST_F(Poison, IsKeptWhereItIsNeitherCompactedAwayNorShownToOthers) {
  const Stream stream = create("s");
  create("q", {.compact = true});
  EXPECT_THAT(error_of(Consumer::join(stream, options())).message, HasSubstr("compacted"));
  ok(engine.remove(scratch / "q"));
  fs::permissions(scratch / "s", fs::perms::owner_all);
  ok(Consumer::join(stream, options()));
  EXPECT_EQ(fs::status(scratch / "q").permissions() & fs::perms::all, fs::perms::owner_all);
}

TEST_F(Poison, ARetryReadsNoMoreWithMorePartitions) {
  const auto bytes_read_for_retries = [&](std::uint32_t partitions) {
    const std::string name = std::to_string(partitions);
    const Stream stream = create(name, {.partitions = partitions});
    ConsumerOptions following = options();
    following.reading.follow = true;
    following.quarantine->max_tries = 1000;
    Consumer consumer = ok(Consumer::join(observe(name), following));
    EXPECT_TRUE(ok(consumer.next(1ms)).caught_up());
    append_numbers(stream, 0, 1, 0);
    const auto fail_twenty_times = [&] {
      for (int tries = 0; tries < 20;) {
        ok(consumer.process(ok(consumer.next(1s)), [&](const RecordView&) -> Handled {
          ++tries;
          return std::unexpected("no good");
        }));
      }
      return consumer.stats().bytes_read;
    };
    const std::uint64_t before = fail_twenty_times();
    return fail_twenty_times() - before;
  };
  // A busy reader also looks at a fixed few of its idle partitions for each read.
  EXPECT_LT(bytes_read_for_retries(128), bytes_read_for_retries(2) * 3 / 2);
}

TEST_F(Poison, ThatHasNoRoomForMoreHeadersIsStillQuarantined) {
  const Stream stream = create("s");
  Batch batch;
  ok(batch.add({.body = "full"}, std::span<const std::string_view>(),
               std::vector<Header>(limits::kMaxHeaders, {"h", true})));
  ok(ok(stream.producer()).append(std::move(batch)));
  Consumer consumer = ok(Consumer::join(stream, options()));
  process_all(consumer, [](const RecordView&) -> Handled {
    return std::unexpected(std::string(99'999, 'x'));
  });
  const Slice slice = quarantined();
  ASSERT_EQ(slice.size(), 1U);
  EXPECT_EQ(slice.begin()->header("sluice.stripped"), HeaderValue(true));
}

// With no fixture: a forked child may start threads only if its parent had none.
TEST(PoisonDeathTest, ATryThatKillsTheProcessCounts) {
  const Scratch scratch;
  append_numbers(ok(ok(Engine::start()).create(scratch / "s")), 0, 3);
  const auto work = [&] {
    const Engine engine = ok(Engine::start());
    const Stream stream = ok(engine.open(scratch / "s", {.read_only = true}));
    Consumer consumer =
        ok(Consumer::join(stream, {.name = "a", .quarantine = Quarantine{engine, scratch / "q"}}));
    ok(consumer.process(ok(consumer.next()), [](const RecordView& record) -> Handled {
      if (record.body() == "1") ::raise(SIGKILL);
      return {};
    }));
    return offset_of(stream, "a");
  };
  for (int tries = 0; tries < 3; ++tries) EXPECT_EXIT(work(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(work(), 3U);
  EXPECT_THAT(read_bodies(ok(ok(Engine::start()).open(scratch / "q"))), ElementsAre("1"));
}

}  // namespace
}  // namespace sluice::test
