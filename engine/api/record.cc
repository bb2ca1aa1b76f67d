#include "sluice/record.h"

#include "engine/format/record_format.h"

namespace sluice {

using engine::RecordHeader;
using engine::StoredRecord;

Time RecordView::time() const noexcept {
  return Time(std::chrono::nanoseconds(
      StoredRecord::before_body(body_, locator_).time_ns(append_time_ns_)));
}

std::optional<std::string_view> RecordView::key() const noexcept {
  return StoredRecord::before_body(body_, locator_).key();
}

Items<std::string_view> RecordView::tags() const noexcept {
  return Items<std::string_view>(StoredRecord::before_body(body_, locator_).stored_tags());
}

Items<Header> RecordView::headers() const noexcept {
  return Items<Header>(StoredRecord::before_body(body_, locator_).stored_headers());
}

std::optional<HeaderValue> RecordView::header(std::string_view name) const noexcept {
  for (const Header& each : headers()) {
    if (each.name == name) return each.value;
  }
  return std::nullopt;
}

Encoding RecordView::encoding() const noexcept {
  return StoredRecord::before_body(body_, locator_).has(RecordHeader::kAmqp10) ? Encoding::kAmqp10
                                                                               : Encoding::kRaw;
}

bool RecordView::tombstone() const noexcept {
  return StoredRecord::before_body(body_, locator_).has(RecordHeader::kTombstone);
}

}  // namespace sluice
