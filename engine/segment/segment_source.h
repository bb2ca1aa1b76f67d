#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "engine/directory/files.h"
#include "engine/directory/stream_context.h"
#include "engine/format/run_format.h"
#include "engine/remote/stores.h"
#include "engine/remote/stub.h"
#include "engine/segment/segment_cache.h"
#include "index/segment_index.h"

namespace sluice::engine {

// Where a stream's segments are read from: the disk, or else the archive. Readers, recovery's scan,
// rewrites and verify all get their bytes here, and need nothing of a file but its size and its
// reads.
// Threads: any but a worker.
class SegmentSource {
 public:
  SegmentSource(Stores& stores, const Layout& layout)
      : disk_(stores.runtime().disk()),
        layout_(layout),
        link_(std::make_shared<ArchiveLink>(stores, layout)) {}

  // Fails with kNotFound if the segment has gone.
  Result<std::shared_ptr<io::File>> open_log(std::uint32_t partition, const SegmentName& name);
  // Null if there is none.
  Result<std::shared_ptr<io::File>> open_index(std::uint32_t partition, const SegmentName& name);

  // Empty unless the segment is archived.
  Result<std::optional<Stub>> read_stub(std::uint32_t partition, const SegmentName& name);
  Result<bool> has_file(std::uint32_t partition, const SegmentName& name, std::string_view suffix);
  // Has the next reads of the segment ask the archive, whatever is cached.
  void forget_fetched(std::uint32_t partition, const SegmentName& name);

  ArchiveLink& archive() const { return *link_; }

 private:
  io::Disk& disk_;
  const Layout layout_;
  const std::shared_ptr<ArchiveLink> link_;
};

// What the segments of one partition share.
struct SegmentContext {
  std::shared_ptr<StreamContext> stream;
  std::uint32_t partition = 0;
  std::shared_ptr<SegmentSource> source;
  SegmentCache& cache;

  std::string directory() const { return stream->layout.partition(partition); }
  std::string path(const SegmentName& name, std::string_view suffix = Layout::kLogSuffix) const {
    return stream->layout.segment(partition, name, suffix);
  }
  std::string path(std::string_view file) const {
    return stream->layout.partition_file(partition, file);
  }
  ChunkSeed seed() const { return chunk_seed(stream->id, partition); }

  // Each partition has a page in memory, so pages are smaller where partitions are many.
  std::unique_ptr<index::SegmentIndex> make_index(index::Generation generation,
                                                  index::Boundary start) const {
    constexpr std::size_t kAllPagesBytes = 32 * index::Page::kLargestBytes;
    return std::make_unique<index::SegmentIndex>(
        generation, start,
        std::min(index::Page::kLargestBytes,
                 kAllPagesBytes / stream->key_routes.partition_count()));
  }
};

}  // namespace sluice::engine
