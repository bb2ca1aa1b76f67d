#pragma once

#include <cstdint>
#include <expected>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "filter/expression/expression.h"
#include "filter/expression/record.h"
#include "filter/field_set.h"

namespace sluice::filter {

// Runs one Expression over records. Threads: one caller at a time; give each reader its own.
class Evaluator {
 public:
  explicit Evaluator(Expression expression);
  Evaluator(Evaluator&&) noexcept;
  Evaluator& operator=(Evaluator&&) noexcept;
  ~Evaluator();

  // Whether the expression is true of the record, as opposed to false or unknown. Allocates only
  // when a body outgrows the parser's buffers, and fails only if that does (not_enough_memory).
  [[nodiscard]] std::expected<bool, std::errc> matches(const Record& record) noexcept;

  // How many bodies were searched for a field and turned out not to be a JSON object.
  std::uint64_t non_json_bodies() const noexcept;

  // The names, as written, that no record so far had as a header or a field (even a null one).
  // The views last as long as this Evaluator. Those in `known` are left out.
  std::vector<std::string_view> names_in_no_record(const FieldSet& known = {}) const;

  // A sentence for each name that has so far held only types that the expression has no use for.
  std::vector<std::string> type_hints() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice::filter
