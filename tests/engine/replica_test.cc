// The test plays the host: it carries parcels, and says what is committed.
#include <mutex>

#include "tests/engine/fixture.h"

namespace sluice::test {
namespace {

constexpr std::uint64_t kSharedStreamId = 42;

class HostedCopy {
 public:
  explicit HostedCopy(Stream opened)
      : stream(std::move(opened)),
        replica(ok(Replica::attach(stream, 0,
                                   {.on_run = [this](Parcel run) { note_run(std::move(run)); },
                                    .on_flushed = [this](std::uint64_t end) { flushed_ = end; },
                                    .on_stopped = [this](const Error&) { has_stopped = true; }}))) {
  }
  ~HostedCopy() { std::ignore = stream.close(); }

  void await_flush(std::uint64_t offset) {
    require(eventually([&] { return flushed_ >= offset; }), "it is not flushed");
  }
  void commit(std::uint64_t offset) const {
    replica.commit(offset);
    require(eventually([&] { return ok(stream.offsets(0)).next >= offset; }), "it is not shown");
  }

  // Of a leader. It returns once the run is flushed here.
  Parcel write(Batch batch, const std::string& name = "") {
    const std::uint64_t end_offset = next_offset + batch.size();
    if (!producers_.contains(name)) producers_.emplace(name, ok(stream.producer({.name = name})));
    Producer& producer = producers_.at(name);
    ok(producer.append(std::move(batch), [this](const Result<Receipt>& receipt) {
      ++(receipt ? confirms : refusals);
    }));
    await_flush(next_offset = end_offset);
    const std::scoped_lock lock(mutex_);
    return last_run_;
  }

  void catch_up_with(const HostedCopy& leader, const ReplicaState& its_state,
                     std::uint64_t end_offset) {
    std::uint64_t offset = ok(replica.follow(its_state.markers)).flushed_offset;
    replica.commit(end_offset);
    for (ParcelReader reader = leader.replica.reader(); offset < end_offset;) {
      const Parcel parcel = ok(reader.read(offset, end_offset, 1 << 20));
      offset = parcel.end_offset;
      if (parcel.is_base) {
        flushed_ = ok(replica.install(parcel)).flushed_offset;
      } else {
        replica.append(parcel);
        await_flush(offset);
      }
    }
    commit(end_offset);
  }

  Stream stream;
  std::uint64_t next_offset = 0;
  std::atomic<int> confirms = 0;
  std::atomic<int> refusals = 0;
  std::atomic<bool> has_stopped = false;

 private:
  void note_run(Parcel run) {
    const std::scoped_lock lock(mutex_);
    last_run_ = std::move(run);
  }

  std::atomic<std::uint64_t> flushed_ = 0;
  std::mutex mutex_;
  Parcel last_run_;
  std::map<std::string, Producer> producers_;

 public:
  Replica replica;
};

class Replicas : public testing::Test {
 protected:
  Stream make(const char* name, const StreamConfig& config = {}) const {
    return ok(create_replicated(engine, at(name), config, kSharedStreamId));
  }
  std::filesystem::path at(const char* name) const { return scratch.path() / name; }
  Strings seen_by_another_process(const char* name) const {
    return read_bodies(ok(engine.open(at(name), {.read_only = true})));
  }

