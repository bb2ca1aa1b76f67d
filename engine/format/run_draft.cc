#include "engine/format/run_draft.h"

#include <algorithm>
#include <string>
#include <utility>

#include "engine/format/stored_ids.h"

namespace sluice::engine {

RunDraft::RunDraft(char* frame, filter::FieldSet tagged_fields, std::size_t expected_chunks)
    : frame_(frame), tagged_fields_(std::move(tagged_fields)) {
  constexpr std::size_t kClosingChunks = 2;
  chunks_.reserve(expected_chunks + kClosingChunks);
}

std::size_t RunDraft::closing_bytes(std::size_t stored_ids_bytes, const filter::FieldSet& fields) {
  std::size_t fields_bytes = 0;
  for (const std::string& name : fields.names()) fields_bytes += 1 + name.size();
  return chunk_bytes(stored_ids_bytes) + chunk_bytes(fields_bytes);
}

const ChunkHeader& RunDraft::add_chunk(ChunkHeader header) {
  const std::size_t size_bytes = chunk_bytes(header.stored_bytes);
  const std::span<char> padded(next_payload(), size_bytes - sizeof header);
  std::ranges::fill(padded.subspan(header.stored_bytes), '\0');
  header.position_in_run = content_bytes_;
  content_bytes_ += static_cast<std::uint32_t>(size_bytes);
  record_count_ += header.record_count;
  return chunks_.emplace_back(header, hash_payload({padded.data(), padded.size()})).header;
}

void RunDraft::add_other(ChunkKind kind, std::string_view payload) {
  if (payload.empty()) return;
  io::store_bytes(next_payload(), payload);
  const auto size_bytes = static_cast<std::uint32_t>(payload.size());
  add_chunk({.stored_bytes = size_bytes, .plain_bytes = size_bytes, .kind = kind});
}

index::Page RunDraft::stamp(const Setting& setting, std::string_view stored_ids) && {
  std::string stored_fields;
  tagged_fields_.encode(stored_fields);
  add_other(ChunkKind::kPublishingIds, stored_ids);
  add_other(ChunkKind::kTaggedFields, stored_fields);

  const RunIdentity run{.first_offset = setting.after.offset,
                        .append_time_ns = setting.append_time_ns,
                        .offset_count = setting.offset_count,
                        .record_count = record_count_,
                        .content_bytes = content_bytes_,
                        .epoch = setting.epoch};
  std::uint64_t digest = 0;
  for (auto& [header, payload_hash] : chunks_) {
    header.run = run;
    const ChunkHeader sealed = seal_chunk_header(header, payload_hash, setting.seed);
    io::store(frame_ + sizeof(Frame) + header.position_in_run, sealed);
    digest = extend_digest(digest, sealed.checksum);
  }
  const Frame frame = seal_frame({.content_bytes = run.content_bytes,
                                  .previous = setting.after.link,
                                  .first_offset = run.first_offset,
                                  .flushed_offset = setting.flushed_offset,
                                  .content_digest = digest},
                                 setting.generation, setting.position);
  io::store(frame_, frame);

  std::string marks;
  append_marks_of_ids(stored_ids, marks);
  const std::uint64_t content_position = setting.position + sizeof frame;
  page_.begin_at(setting.after);
  if (lacks_times_) page_.set_time(setting.append_time_ns);
  page_.add_run(run.entry(content_position), marks,
                {content_position + run.content_bytes, run.end_offset(), frame.link()},
                tagged_fields_);
  return std::move(page_);
}

}  // namespace sluice::engine
