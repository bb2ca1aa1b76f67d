#include "server/rabbit_stream/chunk_sender.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "server/rabbit_stream/chunk_encoder.h"
#include "server/rabbit_stream/frame.h"

namespace sluice::server::rabbit_stream {
namespace {

// Unless it has only one message.
constexpr std::size_t kMaxDeliverBytes = std::size_t{128} << 10;
// What a Deliver frame has before its chunk, at most.
constexpr std::size_t kDeliverHeadingBytes = 17;

Framing framing_for(const ChunkSender::Setup& setup, bool is_compacted) {
  const ChunkEncoder encoder{
      setup.dialect, std::min(kMaxDeliverBytes, setup.max_frame_bytes) - kDeliverHeadingBytes,
      is_compacted};
  return {fmt::format("stream-{}-{}", std::to_underlying(encoder.dialect), encoder.max_chunk_bytes),
          std::bind_front(&ChunkEncoder::add_chunk, encoder)};
}

}  // namespace

ChunkSender::ChunkSender(Broker& broker, const ServedPartition& partition, Selection selection,
                         OnFailure on_failure, Connection& connection, Setup setup)
    : Subscription(broker, partition,
                   {std::move(selection), framing_for(setup, partition.stream->config.compact)},
                   std::move(on_failure)),
      connection_(connection),
      setup_(setup) {}

void ChunkSender::add_credit(std::uint16_t credit) {
  credit_ += credit;
  wake();
}

bool ChunkSender::can_send() {
  if (credit_ == 0 || waiting_for_room_) return false;
  if (connection_.has_room()) return true;
  waiting_for_room_ = true;
  connection_.when_room([this, weak = weak_from_this()] {
    if (const auto alive = weak.lock()) {
      waiting_for_room_ = false;
      wake();
    }
  });
  return false;
}

void ChunkSender::send(std::string_view chunk) {
  --credit_;
  std::string& out = connection_.output();
  Frame frame(out, Key::kDeliver, setup_.deliver_v2 ? 2 : 1);
  frame.u8(setup_.id);
  if (setup_.deliver_v2) frame.u64(partition().use().newest_offset);
  out += chunk;
}

}  // namespace sluice::server::rabbit_stream