  Scratch scratch;
  Engine engine = ok(Engine::start({.regroup_delay = kNoEarlyRegrouping}));
};

Batch numbered_and_keyed(std::uint64_t id, const std::string& key, bool is_tombstone = false) {
  const std::string body = is_tombstone ? "" : "body-" + std::to_string(id);
  Batch batch;
  ok(batch.add({.body = body, .key = key, .publishing_id = id, .tombstone = is_tombstone}, {key}));
  return batch;
}

TEST_F(Replicas, ShowAndConfirmOnlyWhatIsCommitted) {
  {
    HostedCopy leader(make("a"));
    EXPECT_EQ(code_of(ok(leader.stream.producer()).append(batch_of({"x"}))), ErrorCode::kNotLeader);
    ok(leader.replica.lead(1));
    leader.write(batch_of({"one"}));
    leader.write(batch_of({"two"}));
    EXPECT_EQ(read_bodies(leader.stream), Strings{});
    EXPECT_EQ(leader.confirms, 0);
    leader.commit(1);
    EXPECT_TRUE(eventually([&] { return leader.confirms == 1; }));
    EXPECT_EQ(read_bodies(leader.stream), Strings{"one"});
    ok(leader.stream.close());
    EXPECT_EQ(leader.refusals, 1);
  }
  EXPECT_EQ(seen_by_another_process("a"), Strings{"one"});
  EXPECT_EQ(ok(ok(engine.open(at("a"), {.read_only = true})).verify()).warnings, Strings{});

  HostedCopy reopened(ok(open_replicated(engine, at("a"))));
  EXPECT_EQ(ok(reopened.replica.stop()).end(), (LogPoint{1, 2}));
  EXPECT_EQ(code_of(reopened.replica.lead(1)), ErrorCode::kConflict);
  ok(reopened.replica.lead(2));
  reopened.commit(2);
  EXPECT_EQ(read_bodies(reopened.stream), (Strings{"one", "two"}));
}

TEST_F(Replicas, CutWhatTheNewLeaderLacksWithItsIds) {
  HostedCopy old_leader(make("a"));
  HostedCopy heir(make("b"));
  const ReplicaState first = ok(old_leader.replica.lead(1));
  ok(heir.replica.follow(first.markers));
  heir.replica.append(old_leader.write(numbered_and_keyed(1, "k"), "p"));
  heir.await_flush(1);
  old_leader.write(numbered_and_keyed(2, "k"), "p");

  const ReplicaState second = ok(heir.replica.lead(2));
  EXPECT_EQ(code_of(heir.replica.follow(first.markers)), ErrorCode::kConflict);
  heir.next_offset = 1;
  heir.write(batch_of({"other"}));
  old_leader.catch_up_with(heir, second, 2);
  EXPECT_EQ(old_leader.refusals, 2);
  EXPECT_EQ(read_bodies(old_leader.stream), (Strings{"body-1", "other"}));
  EXPECT_EQ(ok(old_leader.stream.info()).producers.at(0).publishing_id, 1U);

  const std::vector<LogPoint> from_nothing = {{0, 0}, {3, 0}};
  EXPECT_EQ(code_of(old_leader.replica.follow(from_nothing)), ErrorCode::kDamaged);
  EXPECT_EQ(read_bodies(old_leader.stream).size(), 2U);
}

TEST_F(Replicas, CatchUpFromTheMiddleOfARewrittenRun) {
  HostedCopy leader(make("a"));
  HostedCopy follower(make("b"));
  const ReplicaState led = ok(leader.replica.lead(1));
  for (std::uint64_t id = 1; id <= 9; ++id) {
    leader.write(numbered_and_keyed(id, id % 2 == 0 ? "even" : "odd"), "p");
    if (id == 4) follower.catch_up_with(leader, led, 4);
  }
  leader.commit(9);
  ok(leader.stream.compact());
  follower.catch_up_with(leader, led, 9);
  EXPECT_EQ(read_all(follower.stream), read_all(leader.stream));
  EXPECT_EQ(read_bodies(follower.stream, {.filter = {.any_tag = {"even"}}}).size(), 4U);

  ok(follower.replica.lead(2));
  Producer resender = ok(follower.stream.producer({.name = "p", .compare_duplicates = true}));
  EXPECT_EQ(ok(resender.append(numbered_and_keyed(7, "odd"))).duplicates(), 1U);
}

TEST_F(Replicas, RewriteNoSegmentWhoseIdsAreDamaged) {
  HostedCopy leader(make("a"));
  ok(leader.replica.lead(1));
  leader.write(numbered_and_keyed(5, "k"), "the-producer");
  leader.commit(1);
  damage_record(at("a"), "the-producer");
  ok(leader.stream.compact());
  EXPECT_EQ(leader.replica.damaged_offset(), 0U);
  EXPECT_EQ(code_of(leader.replica.reader().read(0, 1, 1 << 20)), ErrorCode::kDamaged);
}

TEST_F(Replicas, ThatMissedADroppedTombstoneStartAnew) {
  const StreamConfig config{.compact = true, .tombstone_grace = {}};
  HostedCopy leader(make("a", config));
  HostedCopy follower(make("b", config));
  const ReplicaState led = ok(leader.replica.lead(1));
  leader.write(numbered_and_keyed(1, "deleted"), "p");
  follower.catch_up_with(leader, led, 1);
  leader.write(numbered_and_keyed(2, "kept"), "p");
  leader.write(numbered_and_keyed(3, "deleted", /*is_tombstone=*/true), "p");
  leader.commit(3);
  ASSERT_EQ(ok(leader.stream.compact()), 2U);
  follower.catch_up_with(leader, led, 3);
  EXPECT_EQ(read_bodies(follower.stream), Strings{"body-2"});
  const StreamInfo info = ok(follower.stream.info());
  EXPECT_EQ(info.partitions[0].records, 1U);
  EXPECT_EQ(info.producers.at(0).publishing_id, 3U);
}

TEST_F(Replicas, RefuseADamagedParcel) {
  HostedCopy leader(make("a"));
  HostedCopy follower(make("b"));
  ok(follower.replica.follow(ok(leader.replica.lead(1)).markers));
  Parcel parcel = leader.write(batch_of({"intact"}));
  std::string bytes = *parcel.bytes;
  bytes[bytes.find("intact")] ^= 1;
  parcel.bytes = std::make_shared<const std::string>(bytes);
  follower.replica.append(parcel);
  EXPECT_TRUE(eventually([&] { return follower.has_stopped.load(); }));
  EXPECT_EQ(ok(follower.replica.stop()).flushed_offset, 0U);
}

TEST_F(Replicas, MendEachOtherWhereBothAreDamaged) {
  HostedCopy leader(make("a"));
  HostedCopy follower(make("b"));
  const ReplicaState led = ok(leader.replica.lead(1));
  for (std::uint64_t id = 1; id <= 5; ++id) leader.write(numbered_and_keyed(id, "k"), "p");
  leader.commit(5);
  follower.catch_up_with(leader, led, 5);
  const std::vector<OwnedRecord> written = read_all(leader.stream);
  damage_record(at("a"), "body-2");
  damage_record(at("b"), "body-4");

  for (const auto& [damaged, other] : {std::pair(&leader, &follower), {&follower, &leader}}) {
    ASSERT_TRUE(replay(damaged->stream).error);
    const std::uint64_t offset = damaged->replica.damaged_offset().value();
    Result<Mender> mender = std::unexpected(Error{});
    ASSERT_TRUE(eventually([&] { return (mender = damaged->replica.mend(offset)).has_value(); }));
    while (const std::optional<OffsetRange> wanted = ok(mender->advance())) {
      ok(mender->take(ok(other->replica.read_committed(*wanted, 1 << 20))));
    }
    EXPECT_EQ(damaged->replica.damaged_offset(), std::nullopt);
    EXPECT_EQ(read_all(damaged->stream), written);
    EXPECT_TRUE(ok(damaged->stream.verify()).damage.empty());
  }
}

TEST_F(Replicas, AreMadeOfPlainStreamsAndThenRefuseChangesFromOutside) {
  append(ok(engine.create(at("a"))), {"old"});
  {
    HostedCopy adopted(ok(open_replicated(engine, at("a"))));
    HostedCopy follower(ok(create_replicated(engine, at("b"), {}, adopted.stream.id())));
    follower.catch_up_with(adopted, ok(adopted.replica.lead(1)), 1);
    EXPECT_EQ(read_bodies(follower.stream), Strings{"old"});
    EXPECT_EQ(code_of(adopted.stream.truncate(0, 0)), ErrorCode::kReadOnly);
  }
  EXPECT_EQ(code_of(engine.open(at("a"))), ErrorCode::kReadOnly);
  EXPECT_EQ(code_of(engine.remove(at("a"))), ErrorCode::kReadOnly);

  ok(ok(engine.open(at("b"), {.read_only = true})).backup(at("saved")));
  ok(engine.restore(at("saved"), at("plain")));
  const Stream plain = ok(engine.open(at("plain")));
  append(plain, {"new"});
  EXPECT_EQ(read_bodies(plain), (Strings{"old", "new"}));

  ok(remove_replicated(engine, at("a")));
  EXPECT_FALSE(std::filesystem::exists(at("a")));
}

}  // namespace
}  // namespace sluice::test
