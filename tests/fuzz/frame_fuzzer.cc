// Parses the input as one frame, after its size, and opens the sub-entry batches of a Publish. A
// Publish is also taken in parts, which must give the same entries.
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/rabbit_stream/long_publish.h"
#include "server/rabbit_stream/request.h"
#include "server/rabbit_stream/sub_batch.h"

namespace sluice::server::rabbit_stream {
namespace {

constexpr std::size_t kMaxOpenedBytes = 8192;

void require(bool holds) {
  if (!holds) std::abort();
}

void check_batch(const Entry& entry) {
  static SubBatchOpener opener(kMaxOpenedBytes);
  const auto opened = opener.open(*entry.batch, entry.bytes);
  if (!opened) return;
  std::size_t total_bytes = 0;
  for (const std::string_view message : opened->messages) {
    total_bytes += sizeof(std::uint32_t) + std::string(message).size();
  }
  require(opened->messages.size() == entry.batch->messages);
  require(total_bytes == opened->size_bytes && total_bytes <= kMaxOpenedBytes);
}

// The publishing ids, if the frame is well formed. Its bytes arrive a few at a time.
std::optional<std::vector<std::uint64_t>> take_in_parts(std::string_view frame) {
  constexpr std::size_t kMaxEntryBytes = 40;
  constexpr std::size_t kArrivalBytes = 29;
  std::string whole;
  append_number(whole, static_cast<std::uint32_t>(frame.size()));
  whole += frame;
  auto publish = LongPublish::begin(whole, kMaxEntryBytes);
  if (!publish) return std::nullopt;
  std::vector<std::uint64_t> ids;
  std::string_view rest = std::string_view(whole).substr(LongPublish::kHeadingBytes);
  for (std::size_t arrived = 0; !publish->is_complete();) {
    auto part = publish->take_part(rest.substr(0, arrived));
    if (!part) return std::nullopt;
    require(part->awaited_bytes <= kMaxEntryBytes && (part->bytes > 0 || arrived < rest.size()));
    if (part->refused_id) ids.push_back(*part->refused_id);
    while (!part->entries.empty()) ids.push_back(part->entries.take().publishing_id);
    require(part->entries.ok());
    rest.remove_prefix(part->bytes);
    arrived = part->bytes == 0 ? arrived + kArrivalBytes : arrived - part->bytes;
  }
  require(rest.empty());
  return ids;
}

void check_parts(std::string_view frame, Entries entries) {
  std::vector<std::uint64_t> ids;
  while (!entries.empty()) ids.push_back(entries.take().publishing_id);
  require(ids == take_in_parts(frame).value_or(std::vector<std::uint64_t>()));
}

void check(std::string_view frame) {
  const auto request = parse_request(frame);
  if (Key{FieldReader(frame).take<std::uint16_t>()} == Key::kPublish) {
    check_parts(frame, request ? request->entries : Entries());
  }
  if (!request) return;
  require(request->start.type <= OffsetSpec::Type::kTimestamp);
  require(request->streams.size() + request->properties.size() <= frame.size());
  if (request->key != Key::kPublish) return;

  FieldReader fields(frame.substr(5));
  auto left = fields.take<std::uint32_t>();
  for (Entries entries = request->entries; !entries.empty(); --left) {
    const Entry entry = entries.take();
    require(entries.ok() && frame.contains(entry.bytes) && frame.contains(entry.filter_value));
    if (entry.batch) check_batch(entry);
  }
  require(left == 0);
  require(!parse_request(frame.substr(0, frame.size() - 1)));
}

}  // namespace
}  // namespace sluice::server::rabbit_stream

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sluice::server::rabbit_stream::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
