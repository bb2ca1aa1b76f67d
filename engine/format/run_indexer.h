#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/format/chunk_indexer.h"
#include "filter/field_set.h"

namespace sluice::engine {

// Checks a stored run chunk by chunk, and derives its index entries from those that are intact.
class RunIndexer {
 public:
  // `page` is empty, and gets the chunks.
  void read(const RunIdentity& identity, std::string_view content, ChunkSeed seed,
            index::Page& page);

  // The rest are about the run that was read last.
  const RunIdentity& identity() const { return identity_; }
  std::uint64_t digest() const { return digest_; }
  bool lacks_records() const { return deltas_.size() < identity_.record_count; }
  bool is_whole() const { return intact_bytes_ == identity_.content_bytes && !lacks_records(); }
  // An entry for the records that could not be read.
  index::ChunkEntry lost_records();
  // Adds the run itself, and returns where it ends.
  index::Boundary finish(std::uint64_t content_position, std::uint64_t link,
                         index::Page& page) const;

 private:
  bool add_chunk(Chunk chunk, index::Page& page);

  RunIdentity identity_;
  std::uint64_t intact_bytes_ = 0;
  std::uint64_t digest_ = 0;
  std::vector<std::uint32_t> deltas_;
  std::string marks_;
  filter::FieldSet tagged_fields_;

  ChunkIndexer indexer_;
  Codecs codecs_;
  std::string plain_;
};

}  // namespace sluice::engine
