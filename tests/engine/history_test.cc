// Random lives of a stream, against a model that knows each record's id and its true age: appends
// with gaps in their ids, resends, steps of the clock, reboots, retention and rewrites.
#include <deque>
#include <random>
#include <set>

#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

using std::chrono::hours;
using std::chrono::nanoseconds;

class History : public WithSteeredEngine, public testing::WithParamInterface<int> {
 protected:
  struct Stored {
    std::uint64_t id = 0;
    nanoseconds appended_at{};  // By `passed_`.
  };

  static constexpr hours kMaxAge{100};

  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }

  Receipt send(const std::vector<std::uint64_t>& ids) {
    Batch batch;
    for (const std::uint64_t id : ids) ok(batch.add({.body = live_body(id), .publishing_id = id}));
    return ok(
        ok(stream_->producer(
               {.name = "relay", .compare_duplicates = below(2) == 0, .refusals_in_receipt = true}))
            .append(std::move(batch)));
  }

  void send_new_ids() {
    std::vector<std::uint64_t> ids(1 + below(12));
    for (std::uint64_t& id : ids) {
      id = last_id_ += below(3) == 0 ? 1 + below(4) : 1;
      kept_.push_back({id, passed_});
      ever_stored_.insert(id);
    }
    EXPECT_EQ(send(ids).stored(), ids.size());
    // Append time waits for a clock that was set back, which nothing here does by under a day.
    EXPECT_EQ(read_all(*stream_, {.from = From::last()}).at(0).append_time, clock.now());
  }

  void send_old_ids() {
    if (last_id_ == 0) return;
    std::vector<std::uint64_t> ids(20);
    for (std::uint64_t& id : ids) id = last_id_ - below(std::min<std::uint64_t>(last_id_, 150));
    const PartitionReceipt receipt = send(ids).partitions.at(0);
    EXPECT_EQ(receipt.duplicates.size() + receipt.refused.size(), ids.size());
    for (const Refusal& refusal : receipt.refused) {
      EXPECT_FALSE(ever_stored_.contains(refusal.publishing_id)) << refusal.publishing_id;
    }
    for (const std::uint64_t id : receipt.duplicates) {
      EXPECT_TRUE(ever_stored_.contains(id) || id < last_expired_id_) << id;
    }
  }

  void let_time_pass(bool powered) {
    const nanoseconds time = hours(below(40)) + nanoseconds(1);
    passed_ += time;
    if (powered) {
      clock.advance(time);
      return;
    }
    // A writer has seen the clock as it is, or the next boot could not tell a step from downtime.
    ok(stream_->apply_retention());
    forget_expired(passed_ - time);
    stream_.reset();
    clock.reboot(time);
    stream_ = ok(start().open(path));
  }

  void step_clock() {
    const nanoseconds error =
        error_ == nanoseconds::zero() ? hours(below(2) == 0 ? 200 : 9000) : nanoseconds::zero();
    clock.step(error - std::exchange(error_, error));
  }

  void forget_expired(nanoseconds now) {
    for (; !kept_.empty() && kept_.front().appended_at + kMaxAge < now; kept_.pop_front()) {
      last_expired_id_ = kept_.front().id;
    }
  }

  void check_retention() {
    ok(stream_->apply_retention());
    forget_expired(passed_);
    Strings expected;
    for (const Stored& record : kept_) expected.push_back(live_body(record.id));
    EXPECT_EQ(read_bodies(*stream_), expected);
  }

  void take_a_step() {
    const std::uint64_t choice = below(20);
    if (choice < 6) {
      send_new_ids();
    } else if (choice < 9) {
      send_old_ids();
    } else if (choice < 13) {
      let_time_pass(/*powered=*/choice < 12);
    } else if (choice < 15) {
      step_clock();
    } else if (choice < 18) {
      check_retention();
    } else if (choice == 18) {
      ok(stream_->compact());
    } else {
      stream_.reset();
      stream_ = ok(start().open(path));
    }
  }

 private:
  std::mt19937_64 random_{static_cast<std::uint64_t>(GetParam())};
  std::optional<Stream> stream_ =
      create({.durability = Durability::kWritten, .segment_bytes = 8000, .max_age = kMaxAge});
  nanoseconds passed_{};
  nanoseconds error_{};  // How far the wall clock is ahead.
  std::uint64_t last_id_ = 0;
  std::uint64_t last_expired_id_ = 0;
  std::deque<Stored> kept_;
  std::set<std::uint64_t> ever_stored_;
};

TEST_P(History, KeepsEachRecordForItsTrueAgeAndKnowsEachId) {
  for (int step = 0; step < 120 && !HasFailure(); ++step) {
    SCOPED_TRACE("step " + std::to_string(step));
    take_a_step();
  }
  check_retention();
}

INSTANTIATE_TEST_SUITE_P(Seed, History, testing::Range(1, 7));

}  // namespace
}  // namespace sluice::test
