// A compiled filter expression. docs/reference/expressions.md describes the language.
#pragma once

#include <cstddef>
#include <expected>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "filter/predicate.h"

namespace sluice::filter {

namespace sql {
struct Program;
}

inline constexpr std::size_t kMaxExpressionBytes = 16384;
// Of parentheses, NOTs and signs together, and of the parts of a dotted path.
inline constexpr std::size_t kMaxExpressionDepth = 100;

struct SyntaxError {
  std::size_t position_bytes = 0;  // Where in the text the fault starts, from 0.
  std::string message;             // Such as "at character 9: expected a value, found the end".
};

// Threads: immutable, so any number may share one. Copies are cheap.
class Expression {
 public:
  [[nodiscard]] static std::expected<Expression, SyntaxError> compile(std::string_view text);

  std::string_view text() const noexcept;
  std::vector<std::string> names() const;  // As written.

  // One of the conditions that AND joins at the top, or else the whole.
  struct Part {
    std::string_view text;
    Predicate implied;
  };
  std::vector<Part> parts() const;

 private:
  friend class Evaluator;
  explicit Expression(std::shared_ptr<const sql::Program> program) : program_(std::move(program)) {}
  std::shared_ptr<const sql::Program> program_;
};

}  // namespace sluice::filter
