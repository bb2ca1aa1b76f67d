#include "engine/format/parcel_format.h"

#include "io/envelope.h"

namespace sluice::engine {
namespace {

constexpr io::EnvelopeKind kBaseKind{"SLUICEba"};

}  // namespace

std::optional<ParcelRuns> parse_parcel(const Parcel& parcel) {
  if (parcel.is_base || !parcel.bytes) return std::nullopt;
  io::ByteReader reader(*parcel.bytes);
  const auto header = reader.take<ParcelHeader>();
  if (!reader.ok() || header.magic != ParcelHeader::kMagic) return std::nullopt;
  ParcelRuns parsed{.flags = header.flags};
  std::uint64_t offset = parcel.first_offset;
  while (!reader.empty()) {
    const std::optional<RunContent> run = peek_run(reader.rest());
    if (!run || run->identity.first_offset != offset) return std::nullopt;
    offset = run->identity.end_offset();
    reader.take_bytes(run->bytes.size());
    parsed.runs.push_back(*run);
  }
  if (parsed.runs.empty() || offset != parcel.end_offset) return std::nullopt;
  return parsed;
}

std::string encode_base(const ParcelBase& base) {
  std::string payload(1, base.restart_offset ? '\1' : '\0');
  for (const std::uint64_t offset : {base.restart_offset.value_or(0), base.deletions_end_offset,
                                     base.compacted_offset, base.listed_ids_offset}) {
    payload += io::bytes_of(offset);
  }
  return io::wrap(kBaseKind, payload + base.marks);
}

std::optional<ParcelBase> parse_base(std::string_view bytes) {
  const auto payload = io::unwrap(kBaseKind, bytes);
  if (!payload) return std::nullopt;
  io::ByteReader reader(*payload);
  const bool restarts = reader.take<std::uint8_t>() != 0;
  ParcelBase base{reader.take<std::uint64_t>(), reader.take<std::uint64_t>(),
                  reader.take<std::uint64_t>(), reader.take<std::uint64_t>(),
                  std::string(reader.rest())};
  if (!restarts) base.restart_offset.reset();
  return reader.ok() ? std::optional(std::move(base)) : std::nullopt;
}

}  // namespace sluice::engine
