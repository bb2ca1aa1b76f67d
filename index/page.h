#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "filter/bloom.h"
#include "filter/field_set.h"
#include "index/census.h"
#include "index/entries.h"
#include "index/offset_map.h"
#include "index/postings.h"

namespace sluice::index {

// The index of some consecutive runs: the unit in which an index is stored, checked and loaded.
class Page {
 public:
  // How many of each thing a stored page holds.
  struct Counts {
    std::uint32_t runs = 0;
    std::uint32_t chunks = 0;
    std::uint32_t blocks = 0;
    std::uint32_t note_bytes = 0;
    std::uint32_t ranges = 0;
    std::uint32_t terms = 0;  // As they were added, repeats and all.
    std::uint32_t map_stretches = 0;
    std::uint32_t map_bytes = 0;

    std::uint64_t body_bytes() const;
    std::uint64_t stretches_bytes() const { return map_stretches * sizeof(OffsetMap::Stretch); }
  };

  // A page's memory, unless that is shared with many others.
  static constexpr std::size_t kLargestBytes = std::size_t{1} << 20;

  explicit Page(Boundary start = {}) { reset(start); }

  // Empties the page, and keeps its memory.
  void reset(Boundary start);
  void reserve(const Counts& counts);

  // A run is added as its chunks, then itself. `tags` are the chunk's distinct ones.
  void add_chunk(const ChunkEntry& chunk, std::span<const filter::TagHash> tags,
                 std::span<const Term> keys = {}, std::span<const HeaderRange> ranges = {});
  Census& census() { return census_; }
  OffsetMap& offset_map() { return offset_map_; }
  // These two are for a first run whose chunks were added before its place and time were known.
  void begin_at(Boundary start);
  void set_time(std::int64_t time_ns);
  // Fills in the run's `chunks_end` and `flags`. Its notes are kept for the engine, unread.
  void add_run(RunEntry run, std::string_view notes, Boundary end,
               const filter::FieldSet& tagged_fields = {});

  // `later` starts where this page ends. If memory runs out, it can be called again.
  void append(const Page& later);
  // Becomes the runs of `whole` that end after `offset`, without notes, census or offset map, and
  // with the postings of only these terms, which ascend.
  void assign_from(const Page& whole, std::uint64_t offset, std::span<const Term> terms = {});

  void write_body(std::string& to) const;
  // False, leaving the page empty, unless the body is consistent with itself and the rest.
  bool read_body(Boundary start, const Summary& summary, Counts counts, std::string_view body);
  // Likewise, from all its runs and only some of its chunks, without their filters. `numbers` are
  // theirs in the whole page, and ascend.
  bool read_some_chunks(Boundary start, const Summary& summary, std::string_view runs,
                        std::span<const std::uint32_t> numbers, std::string_view chunks);
  // These two add what is stored apart from the body.
  void set_tagged_fields(const filter::FieldSet& fields) { tagged_fields_ = fields; }
  void set_postings(std::vector<Posting> postings);

  Boundary start() const { return start_; }
  const Summary& summary() const { return summary_; }
  Counts counts() const;
  // Whether it is time to start another page. One with tags or keys may take `limit_bytes`, since
  // each page costs a look-up one read.
  bool full(std::size_t limit_bytes) const;
  std::size_t memory_bytes() const;

  std::span<const RunEntry> runs() const { return runs_; }
  // The number of the first run that ends after `offset`.
  std::size_t run_at(std::uint64_t offset) const;
  std::size_t chunks_begin(std::size_t run) const {
    return run == 0 ? 0 : runs_[run - 1].chunks_end;
  }
  std::span<const ChunkEntry> chunks() const { return chunks_; }
  std::span<const ChunkEntry> chunks_of(std::size_t run) const {
    return chunks().first(runs_[run].chunks_end).subspan(chunks_begin(run));
  }
  // One for each chunk.
  filter::FilterSet filters() const { return {blocks_, filter_bounds_}; }
  std::string_view notes() const { return notes_; }
  std::span<const HeaderRange> ranges() const { return ranges_; }
  const Census& census() const { return census_; }
  const OffsetMap& offset_map() const { return offset_map_; }
  // Those that are tagged in every record: see filter/expression/tagging.h.
  const filter::FieldSet& tagged_fields() const { return tagged_fields_; }
  // False if they were left out, or left in the file.
  bool has_postings() const { return has_postings_; }
  std::span<const Posting> postings() const { return postings_; }

 private:
  // Without `terms`, with all their postings.
  void copy_runs(const Page& from, std::size_t first_run,
                 std::optional<std::span<const Term>> terms);
  void narrow_tagged_fields(const Summary& added, const filter::FieldSet& its_fields);
  bool consistent() const;

  Boundary start_;
  Summary summary_;
  std::vector<RunEntry> runs_;
  std::vector<ChunkEntry> chunks_;
  std::vector<std::uint32_t> filter_bounds_;
  std::vector<filter::Block> blocks_;
  std::string notes_;
  std::vector<HeaderRange> ranges_;
  Census census_;
  OffsetMap offset_map_;
  filter::FieldSet tagged_fields_;

  bool has_postings_ = true;
  std::uint32_t terms_added_ = 0;
  std::vector<Posting> postings_;
  // The postings that were loaded come first, by term. The rest are in the order of their chunks.
  std::uint32_t loaded_chunks_ = 0;
  std::size_t loaded_postings_ = 0;
};

}  // namespace sluice::index
