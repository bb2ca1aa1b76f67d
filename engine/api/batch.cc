#include "engine/api/states.h"

namespace sluice {
namespace {

[[gnu::noinline]] void forget_preparation(std::unique_ptr<engine::PreparedBatch>& prepared) {
  prepared.reset();
}

template <typename State>
engine::BatchData& to_change(std::unique_ptr<State>& state) {
  if (!state) state = std::make_unique<State>();
  if (state->prepared) forget_preparation(state->prepared);
  return state->data;
}

}  // namespace

Batch::Batch() noexcept = default;
Batch::Batch(Batch&& other) noexcept = default;
Batch& Batch::operator=(Batch&& other) noexcept = default;
Batch::~Batch() = default;

[[gnu::flatten]] Result<> Batch::add(const Record& record, std::span<const std::string_view> tags,
                                     std::span<const Header> headers) {
  return engine::without_exceptions([&] { return to_change(state_).add(record, tags, headers); });
}

Result<char*> Batch::begin_record(const Record& record, std::size_t max_body_bytes,
                                  std::span<const std::string_view> tags,
                                  std::span<const Header> headers) {
  return engine::without_exceptions(
      [&] { return to_change(state_).begin_record(record, tags, headers, max_body_bytes); });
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

Result<> Batch::expect_next_offset(std::uint64_t offset) {
  return engine::without_exceptions([&] { return to_change(state_).add_condition({{}, offset}); });
}

Result<> Batch::expect_key_at(std::string_view key, std::optional<std::uint64_t> offset) {
  return engine::without_exceptions(
      [&] { return to_change(state_).add_condition({std::string(key), offset}); });
}

std::size_t Batch::size() const noexcept { return state_ ? state_->data.size() : 0; }

std::size_t Batch::size_bytes() const noexcept { return state_ ? state_->data.size_bytes() : 0; }

void Batch::clear() noexcept {
  if (!state_) return;
  state_->prepared.reset();
  state_->data.clear();
}

}  // namespace sluice
