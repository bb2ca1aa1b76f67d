#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "filter/bloom.h"
#include "index/entries.h"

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

    std::uint64_t body_bytes() const;
  };

  explicit Page(Boundary start = {}) { reset(start); }

  // Empties the page, and keeps its memory.
  void reset(Boundary start);

  // A run is added as its chunks, then itself. `tags` are the chunk's distinct ones.
  void add_chunk(const ChunkEntry& chunk, std::span<const filter::TagHash> tags);
  // Fills in the run's `chunks_end` and `flags`. Its notes are kept for the engine, unread.
  void add_run(RunEntry run, std::string_view notes, Boundary end);

  // `later` starts where this page ends.
  void append(const Page& later);
  // Becomes the runs of `whole` that end after `offset`, without notes.
  void assign_from(const Page& whole, std::uint64_t offset);

  void write_body(std::string& to) const;
  // False, leaving the page empty, unless the body is consistent with itself and the rest.
  bool read_body(Boundary start, const Summary& summary, Counts counts, std::string_view body);

  Boundary start() const { return start_; }
  const Summary& summary() const { return summary_; }
  Counts counts() const;
  // Whether it is time to start another page.
  bool full() const;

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

 private:
  void copy_runs(const Page& from, std::size_t first_run);
  bool consistent() const;

  Boundary start_;
  Summary summary_;
  std::vector<RunEntry> runs_;
  std::vector<ChunkEntry> chunks_;
  std::vector<std::uint32_t> filter_bounds_;
  std::vector<filter::Block> blocks_;
  std::string notes_;
};

}  // namespace sluice::index
