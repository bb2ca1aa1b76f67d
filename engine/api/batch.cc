#include "engine/api/states.h"

namespace sluice {
namespace {

[[gnu::noinline]] void forget_preparation(std::unique_ptr<engine::PreparedBatch>& prepared) {
  prepared.reset();
}

}  // namespace

Batch::Batch() noexcept = default;
Batch::Batch(Batch&& other) noexcept = default;
Batch& Batch::operator=(Batch&& other) noexcept = default;
Batch::~Batch() = default;

[[gnu::flatten]] Result<> Batch::add(const Record& record, std::span<const std::string_view> tags,
                                     std::span<const Header> headers) {
  return engine::without_exceptions([&] {
    if (!state_) state_ = std::make_unique<State>();
    if (state_->prepared) forget_preparation(state_->prepared);
    return state_->data.add(record, tags, headers);
  });
}

Result<char*> Batch::begin_record(const Record& record, std::size_t max_body_bytes,
                                  std::span<const std::string_view> tags,
                                  std::span<const Header> headers) {
  return engine::without_exceptions([&] {
    if (!state_) state_ = std::make_unique<State>();
    state_->prepared.reset();
    return state_->data.begin_record(record, tags, headers, max_body_bytes);
  });
}

Result<> Batch::end_record(std::size_t body_bytes, std::size_t max_body_bytes) {
  return engine::without_exceptions([&]() -> Result<> {
    if (body_bytes > max_body_bytes) {
      return engine::fail(ErrorCode::kInvalidArgument,
                          "a body was said to take " + std::to_string(body_bytes) +
                              " bytes, of the " + std::to_string(max_body_bytes) + " it was given");
    }
    state_->data.end_record(body_bytes);
    return {};
  });
}

std::size_t Batch::size() const noexcept { return state_ ? state_->data.size() : 0; }

std::size_t Batch::size_bytes() const noexcept { return state_ ? state_->data.size_bytes() : 0; }

void Batch::clear() noexcept {
  if (!state_) return;
  state_->prepared.reset();
  state_->data.clear();
}

}  // namespace sluice
