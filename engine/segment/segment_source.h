#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "engine/directory/files.h"
#include "engine/directory/stream_context.h"
#include "engine/format/run_format.h"
#include "engine/segment/segment_cache.h"
#include "index/segment_index.h"

namespace sluice::engine {

// Where a stream's segments are read from. Readers, recovery's scan, rewrites and verify all get
// their bytes here, and need nothing of a file but its size and its reads.
// Threads: any but a worker.
class SegmentSource {
 public:
  SegmentSource() = default;
  SegmentSource(const SegmentSource&) = delete;
  SegmentSource& operator=(const SegmentSource&) = delete;
  virtual ~SegmentSource() = default;

  // Fails with kNotFound if the segment has gone.
  virtual Result<std::shared_ptr<io::File>> open_log(std::uint32_t partition,
                                                     const SegmentName& name) = 0;
  // Null if there is none.
  virtual Result<std::shared_ptr<io::File>> open_index(std::uint32_t partition,
                                                       const SegmentName& name) = 0;
};

// The files in the stream's own directory.
class LocalSegmentSource final : public SegmentSource {
 public:
  LocalSegmentSource(io::Disk& disk, Layout layout) : disk_(disk), layout_(std::move(layout)) {}

  Result<std::shared_ptr<io::File>> open_log(std::uint32_t partition,
                                             const SegmentName& name) override {
    return SLUICE_TRY(disk_.open(layout_.segment(partition, name, Layout::kLogSuffix),
                                 io::Access::kRead, io::Caching::kDirect));
  }
  Result<std::shared_ptr<io::File>> open_index(std::uint32_t partition,
                                               const SegmentName& name) override {
    auto file =
        SLUICE_TRY(open_if_present(disk_, layout_.segment(partition, name, Layout::kIndexSuffix)));
    if (file) file->stop_reading_ahead();
    return file;
  }

 private:
  io::Disk& disk_;
  const Layout layout_;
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
