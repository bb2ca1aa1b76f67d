#include <utility>

#include "engine/base/access.h"
#include "engine/base/errors.h"
#include "engine/read/condition.h"

namespace sluice {

Expression::Expression(std::shared_ptr<State> state) : state_(std::move(state)) {}

Result<Expression> Expression::compile(std::string_view text) {
  return engine::without_exceptions([&]() -> Result<Expression> {
    auto compiled = filter::Expression::compile(text);
    if (!compiled) return engine::fail(ErrorCode::kInvalidArgument, compiled.error().message);
    return detail::Access::make_shared<Expression>(std::move(*compiled));
  });
}

std::string_view Expression::text() const noexcept { return state_->compiled.text(); }

std::vector<std::string> Expression::names() const { return state_->compiled.names(); }

}  // namespace sluice
