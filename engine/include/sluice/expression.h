#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/error.h"
#include "sluice/record.h"

namespace sluice {

// A condition in SQL on a record's headers, the fields of its JSON body, and its key, offset, times
// and tags, such as `region = 'APAC' AND data.amount > 100`. See Filter::where.
// Threads: never changes, so any number of readers may share one. Copies are cheap.
class Expression {
 public:
  // Fails with kInvalidArgument, saying where the text goes wrong and what was expected there.
  [[nodiscard]] static Result<Expression> compile(std::string_view text);

  std::string_view text() const noexcept;
  // The headers and body fields that it names, as it spells them, with no repeats.
  std::vector<std::string> names() const;

 private:
  friend struct detail::Access;
  struct State;
  explicit Expression(std::shared_ptr<State> state);
  std::shared_ptr<const State> state_;
};

}  // namespace sluice
