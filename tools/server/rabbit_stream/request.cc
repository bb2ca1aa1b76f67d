#include "server/rabbit_stream/request.h"

#include <utility>

namespace sluice::server::rabbit_stream {
namespace {

// A null is taken as empty.
template <std::signed_integral Length>
std::string_view take_nullable(FieldReader& reader) {
  const auto length = reader.take<Length>();
  if (length < -1) reader.fail();
  return length < 0 ? std::string_view() : reader.take_bytes(static_cast<std::size_t>(length));
}

std::string_view take_string(FieldReader& reader) { return take_nullable<std::int16_t>(reader); }

template <typename TakeItem>
void take_list(FieldReader& reader, TakeItem take_item) {
  auto left = reader.take<std::uint32_t>();
  if (left > kMaxListItems) reader.fail();
  for (; left > 0 && reader.ok(); --left) take_item();
}

std::vector<std::string> take_strings(FieldReader& reader) {
  std::vector<std::string> strings;
  take_list(reader, [&] { strings.emplace_back(take_string(reader)); });
  return strings;
}

// Some clients leave out a map that is empty.
Properties take_properties(FieldReader& reader) {
  Properties properties;
  if (reader.empty()) return properties;
  take_list(reader, [&] {
    std::string& value = properties[std::string(take_string(reader))];
    value = take_string(reader);
  });
  return properties;
}

OffsetSpec take_offset_spec(FieldReader& reader, OffsetSpec::Type lowest) {
  using Type = OffsetSpec::Type;
  OffsetSpec spec{.type = Type{reader.take<std::uint16_t>()}};
  if (spec.type < lowest || spec.type > Type::kTimestamp) reader.fail();
  if (spec.type == Type::kOffset) spec.offset = reader.take<std::uint64_t>();
  if (spec.type == Type::kTimestamp) spec.timestamp_ms = reader.take<std::int64_t>();
  return spec;
}

bool offers_deliver_v2(FieldReader& reader) {
  bool offered = false;
  take_list(reader, [&] {
    const Key key{reader.take<std::uint16_t>()};
    reader.take<std::uint16_t>();
    const auto highest_version = reader.take<std::uint16_t>();
    offered |= key == Key::kDeliver && highest_version >= 2;
  });
  return offered;
}

// All that comes before the size of its bytes.
Entry take_entry_heading(FieldReader& reader, bool with_filter_value) {
  constexpr std::uint8_t kBatchBit = 0x80;
  Entry entry{.publishing_id = reader.take<std::uint64_t>()};
  if (with_filter_value) entry.filter_value = take_string(reader);
  if (!reader.empty() && (reader.rest().front() & kBatchBit) != 0) {
    const auto codec = static_cast<std::uint8_t>((reader.take<std::uint8_t>() >> 4) & 7);
    entry.batch = {codec, reader.take<std::uint16_t>()};
    reader.take<std::uint32_t>();  // The size that it claims to open to.
  }
  return entry;
}

// Walks them all, so that nothing is stored from a frame that turns out to be malformed.
Entries take_entries(FieldReader& reader, bool with_filter_values) {
  auto left = reader.take<std::uint32_t>();
  const Entries entries(reader.rest(), with_filter_values);
  Entries trial = entries;
  for (; left > 0 && trial.ok(); --left) trial.take();
  if (!trial.ok() || !trial.empty()) reader.fail();
  return entries;
}

// False if the key is not one of those that have no correlation id.
bool take_uncorrelated(FieldReader& reader, std::uint16_t version, Request& request) {
  switch (request.key) {
    case Key::kPublish:
      request.id = reader.take<std::uint8_t>();
      request.entries = take_entries(reader, version == 2);
      return true;
    case Key::kCredit:
      request.id = reader.take<std::uint8_t>();
      request.credit = reader.take<std::uint16_t>();
      return true;
    case Key::kStoreOffset:
      request.name = take_string(reader);
      request.stream = take_string(reader);
      request.offset = reader.take<std::uint64_t>();
      return true;
    case Key::kTune:
    case Key::kTuneReply:
      request.key = Key::kTune;
      request.max_frame_bytes = reader.take<std::uint32_t>();
      request.heartbeat_seconds = reader.take<std::uint32_t>();
      return true;
    default:
      return request.key == Key::kHeartbeat;
  }
}

// False if the key is unknown.
bool take_correlated(FieldReader& reader, Request& request) {
  request.correlation = reader.take<std::uint32_t>();
  switch (request.key) {
    case Key::kDeclarePublisher:
      request.id = reader.take<std::uint8_t>();
      [[fallthrough]];
    case Key::kQueryPublisherSequence:
    case Key::kQueryOffset:
    case Key::kRoute:
      request.name = take_string(reader);
      [[fallthrough]];
    case Key::kDelete:
    case Key::kDeleteSuperStream:
    case Key::kPartitions:
    case Key::kStreamStats:
      request.stream = take_string(reader);
      return true;
    case Key::kDeletePublisher:
    case Key::kUnsubscribe:
      request.id = reader.take<std::uint8_t>();
      return true;
    case Key::kSubscribe:
      request.id = reader.take<std::uint8_t>();
      request.stream = take_string(reader);
      request.start = take_offset_spec(reader, OffsetSpec::Type::kFirst);
      request.credit = reader.take<std::uint16_t>();
      request.properties = take_properties(reader);
      return true;
    case Key::kResolveOffsetSpec:
      request.stream = take_string(reader);
      request.start = take_offset_spec(reader, OffsetSpec::Type::kFirst);
      request.properties = take_properties(reader);
      return true;
    case Key::kCreateSuperStream:
      request.stream = take_string(reader);
      request.streams = take_strings(reader);
      request.binding_keys = take_strings(reader);
      request.properties = take_properties(reader);
      return true;
    case Key::kCreate:
      request.stream = take_string(reader);
      [[fallthrough]];
    case Key::kPeerProperties:
      request.properties = take_properties(reader);
      return true;
    case Key::kMetadata:
      request.streams = take_strings(reader);
      return true;
    case Key::kSaslAuthenticate:
      request.name = take_string(reader);
      request.sasl_data = take_nullable<std::int32_t>(reader);
      return true;
    case Key::kOpen:
      request.name = take_string(reader);
      return true;
    case Key::kConsumerUpdateReply:
      reader.take<std::uint16_t>();  // Its code, which changes nothing.
      request.start = take_offset_spec(reader, OffsetSpec::Type::kAsSubscribed);
      return true;
    case Key::kExchangeCommandVersions:
      request.takes_deliver_v2 = offers_deliver_v2(reader);
      return true;
    case Key::kSaslHandshake:
    case Key::kClose:
    case Key::kCloseReply:
      return true;
    default:
      return false;
  }
}

}  // namespace

std::string_view property(const Properties& properties, std::string_view name) {
  const auto found = properties.find(name);
  return found == properties.end() ? std::string_view() : found->second;
}

std::optional<EntryOutline> outline_entry(std::string_view input, bool with_filter_values) {
  FieldReader reader(input);
  const Entry entry = take_entry_heading(reader, with_filter_values);
  const auto content_bytes = reader.take<std::uint32_t>();
  if (!reader.ok()) return std::nullopt;
  return EntryOutline{entry.publishing_id, input.size() - reader.rest().size() + content_bytes};
}

Entry Entries::take() {
  Entry entry = take_entry_heading(reader_, with_filter_values_);
  entry.bytes = reader_.take_counted<std::uint32_t>();
  return entry;
}

std::expected<Request, std::string> parse_request(std::string_view frame) {
  FieldReader reader(frame);
  Request request{.key = Key{reader.take<std::uint16_t>()}};
  const auto version = reader.take<std::uint16_t>();
  if (!reader.ok()) return std::unexpected("a frame is too short to hold a command");
  const auto refuse = [&](const char* fault) {
    return std::unexpected("command " + std::to_string(std::to_underlying(request.key)) +
                           ", version " + std::to_string(version) + ", is " + fault);
  };
  if (version != 1 && (version != 2 || request.key != Key::kPublish)) return refuse("unknown");
  if (!take_uncorrelated(reader, version, request) && !take_correlated(reader, request)) {
    return refuse("unknown");
  }
  if (!reader.ok()) return refuse("malformed");
  return request;
}

}  // namespace sluice::server::rabbit_stream
