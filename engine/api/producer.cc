#include <algorithm>
#include <utility>

#include "engine/api/states.h"

namespace sluice {

using detail::Access;
using engine::fail;
using engine::without_exceptions;

namespace engine {
namespace {

// What a batch costs beyond its records, so that tiny ones cannot pile up without bound.
constexpr std::size_t kBatchOverheadBytes = 512;
constexpr std::size_t kPartOverheadBytes = 256;
// The budget comes back in bursts, so one wait for it shows for this long that the caller has time.
constexpr int kBatchesAfterWait = 64;

bool is_all_encoded(const EncodedParts& encoded) {
  return !encoded.empty() &&
         std::ranges::all_of(encoded, [](const auto& part) { return part != nullptr; });
}

}  // namespace

// What the caller of an append does until the confirm.
enum class Caller { kWaits, kGoesOn };

class ProducerHandle {
 public:
  ProducerHandle(std::shared_ptr<OpenStream> stream, std::shared_ptr<ProducerCore> core)
      : stream_(std::move(stream)),
        core_(std::move(core)),
        guest_(stream_->guest ? stream_->guest->appender.get() : nullptr) {}
  ProducerHandle(const ProducerHandle&) = delete;
  ProducerHandle& operator=(const ProducerHandle&) = delete;

  ~ProducerHandle() {
    core_->stop_offering_room();
    std::ignore = io::insist([&] { return wait(); });  // Its callbacks may use what goes next.
    guest_ ? guest_->remove_producer(*core_) : stream_->writer->remove_producer(*core_);
    if (has_encoded_) stream_->core->encoders().release_idle_memory();
  }

  io::Runtime& runtime() const { return stream_->core->runtime(); }
  const std::shared_ptr<ProducerCore>& core() const { return core_; }
  WriteBudget& budget() const { return stream_->core->write_budget(); }

  Result<> prepare(Batch& batch) {
    if (batch.empty()) return {};
    auto& [data, prepared] = *Access::state(batch);
    SLUICE_TRY(check(data));
    Routes routes = SLUICE_TRY(stream_->router.route(data, core_->name));
    stream_->router.note_accepted(routes);
    routes.turns = 0;
    EncodedParts encoded = encode(data, routes);
    prepared = std::make_unique<PreparedBatch>(
        PreparedBatch{core_, std::move(routes), std::move(encoded)});
    return {};
  }

  // `take_budget` is given the batch's cost.
  template <typename TakeBudget>
  Result<> submit(Batch& batch, ConfirmCallback& on_confirm, Caller caller,
                  TakeBudget take_budget) {
    if (guest_ ? guest_->closing() : stream_->writer->closing()) {
      return closed_error(stream_->log->context().layout.directory());
    }
    if (const std::optional<Error> stopped = core_->why_stopped()) return std::unexpected(*stopped);
    auto& state = Access::state(batch);
    if (!state) state = std::make_unique<std::remove_reference_t<decltype(*state)>>();
    auto& [data, prepared] = *state;
    SLUICE_TRY(check(data));
    if (prepared && prepared->producer != core_) prepared.reset();
    PreparedBatch unprepared;
    if (!prepared) unprepared.routes = SLUICE_TRY(stream_->router.route(data, core_->name));
    auto& [producer, routes, encoded] = prepared ? *prepared : unprepared;
    SLUICE_TRY(stream_->router.check_conditions(data, routes));
    const std::size_t cost_bytes =
        data.memory_bytes() + kBatchOverheadBytes + routes.parts.size() * kPartOverheadBytes;
    if (!budget().has_room()) batches_to_encode_ = kBatchesAfterWait;
    SLUICE_TRY(take_budget(cost_bytes));
    // Nothing may fail from here on. What cannot be encoded here is left to the worker.
    stream_->router.note_accepted(routes);
    if (!prepared && !guest_ && is_to_encode(routes, caller)) {
      encoded = without_exceptions([&]() -> Result<EncodedParts> {
                  return encode(data, routes);
                }).value_or(EncodedParts());
    }
    // A named producer's old ids may have the worker encode it again.
    const bool is_needed = !is_all_encoded(encoded) || !core_->name.empty() ||
                           (routes.has_keys && stream_->writer->tracks_keys());
    BatchData kept = is_needed ? data.take() : BatchData();
    if (guest_) routes = {};
    const auto append = io::insist([&] {
      return std::make_shared<Append>(std::move(kept), std::move(routes), core_,
                                      std::move(on_confirm), budget(), cost_bytes);
    });
    EncodedParts parts = std::move(encoded);
    // First, since the callback may use the batch or destroy it.
    data.reuse();
    prepared.reset();
    guest_ ? guest_->submit(append) : stream_->writer->submit(append, std::move(parts));
    return {};
  }

