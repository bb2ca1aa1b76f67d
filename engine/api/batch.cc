#include "engine/api/states.h"

namespace sluice {

Batch::Batch() noexcept = default;
Batch::Batch(Batch&& other) noexcept = default;
Batch& Batch::operator=(Batch&& other) noexcept = default;
Batch::~Batch() = default;

Result<> Batch::add(const Record& record, std::span<const std::string_view> tags,
                    std::span<const Header> headers) {
  return engine::without_exceptions([&] {
    if (!state_) state_ = std::make_unique<State>();
    return state_->data.add(record, tags, headers);
  });
}

std::size_t Batch::size() const noexcept { return state_ ? state_->data.size() : 0; }

std::size_t Batch::size_bytes() const noexcept { return state_ ? state_->data.size_bytes() : 0; }

void Batch::clear() noexcept {
  if (state_) state_->data.clear();
}

}  // namespace sluice
