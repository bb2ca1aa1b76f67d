#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/format/run_format.h"
#include "filter/field_set.h"
#include "index/page.h"

namespace sluice::engine {

// A run whose chunks lie finished in a buffer, all but their headers. Nothing in it depends on
// where it will go, so any thread can make it. Stamping it then reads no payload.
class RunDraft {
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

  // The run is to begin at `frame`.
  RunDraft(char* frame, filter::FieldSet tagged_fields, std::size_t expected_chunks);

  // What the chunks that stamp() adds take at most.
  static std::size_t closing_bytes(std::size_t stored_ids_bytes, const filter::FieldSet& fields);

  // Where the next chunk's payload goes, before add_chunk is told of it.
  char* next_payload() const { return frame_ + size_bytes() + sizeof(ChunkHeader); }
  // Returns the header with its position filled in.
  const ChunkHeader& add_chunk(ChunkHeader header);
  index::Page& page() { return page_; }
  // No record has a time of its own, and the index is yet to be told their append time.
  void leave_times_open() { lacks_times_ = true; }

  std::uint32_t record_count() const { return record_count_; }
  // The most that the run can come to with ids of this size.
  std::size_t final_bytes(std::size_t stored_ids_bytes) const {
    return size_bytes() + closing_bytes(stored_ids_bytes, tagged_fields_);
  }

  // Adds the ids and the tagged fields, and writes the frame and every header. Returns the run's
  // index, whose end tells where it stops.
  index::Page stamp(const Setting& setting, std::string_view stored_ids) &&;

 private:
  struct DraftedChunk {
    ChunkHeader header;
    std::uint64_t payload_hash = 0;
  };

  std::size_t size_bytes() const { return sizeof(Frame) + content_bytes_; }
  void add_other(ChunkKind kind, std::string_view payload);

  char* frame_;
  filter::FieldSet tagged_fields_;
  std::vector<DraftedChunk> chunks_;
  std::uint32_t content_bytes_ = 0;
  std::uint32_t record_count_ = 0;
  bool lacks_times_ = false;
  index::Page page_;
};

}  // namespace sluice::engine
