// Members that share partitions.
#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "tests/consumers/fixture.h"

namespace sluice::test {
namespace {

using testing::SizeIs;
using testing::UnorderedElementsAreArray;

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

TEST_F(Groups, ARecordThatIsTooNewHoldsUpOnlyItsPartitionWhichIsReadNoFurther) {
  const Stream stream = create("s", {.partitions = 2});
  const Time until = std::chrono::system_clock::now() - 1h;
  for (int first = 0; first < 50; ++first) append_numbers(stream, first, first + 1, 0);
  Batch old;
  for (const std::uint32_t partition : {0, 1}) {
    ok(old.add({.body = std::to_string(partition), .time = until - 1s, .partition = partition}));
  }
  ok(ok(stream.producer()).append(std::move(old)));
  const auto until_then = [](Time time) {
    return ConsumerOptions{
        .name = "g", .reading = {.filter = {.until = time}}, .filter_label = "an hour ago"};
  };
  {
    Consumer consumer = ok(Consumer::join(stream, until_then(until)));
    EXPECT_EQ(drain(consumer), Texts{"1"});
    EXPECT_EQ(consumer.stats().records_matched, 1U);
    EXPECT_LE(consumer.stats().chunks_read, 5U);
  }
  EXPECT_THAT(consume(stream, until_then(until + 2h)), SizeIs(51));
}

TEST_F(Groups, TakeTheFreePartitionsBetweenThoseOfOthers) {
  const Stream stream = create("s", {.partitions = 8});
  members.push_back(
      ok(Consumer::join(stream, {.name = "g", .reading = {.partitions = {0, 1, 2, 4, 6, 7}}})));
  settle({6});
  members.push_back(ok(Consumer::join(stream, {.name = "g"})));
  EXPECT_THAT(settle({6, 2}).back(), testing::ElementsAre(3, 5));
}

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
  Consumer standby = ok(Consumer::join(observe("s"), {.name = "g"}));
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

}  // namespace
}  // namespace sluice::test
