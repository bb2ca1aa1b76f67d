// Changes to a stream that are made for one engine by another, which writes it.
#include <sys/xattr.h>

#include <array>
#include <atomic>

#include "engine/consume/source_stream.h"
#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

class Guests : public WithEngine {
 protected:
  Stream host(GuestRights rights, const StreamConfig& config = {}) {
    const auto note = [this](const std::filesystem::path& /*stream*/, GuestChange change) {
      ++(change == GuestChange::kAltered ? alterations : removals);
    };
    return ok(
        ok(Engine::start({.cpus = workers(1), .guest_rights = rights, .on_guest_change = note}))
            .create(path, config));
  }
  Result<Stream> visit(GuestRights rights) const { return engine.open(path, {.guest = rights}); }

  std::atomic<int> alterations = 0;
  std::atomic<int> removals = 0;
};

TEST_F(Guests, AreLetInOnlyWithTheRightsThatTheWriterGrants) {
  ok(host(GuestRights::kNone).close());
  {
    const Stream writer = ok(engine.open(path));
    EXPECT_EQ(code_of(visit(GuestRights::kAdminister)), ErrorCode::kInUse);
  }
  ok(engine.remove(path));
  const Stream writer = host(GuestRights::kAdminister);
  EXPECT_EQ(code_of(visit(GuestRights::kNone)), ErrorCode::kInUse);
  EXPECT_EQ(code_of(visit(GuestRights::kAll)), ErrorCode::kInUse);
  EXPECT_EQ(code_of(engine.remove(path)), ErrorCode::kInUse);
  const Stream guest = ok(visit(GuestRights::kAdminister));
  EXPECT_TRUE(guest.is_guest());
  EXPECT_EQ(code_of(guest.producer()), ErrorCode::kInUse);
  EXPECT_EQ(code_of(guest.truncate(0, 0)), ErrorCode::kInUse);
  EXPECT_EQ(std::filesystem::status(path / "guests").permissions(),
            std::filesystem::status(path / "config").permissions());
}

TEST_F(Guests, AdministerWhileTheWriterAppends) {
  const Stream writer = host(GuestRights::kAdminister, {.compact = true});
  Producer producer = ok(writer.producer());
  for (const char* key : {"trimmed", "twice", "twice", "erased"}) ok(producer.append(keyed(key)));
  const Stream guest = ok(visit(GuestRights::kAdminister));

  StreamConfig config = guest.config();
  config.max_record_bytes = 5;
  ok(guest.alter(config));
  EXPECT_EQ(writer.config(), config);
  EXPECT_EQ(alterations, 1);
  EXPECT_EQ(code_of(producer.append(keyed("too long"))), ErrorCode::kLimitExceeded);

  EXPECT_EQ(code_of(guest.trim(0, 9)), ErrorCode::kInvalidArgument);
  ok(guest.trim(0, 1));
  EXPECT_EQ(ok(guest.compact()), 1U);
  EXPECT_EQ(ok(guest.erase({.where = ok(Expression::compile("@key = 'erased'"))})), 1U);
  EXPECT_EQ(read_bodies(guest), Strings{"twice"});
  ok(producer.append(keyed("later")));
  EXPECT_EQ(read_bodies(writer), (Strings{"twice", "later"}));
}

