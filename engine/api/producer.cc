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

}  // namespace

class ProducerHandle {
 public:
  ProducerHandle(std::shared_ptr<OpenStream> stream, std::shared_ptr<ProducerCore> core)
      : stream_(std::move(stream)), core_(std::move(core)) {}
  ProducerHandle(const ProducerHandle&) = delete;
  ProducerHandle& operator=(const ProducerHandle&) = delete;

  ~ProducerHandle() {
    core_->stop_offering_room();
    std::ignore = without_exceptions([&] { return wait(); });
    stream_->writer->remove_producer(*core_);
  }

  io::Runtime& runtime() const { return stream_->core->runtime(); }
  const std::shared_ptr<ProducerCore>& core() const { return core_; }
  WriteBudget& budget() const { return stream_->core->write_budget(); }

  // `take_budget` is given the batch's cost.
  template <typename TakeBudget>
  Result<> submit(Batch& batch, ConfirmCallback& on_confirm, TakeBudget take_budget) {
    if (stream_->writer->closing()) return closed_error(stream_->log->context().layout.directory());
    if (const std::optional<Error> stopped = core_->why_stopped()) return std::unexpected(*stopped);
    BatchData empty;
    BatchData& data = Access::state(batch) ? Access::state(batch)->data : empty;
    const std::size_t max_record_bytes = stream_->max_record_bytes;
    if (data.largest_body_bytes() > max_record_bytes) {
      return fail(ErrorCode::kLimitExceeded,
                  "a record's size in bytes is " + std::to_string(data.largest_body_bytes()) +
                      ", above the stream's limit of " + std::to_string(max_record_bytes) +
                      "; raise its max_record_bytes");
    }
    if (stream_->log->context().has_gaps && !data.all_have_keys()) {
      return fail(ErrorCode::kInvalidArgument,
                  "a record has no key, which every record of a compacted stream needs");
    }
    Routes routes = SLUICE_TRY(stream_->router.route(data, core_->name));
    const std::size_t cost_bytes =
        data.memory_bytes() + kBatchOverheadBytes + routes.parts.size() * kPartOverheadBytes;
    SLUICE_TRY(take_budget(cost_bytes));
    stream_->router.note_accepted(routes);
    stream_->writer->submit(std::make_shared<Append>(data.take(), std::move(routes), core_,
                                                     std::move(on_confirm), budget(), cost_bytes));
    return {};
  }

  Result<> submit_when_room(Batch& batch, ConfirmCallback& on_confirm, Producer::Timeout timeout) {
    SLUICE_TRY(stream_->core->check_may_wait("append"));
    return submit(batch, on_confirm, [&](std::size_t cost_bytes) -> Result<> {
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
    for (const auto& partition : stream_->log->partitions()) {
      if (const auto mark = SLUICE_TRY(partition->mark_of(core_->name))) {
        marks.push_back({core_->name, partition->partition(), mark->publishing_id, mark->token});
      }
    }
    return marks;
  }

 private:
  const std::shared_ptr<OpenStream> stream_;
  const std::shared_ptr<ProducerCore> core_;
};

}  // namespace engine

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
    SLUICE_TRY(state_->submit_when_room(batch, on_confirm, timeout));
    state_->runtime().wait(confirmed, io::kNever);
    if (receipt) state_->publish(*receipt);
    if (!receipt && receipt.error().code == ErrorCode::kIdRefused) state_->publish_all();
    return receipt;
  });
}

Result<> Producer::append(Batch&& batch, ConfirmCallback on_confirm, Timeout timeout) {
  return without_exceptions([&] { return state_->submit_when_room(batch, on_confirm, timeout); });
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
  return without_exceptions([&] { return state_->submit(batch, on_confirm, take_budget); });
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
