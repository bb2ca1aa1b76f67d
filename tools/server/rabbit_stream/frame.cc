#include "server/rabbit_stream/frame.h"

namespace sluice::server::rabbit_stream {

Frame& Frame::string(std::string_view text) {
  text = text.substr(0, INT16_MAX);
  u16(static_cast<std::uint16_t>(text.size()));
  out_ += text;
  return *this;
}

Frame& Frame::strings(std::span<const std::string> texts) {
  count(texts.size());
  for (const std::string& text : texts) string(text);
  return *this;
}

Frame& Frame::map(std::initializer_list<std::pair<std::string_view, std::string_view>> entries) {
  count(entries.size());
  for (const auto& [name, value] : entries) string(name).string(value);
  return *this;
}

}  // namespace sluice::server::rabbit_stream
