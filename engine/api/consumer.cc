#include <utility>

#include "engine/consume/member.h"
#include "engine/consume/source_stream.h"

namespace sluice {

struct Consumer::State : engine::Member {
  using Member::Member;

  engine::Core& core() const { return *engine::open_of(stream()).core; }
};

Result<Consumer> Consumer::join(const Stream& stream, const ConsumerOptions& options) {
  return engine::open_of(stream).core->blocking("join", [&]() -> Result<Consumer> {
    const auto partitions =
        SLUICE_TRY(engine::select_partitions(stream, options.reading.partitions));
    auto seat = SLUICE_TRY(engine::Member::enroll(stream, options, partitions));
    return detail::Access::make_unique<Consumer>(stream, options, partitions, std::move(seat));
  });
}

Consumer::Consumer(std::unique_ptr<State> state) : state_(std::move(state)) {}
Consumer::Consumer(Consumer&& other) noexcept = default;
Consumer& Consumer::operator=(Consumer&& other) noexcept = default;
Consumer::~Consumer() = default;

Result<Slice> Consumer::next(std::chrono::nanoseconds timeout) {
  return state_->core().blocking("next", [&] { return state_->next(io::deadline_after(timeout)); });
}

Result<Slice> Consumer::try_next() {
  return state_->core().blocking("try_next", [&] { return state_->try_next(); });
}

Result<int> Consumer::descriptor() {
  return engine::without_exceptions([&] { return state_->descriptor(); });
}

Result<> Consumer::store(const Position& position) {
  return state_->core().blocking("store", [&] { return state_->store(position); });
}

Result<> Consumer::process(const Slice& slice, const Handler& handler) {
  return state_->core().blocking("process", [&] { return state_->process(slice, handler); });
}

Result<> Consumer::leave() {
  return state_->core().blocking("leave", [&] { return state_->leave(); });
}

std::vector<std::uint32_t> Consumer::partitions() const { return state_->partitions(); }

ReaderStats Consumer::stats() const noexcept { return state_->feed().stats(); }

std::vector<std::string> Consumer::unmatched_names() const {
  return state_->feed().doubts().unmatched_names;
}

std::vector<std::string> Consumer::type_hints() const { return state_->feed().doubts().type_hints; }

}  // namespace sluice
