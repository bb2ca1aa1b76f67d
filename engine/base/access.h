#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "sluice/reader.h"

namespace sluice::detail {

// The one way from inside the engine to the private parts of the public types.
struct Access {
  using FromKind = From::Kind;

  // A handle with a new state.
  template <typename Handle, typename... Arguments>
  static Handle make_unique(Arguments&&... arguments) {
    return Handle(std::make_unique<typename Handle::State>(std::forward<Arguments>(arguments)...));
  }
  template <typename Handle, typename... Arguments>
  static Handle make_shared(Arguments&&... arguments) {
    return Handle(std::make_shared<typename Handle::State>(std::forward<Arguments>(arguments)...));
  }

  template <typename Handle>
  static auto& state(Handle& handle) {
    return handle.state_;
  }

  static std::pair<FromKind, std::uint64_t> parts(From from) { return {from.kind_, from.value_}; }

  static RecordView view(std::string_view body, std::uint32_t locator, std::uint64_t offset,
                         std::int64_t append_time_ns) {
    RecordView view;
    view.body_ = body.data();
    view.body_bytes_ = static_cast<std::uint32_t>(body.size());
    view.locator_ = locator;
    view.offset_ = offset;
    view.append_time_ns_ = append_time_ns;
    return view;
  }

  static std::uint32_t locator(const RecordView& view) { return view.locator_; }

  static Slice news(Slice::Kind kind, Position position, Loss loss = {}) {
    Slice slice;
    slice.kind_ = kind;
    slice.position_ = position;
    slice.loss_ = loss;
    return slice;
  }

  // Some of a slice's records.
  static Slice part(Slice whole, std::span<const RecordView> records) {
    whole.records_ = records;
    whole.position_ = whole.position_after(records.back());
    return whole;
  }
  static void mark_reversed(Slice& slice) { slice.is_reversed_ = true; }

  static Slice records(std::span<const RecordView> records, Position position,
                       std::shared_ptr<const void> storage) {
    Slice slice = news(Slice::Kind::kRecords, position);
    slice.records_ = records;
    slice.storage_ = std::move(storage);
    return slice;
  }
};

}  // namespace sluice::detail