  Result<> submit_when_room(Batch& batch, ConfirmCallback& on_confirm, Caller caller,
                            Producer::Timeout timeout) {
    SLUICE_TRY(stream_->core->check_may_wait("append"));
    return submit(batch, on_confirm, caller, [&](std::size_t cost_bytes) -> Result<> {
      if (budget().waiters().wait_until(runtime(),
                                        timeout ? io::deadline_after(*timeout) : io::kNever,
                                        [&] { return budget().try_take(cost_bytes); })) {
        return {};
      }
      return fail(ErrorCode::kTimedOut,
                  "the write budget stayed spent, and the batch was not stored; try again");
    });
  }

  Result<> wait() {
    SLUICE_TRY(stream_->core->check_may_wait("wait"));
    core_->idle_waiters.wait_until(runtime(), io::kNever, [&] { return core_->idle(); });
    publish_all();
    return {};
  }

  // On the caller's thread, which can afford the write that a worker cannot.
  void publish(const Receipt& receipt) const {
    for (const PartitionReceipt& part : receipt.partitions)
      stream_->log->partitions()[part.partition]->publish_confirms();
  }

  void publish_all() const {
    for (const auto& partition : stream_->log->partitions()) partition->publish_confirms();
  }

  Result<std::vector<ProducerMark>> marks() const {
    SLUICE_TRY(stream_->core->check_may_wait("marks"));
    std::vector<ProducerMark> marks;
    if (core_->name.empty()) return marks;
    if (guest_) return guest_->marks(*core_);
    for (const auto& partition : stream_->log->partitions()) {
      if (const auto mark = SLUICE_TRY(partition->mark_of(core_->name))) {
        marks.push_back({core_->name, partition->partition(), mark->publishing_id, mark->token});
      }
    }
    return marks;
  }

 private:
  Result<> check(const BatchData& data) const {
    const std::size_t max_record_bytes = stream_->max_record_bytes;
    if (data.largest_body_bytes() > max_record_bytes) {
      return fail(ErrorCode::kLimitExceeded,
                  "a record's size in bytes is " + std::to_string(data.largest_body_bytes()) +
                      ", above the stream's limit of " + std::to_string(max_record_bytes) +
                      "; raise its max_record_bytes");
    }
    if (stream_->log->context().is_compacted && data.keyed_count() < data.size()) {
      return fail(ErrorCode::kInvalidArgument,
                  "a record has no key, which every record of a compacted stream needs");
    }
    return {};
  }

  // It costs least here, where the records are in the CPU's cache. But while the caller is what
  // limits the rate, a worker with nothing waiting encodes one batch as the caller fills the next.
  bool is_to_encode(const Routes& routes, Caller caller) {
    const int left = batches_to_encode_.load(std::memory_order_relaxed);
    if (left > 0) batches_to_encode_.store(left - 1, std::memory_order_relaxed);
    return left > 0 || caller == Caller::kWaits || stream_->writer->has_backlog_for(routes);
  }

