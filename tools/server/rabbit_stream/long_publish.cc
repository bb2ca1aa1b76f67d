#include "server/rabbit_stream/long_publish.h"

#include <algorithm>

namespace sluice::server::rabbit_stream {
namespace {

// An id, the longest filter value, and the fields of a sub-entry batch.
constexpr std::size_t kMaxEntryHeadingBytes = 8 + 2 + INT16_MAX + 11;

std::unexpected<std::string> malformed() {
  return std::unexpected<std::string>("a large Publish is malformed");
}

}  // namespace

std::expected<LongPublish, std::string> LongPublish::begin(std::string_view heading,
                                                           std::size_t max_entry_bytes) {
  FieldReader reader(heading);
  const std::size_t frame_bytes = kFrameSizeBytes + reader.take<std::uint32_t>();
  reader.take<std::uint16_t>();
  const auto version = reader.take<std::uint16_t>();
  LongPublish publish;
  publish.max_entry_bytes_ = max_entry_bytes;
  publish.with_filter_values_ = version == 2;
  publish.publisher_ = reader.take<std::uint8_t>();
  publish.entries_left_ = reader.take<std::uint32_t>();
  if ((version != 1 && version != 2) || publish.entries_left_ == 0 ||
      frame_bytes <= kHeadingBytes) {
    return malformed();
  }
  publish.bytes_left_ = frame_bytes - kHeadingBytes;
  return publish;
}

std::expected<LongPublish::Part, std::string> LongPublish::take_part(std::string_view input) {
  input = input.substr(0, bytes_left_);
  Part part;
  while (bytes_to_pass_ == 0 && part.bytes < input.size()) {
    const std::string_view rest = input.substr(part.bytes);
    const std::size_t room_bytes = bytes_left_ - part.bytes;
    const std::optional<EntryOutline> entry = outline_entry(rest, with_filter_values_);
    if (!entry && rest.size() < std::min(room_bytes, kMaxEntryHeadingBytes)) break;
    if (!entry || entry->bytes > room_bytes ||
        (entry->bytes == room_bytes) != (entries_left_ == 1)) {
      return malformed();
    }
    if (entry->bytes <= rest.size()) {
      part.bytes += entry->bytes;
    } else if (part.bytes > 0) {
      break;
    } else if (entry->bytes <= max_entry_bytes_) {
      return Part{.awaited_bytes = entry->bytes};
    } else {
      part.refused_id = entry->publishing_id;
      bytes_to_pass_ = entry->bytes;
    }
    --entries_left_;
  }
  if (bytes_to_pass_ > 0) {
    part.bytes = std::min(bytes_to_pass_, input.size());
    bytes_to_pass_ -= part.bytes;
  } else {
    part.entries = Entries(input.substr(0, part.bytes), with_filter_values_);
  }
  bytes_left_ -= part.bytes;
  return part;
}

}  // namespace sluice::server::rabbit_stream
