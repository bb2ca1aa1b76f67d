// Parses the input as the frames of a peer, whole and a few bytes at a time, and each head as a
// hello. Written out again, the packets must give the same bytes.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "engine/cluster/net/frames.h"
#include "engine/cluster/net/hello.h"
#include "io/support/bytes.h"

namespace sluice::cluster {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

// No mutation would get a checksum right. A zero stays, so that wrong ones are tried too.
std::string with_checksums(std::string_view input) {
  std::string mended(input);
  for (io::ByteReader reader(input); !reader.empty();) {
    char* const place = mended.data() + mended.size() - reader.rest().size();
    const auto prefix = reader.take<FramePrefix>();
    const std::string_view head = reader.take_bytes(prefix.head_bytes);
    if (reader.ok() && prefix.checksum != 0)
      io::store(place, FramePrefix::of(head, prefix.body_bytes));
    if (prefix.body_bytes != FramePrefix::kNoBody) reader.take_bytes(prefix.body_bytes);
  }
  return mended;
}

std::string written(FrameQueue& queue) {
  std::string bytes;
  for (std::array<iovec, 1> pieces{}; queue.size_bytes() > 0; queue.pop(pieces[0].iov_len)) {
    require(queue.gather(pieces).size() == 1);
    bytes.append(static_cast<const char*>(pieces[0].iov_base), pieces[0].iov_len);
  }
  return bytes;
}

std::string reparsed(std::string_view rest, std::size_t step_bytes) {
  FrameParser parser;
  parser.allow_bodies();
  FrameQueue queue;
  for (bool is_sound = true; is_sound && !rest.empty();) {
    const std::span<char> space = parser.space();
    require(!space.empty());
    const std::size_t bytes = rest.copy(space.data(), std::min(space.size(), step_bytes));
    rest.remove_prefix(bytes);
    parser.filled(bytes);
    auto next = parser.next();
    for (; next && *next; next = parser.next()) {
      Packet& packet = **next;
      if (const auto hello = Hello::decode(packet.head))
        require(packet.head.starts_with(hello->encode()));
      queue.push(std::move(packet));
    }
    is_sound = next.has_value();
  }
  return written(queue);
}

void check(std::string_view input) {
  const std::string bytes = with_checksums(input);
  const std::string whole = reparsed(bytes, bytes.size());
  require(bytes.starts_with(whole) && whole == reparsed(bytes, 13));
}

}  // namespace
}  // namespace sluice::cluster

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sluice::cluster::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
