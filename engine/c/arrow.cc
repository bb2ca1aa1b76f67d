#include "engine/c/handles.h"

struct sluice_field_finder {
  sluice::FieldFinder finder;
};

namespace sluice::c {
namespace {

std::vector<Column> columns_of(const sluice_column* items, std::size_t count,
                               std::string_view name) {
  std::vector<Column> columns;
  for (const sluice_column& item : span_of(items, count, name)) {
    columns.push_back({std::string(text_of(item.name, "a column's name")),
                       enum_of(item.type, ColumnType::kBinary, "a column's type")});
  }
  return columns;
}

}  // namespace

extern "C" {

sluice_error* sluice_field_finder_new(const sluice_bytes* paths, size_t path_count,
                                      sluice_field_finder** finder) {
  return guarded_new(finder, [&] {
    return std::make_unique<sluice_field_finder>(
        value_of(FieldFinder::make(strings_of(paths, path_count, "paths"))));
  });
}

sluice_error* sluice_field_finder_find(sluice_field_finder* finder, const sluice_slice* slice,
                                       size_t index, sluice_field_value* values) {
  return guarded([&] {
    const auto found = value_of(required(finder, "finder").finder.find(record_at(slice, index)));
    std::ranges::transform(
        found, span_of(values, found.size(), "values").begin(), [](const FieldValue& value) {
          return sluice_field_value{static_cast<std::uint32_t>(value.type), bytes_of(value.text)};
        });
  });
}

void sluice_field_finder_free(sluice_field_finder* finder) { delete finder; }

sluice_error* sluice_stream_export_arrow(const sluice_stream* stream,
                                         const sluice_reader_options* reading,
                                         const sluice_arrow_options* options,
                                         ArrowArrayStream* out) {
  return guarded([&] {
    required(out, "out") = {};
    const sluice_arrow_options known = read_struct(options, "sluice_arrow_options");
    ArrowOptions wanted;
    wanted.reading = from_c(reading);
    if (known.parts != nullptr || known.part_count > 0) {
      wanted.parts = columns_of(known.parts, known.part_count, "parts");
    }
    wanted.fields = columns_of(known.fields, known.field_count, "fields");
    value_of(export_arrow(stream_of(stream), wanted, *out));
  });
}

}  // extern "C"
}  // namespace sluice::c
