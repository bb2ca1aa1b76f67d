#include "engine/format/run_content.h"

#include <algorithm>

#include "engine/format/run_encoder.h"
#include "engine/format/stored_ids.h"

namespace sluice::engine {
namespace {

// Stops at the first chunk that is not intact, or for which `visit` returns false.
template <typename Visit>
bool for_each_chunk_of(const RunContent& run, ChunkSeed seed, Visit visit) {
  for (std::size_t at = 0; at < run.bytes.size();) {
    const std::optional<Chunk> chunk = parse_chunk(run.bytes.substr(at), seed);
    if (!chunk || chunk->header.run != run.identity || chunk->header.position_in_run != at ||
        !visit(*chunk)) {
      return false;
    }
    at += chunk_bytes(chunk->header.stored_bytes);
  }
  return true;
}

RunIds ids_within(const RunIds& all, OffsetRange part) {
  RunIds kept;
  for (const auto& [name, list] : all) {
    for (const IdSpan& span : list.spans) {
      const std::uint64_t first = std::max(span.first_offset, part.first);
      const std::uint64_t end = std::min(span.first_offset + span.count, part.next);
      if (first >= end) continue;
      const bool has_last = end == span.first_offset + span.count;
      kept[name].add(
          {.first_id = span.first_id + (first - span.first_offset),
           .first_offset = first,
           .count = end - first,
           .skipped = first == span.first_offset ? span.skipped : 0,
           .sharers = has_last ? span.sharers : 0},
          has_last && &span == &list.spans.back() ? list.token : ProducerMark::kLostToken);
    }
  }
  return kept;
}

// Some of a run's records, in the form that an encoder takes.
class RunPart {
 public:
  RunPart(const RunIdentity& whole, OffsetRange part) : whole_(whole), part_(part) {}

  bool take(Chunk chunk) {
    codec_ = std::max(codec_, chunk.header.codec);
    if (!inflate(chunk, codecs_, plain_)) return false;
    if (chunk.header.kind == ChunkKind::kPublishingIds) {
      return parse_run_ids(chunk.payload, whole_.first_offset, ids_);
    }
    if (chunk.header.kind == ChunkKind::kTaggedFields) {
      tagged_fields_ = filter::FieldSet::decode(chunk.payload);
    }
    return chunk.header.kind != ChunkKind::kRecords ||
           for_each_record(chunk, [&](const StoredRecord& record) { take(record); });
  }

  void encode(ChunkSeed seed, std::string& to) {
    std::ranges::sort(records_, {}, &Staged::offset_delta);
    RunEncoder encoder;
    encoder.expect(most_tags_, tagged_fields_);
    for (const Staged& record : records_) {
      encoder.add(std::string_view(staged_).substr(record.position, record.size_bytes),
                  record.offset_delta, record.first_tag);
    }
    std::string stored_ids;
    encode_run_ids(ids_within(ids_, part_), part_.first, stored_ids);
    std::string framed(encoder.lay_out(codec_, stored_ids.size()), '\0');
    const index::Page page =
        encoder.draft(framed.data(), whole_.append_time_ns)
            .stamp({.seed = seed,
                    .after = {.offset = part_.first},
                    .offset_count = static_cast<std::uint32_t>(part_.next - part_.first),
                    .epoch = whole_.epoch,
                    .append_time_ns = whole_.append_time_ns},
                   stored_ids);
    to.append(framed, sizeof(Frame), page.summary().end.position - sizeof(Frame));
  }

 private:
  struct Staged {
    std::size_t position;
    std::size_t size_bytes;
    std::uint32_t offset_delta;
    filter::TagHash first_tag;
  };

  void take(const StoredRecord& record) {
    const std::uint64_t offset = whole_.first_offset + record.header().offset_delta;
    if (offset < part_.first || offset >= part_.next) return;
    const std::size_t position = staged_.size();
    record.copy_with_append_time(record.append_time_ns(whole_.append_time_ns), staged_);
    const std::span<const std::string_view> tags = record.tags(tags_);
    most_tags_ = std::max(most_tags_, tags.size());
    records_.push_back({position, staged_.size() - position,
                        static_cast<std::uint32_t>(offset - part_.first),
                        tags.empty() ? filter::TagHash{} : filter::hash_tag(tags.front())});
  }

  const RunIdentity whole_;
  const OffsetRange part_;
  Codec codec_ = Codec::kNone;
  std::string staged_;
  std::vector<Staged> records_;
  std::size_t most_tags_ = 0;
  RunIds ids_;
  filter::FieldSet tagged_fields_;
  TagBuffer tags_;
  Codecs codecs_;
  std::string plain_;
};

}  // namespace

std::optional<RunContent> peek_run(std::string_view bytes) {
  const std::optional<ChunkHeader> first = peek_chunk(bytes);
  if (!first || first->run.content_bytes > bytes.size()) return std::nullopt;
  return RunContent{first->run, bytes.substr(0, first->run.content_bytes)};
}

bool is_intact(const RunContent& run, ChunkSeed seed) {
  return for_each_chunk_of(run, seed, [](const Chunk&) { return true; });
}

bool append_part_of_run(const RunContent& run, OffsetRange part, ChunkSeed seed, std::string& to) {
  RunPart taken(run.identity, part);
  if (!for_each_chunk_of(run, seed, [&](const Chunk& chunk) { return taken.take(chunk); })) {
    return false;
  }
  taken.encode(seed, to);
  return true;
}

}  // namespace sluice::engine
