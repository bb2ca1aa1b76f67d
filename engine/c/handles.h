// What the parts of the C API share. A result is a C struct that derives into the C++ object that
// owns what it points to, and which is therefore never copied.
#pragma once

#include <memory>
#include <vector>

#include "engine/c/boundary.h"
#include "sluice/sluice.h"

struct sluice_engine {
  sluice::Engine engine;
};

struct sluice_stream {
  sluice::Engine engine;  // For a consumer's quarantine.
  sluice::Stream stream;
};

namespace sluice::c {

struct OwnedSlice : sluice_slice {
  Slice slice;
};

inline const Engine& engine_of(const sluice_engine* engine) {
  return required(engine, "engine").engine;
}
inline const Stream& stream_of(const sluice_stream* stream) {
  return required(stream, "stream").stream;
}
inline const Slice& slice_of(const sluice_slice* slice) {
  return static_cast<const OwnedSlice&>(required(slice, "slice")).slice;
}

inline const RecordView& record_at(const sluice_slice* slice, std::size_t index) {
  const std::span<const RecordView> records = slice_of(slice).records();
  if (index >= records.size()) {
    refuse("index", "is " + std::to_string(index) + ", and the slice's record_count is " +
                        std::to_string(records.size()));
  }
  return records[index];
}

inline Time time_of(std::int64_t time_ns) { return Time(std::chrono::nanoseconds(time_ns)); }

inline Position from_c(const sluice_position& position) {
  return {position.stream_id, position.partition, position.epoch, position.offset};
}
inline sluice_position to_c(const Position& position) {
  return {position.stream_id, position.partition, position.epoch, position.offset};
}

// The lists of a record, which are kept between records so that taking one need not allocate.
struct RecordLists {
  std::vector<std::string_view> tags;
  std::vector<Header> headers;
  std::vector<std::string_view> tagged_fields;
};

// Leaves the record's lists in `lists`.
Record take_record(const sluice_record* record, RecordLists& lists);
sluice_record_view to_c(const RecordView& record);
sluice_header to_c(const Header& header);
UntilMoves until_moves_of(std::uint32_t flags);
From from_c(const sluice_from& from);
ReaderOptions from_c(const sluice_reader_options* given);
// Whether they say where to start or end, or in what order.
bool has_range_or_order(const sluice_reader_options* given);
sluice_reader_stats to_c(const ReaderStats& stats);
// The names point into `marks`.
std::vector<sluice_producer_mark> to_c(const std::vector<ProducerMark>& marks);

void fill(OwnedSlice& owned, Slice slice) noexcept;

// Of a Reader, a Consumer or a Copier.
template <typename Source>
void give_hints(const Source& source, sluice_texts** unmatched_names, sluice_texts** type_hints) {
  if (unmatched_names) *unmatched_names = nullptr;
  if (type_hints) *type_hints = nullptr;
  auto names = std::make_unique<OwnedTexts>(source.unmatched_names());
  auto hints = std::make_unique<OwnedTexts>(source.type_hints());
  if (unmatched_names) *unmatched_names = names.release();
  if (type_hints) *type_hints = hints.release();
}

// The memory comes first: failing to get it after `step` would skip that step's records.
template <typename Step>
sluice_error* take_step(sluice_slice** slice, const Step& step) noexcept {
  return guarded_new(slice, [&] {
    auto owned = std::make_unique<OwnedSlice>();
    fill(*owned, value_of(step()));
    return owned;
  });
}

}  // namespace sluice::c
