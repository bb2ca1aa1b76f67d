#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/format/record_format.h"
#include "filter/expression/evaluator.h"
#include "sluice/expression.h"

namespace sluice {

struct Expression::State {
  filter::Expression compiled;
};

namespace engine {

// One reader's use of an Expression.
class Condition {
 public:
  explicit Condition(const Expression& expression);

  // Throws std::bad_alloc, as the standard library would.
  bool holds_for(const RecordView& record);

  std::uint64_t non_json_bodies() const { return evaluator_.non_json_bodies(); }
  bool has_run() const { return has_run_; }
  // But for those in `known`.
  std::vector<std::string> unmatched_names(const filter::FieldSet& known = {}) const;
  std::vector<std::string> type_hints() const { return evaluator_.type_hints(); }

 private:
  filter::Evaluator evaluator_;
  TagBuffer tags_;
  bool has_run_ = false;
};

}  // namespace engine
}  // namespace sluice
