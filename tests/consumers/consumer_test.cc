// Named consumers, groups, quarantine, copies and metrics, through the public API on real files.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <deque>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "tests/support/records.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::UnorderedElementsAreArray;
using Texts = std::vector<std::string>;
using Handled = std::expected<void, std::string>;

constexpr std::size_t kFirstSlotPosition = 1024;
constexpr std::size_t kSlotCopyBytes = 128;

Texts numbers(int first, int end) {
  Texts texts;
  for (int number = first; number < end; ++number) texts.push_back(std::to_string(number));
  return texts;
}

// Each body is a number. Its key is that modulo 10, and it is tagged "odd" or "even".
void append_numbers(const Stream& stream, int first, int end,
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

Texts drain(Consumer& consumer) {
  Texts bodies;
  for (Slice slice = ok(consumer.next()); !slice.caught_up(); slice = ok(consumer.next())) {
    for (const RecordView& record : slice) bodies.emplace_back(record.body());
  }
  return bodies;
}

Texts consume(const Stream& stream, const ConsumerOptions& options) {
  Consumer consumer = ok(Consumer::join(stream, options));
  return drain(consumer);
}

std::uint64_t offset_of(const Stream& stream, std::string_view name, std::uint32_t partition = 0) {
  return ok(stored_position(stream, name, partition)).value().offset;
}

// In place: emptying the file first would make the file system flush it.
void overwrite(const fs::path& file, std::string_view bytes) {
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
  Stream follow(std::string_view name) const {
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

using Positions = Streams;

TEST_F(Positions, AConsumerResumesWhereItLeftAndUsesNoOffset) {
  const Stream stream = create("s");
  append_numbers(stream, 0, 5);
  EXPECT_EQ(consume(stream, {.name = "a"}), numbers(0, 5));
  append_numbers(stream, 5, 8);
  EXPECT_EQ(consume(follow("s"), {.name = "a"}), numbers(5, 8));
  EXPECT_EQ(consume(stream, {.name = "b"}), numbers(0, 8));
  EXPECT_EQ(ok(stream.info()).partitions[0].next_offset, 8U);
}

TEST_F(Positions, AutomaticStoresCoverOnlyWhatWasProcessed) {
  const Stream stream = create("s");
  append_numbers(stream, 0, 10);
  Consumer consumer = ok(Consumer::join(stream, {.name = "a", .auto_store = AutoStore{4, 1h}}));
  const Slice first = ok(consumer.next());
  EXPECT_EQ(first.size(), 4U);
  EXPECT_EQ(offset_of(stream, "a"), 0U);
  EXPECT_EQ(ok(consumer.next()).begin()->body(), "4");
  EXPECT_EQ(offset_of(stream, "a"), 4U);
  ok(consumer.leave());
  EXPECT_EQ(first.records().back().body(), "3");
  EXPECT_EQ(error_of(consumer.next()).code, ErrorCode::kClosed);
  EXPECT_EQ(consume(stream, {.name = "a"}), numbers(4, 10));
}

TEST_F(Positions, TimeAloneBringsAStoreAlsoAcrossRecordsThatDoNotMatch) {
  const Stream stream = create("s");
  append_numbers(stream, 0, 10);
  Consumer consumer = ok(Consumer::join(stream, {.name = "a",
                                                 .reading = {.filter = {.any_tag = {"none"}}},
                                                 .auto_store = AutoStore{1000, 5ms}}));
  repeat_until([&] { return ok(consumer.next(1ms)).empty() && offset_of(stream, "a") == 10; });
  EXPECT_EQ(consumer.stats().records_matched, 0U);
}

TEST_F(Positions, AManualConsumerStoresOnlyWhatItIsToldAndWasGiven) {
  const Stream stream = create("s");
  append_numbers(stream, 0, 5);
  {
    Consumer consumer = ok(Consumer::join(stream, {.name = "a", .auto_store = std::nullopt}));
    const Slice slice = ok(consumer.next());
    ok(consumer.store(slice.position_after(slice.records()[1])));
    EXPECT_EQ(error_of(consumer.store({stream.id(), 0, 0, 6})).code, ErrorCode::kInvalidArgument);
    EXPECT_EQ(error_of(consumer.store({stream.id(), 1, 0, 0})).code, ErrorCode::kInUse);
    EXPECT_EQ(error_of(consumer.store({})).code, ErrorCode::kInvalidArgument);
    EXPECT_THAT(drain(consumer), IsEmpty());
  }
  EXPECT_EQ(consume(stream, {.name = "a"}), numbers(2, 5));
}

TEST_F(Positions, AStartAtTheEndIsFixedByTheFirstJoin) {
  const Stream stream = create("s");
  append_numbers(stream, 0, 3);
  const ConsumerOptions options{.name = "a", .reading = {.from = From::next()}};
  ok(Consumer::join(stream, options));
  append_numbers(stream, 3, 5);
  EXPECT_EQ(consume(stream, options), numbers(3, 5));
}

TEST_F(Positions, AChangedFilterIsRefusedUntilAReset) {
  const Stream stream = create("s");
  append_numbers(stream, 0, 4);
  EXPECT_THAT(consume(stream, {.name = "a", .reading = {.filter = {.any_tag = {"odd"}}}}),
              ElementsAre("1", "3"));
  EXPECT_THAT(error_of(Consumer::join(stream, {.name = "a"})).message,
              AllOf(HasSubstr("tag odd"), HasSubstr("no filter")));
  ok(reset_consumer(stream, "a", From::offset(1)));
  EXPECT_EQ(consume(stream, {.name = "a"}), numbers(1, 4));
}

TEST_F(Positions, ResetAndDeleteWaitForTheMembersToLeave) {
  const Stream stream = create("s");
  append_numbers(stream, 0, 3);
  const Time between = read_all(stream).back().append_time + 1ns;
  append_numbers(stream, 3, 6);
  Consumer consumer = ok(Consumer::join(stream, {.name = "a"}));
  EXPECT_EQ(error_of(reset_consumer(stream, "a", From::first())).code, ErrorCode::kInUse);
  EXPECT_EQ(error_of(store_offset(stream, "a", 0, 1)).code, ErrorCode::kInUse);
  EXPECT_EQ(error_of(delete_consumer(stream, "a")).code, ErrorCode::kInUse);
  ok(consumer.leave());

  for (const auto& [to, offset] : {std::pair{From::last(), 5U},
                                   {From::next(), 6U},
                                   {From::append_time(between), 3U},
                                   {From::time(Time::max()), 6U},
                                   {From::first(), 0U}}) {
    ok(reset_consumer(stream, "a", to));
    EXPECT_EQ(offset_of(stream, "a"), offset);
    EXPECT_EQ(ok(find_position(stream, 0, to)), ok(stored_position(stream, "a", 0)));
  }
  EXPECT_EQ(error_of(find_position(stream, 1, From::first())).code, ErrorCode::kInvalidArgument);
  ok(delete_consumer(stream, "a"));
  EXPECT_THAT(ok(consumers(stream)), IsEmpty());
  EXPECT_EQ(error_of(delete_consumer(stream, "a")).code, ErrorCode::kNotFound);
}

TEST_F(Positions, AHostStoresByAnyNameWithoutJoining) {
  append_numbers(create("s", {.partitions = 2}), 0, 4, 1);
  const Stream stream = follow("s");
  const Texts names{std::string("\0/", 2), "../../out", std::string(255, 'n')};
  for (const std::string& name : names) {
    EXPECT_EQ(ok(stored_position(stream, name, 1)), std::nullopt);
    ok(store_offset(stream, name, 1, 0));
    EXPECT_EQ(offset_of(stream, name, 1), 0U);
    ok(store_position(stream, name, {stream.id(), 1, 0, 3}));
    EXPECT_EQ(ok(stored_position(stream, name, 0)), std::nullopt);
    EXPECT_THAT(consume(stream, {.name = name}), ElementsAre("3"));
  }
  EXPECT_THAT(files_in(scratch / "s/consumers", ".pos"), SizeIs(3));
  EXPECT_EQ(ok(consumers(stream)).front().name, names.front());
}

TEST_F(Positions, BadArgumentsAreRefusedAndLeaveNoConsumer) {
  const Stream stream = create("s");
  const auto refusal = [&](const ConsumerOptions& options) {
    return error_of(Consumer::join(stream, options)).message;
  };
  EXPECT_THAT(refusal({}), HasSubstr("cannot be empty"));
  EXPECT_THAT(refusal({.name = std::string(256, 'n')}), HasSubstr("limit of 255"));
  EXPECT_THAT(refusal({.name = "a", .reading = {.partitions = {1}}}), HasSubstr("no partition 1"));
  EXPECT_THAT(refusal({.name = "a", .reading = {.resume = {Position{}}}}), HasSubstr("resume"));
  EXPECT_THAT(refusal({.name = "a", .auto_store = AutoStore{0}}), HasSubstr("every_records"));
  EXPECT_THAT(refusal({.name = "a", .quarantine = Quarantine{engine, scratch / "s"}}),
              HasSubstr("is the stream that is consumed"));
  create("lax", {.durability = Durability::kWritten});
  EXPECT_THAT(refusal({.name = "a", .quarantine = Quarantine{engine, scratch / "lax"}}),
              HasSubstr("durability"));
  EXPECT_EQ(error_of(store_offset(stream, "a", 1, 0)).code, ErrorCode::kInvalidArgument);
  EXPECT_EQ(error_of(store_position(stream, "a", {})).code, ErrorCode::kInvalidArgument);
  EXPECT_THAT(ok(consumers(stream)), IsEmpty());
}

TEST_F(Positions, NoFlippedByteChangesAPositionOrGoesUnreported) {
  ok(store_offset(create("s"), "a", 0, 7));
  const fs::path file = only_file(".pos");
  const std::string intact = read_file(file);
  for (std::size_t position = 0; position < intact.size(); ++position) {
    std::string bytes = intact;
    bytes[position] ^= 0x10;
    overwrite(file, bytes);
    const Stream stream = follow("s");
    ASSERT_EQ(offset_of(stream, "a"), 7U) << position;
    ASSERT_THAT(stream.notices(), Contains(HasSubstr("damaged"))) << position;
  }
}

TEST_F(Positions, ATornStoreLeavesTheOldPositionOrTheNew) {
  const Stream stream = create("s");
  ok(store_offset(stream, "a", 0, 7));
  const fs::path file = only_file(".pos");
  const std::string before = read_file(file);
  ok(store_offset(stream, "a", 0, 300));
  const std::string after = read_file(file);
  for (std::size_t tear = kFirstSlotPosition; tear < after.size(); ++tear) {
    for (const std::string& torn : {after.substr(0, tear) + before.substr(tear),
                                    before.substr(0, tear) + after.substr(tear)}) {
      overwrite(file, torn);
      ASSERT_THAT(offset_of(stream, "a"), testing::AnyOf(7U, 300U)) << tear;
    }
  }
}

TEST_F(Positions, ALostPositionIsAnErrorUntilItIsReset) {
  const Stream stream = create("s");
  append_numbers(stream, 0, 3);
  ok(store_offset(stream, "a", 0, 2));
  fs::resize_file(only_file(".pos"), kFirstSlotPosition);
  EXPECT_EQ(error_of(Consumer::join(stream, {.name = "a"})).code, ErrorCode::kDamaged);
  EXPECT_TRUE(ok(consumers(stream)).at(0).damaged);
  ok(reset_consumer(stream, "a", From::first()));
  EXPECT_EQ(consume(stream, {.name = "a"}), numbers(0, 3));

  fs::resize_file(only_file(".pos"), 0);
  EXPECT_EQ(error_of(Consumer::join(stream, {.name = "a"})).code, ErrorCode::kDamaged);
  EXPECT_THAT(ok(consumers(stream)), IsEmpty());
  EXPECT_THAT(stream.notices(), Contains(HasSubstr("positions are lost")));
  ok(delete_consumer(stream, "a"));
}

// Leaves "s" as a power cut would: without its records from 3 on, but with the consumers' files.
// `in_between` sees it with the records up to 6.
template <typename InBetween>
Stream take_back_records(const Engine& engine, const Scratch& scratch, InBetween in_between) {
  {
    const Stream stream = ok(engine.create(scratch / "live"));
    append_numbers(stream, 0, 3);
    fs::copy(scratch / "live", scratch / "s", fs::copy_options::recursive);
    append_numbers(stream, 3, 6);
    in_between(stream);
  }
  if (fs::exists(scratch / "live/consumers")) {
    fs::copy(scratch / "live/consumers", scratch / "s/consumers");
  }
  return ok(engine.open(scratch / "s"));
}

TEST_F(Positions, RecordsThatWereTakenBackAreReportedAndTheirSuccessorsDelivered) {
  const Stream stream =
      take_back_records(engine, scratch, [](const Stream& live) { consume(live, {.name = "a"}); });
  append_numbers(stream, 10, 15);
  EXPECT_EQ(ok(consumers(stream)).at(0).lag.records, 5U);
  Consumer consumer = ok(Consumer::join(stream, {.name = "a"}));
  const Slice news = ok(consumer.next());
  EXPECT_EQ(news.kind(), Slice::Kind::kRewound);
  EXPECT_EQ(news.loss(), (Loss{0, 3, 6, 3}));
  EXPECT_EQ(drain(consumer), numbers(10, 15));
}

TEST_F(Positions, RecordsThatExpiredAreCountedAndReportedOnce) {
  const Stream stream = create("s");
  append_numbers(stream, 0, 1000);
  ok(store_offset(stream, "a", 0, 100));
  ok(stream.trim(0, 500));
  const Lag lag = ok(consumers(stream)).at(0).lag;
  EXPECT_EQ(lag.expired_records, 400U);
  EXPECT_EQ(lag.records, 500U);

  Consumer consumer = ok(Consumer::join(stream, {.name = "a"}));
  const Slice news = ok(consumer.next());
  EXPECT_EQ(news.kind(), Slice::Kind::kExpired);
  EXPECT_EQ(news.loss(), (Loss{0, 100, 500, 400}));
  EXPECT_EQ(drain(consumer), numbers(500, 1000));
  ok(consumer.leave());
  EXPECT_EQ(ok(consumers(stream)).at(0).lag.expired_records, 0U);
}

TEST_F(Positions, LagCountsTheRecordsLeftAndTheAgeOfTheOldest) {
  const Stream stream = create("s");
  append_numbers(stream, 0, 4);
  append_numbers(stream, 4, 10);
  ok(store_offset(stream, "behind", 0, 4));
  ok(store_offset(stream, "done", 0, 10));
  const Time appended = read_all(stream).at(4).append_time;
  const Time before = std::chrono::system_clock::now();
  const std::vector<ConsumerInfo> infos = ok(consumers(stream));
  const Time after = std::chrono::system_clock::now();
  ASSERT_THAT(infos, SizeIs(2));
  EXPECT_EQ(infos[0].lag.records, 6U);
  EXPECT_TRUE(before <= appended + infos[0].lag.age && appended + infos[0].lag.age <= after);
  EXPECT_EQ(infos[1].lag.records, 0U);
  EXPECT_EQ(infos[1].lag.age, 0ns);
}

using Metrics = Streams;

TEST_F(Metrics, CountWhatEachPartitionTookAndGave) {
  const Stream stream = create("s", {.partitions = 2});
  append_numbers(stream, 0, 10, 1);
  Producer producer = ok(stream.producer({.name = "p"}));
  for (int sends = 0; sends < 2; ++sends) {
    Batch batch;
    ok(batch.add({.body = "abc", .publishing_id = 1, .partition = 1}));
    ok(producer.append(std::move(batch)));
  }
  read_all(stream, {.filter = {.any_tag = {"odd"}}});
  ok(store_offset(stream, "a", 1, 9));
  ok(store_offset(stream, "b", 1, 4));

  ok(metrics(stream));  // Looking must not count as reading.
  const std::vector<PartitionMetrics> all = ok(metrics(stream));
  EXPECT_EQ(all.at(0).records_in, 0U);
  const PartitionMetrics& used = all.at(1);
  EXPECT_THAT((std::vector{used.records_in, used.bytes_in, used.duplicates, used.untagged_records,
                           used.records_out, used.bytes_out, used.lag.records}),
              ElementsAre(11, 13, 1, 1, 5, 5, 7));
  std::uint64_t confirms = 0;
  for (const auto& bucket : used.confirm_latency.buckets) confirms += bucket.count;
  EXPECT_EQ(confirms, 3U);
}

class Groups : public Streams {
 protected:
  using Shares = std::vector<std::vector<std::uint32_t>>;

  // Drives the members until they hold so many partitions each.
  Shares settle(const std::vector<std::size_t>& counts) {
    Shares shares;
    repeat_until([&] {
      shares.clear();
      for (Consumer& member : members) {
        ok(member.next(1ms));
        shares.push_back(member.partitions());
      }
      return std::ranges::equal(shares, counts, {}, [](const auto& each) { return each.size(); });
    });
    return shares;
  }

  std::deque<Consumer> members;
};

TEST_F(Groups, ShareEvenlyAndMoveAsFewPartitionsAsPossible) {
  const Stream stream = create("s", {.partitions = 4});
  const std::vector<std::vector<std::size_t>> growing{
      {4}, {2, 2}, {2, 1, 1}, {1, 1, 1, 1}, {1, 1, 1, 1, 0}};
  Shares before;
  for (const auto& counts : growing) {
    members.push_back(ok(Consumer::join(stream, {.name = "g"})));
    const Shares after = settle(counts);
    for (std::size_t member = 0; member < before.size(); ++member) {
      EXPECT_TRUE(std::ranges::includes(before[member], after[member]));
    }
    before = after;
  }
  for (std::size_t left = 4; left > 0; --left) {
    members.pop_front();
    const Shares after = settle(growing[left - 1]);
    std::set<std::uint32_t> covered;
    for (std::size_t member = 0; member < left; ++member) {
      EXPECT_TRUE(std::ranges::includes(after[member], before[member + 1]));
      covered.insert(after[member].begin(), after[member].end());
    }
    EXPECT_THAT(covered, SizeIs(4));
    before = after;
  }
  EXPECT_TRUE(ok(consumers(stream)).at(3).active);
}

TEST_F(Groups, MembersThatWantDifferentPartitionsEachGetTheirOwn) {
  const Stream stream = create("s", {.partitions = 3});
  members.push_back(ok(Consumer::join(stream, {.name = "g", .reading = {.partitions = {0, 1}}})));
  members.push_back(ok(Consumer::join(stream, {.name = "g", .reading = {.partitions = {2}}})));
  EXPECT_EQ(settle({2, 1}), (Shares{{0, 1}, {2}}));
}

TEST_F(Groups, ThreadsThatComeAndGoDeliverEachRecordOnceAndInOrder) {
  constexpr int kRecords = 1500;
  const Stream stream = create("s", {.partitions = 4});
  append_numbers(stream, 0, kRecords);
  std::mutex mutex;
  std::map<std::uint32_t, std::uint64_t> next_offsets;
  std::atomic<int> delivered = 0;
  const auto work = [&](int slices) {
    Consumer consumer = ok(Consumer::join(stream, {.name = "g", .auto_store = AutoStore{10}}));
    for (; slices > 0 && delivered < kRecords; --slices) {
      const Slice slice = ok(consumer.next(2ms));
      std::this_thread::sleep_for(2ms);
      const std::scoped_lock lock(mutex);
      for (const RecordView& record : slice) {
        EXPECT_EQ(record.offset(), next_offsets[slice.partition()]++);
        ++delivered;
      }
      if (!slice.empty()) ok(consumer.store(slice.position()));
    }
  };
  std::vector<std::jthread> threads;
  for (const int slices : {15'000, 20, 50}) threads.emplace_back(work, slices);
  threads.clear();
  EXPECT_EQ(delivered, kRecords);
}

TEST_F(Groups, AnEventLoopIsWokenForAHandOverAndForRecords) {
  const Stream stream = create("s");
  members.push_back(ok(Consumer::join(stream, {.name = "g"})));
  Consumer standby = ok(Consumer::join(follow("s"), {.name = "g"}));
  append_numbers(stream, 0, 2);
  EXPECT_EQ(drain(members.front()), numbers(0, 2));
  EXPECT_TRUE(ok(standby.try_next()).caught_up());
  members.clear();

  Texts bodies;
  for (int round = 1; round <= 2; ++round) {
    append_numbers(stream, 1 + round, 2 + round);
    repeat_until([&] {
      pollfd wanted{.fd = ok(standby.descriptor()), .events = POLLIN};
      if (::poll(&wanted, 1, 1000) != 1) return false;
      for (Slice slice = ok(standby.try_next()); !slice.empty(); slice = ok(standby.try_next())) {
        for (const RecordView& record : slice) bodies.emplace_back(record.body());
      }
      return std::ssize(bodies) >= round;
    });
  }
  EXPECT_EQ(bodies, numbers(2, 4));
}

TEST_F(Groups, OneThatDoesNotFollowReadsAllThatNoOtherHas) {
  const Stream stream = create("s", {.partitions = 4});
  append_numbers(stream, 0, 100);
  const ConsumerOptions options{.name = "g", .reading = {.follow = false}};
  const Consumer idle = ok(Consumer::join(stream, options));
  EXPECT_THAT(consume(stream, options), UnorderedElementsAreArray(numbers(0, 100)));
}

TEST_F(Groups, AThousandPartitionsNeedFewDescriptors) {
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few{256, before.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &few), 0);
  engine = ok(Engine::start());
  const Stream stream = create("s", {.partitions = 1000});
  for (int count = 0; count < 3; ++count) {
    members.push_back(ok(Consumer::join(stream, {.name = "g"})));
  }
  const Shares shares = settle({334, 333, 333});
  append_numbers(stream, 0, 2, shares[2].back());
  EXPECT_EQ(drain(members[2]), numbers(0, 2));
  EXPECT_THAT(ok(consumers(stream)), SizeIs(1000));
  ::setrlimit(RLIMIT_NOFILE, &before);
}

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

  Slice quarantined() const { return ok(ok(follow("q").reader()).next()); }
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
  EXPECT_THAT(read_bodies(follow("q")), ElementsAre("1"));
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

class Copies : public Streams {
 protected:
  static CopyTotals copy(const Stream& source, const Stream& destination,
                         const CopyOptions& options = {}) {
    Copier copier = ok(Copier::start(source, destination, options));
    while (!ok(copier.next()).caught_up()) {
    }
    ok(copier.finish());
    return copier.totals();
  }
};

TEST_F(Copies, RouteAnewKeepEachKeysOrderAndResume) {
  const Stream source = create("s", {.partitions = 2});
  const Stream destination = create("d", {.partitions = 3, .durability = Durability::kWritten});
  append_numbers(source, 0, 100);
  EXPECT_EQ(copy(source, destination).stored, 100U);
  append_numbers(source, 100, 150);
  const CopyTotals again = copy(follow("s"), destination);
  EXPECT_EQ(again.stored, 50U);

  std::map<std::string, int> seen;
  for (const OwnedRecord& record : read_all(destination)) {
    const int number = std::stoi(record.body);
    EXPECT_EQ(number / 10, seen[*record.key]++);
    EXPECT_EQ(record.partition, ok(destination.route(*record.key)));
    EXPECT_THAT(record.tags, ElementsAre(number % 2 == 0 ? "even" : "odd"));
  }
  EXPECT_FALSE(fs::exists(scratch / "s/consumers"));
}

TEST_F(Copies, ATransformEditsDropsAndStops) {
  const Stream source = create("s");
  const Stream destination = create("d");
  append_numbers(source, 0, 3);
  std::string body;
  const CopyOptions options{
      .transform = [&](const RecordView& record, Draft& draft) -> Result<bool> {
        if (record.body() == "4") return std::unexpected(Error{ErrorCode::kIo, "not this one"});
        draft.record.body = body = "#" + std::string(record.body());
        return record.body() != "1";
      }};
  copy(source, destination, options);
  append_numbers(source, 3, 6);
  {
    Copier copier = ok(Copier::start(source, destination, options));
    EXPECT_EQ(error_of(Copier::start(source, destination)).code, ErrorCode::kInUse);
    EXPECT_THAT(error_of(copier.next()).message,
                AllOf(HasSubstr("offset 4"), HasSubstr("not this one")));
    EXPECT_EQ(error_of(copier.next()).code, ErrorCode::kIo);
  }
  EXPECT_EQ(copy(source, destination).duplicates, 0U);
  EXPECT_THAT(read_bodies(destination), ElementsAre("#0", "#2", "3", "4", "5"));
}

TEST_F(Copies, FillInAPartitionThatMissedItsShareOfABatch) {
  const Stream source = create("s");
  const Stream destination = create("d", {.partitions = 3});
  append_numbers(source, 0, 100);
  const auto all_but_one_partition = [&](const RecordView& record, Draft&) -> Result<bool> {
    return ok(destination.route(*record.key())) != ok(destination.route("0"));
  };
  const CopyTotals first = copy(source, destination, {.transform = all_but_one_partition});
  flip_bit(".copy", kFirstSlotPosition);
  flip_bit(".copy", kFirstSlotPosition + kSlotCopyBytes);
  EXPECT_EQ(error_of(Copier::start(source, destination, {.reading = {.from = From::next()}})).code,
            ErrorCode::kDamaged);
  EXPECT_EQ(copy(source, destination).duplicates, first.stored);
  EXPECT_THAT(read_bodies(destination), UnorderedElementsAreArray(numbers(0, 100)));
}

TEST_F(Copies, AFilterCanChangeOnlyUntilARecordIsCopied) {
  const Stream source = create("s");
  const Stream destination = create("d");
  append_numbers(source, 0, 4);
  copy(source, destination, {.reading = {.filter = {.any_tag = {"typo"}}}});
  copy(source, destination, {.reading = {.filter = {.any_tag = {"odd"}}}});
  EXPECT_THAT(error_of(Copier::start(source, destination)).message, HasSubstr("tag odd"));
  copy(source, destination, {.name = "rest", .reading = {.filter = {.any_tag = {"even"}}}});
  EXPECT_THAT(read_bodies(destination), ElementsAre("1", "3", "0", "2"));
}

TEST_F(Copies, ResumeQuietlyAfterWhatWasCopiedIsTrimmed) {
  const Stream source = create("s");
  const Stream destination = create("d");
  append_numbers(source, 0, 3);
  copy(source, destination);
  ok(source.trim(0, 3));
  append_numbers(source, 3, 5);
  EXPECT_EQ(ok(ok(Copier::start(source, destination)).next()).kind(), Slice::Kind::kRecords);
  EXPECT_EQ(read_bodies(destination), numbers(0, 5));
}

TEST_F(Copies, ARecreatedSourceIsANewOne) {
  const Stream destination = create("d");
  for (const int first : {0, 3}) {
    append_numbers(create("s"), first, first + 3);
    copy(follow("s"), destination);
    ok(engine.remove(scratch / "s"));
  }
  EXPECT_EQ(read_bodies(destination), numbers(0, 6));
  EXPECT_EQ(error_of(Copier::start(destination, destination)).code, ErrorCode::kInvalidArgument);
}

TEST_F(Copies, ASourceThatLostWhatWasCopiedIsRefused) {
  const Stream destination = create("d");
  const Stream source =
      take_back_records(engine, scratch, [&](const Stream& live) { copy(live, destination); });
  EXPECT_THAT(error_of(Copier::start(source, destination)).message, HasSubstr("no longer has"));
  append_numbers(source, 10, 20);
  EXPECT_THAT(error_of(Copier::start(source, destination)).message, HasSubstr("no longer has"));
}

}  // namespace
}  // namespace sluice::test
