#include "engine/read/condition.h"

#include <algorithm>
#include <new>
#include <variant>

#include "engine/base/access.h"
#include "engine/read/viewed_record.h"
#include "io/buffer_pool.h"

namespace sluice::engine {
namespace {

static_assert(io::Buffer::kPaddingBytes >= filter::kBodyPaddingBytes);

}  // namespace

Condition::Condition(const Expression& expression)
    : evaluator_(detail::Access::state(expression)->compiled) {}

bool Condition::holds_for(const RecordView& record) {
  const auto matches = evaluator_.matches(ViewedRecord(record, tags_));
  has_run_ = true;
  if (!matches) throw std::bad_alloc();
  return *matches;
}

std::vector<std::string> Condition::unmatched_names(const filter::FieldSet& known) const {
  const std::vector<std::string_view> names = evaluator_.names_in_no_record(known);
  return {names.begin(), names.end()};
}

}  // namespace sluice::engine
