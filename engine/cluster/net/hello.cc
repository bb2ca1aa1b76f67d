#include "engine/cluster/net/hello.h"

#include <utility>

#include "engine/cluster/records/codec.h"

namespace sluice::cluster {

std::string Hello::encode() const {
  Encoder encoder;
  encoder.put_all(kVersion, *this);
  return std::string(kMagic) + std::move(encoder).bytes();
}

std::expected<Hello, std::string> Hello::decode(std::string_view head) {
  if (!head.starts_with(kMagic)) return std::unexpected("it is not a Sluice node");
  Decoder decoder(head.substr(kMagic.size()));
  std::uint32_t version = 0;
  decoder.take(version);
  if (decoder.ok() && version != kVersion) {
    return std::unexpected("one speaks version " + std::to_string(version) +
                           " of the protocol, and the other " + std::to_string(kVersion) +
                           "; upgrade the older node");
  }
  Hello hello;
  decoder.take(hello);
  if (!decoder.ok()) return std::unexpected("its hello is cut short");
  return hello;
}

}  // namespace sluice::cluster
