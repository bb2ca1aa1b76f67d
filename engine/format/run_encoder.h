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
#include "engine/format/run_format.h"
#include "engine/format/stored_ids.h"
#include "index/page.h"

namespace sluice::engine {

// Turns records into a stored run and its index: clear, add each record, lay out, write.
// Its memory is reused, so it allocates only while it grows.
class RunEncoder {
 public:
  // Everything about a run but its records.
  struct Setting {
    ChunkSeed seed{};
    index::Generation generation{};
    index::Boundary after;       // The end of the run before it.
    std::uint64_t position = 0;  // Of its frame: `after.position`, or the next block.
    std::uint32_t offset_count = 0;
    std::uint32_t epoch = 0;
    std::int64_t append_time_ns = 0;
    std::uint64_t flushed_offset = 0;
  };

  void clear() {
    records_.clear();
    ids_.clear();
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
  // In offset order. `stored` is an encoded record, and stays valid until write() has returned.
  // `first_tag` is the hash of its first tag, or 0 if it has none.
  void add(std::string_view stored, std::uint32_t offset_delta, filter::TagHash first_tag) {
    records_.emplace_back(stored.data(), static_cast<std::uint32_t>(stored.size()), offset_delta,
                          first_tag);
    total_bytes_ += stored.size();
  }
  std::uint32_t record_count() const { return static_cast<std::uint32_t>(records_.size()); }

  // Where a named producer's ids are noted, as its records are added. It must then get some.
  IdList& ids_of(const std::string& producer) { return ids_[producer]; }

  // Groups the records by their tags. Returns the most bytes that write() can need.
  std::size_t lay_out(std::uint64_t first_offset, Codec codec = Codec::kNone);

  // Writes the frame and the chunks, and returns their index, whose end tells where they stop.
  index::Page write(const Setting& setting, char* to);

 private:
  // Each of these adds a chunk, all but its header, and moves `content_bytes_` past it.
  void write_records(std::int64_t append_time_ns, index::Page& page);
  void write_other(ChunkKind kind, std::string_view payload);
  // Fills `payload` with the next records, and returns its size.
  std::size_t fill(char* payload, std::int64_t append_time_ns, ChunkHeader& header);
  bool is_good_place_to_cut(std::size_t used_bytes);
  void add_header(ChunkHeader header);

  std::vector<RunRecord> records_;
  std::size_t total_bytes_ = 0;
  std::size_t tag_count_ = 0;
  filter::FieldSet tagged_fields_;
  RunIds ids_;

  // Set by lay_out().
  Codec codec_ = Codec::kNone;
  bool may_pack_ = false;
  std::string stored_ids_;
  std::string stored_fields_;
  std::span<const Grouper::Group> groups_;  // Those that write() has not yet begun.

  // Of the write() in progress.
  char* content_ = nullptr;
  std::uint32_t content_bytes_ = 0;
  std::size_t next_record_ = 0;
  std::size_t group_end_ = 0;
  std::vector<ChunkHeader> headers_;
  std::string marks_;
  index::Page::Counts last_page_counts_;  // The next run is likely to need as much.

  Grouper grouper_;
  ChunkPacker packer_;
  ChunkIndexer indexer_;
  Codecs codecs_;
  std::string plain_;
};

}  // namespace sluice::engine
