#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/format/chunk_indexer.h"
#include "engine/format/chunk_packer.h"
#include "engine/format/grouper.h"
#include "engine/format/run_draft.h"

namespace sluice::engine {

// Turns records into the draft of a run: clear, add each record, lay out, draft.
// Its memory is reused, so it allocates for each record only while it grows.
class RunEncoder {
 public:
  void clear() {
    records_.clear();
    total_bytes_ = tag_count_ = 0;
    tagged_fields_.clear();
  }

  // Before some records are added: none has more than `tag_count` tags, and all have these fields
  // tagged.
  void expect(std::size_t tag_count, const filter::FieldSet& tagged_fields) {
    tag_count_ = std::max(tag_count_, tag_count);
    if (records_.empty()) tagged_fields_ = tagged_fields;
    tagged_fields_.intersect(tagged_fields);
  }
  // In offset order. `stored` is an encoded record, and stays valid until draft() has returned.
  // `first_tag` is the hash of its first tag, or 0 if it has none.
  void add(std::string_view stored, std::uint32_t offset_delta, filter::TagHash first_tag) {
    records_.emplace_back(stored.data(), static_cast<std::uint32_t>(stored.size()), offset_delta,
                          first_tag);
    total_bytes_ += stored.size();
  }
  std::uint32_t record_count() const { return static_cast<std::uint32_t>(records_.size()); }

  // Groups the records by their tags. Returns the most bytes that the run can come to, with ids of
  // this size.
  std::size_t lay_out(Codec codec, std::size_t stored_ids_bytes);

  // Writes the chunks of a run that is to begin at `frame`. Records that have this append time, or
  // none, will have the run's.
  RunDraft draft(char* frame, std::int64_t append_time_ns);

 private:
  void add_chunk(RunDraft& draft, std::int64_t append_time_ns);
  // Fills `payload` with the next records, and returns its size.
  std::size_t fill(char* payload, std::int64_t append_time_ns, ChunkHeader& header);
  bool is_good_place_to_cut(std::size_t first_of_group, std::size_t used_bytes);

  std::vector<RunRecord> records_;
  std::size_t total_bytes_ = 0;
  std::size_t tag_count_ = 0;
  filter::FieldSet tagged_fields_;

  // Set by lay_out().
  Codec codec_ = Codec::kNone;
  bool may_pack_ = false;
  std::span<const Grouper::Group> groups_;  // Those that draft() has not yet begun.

  // Of the draft() in progress.
  std::size_t next_record_ = 0;
  std::size_t group_end_ = 0;
  index::Page::Counts last_page_counts_;  // The next run is likely to need as much.

  Grouper grouper_;
  ChunkPacker packer_;
  ChunkIndexer indexer_;
  Codecs codecs_;
  std::string plain_;
};

}  // namespace sluice::engine
