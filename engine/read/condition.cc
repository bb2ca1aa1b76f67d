#include "engine/read/condition.h"

#include <algorithm>
#include <new>
#include <variant>

#include "engine/base/access.h"
#include "io/buffer_pool.h"

namespace sluice::engine {
namespace {

static_assert(io::Buffer::kPaddingBytes >= filter::kBodyPaddingBytes);

template <typename Same>
filter::HeaderValue for_expression(Same value) {
  return value;
}

filter::HeaderValue for_expression(Binary value) { return filter::Binary{value.bytes}; }
filter::HeaderValue for_expression(Unsigned large) { return large.value; }

class ViewedRecord final : public filter::Record {
 public:
  ViewedRecord(const RecordView& view, TagBuffer& tags) : view_(view), tags_(tags) {}

  std::optional<filter::HeaderValue> header(std::string_view name) const noexcept override {
    const std::optional<HeaderValue> value = view_.header(name);
    if (!value) return std::nullopt;
    return std::visit([](auto each) { return for_expression(each); }, *value);
  }
  std::optional<std::string_view> key() const noexcept override { return view_.key(); }
  std::uint64_t offset() const noexcept override { return view_.offset(); }
  std::int64_t time_ns() const noexcept override { return view_.time().time_since_epoch().count(); }
  std::int64_t append_time_ns() const noexcept override {
    return view_.append_time().time_since_epoch().count();
  }
  bool tombstone() const noexcept override { return view_.tombstone(); }
  std::span<const std::string_view> tags() const noexcept override {
    return {tags_.begin(), std::ranges::copy(view_.tags(), tags_.begin()).out};
  }
  std::string_view body() const noexcept override { return view_.body(); }

 private:
  const RecordView& view_;
  TagBuffer& tags_;
};

}  // namespace

Condition::Condition(const Expression& expression)
    : evaluator_(detail::Access::state(expression)->compiled) {}

bool Condition::holds_for(const RecordView& record) {
  const auto matches = evaluator_.matches(ViewedRecord(record, tags_));
  if (!matches) throw std::bad_alloc();
  return *matches;
}

std::vector<std::string> Condition::unmatched_names() const {
  const std::vector<std::string_view> names = evaluator_.names_in_no_record();
  return {names.begin(), names.end()};
}

}  // namespace sluice::engine
