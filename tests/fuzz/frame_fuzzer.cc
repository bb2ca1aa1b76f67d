// Parses the input as one frame, after its size, and opens the sub-entry batches of a Publish.
#include <cstdint>
#include <cstdlib>
#include <string_view>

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

void check(std::string_view frame) {
  const auto request = parse_request(frame);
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
