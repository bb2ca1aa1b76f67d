#include "engine/format/run_indexer.h"

#include <algorithm>

#include "engine/format/stored_ids.h"

namespace sluice::engine {

void RunIndexer::read(const RunIdentity& identity, std::string_view content, ChunkSeed seed,
                      index::Page& page) {
  identity_ = identity;
  intact_bytes_ = digest_ = 0;
  deltas_.clear();
  marks_.clear();
  tagged_fields_.clear();
  indexer_.begin_run(identity.append_time_ns);
  for (std::size_t at = 0; at < content.size();) {
    const std::optional<Chunk> chunk = parse_chunk(content.substr(at), seed);
    if (!chunk || chunk->header.run != identity || chunk->header.position_in_run != at ||
        !add_chunk(*chunk, page)) {
      at += kRunAlignmentBytes;
      continue;
    }
    digest_ = extend_digest(digest_, chunk->header.checksum);
    intact_bytes_ += chunk_bytes(chunk->header.stored_bytes);
    at += chunk_bytes(chunk->header.stored_bytes);
  }
  if (!lacks_records()) indexer_.finish_run(page);
}

bool RunIndexer::add_chunk(Chunk chunk, index::Page& page) {
  if (!inflate(chunk, codecs_, plain_)) return false;
  if (chunk.header.kind == ChunkKind::kProducerMarks) marks_ += chunk.payload;
  if (chunk.header.kind == ChunkKind::kPublishingIds) append_marks_of_ids(chunk.payload, marks_);
  if (chunk.header.kind == ChunkKind::kTaggedFields) {
    tagged_fields_ = filter::FieldSet::decode(chunk.payload);
  }
  if (chunk.header.kind != ChunkKind::kRecords || chunk.header.record_count == 0) return true;
  const std::size_t deltas_before = deltas_.size();
  indexer_.begin();
  const bool well_formed = for_each_record(chunk, [&](const StoredRecord& record) {
    indexer_.add(record);
    deltas_.push_back(record.header().offset_delta);
  });
  if (!well_formed || deltas_.size() > identity_.record_count) {
    deltas_.resize(deltas_before);
    return false;
  }
  indexer_.finish(chunk.header, page);
  return true;
}

index::ChunkEntry RunIndexer::lost_records() {
  std::ranges::sort(deltas_);
  std::uint32_t first = 0;
  std::uint32_t last = identity_.offset_count - 1;
  for (auto at = deltas_.begin(); at != deltas_.end() && *at == first && first < last; ++at) {
    ++first;
  }
  for (auto at = deltas_.rbegin(); at != deltas_.rend() && *at == last && first < last; ++at) {
    --last;
  }
  return {.min_time_ns = index::kEarliestNs,
          .max_time_ns = index::kLatestNs,
          .first_delta = first,
          .last_delta = last,
          .record_count = identity_.record_count - static_cast<std::uint32_t>(deltas_.size()),
          .flags = index::ChunkEntry::kLost};
}

index::Boundary RunIndexer::finish(std::uint64_t content_position, std::uint64_t link,
                                   index::Page& page) const {
  const index::Boundary end{content_position + identity_.content_bytes, identity_.end_offset(),
                            link};
  page.add_run(identity_.entry(content_position), marks_, end, tagged_fields_);
  return end;
}

}  // namespace sluice::engine
