#include "engine/cluster/protocol/messages.h"

#include <utility>

namespace sluice::cluster {
namespace {

template <std::size_t... kKinds>
bool choose_kind(std::size_t kind, Content& content, std::index_sequence<kKinds...> /*all*/) {
  return ((kind == kKinds && (content.emplace<kKinds>(), true)) || ...);
}

}  // namespace

std::string encode_message(const Message& message) {
  Encoder encoder;
  encoder.put_all(static_cast<std::uint8_t>(message.content.index()), message.stream_id,
                  message.partition, message.epoch);
  std::visit([&](const auto& content) { encoder.put(content); }, message.content);
  return std::move(encoder).bytes();
}

std::optional<Message> decode_message(std::string_view head) {
  Decoder decoder(head);
  std::uint8_t kind = 0;
  Message message;
  decoder.take_all(kind, message.stream_id, message.partition, message.epoch);
  if (!choose_kind(kind, message.content,
                   std::make_index_sequence<std::variant_size_v<Content>>())) {
    return std::nullopt;
  }
  std::visit([&](auto& content) { decoder.take(content); }, message.content);
  const Seen* const seen = seen_in(message.content);
  if (!decoder.ok() || (seen != nullptr && !seen->value.is_sound())) return std::nullopt;
  return message;
}

const Seen* seen_in(const Content& content) {
  return std::visit(
      [](const auto& each) -> const Seen* {
        if constexpr (requires { each.seen; }) return &each.seen;
        return nullptr;
      },
      content);
}

}  // namespace sluice::cluster
