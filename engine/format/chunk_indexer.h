#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/format/hash_numbering.h"
#include "engine/format/run_format.h"
#include "index/page.h"

namespace sluice::engine {

// Derives all that the index knows about a run's chunks from their records, alike when they are
// first written and when an index is rebuilt. The records stay where they are until finish().
class ChunkIndexer {
 public:
  void begin_run(std::int64_t append_time_ns);
  // After its last chunk, unless some records are lost. `page` has this run alone.
  void finish_run(index::Page& page);

  void begin();

  // With `repeats_tags`, each of its tags refers to an earlier copy.
  [[gnu::always_inline]] void add(const StoredRecord& record, bool repeats_tags = false) {
    const std::int64_t time_ns = record.time_ns(record.append_time_ns(run_append_time_ns_));
    entry_.min_time_ns = std::min(entry_.min_time_ns, time_ns);
    entry_.max_time_ns = std::max(entry_.max_time_ns, time_ns);
    entry_.first_delta = std::min(entry_.first_delta, record.header().offset_delta);
    entry_.last_delta = std::max(entry_.last_delta, record.header().offset_delta);
    records_.emplace_back(time_ns, record.header().offset_delta, 0);
    if (record.header().tag_count == 0) entry_.flags |= index::ChunkEntry::kHasUntagged;

    const char* at = record.tags_begin();
    if (repeats_tags) at += record.header().tag_count * sizeof(std::uint16_t);
    for (int left = repeats_tags ? 0 : record.header().tag_count; left > 0; --left) {
      const bool is_repeated = StoredRecord::is_repeated_tag(at);
      const std::string_view tag = StoredRecord::take_tag(at);
      if (!is_repeated && hashes_.number(filter::hash_tag(tag)) == tags_.size()) {
        tags_.push_back(tag);
      }
    }
    if (record.has(RecordHeader::kHasKey)) {
      const index::Term term = index::key_term(StoredRecord::counted_at(at));
      if (keys_.empty() || keys_.back() != term) keys_.push_back(term);
    }
    has_tombstone_ |= record.has(RecordHeader::kTombstone);
    if (entry_.record_count == 0) choose_ranges(record);
    if (!ranges_.empty()) widen_ranges(record);
    ++entry_.record_count;
  }

  void finish(const ChunkHeader& header, index::Page& page);

 private:
  struct Range {
    std::string_view name;
    double low;
    double high;
    std::uint32_t records = 0;  // That have the header.
  };

  void choose_ranges(const StoredRecord& first);
  void widen_ranges(const StoredRecord& record);

  std::int64_t run_append_time_ns_ = 0;
  std::vector<index::OffsetMap::Record> records_;  // Of the run, as they are stored.
  std::size_t finished_count_ = 0;                 // Of those, in finished chunks.
  std::vector<index::OffsetMap::Record> by_offset_;

  index::ChunkEntry entry_;
  HashNumbering hashes_;
  std::vector<std::string_view> tags_;  // One for each hash.
  std::vector<index::Term> keys_;
  bool has_tombstone_ = false;
  std::vector<Range> ranges_;
  std::vector<index::HeaderRange> stored_ranges_;
};

}  // namespace sluice::engine