TEST_F(Guests, AppendAsTheWriterWould) {
  const Stream writer = host(GuestRights::kAll);
  const Stream guest = ok(visit(GuestRights::kAll));
  Producer producer = ok(guest.producer({.name = "p"}));
  EXPECT_EQ(code_of(writer.producer({.name = "p"})), ErrorCode::kInUse);
  const auto send = [&](std::uint64_t id, std::uint64_t next_offset) {
    Batch batch;
    ok(batch.add({.body = "x", .key = "k", .time = at_ns(7), .publishing_id = id}, {"t"},
                 {{"h", 1}}));
    ok(batch.expect_next_offset(next_offset));
    return producer.append(std::move(batch));
  };
  EXPECT_EQ(ok(send(5, 0)).stored(), 1U);
  EXPECT_EQ(ok(send(5, 0)).duplicates(), 1U);
  EXPECT_EQ(error_of(send(6, 0)).conflict, (Conflict{0, 1}));
  EXPECT_EQ(ok(producer.marks()).at(0).publishing_id, 5U);
  const Filter all_of_it{.any_tag = {"t"},
                         .until = at_ns(8),
                         .where = ok(Expression::compile("h = 1")),
                         .keys = {"k"}};
  EXPECT_EQ(read_bodies(guest, {.filter = all_of_it}), Strings{"x"});

  Producer pipelined = ok(guest.producer());
  std::uint64_t next_offset = 1;
  for (std::uint64_t offset = 1; offset < 50'000; offset += 500) {
    ok(pipelined.append(live_batch(offset, 500), [&](const Result<Receipt>& receipt) {
      EXPECT_EQ(receipt.value().partitions.at(0).first_offset, next_offset);
      next_offset += 500;
    }));
  }
  ok(pipelined.wait());
  EXPECT_EQ(ok(writer.offsets(0)).next, 50'001U);
}

TEST_F(Guests, OutliveTheirWriter) {
  const Stream writer = host(GuestRights::kAll);
  const Stream guest = ok(visit(GuestRights::kAll));
  Producer producer = ok(guest.producer());
  ok(producer.append(batch_of({"a", "b"})));
  ok(writer.close());
  EXPECT_EQ(code_of(producer.append(batch_of({"c"}))), ErrorCode::kIo);
  ok(guest.trim(0, 1));
  EXPECT_EQ(read_bodies(ok(engine.open(path))), Strings{"b"});
}

TEST_F(Guests, RemoveAStreamThroughItsWriter) {
  const Stream writer = host(GuestRights::kAll);
  Producer producer = ok(writer.producer());
  ok(producer.append(batch_of({"a"})));
  ok(engine.remove(path));
  EXPECT_EQ(removals, 1);
  EXPECT_FALSE(std::filesystem::exists(path));
  EXPECT_EQ(code_of(producer.append(batch_of({"b"}))), ErrorCode::kClosed);
}

TEST_F(Guests, ReachAStreamWhosePathIsTooLongForASocket) {
  path = scratch / std::string(200, 'd') / "stream";
  const Stream writer = host(GuestRights::kAll);
  append(ok(visit(GuestRights::kAll)), {"a"});
  EXPECT_EQ(read_bodies(writer), Strings{"a"});
}

TEST_F(Guests, DoNotUndoEachOthersAlterations) {
  const Stream writer = host(GuestRights::kAdminister, {.max_age = std::chrono::hours(1)});
  const Stream slow = ok(visit(GuestRights::kAdminister));
  const auto set_note = [&] {
    StreamConfig config = slow.config();
    config.metadata["note"] = "x";
    return slow.alter(config);
  };
  ok(ok(visit(GuestRights::kAdminister)).alter({}));
  EXPECT_EQ(code_of(set_note()), ErrorCode::kConflict);
  ok(set_note());
  EXPECT_EQ(writer.config(), (StreamConfig{.metadata = {{"note", "x"}}}));
}

TEST_F(Guests, AreConfirmedOnlyWhatIsFlushed) {
  const Stream writer = ok(ok(Engine::start({.cpus = workers(1),
                                             .flush_interval = std::chrono::hours(1),
                                             .guest_rights = GuestRights::kAll}))
                               .create(path, {.durability = Durability::kWritten}));
  append(ok(visit(GuestRights::kAll)), {"a"});
  EXPECT_EQ(ok(engine::log_of(writer, 0).state()).flushed_offset, 1U);
}

TEST_F(Guests, NeedWhatTheConfigsAccessListGives) {
  ok(create().close());
  // The owner and user 7 may write, the group may read, and the mask allows writing.
  const std::array<std::uint32_t, 11> list{2,   0x6'0001, ~0U, 0x6'0002, 7,  0x4'0004,
                                           ~0U, 0x6'0010, ~0U, 0x20,     ~0U};
  constexpr const char* kName = "system.posix_acl_access";
  if (::setxattr((path / "config").c_str(), kName, list.data(), sizeof list, 0) != 0) {
    GTEST_SKIP() << "the file system has no access control lists";
  }
  const Stream writer = ok(ok(Engine::start({.guest_rights = GuestRights::kAll})).open(path));
  std::array<std::uint32_t, 11> found{};
  ::getxattr((path / "guests").c_str(), kName, found.data(), sizeof found);
  EXPECT_EQ(found, list);
}

}  // namespace
}  // namespace sluice::test
