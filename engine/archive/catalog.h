// What one copy of a stream has in the archive: all that a restore needs, and all that no other
// copy may delete.
#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/backup/saved_files.h"
#include "engine/directory/state_file.h"
#include "engine/format/segment_header.h"
#include "engine/remote/object_keys.h"
#include "io/disk.h"
#include "sluice/object_store.h"

namespace sluice::engine {

// A store, and what ends the calls to it.
struct Bucket {
  ObjectStore& store;
  std::stop_token stop;
};

struct CatalogSegment {
  SegmentKey key;
  std::uint64_t end_offset = 0;
  io::ByteRange stub;  // In its object.
};

struct CatalogPartition {
  // It ends where the segments do that are archived with none missing between.
  PartitionState state;
  // For a segment that begins there.
  SegmentHeader next_header;
  std::string marks;
  std::vector<CatalogSegment> segments;
};

struct Catalog {
  Result<std::string> encode() const;

  std::string directory;
  std::int64_t written_ns = 0;
  std::string config_file;
  ClockAnchor anchor;
  std::vector<SavedFile> position_files;
  std::vector<CatalogPartition> partitions;
};

struct ListedCatalog {
  CatalogKey key;
  std::uint64_t size_bytes = 0;
};

// By stream, copy and number. Without an id, of every stream.
Result<std::vector<ListedCatalog>> list_catalogs(const Bucket& bucket,
                                                 std::optional<std::uint64_t> stream_id);
// Fails with kNotFound if it has been replaced since it was listed.
Result<Catalog> read_catalog(const Bucket& bucket, const ListedCatalog& listed);

struct CopyCatalog {
  CatalogKey key;
  Catalog catalog;
};

// The one that counts of each copy but `left_out`, the last written first.
Result<std::vector<CopyCatalog>> read_catalogs(const Bucket& bucket,
                                               std::optional<std::uint64_t> stream_id,
                                               std::optional<std::uint64_t> left_out = {});

}  // namespace sluice::engine
