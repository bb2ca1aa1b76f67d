#pragma once

#include <algorithm>

#include "engine/format/record_format.h"
#include "filter/expression/record.h"
#include "sluice/record.h"

namespace sluice::engine {

// A record as an expression sees it.
class ViewedRecord final : public filter::Record {
 public:
  ViewedRecord(const RecordView& view, TagBuffer& tags) : view_(view), tags_(tags) {}

  std::optional<filter::HeaderValue> header(std::string_view name) const noexcept override {
    return view_.header(name).transform(for_expression);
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

}  // namespace sluice::engine
