#include <utility>

#include "engine/api/states.h"
#include "engine/read/replay.h"

namespace sluice {

using engine::without_exceptions;

Reader::Reader(std::unique_ptr<State> state) : state_(std::move(state)) {}
Reader::Reader(Reader&& other) noexcept = default;
Reader& Reader::operator=(Reader&& other) noexcept = default;
Reader::~Reader() = default;

Result<Slice> Reader::next() {
  return state_->core->blocking("next", [&] { return state_->replay->next(); });
}

Result<Slice> Reader::next(std::chrono::nanoseconds timeout) {
  return state_->core->blocking("next",
                                [&] { return state_->replay->next(io::deadline_after(timeout)); });
}

Result<Slice> Reader::try_next() {
  return state_->core->blocking("try_next", [&] { return state_->replay->try_next(); });
}

Result<int> Reader::descriptor() {
  return without_exceptions([&] { return state_->replay->descriptor(); });
}

std::vector<std::string> Reader::unmatched_names() const {
  return state_->replay->unmatched_names();
}

std::vector<std::string> Reader::type_hints() const { return state_->replay->type_hints(); }

ReaderStats Reader::stats() const noexcept { return state_->replay->stats(); }

}  // namespace sluice
