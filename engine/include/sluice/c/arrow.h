// Part of sluice/c.h, which has the rules: fields of records, and reads as Arrow tables.
#pragma once

#include "arrow_abi.h"
#include "reader.h"

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

// ---- Fields: what a name in `where` would find. One caller at a time. ---------------------------

typedef struct sluice_field_finder sluice_field_finder;

enum {
  SLUICE_FIELD_MISSING = 0,  // Absent or null.
  SLUICE_FIELD_BOOLEAN = 1,  // "true" or "false".
  SLUICE_FIELD_NUMBER = 2,   // As the body spells it.
  SLUICE_FIELD_STRING = 3,   // With its escapes decoded.
  SLUICE_FIELD_BINARY = 4,   // Only from a header.
  SLUICE_FIELD_JSON = 5      // An array or an object, as the body has it.
};

typedef struct sluice_field_value {
  uint32_t type;
  sluice_bytes text;
} sluice_field_value;

// Each path is a header's name, or leads into the JSON body, as data.items[0].sku does.
sluice_error* sluice_field_finder_new(const sluice_bytes* paths, size_t path_count,
                                      sluice_field_finder** finder);
// Fills in one value for each path. They last until the next call, and no longer than the slice.
sluice_error* sluice_field_finder_find(sluice_field_finder* finder, const sluice_slice* slice,
                                       size_t index, sluice_field_value* values);
void sluice_field_finder_free(sluice_field_finder* finder);

// ---- Arrow --------------------------------------------------------------------------------------

enum {
  SLUICE_COLUMN_AUTO = 0,  // A part's usual type, or what a field holds in the first records.
  SLUICE_COLUMN_BOOLEAN = 1,
  SLUICE_COLUMN_INT64 = 2,
  SLUICE_COLUMN_DOUBLE = 3,
  SLUICE_COLUMN_TEXT = 4,
  SLUICE_COLUMN_BINARY = 5
};

typedef struct sluice_column {
  const char* name;
  uint32_t type;
} sluice_column;

typedef struct sluice_arrow_options {
  size_t struct_size;
  // Of partition, offset, time, key, tags, body, append_time and tombstone. NULL means the first
  // six. Tombstones are left out unless their column is here.
  const sluice_column* parts;
  size_t part_count;
  const sluice_column* fields;  // Columns after those, by their paths.
  size_t field_count;
} sluice_arrow_options;

// Fills in `out`, for the caller to release. It gives the records that are there now, and does not
// follow. A value that does not fit its column fails get_next, and so does a loss of records.
sluice_error* sluice_stream_export_arrow(const sluice_stream* stream,
                                         const sluice_reader_options* reading,
                                         const sluice_arrow_options* options,
                                         struct ArrowArrayStream* out);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