  EncodedParts encode(const BatchData& data, const Routes& routes) {
    if (guest_ != nullptr || !data.conditions().empty() || runtime().on_own_thread()) return {};
    const std::size_t large_run_bytes = stream_->writer->settings().large_run_bytes;
    if (data.size_bytes() < large_run_bytes) return {};
    has_encoded_ = true;
    return stream_->core->encoders().encode(data, routes, stream_->writer->codec(),
                                            large_run_bytes);
  }

  const std::shared_ptr<OpenStream> stream_;
  const std::shared_ptr<ProducerCore> core_;
  GuestAppender* const guest_;  // Null for the stream's writer.
  std::atomic<int> batches_to_encode_ = 0;
  std::atomic<bool> has_encoded_ = false;
};

}  // namespace engine

using engine::Caller;

struct Producer::State : engine::ProducerHandle {
  using ProducerHandle::ProducerHandle;
};

Producer engine::make_producer(std::shared_ptr<OpenStream> stream,
                               std::shared_ptr<ProducerCore> core) {
  return Access::make_unique<Producer>(std::move(stream), std::move(core));
}

Producer::Producer(std::unique_ptr<State> state) : state_(std::move(state)) {}
Producer::Producer(Producer&& other) noexcept = default;
Producer& Producer::operator=(Producer&& other) noexcept = default;
Producer::~Producer() = default;

Result<Receipt> Producer::append(Batch&& batch, Timeout timeout) {
  return without_exceptions([&]() -> Result<Receipt> {
    Result<Receipt> receipt;
    io::Latch confirmed;
    ConfirmCallback on_confirm = [&](Result<Receipt> result) {
      receipt = std::move(result);
      confirmed.open();
    };
    SLUICE_TRY(state_->submit_when_room(batch, on_confirm, Caller::kWaits, timeout));
    state_->runtime().wait(confirmed, io::kNever);
    if (receipt) state_->publish(*receipt);
    if (!receipt && receipt.error().code == ErrorCode::kIdRefused) state_->publish_all();
    return receipt;
  });
}

Result<> Producer::append(Batch&& batch, ConfirmCallback on_confirm, Timeout timeout) {
  return without_exceptions(
      [&] { return state_->submit_when_room(batch, on_confirm, Caller::kGoesOn, timeout); });
}

Result<> Producer::try_append(Batch&& batch, ConfirmCallback on_confirm,
                              std::move_only_function<void()> on_room) {
  engine::WriteBudget& budget = state_->budget();
  const auto take_budget = [&](std::size_t cost_bytes) -> Result<> {
    if (budget.try_take(cost_bytes)) return {};
    if (on_room) {
      budget.waiters().add([core = state_->core(), on_room = std::move(on_room)]() mutable {
        core->offer_room(on_room);
      });
      // The last confirm may have come just before that.
      if (budget.has_room()) {
        state_->runtime().worker(0).post([&budget] { budget.waiters().wake_all(); });
      }
    }
    return fail(ErrorCode::kWouldBlock, "the write budget is spent; try again after a confirm");
  };
  return without_exceptions(
      [&] { return state_->submit(batch, on_confirm, Caller::kGoesOn, take_budget); });
}

Result<> Producer::prepare(Batch& batch) const {
  return without_exceptions([&] { return state_->prepare(batch); });
}

Result<> Producer::wait() {
  return without_exceptions([&] { return state_->wait(); });
}

Result<std::vector<ProducerMark>> Producer::marks() const {
  return without_exceptions([&] { return state_->marks(); });
}

std::uint64_t Receipt::stored() const noexcept {
  std::uint64_t total = 0;
  for (const PartitionReceipt& partition : partitions) total += partition.stored;
  return total;
}

std::uint64_t Receipt::duplicates() const noexcept {
  std::uint64_t total = 0;
  for (const PartitionReceipt& partition : partitions) total += partition.duplicates.size();
  return total;
}

}  // namespace sluice
