#include <utility>

#include "engine/consume/copy.h"
#include "engine/consume/source_stream.h"

namespace sluice {

struct Copier::State : engine::Copy {
  using Copy::Copy;

  engine::Core& core() const { return *engine::open_of(destination()).core; }
};

Result<Copier> Copier::start(const Stream& source, const Stream& destination,
                             const CopyOptions& options) {
  return engine::open_of(destination).core->blocking("start", [&]() -> Result<Copier> {
    auto copier = detail::Access::make_unique<Copier>(source, destination, options);
    SLUICE_TRY(copier.state_->resume());
    return copier;
  });
}

Copier::Copier(std::unique_ptr<State> state) : state_(std::move(state)) {}
Copier::Copier(Copier&& other) noexcept = default;
Copier& Copier::operator=(Copier&& other) noexcept = default;
Copier::~Copier() = default;

Result<Slice> Copier::next(std::chrono::nanoseconds timeout) {
  return state_->core().blocking("next", [&] { return state_->next(timeout); });
}

Result<> Copier::finish() {
  return state_->core().blocking("finish", [&] { return state_->finish(); });
}

CopyTotals Copier::totals() const noexcept { return state_->totals(); }

ReaderStats Copier::stats() const noexcept { return state_->stats(); }

std::vector<std::string> Copier::unmatched_names() const {
  return state_->doubts().unmatched_names;
}

std::vector<std::string> Copier::type_hints() const { return state_->doubts().type_hints; }

const Reader& Copier::reader() const noexcept { return state_->reader(); }

}  // namespace sluice
