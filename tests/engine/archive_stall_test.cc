// What goes on while a host's own store neither answers nor fails.
#include <poll.h>

#include <condition_variable>
#include <future>
#include <map>
#include <mutex>

#include "tests/engine/archived.h"

namespace sluice::test {
namespace {

class StallingStore final : public ObjectStore {
 public:
  void set_stalled(bool is_stalled) {
    const std::scoped_lock lock(mutex_);
    is_stalled_ = is_stalled;
    changed_.notify_all();
  }
  int stalled_gets() const { return stalled_gets_; }

  Result<> put(std::string_view key, std::uint64_t size_bytes, const Source& source,
               const std::stop_token& stop) override {
    std::string bytes(size_bytes, '\0');
    const Result<> filled = source(0, bytes);
    return filled ? answer(stop, [&] { objects_[std::string(key)] = bytes; }) : filled;
  }
  Result<std::size_t> get(std::string_view key, std::uint64_t position, std::span<char> into,
                          const std::stop_token& stop) override {
    stalled_gets_ += is_stalled_ ? 1 : 0;
    std::size_t size_bytes = 0;
    const Result<> answered = answer(stop, [&] {
      size_bytes = objects_.at(std::string(key)).copy(into.data(), into.size(), position);
    });
    if (!answered) return std::unexpected(answered.error());
    return size_bytes;
  }
  Result<std::vector<Object>> list(std::string_view prefix, const std::stop_token& stop) override {
    std::vector<Object> found;
    const Result<> answered = answer(stop, [&] {
      for (const auto& [key, bytes] : objects_) {
        if (key.starts_with(prefix)) found.push_back({key, bytes.size()});
      }
    });
    if (!answered) return std::unexpected(answered.error());
    return found;
  }
  Result<> remove(std::string_view key, const std::stop_token& stop) override {
    return answer(stop, [&] { objects_.erase(std::string(key)); });
  }
  Result<> discard_unfinished(std::string_view /*prefix*/,
                              const std::stop_token& /*stop*/) override {
    return {};
  }

 private:
  Result<> answer(const std::stop_token& stop, const std::function<void()>& call) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, stop, kPatience, [&] { return !is_stalled_; })) {
      return std::unexpected(Error{ErrorCode::kClosed, "stopped"});
    }
    call();
    return {};
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::atomic<bool> is_stalled_ = false;
  std::atomic<int> stalled_gets_ = 0;
  std::map<std::string, std::string> objects_;
};

class Stalled : public Archived {
 protected:
  Stalled() {
    url = "own://store";
    engine = ok(Engine::start({.cpus = {0},
                               .open_store = [this](std::string_view) { return store; },
                               .archive_cache_bytes = 0}));
    ok(archived_stream(1000).close());
    store->set_stalled(true);
  }

  std::shared_ptr<StallingStore> store = std::make_shared<StallingStore>();
};

TEST_F(Stalled, LookUpsInTheArchiveHoldUpNoOtherStream) {
  const Stream stream = ok(engine.open(path));
  auto resend = std::async([&] { fill(stream, 0, 10); });
  ASSERT_TRUE(eventually([&] { return store->stalled_gets() > 0; }));
  auto conditional = std::async([&] {
    Batch batch = batch_of({"new"});
    ok(batch.expect_key_at("key 3", 3));
    return ok(stream.producer()).append(std::move(batch));
  });

  const Stream other = ok(engine.create(scratch / "other", {.segment_bytes = 16 << 10}));
  fill(other, 0, 500);
  ok(other.close());
  EXPECT_EQ(resend.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  store->set_stalled(false);
  resend.get();
  EXPECT_EQ(ok(conditional.get()).partitions[0].first_offset, 1000U);
}

TEST_F(Stalled, TryNextWaitsForNeitherIndexNorRecords) {
  const Stream stream = ok(engine.open(path, {.read_only = true}));
  for (const ReaderOptions& options :
       {ReaderOptions{.filter = {.any_tag = {"t:5"}}},
        ReaderOptions{.filter = {.any_tag = {"t:5"}}, .reverse = true}}) {
    store->set_stalled(true);
    Reader reader = ok(stream.reader(options));
    for (int tries = 0; tries < 3; ++tries)
      ASSERT_EQ(ok(reader.try_next()).kind(), Slice::Kind::kPending);
    store->set_stalled(false);
    std::size_t records = 0;
    for (Slice slice; !(slice = ok(reader.try_next())).caught_up(); records += slice.size()) {
      pollfd wanted{.fd = ok(reader.descriptor()), .events = POLLIN};
      if (slice.kind() == Slice::Kind::kPending) {
        ASSERT_EQ(::poll(&wanted, 1, kPatienceMs), 1);
      }
    }
    EXPECT_EQ(records, 10U);
  }
}

TEST_F(Stalled, AppendsInfoLagAndCloseGoOn) {
  const Stream stream = ok(engine.open(path));
  ok(store_offset(stream, "billing", 0, 9));
  fill(stream, 1000, 1000);
  EXPECT_EQ(first_partition(stream).archived_offset, 1000U);
  EXPECT_EQ(ok(consumers(stream)).at(0).lag.records, 1991U);
  EXPECT_EQ(read_bodies(stream, {.from = From::offset(1000)}), bodies(1000, 1000));
  ok(stream.close());
  EXPECT_EQ(store->stalled_gets(), 0);
}

}  // namespace
}  // namespace sluice::test
