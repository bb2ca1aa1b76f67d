#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "engine/format/hash_numbering.h"
#include "engine/format/run_format.h"
#include "index/page.h"

namespace sluice::engine {

// Derives a chunk's index entry and Bloom filter from its records, alike when it is first written
// and when an index is rebuilt.
class ChunkIndexer {
 public:
  void begin(const RunIdentity& run) {
    run_append_time_ns_ = run.append_time_ns;
    entry_ = {};
    tags_.clear();
  }

  // `first_tag` saves hashing the record's first tag again.
  void add(const StoredRecord& record, std::uint32_t offset_delta,
           std::optional<filter::TagHash> first_tag = {}) {
    const std::int64_t time_ns = record.time_ns(record.append_time_ns(run_append_time_ns_));
    entry_.min_time_ns = std::min(entry_.min_time_ns, time_ns);
    entry_.max_time_ns = std::max(entry_.max_time_ns, time_ns);
    entry_.first_delta = std::min(entry_.first_delta, offset_delta);
    entry_.last_delta = std::max(entry_.last_delta, offset_delta);
    ++entry_.record_count;

    const std::size_t tag_count = record.header().tag_count;
    if (tag_count == 0) {
      entry_.flags |= index::ChunkEntry::kHasUntagged;
      return;
    }
    if (first_tag) tags_.number(*first_tag);
    const std::size_t hashed = first_tag ? 1 : 0;
    if (tag_count == hashed) return;
    for (const std::string_view tag : record.tags(buffer_).subspan(hashed)) {
      tags_.number(filter::hash_tag(tag));
    }
  }

  void finish(const ChunkHeader& header, index::Page& page) {
    entry_.position_in_run = header.position_in_run;
    entry_.size_bytes = static_cast<std::uint32_t>(chunk_bytes(header.stored_bytes));
    entry_.plain_blocks =
        static_cast<std::uint16_t>(header.plain_bytes / index::ChunkEntry::kPlainBlockBytes);
    page.add_chunk(entry_, tags_.distinct());
  }

 private:
  std::int64_t run_append_time_ns_ = 0;
  index::ChunkEntry entry_;
  HashNumbering tags_;
  TagBuffer buffer_;
};

}  // namespace sluice::engine
