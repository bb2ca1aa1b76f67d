// A stored run: a frame, which ties it to its place in one file, then its content, which is chunks.
// Every chunk describes its run in full, so no one place is needed to read the others.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/format/codec.h"
#include "engine/format/record_format.h"
#include "index/entries.h"
#include "index/index_file.h"

namespace sluice::engine {

// Frames and chunks start at multiples of this, so that they can be searched for after damage.
inline constexpr std::size_t kRunAlignmentBytes = 8;
// A batch of the largest size, with the overhead of its chunks and its publishing ids.
inline constexpr std::uint32_t kMaxRunBytes = std::uint32_t{256} << 20;

// One record of the largest size.
inline constexpr std::uint32_t kMaxChunkPayloadBytes = std::uint32_t{65} << 20;

// Seeds the checksums of one partition's chunks, so that no other's are taken for them.
enum class ChunkSeed : std::uint64_t {};
ChunkSeed chunk_seed(std::uint64_t stream_id, std::uint32_t partition);

// What all the chunks of a run agree on.
struct RunIdentity {
  std::uint64_t first_offset = 0;
  std::int64_t append_time_ns = 0;
  std::uint32_t offset_count = 0;
  std::uint32_t record_count = 0;  // Below offset_count if a rewrite has dropped records.
  std::uint32_t content_bytes = 0;
  std::uint32_t epoch = 0;

  std::uint64_t end_offset() const { return first_offset + offset_count; }
  index::RunEntry entry(std::uint64_t content_position) const {
    return {first_offset, content_position, append_time_ns, offset_count, epoch};
  }
  friend bool operator==(const RunIdentity&, const RunIdentity&) = default;
};

enum class ChunkKind : std::uint8_t {
  kRecords = 0,
  kProducerMarks = 1,  // Version 1 wrote these in place of the ids.
  kPublishingIds = 2,
  kTaggedFields = 3,
};

// What a chunk's checksum is taken of.
enum class Sealing : std::uint8_t {
  kInOnePiece = 0,  // All that follows the checksum, as version 1 has it.
  // The rest of the header, and the payload's own hash, which needs nothing of the chunk's place.
  kPayloadApart = 1,
};

struct ChunkHeader {
  static constexpr std::uint32_t kMagic = 0x4b43'4c53;  // "SLCK"

  std::uint64_t checksum = 0;  // Of the rest of the chunk, its padding included.
  std::uint32_t magic = kMagic;
  std::uint32_t position_in_run = 0;
  RunIdentity run;
  std::uint32_t stored_bytes = 0;  // Of the payload, as it follows.
  std::uint32_t plain_bytes = 0;   // Of the payload, decoded.
  std::uint32_t record_count = 0;
  ChunkKind kind = ChunkKind::kRecords;
  Codec codec = Codec::kNone;
  RecordForm form = RecordForm::kFull;
  Sealing sealing = Sealing::kPayloadApart;
};

struct Frame {
  static constexpr std::uint32_t kMagic = 0x4e52'4c53;  // "SLRN"

  // Of the rest of the frame, seeded with the file's generation and the frame's position.
  std::uint64_t checksum = 0;
  std::uint32_t magic = kMagic;
  std::uint32_t content_bytes = 0;
  std::uint64_t previous = 0;  // The link of the run before it, or the generation for the first.
  std::uint64_t first_offset = 0;
  std::uint64_t flushed_offset = 0;  // All below this were on the device before it was written.
  std::uint64_t content_digest = 0;

  // Never 0, which stands for a link that is unknown.
  std::uint64_t link() const { return checksum | 1; }
};

static_assert(sizeof(ChunkHeader) == 64 && sizeof(Frame) == 48, "the stored format changed");
static_assert(offsetof(ChunkHeader, magic) == offsetof(Frame, magic));

constexpr std::size_t chunk_bytes(std::size_t stored_payload_bytes) {
  return io::align_up(sizeof(ChunkHeader) + stored_payload_bytes, kRunAlignmentBytes);
}

// `payload` has its padding.
std::uint64_t hash_payload(std::string_view payload);
ChunkHeader seal_chunk_header(const ChunkHeader& header, std::uint64_t payload_hash,
                              ChunkSeed seed);
// `bytes` are exactly those of a chunk that peek_chunk accepts.
bool is_sealed_chunk(std::string_view bytes, ChunkSeed seed);

// A run's digest starts at 0, and takes in the checksum of each chunk in turn.
std::uint64_t extend_digest(std::uint64_t digest, std::uint64_t chunk_checksum);

Frame seal_frame(Frame frame, index::Generation generation, std::uint64_t position);
// The frame that `bytes` starts with, if it was written at this position of this file.
std::optional<Frame> parse_frame(std::string_view bytes, index::Generation generation,
                                 std::uint64_t position);

// The header that `bytes` starts with, if it makes sense. Its checksum is not yet checked.
std::optional<ChunkHeader> peek_chunk(std::string_view bytes);

struct Chunk {
  ChunkHeader header;
  std::string_view payload;
};

// The chunk that `bytes` starts with, if it is intact.
std::optional<Chunk> parse_chunk(std::string_view bytes, ChunkSeed seed);

// If the payload is compressed, decodes it and points the chunk there. False if it does not decode.
// `into` has the header's `plain_bytes`.
bool inflate(Chunk& chunk, Codecs& codecs, std::span<char> into);
bool inflate(Chunk& chunk, Codecs& codecs, std::string& into);

template <RecordForm kForm, typename Visit>
bool for_each_record_in_form(const Chunk& chunk, Visit visit) {
  const std::string_view payload = chunk.payload;
  const std::uint32_t offset_count = chunk.header.run.offset_count;
  std::size_t position = 0;
  for (std::uint32_t left = chunk.header.record_count; left > 0; --left) {
    const auto record = StoredRecord::parse(payload, position, kForm);
    if (!record || record->header().offset_delta >= offset_count) return false;
    visit(*record);
    position += record->size_bytes();
  }
  return position == payload.size();
}

// Visits the records of an inflated chunk in stored order. False if they are not as its header
// says; some may have been visited by then, but never more than the header counts.
template <typename Visit>
[[gnu::flatten]] bool for_each_record(const Chunk& chunk, Visit visit) {
  return chunk.header.form == RecordForm::kPacked
             ? for_each_record_in_form<RecordForm::kPacked>(chunk, visit)
             : for_each_record_in_form<RecordForm::kFull>(chunk, visit);
}

}  // namespace sluice::engine
