#include <variant>

#include "engine/c/handles.h"

namespace sluice::c {
namespace {

constexpr bool same_kind(int kind, Slice::Kind other) { return kind == static_cast<int>(other); }
static_assert(same_kind(SLUICE_SLICE_RECORDS, Slice::Kind::kRecords) &&
              same_kind(SLUICE_SLICE_PROGRESS, Slice::Kind::kProgress) &&
              same_kind(SLUICE_SLICE_CAUGHT_UP, Slice::Kind::kCaughtUp) &&
              same_kind(SLUICE_SLICE_PENDING, Slice::Kind::kPending) &&
              same_kind(SLUICE_SLICE_EXPIRED, Slice::Kind::kExpired) &&
              same_kind(SLUICE_SLICE_DAMAGED, Slice::Kind::kDamaged) &&
              same_kind(SLUICE_SLICE_REWOUND, Slice::Kind::kRewound) &&
              same_kind(SLUICE_SLICE_DELETIONS_MISSED, Slice::Kind::kDeletionsMissed));

struct HeaderMaker {
  sluice_header operator()(bool value) const {
    return {.name = name, .type = SLUICE_HEADER_BOOL, .integer = value ? 1 : 0};
  }
  sluice_header operator()(std::int64_t value) const {
    return {.name = name, .type = SLUICE_HEADER_INTEGER, .integer = value};
  }
  sluice_header operator()(double value) const {
    return {.name = name, .type = SLUICE_HEADER_REAL, .real = value};
  }
  sluice_header operator()(std::string_view value) const {
    return {.name = name, .type = SLUICE_HEADER_TEXT, .bytes = bytes_of(value)};
  }
  sluice_header operator()(Binary value) const {
    return {.name = name, .type = SLUICE_HEADER_BINARY, .bytes = bytes_of(value.bytes)};
  }
  sluice_header operator()(Unsigned large) const {
    return {.name = name,
            .type = SLUICE_HEADER_UNSIGNED,
            .integer = static_cast<std::int64_t>(large.value)};
  }
  sluice_header operator()(std::monostate /*null*/) const {
    return {.name = name, .type = SLUICE_HEADER_NULL};
  }
  sluice_bytes name;
};

// Returns how many items there are, whether or not they fit.
template <typename Item, typename Converted, typename Convert>
std::size_t copy_items(Items<Item> items, std::span<Converted> room, Convert convert) {
  std::size_t count = 0;
  for (const Item item : items) {
    if (count < room.size()) room[count] = convert(item);
    ++count;
  }
  return count;
}

}  // namespace

sluice_header to_c(const Header& header) {
  return std::visit(HeaderMaker{bytes_of(header.name)}, header.value);
}

sluice_record_view to_c(const RecordView& record) {
  sluice_record_view view{.struct_size = sizeof view,
                          .offset = record.offset(),
                          .body = bytes_of(record.body()),
                          .key = bytes_of(record.key().value_or(std::string_view())),
                          .time_ns = record.time().time_since_epoch().count(),
                          .append_time_ns = record.append_time().time_since_epoch().count()};
  if (record.tombstone()) view.flags |= SLUICE_RECORD_TOMBSTONE;
  if (record.encoding() == Encoding::kAmqp10) view.flags |= SLUICE_RECORD_AMQP10;
  return view;
}

void fill(OwnedSlice& owned, Slice slice) noexcept {
  const Loss loss = slice.loss();
  owned.kind = static_cast<std::uint32_t>(slice.kind());
  owned.record_count = slice.size();
  owned.position = to_c(slice.position());
  owned.loss = {loss.first_offset, loss.end_offset, loss.records};
  owned.slice = std::move(slice);
}

extern "C" {

sluice_error* sluice_slice_record(const sluice_slice* slice, size_t index,
                                  sluice_record_view* record) {
  return guarded([&] { write_struct(record, "record", to_c(record_at(slice, index))); });
}

sluice_error* sluice_slice_tags(const sluice_slice* slice, size_t index, sluice_bytes* tags,
                                size_t capacity, size_t* count) {
  return guarded([&] {
    required(count, "count") =
        copy_items(record_at(slice, index).tags(), span_of(tags, capacity, "tags"), bytes_of);
  });
}

sluice_error* sluice_slice_headers(const sluice_slice* slice, size_t index, sluice_header* headers,
                                   size_t capacity, size_t* count) {
  return guarded([&] {
    required(count, "count") =
        copy_items(record_at(slice, index).headers(), span_of(headers, capacity, "headers"),
                   [](const Header& header) { return to_c(header); });
  });
}

void sluice_slice_free(sluice_slice* slice) { delete static_cast<OwnedSlice*>(slice); }

}  // extern "C"
}  // namespace sluice::c
