#include "engine/format/run_format.h"

#include <utility>

#include "io/checksum.h"

namespace sluice::engine {
namespace {

std::uint64_t frame_seed(index::Generation generation, std::uint64_t position) {
  return io::checksum(io::bytes_of(position), std::to_underlying(generation));
}

}  // namespace

ChunkSeed chunk_seed(std::uint64_t stream_id, std::uint32_t partition) {
  return ChunkSeed{io::checksum(io::bytes_of(partition), stream_id)};
}

std::uint64_t hash_payload(std::string_view payload) { return io::checksum(payload, 0); }

ChunkHeader seal_chunk_header(const ChunkHeader& header, std::uint64_t payload_hash,
                              ChunkSeed seed) {
  return io::sealed(header, std::to_underlying(seed) + payload_hash);
}

bool is_sealed_chunk(std::string_view bytes, ChunkSeed seed) {
  if (io::load<Sealing>(&bytes[offsetof(ChunkHeader, sealing)]) == Sealing::kInOnePiece) {
    return io::is_sealed(bytes, std::to_underlying(seed));
  }
  return io::is_sealed(bytes.substr(0, sizeof(ChunkHeader)),
                       std::to_underlying(seed) + hash_payload(bytes.substr(sizeof(ChunkHeader))));
}

std::uint64_t extend_digest(std::uint64_t digest, std::uint64_t chunk_checksum) {
  return io::checksum(io::bytes_of(chunk_checksum), digest);
}

Frame seal_frame(Frame frame, index::Generation generation, std::uint64_t position) {
  return io::sealed(frame, frame_seed(generation, position));
}

std::optional<Frame> parse_frame(std::string_view bytes, index::Generation generation,
                                 std::uint64_t position) {
  if (bytes.size() < sizeof(Frame)) return std::nullopt;
  const auto frame = io::load<Frame>(&bytes.front());
  if (frame.magic != Frame::kMagic || frame.content_bytes > kMaxRunBytes ||
      frame.flushed_offset > frame.first_offset ||
      !io::is_sealed(bytes.substr(0, sizeof frame), frame_seed(generation, position))) {
    return std::nullopt;
  }
  return frame;
}

std::optional<ChunkHeader> peek_chunk(std::string_view bytes) {
  if (bytes.size() < sizeof(ChunkHeader)) return std::nullopt;
  const auto header = io::load<ChunkHeader>(&bytes.front());
  const RunIdentity& run = header.run;
  const std::uint32_t max_plain_bytes =
      header.kind == ChunkKind::kPublishingIds ? run.content_bytes : kMaxChunkPayloadBytes;
  const bool sound =
      header.magic == ChunkHeader::kMagic && run.content_bytes <= kMaxRunBytes &&
      (run.content_bytes | header.position_in_run) % kRunAlignmentBytes == 0 &&
      header.position_in_run + chunk_bytes(header.stored_bytes) <= run.content_bytes &&
      run.end_offset() > run.first_offset && run.record_count <= run.offset_count &&
      header.record_count <= run.record_count && header.form <= RecordForm::kPacked &&
      header.record_count <= header.plain_bytes / StoredRecord::header_bytes(header.form) &&
      header.codec <= Codec::kZstd && header.plain_bytes <= max_plain_bytes &&
      (header.codec != Codec::kNone || header.plain_bytes == header.stored_bytes);
  return sound ? std::optional(header) : std::nullopt;
}

std::optional<Chunk> parse_chunk(std::string_view bytes, ChunkSeed seed) {
  const std::optional<ChunkHeader> header = peek_chunk(bytes);
  if (!header) return std::nullopt;
  const std::size_t size_bytes = chunk_bytes(header->stored_bytes);
  if (size_bytes > bytes.size() || !is_sealed_chunk(bytes.substr(0, size_bytes), seed)) {
    return std::nullopt;
  }
  return Chunk{*header, bytes.substr(sizeof(ChunkHeader), header->stored_bytes)};
}

bool inflate(Chunk& chunk, Codecs& codecs, std::span<char> into) {
  if (chunk.header.codec == Codec::kNone) return true;
  return codecs.decompress(chunk.header.codec,
                           std::exchange(chunk.payload, {into.data(), into.size()}), into);
}

bool inflate(Chunk& chunk, Codecs& codecs, std::string& into) {
  if (chunk.header.codec != Codec::kNone) into.resize(chunk.header.plain_bytes);
  return inflate(chunk, codecs, std::span(into));
}

}  // namespace sluice::engine
