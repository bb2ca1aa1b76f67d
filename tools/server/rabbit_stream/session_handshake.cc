// The commands that set a connection up and end it.
#include <array>

#include "common/text.h"
#include "server/rabbit_stream/session.h"
#include "sluice/engine.h"

namespace sluice::server::rabbit_stream {
namespace {

// The RabbitMQ release whose protocol this speaks. Clients switch features on by it.
constexpr std::string_view kBrokerVersion = "4.2.0";
constexpr std::string_view kMechanism = "PLAIN";
constexpr std::size_t kMinTunedFrameBytes = 1024;

constexpr auto kListedKeys = std::to_array({Key::kDeclarePublisher,
                                            Key::kPublish,
                                            Key::kQueryPublisherSequence,
                                            Key::kDeletePublisher,
                                            Key::kSubscribe,
                                            Key::kCredit,
                                            Key::kStoreOffset,
                                            Key::kQueryOffset,
                                            Key::kUnsubscribe,
                                            Key::kCreate,
                                            Key::kDelete,
                                            Key::kMetadata,
                                            Key::kClose,
                                            Key::kHeartbeat,
                                            Key::kRoute,
                                            Key::kPartitions,
                                            Key::kStreamStats,
                                            Key::kCreateSuperStream,
                                            Key::kDeleteSuperStream,
                                            Key::kResolveOffsetSpec});

struct PlainCredentials {
  std::string user;
  std::string password;
};

// An identity to act as, which is ignored, then the user and the password, with NULs between.
std::optional<PlainCredentials> parse_plain(const std::string& data) {
  if (std::ranges::count(data, '\0') != 2) return std::nullopt;
  const std::size_t user = data.find('\0') + 1;
  const std::size_t password = data.rfind('\0') + 1;
  return PlainCredentials{data.substr(user, password - 1 - user), data.substr(password)};
}

}  // namespace

// False if the request is not one of these.
bool Session::dispatch_handshake() {
  switch (request_.key) {
    case Key::kPeerProperties:
      exchange_properties();
      return true;
    case Key::kSaslHandshake:
      reply(Code::kOk).count(1).string(kMechanism);
      return true;
    case Key::kSaslAuthenticate:
      authenticate();
      return true;
    case Key::kTune:
      tune();
      return true;
    case Key::kOpen:
      if (stage_ == Stage::kAnonymous) return false;
      open();
      return true;
    case Key::kClose:
      when_all_confirmed([this] {
        reply(Code::kOk);
        finish();
      });
      return true;
    default:
      return request_.key == Key::kHeartbeat;
  }
}

void Session::exchange_properties() {
  if (property(request_.properties, "platform") == "javascript") {
    dialect_ = amqp::Dialect::kJavaScript;
  }
  reply(Code::kOk).map({{"product", "Sluice"},
                        {"version", kBrokerVersion},
                        {"sluice_version", version()},
                        {"platform", "C++"},
                        {"cluster_name", "sluice"}});
}

void Session::authenticate() {
  const bool renewing = stage_ != Stage::kAnonymous;
  const std::optional<PlainCredentials> given = parse_plain(request_.sasl_data);
  const std::string user = given ? given->user : "";
  if (request_.name != kMechanism) {
    conclude_authentication(user,
                            renewing ? Code::kMechanismMayNotChange : Code::kUnsupportedMechanism);
  } else if (!given) {
    conclude_authentication(user, Code::kSaslError);
  } else if (renewing && user != login()->user) {
    conclude_authentication(user, Code::kUserMayNotChange);
  } else {
    const auto conclude = [this, user](const Broker::Admission& admitted) {
      if (!admitted) {
        warn(admitted.error().message);
        conclude_authentication(user, Code::kInternalError);
        return;
      }
      if (*admitted) set_login(**admitted);
      conclude_authentication(user, *admitted ? Code::kOk : Code::kAuthenticationFailed);
    };
    broker().check_password(user, given->password, Clock::now() + kHandshakeTime,
                            resume_with(conclude));
  }
}

void Session::conclude_authentication(const std::string& user, Code code) {
  reply(code);
  if (code != Code::kOk) {
    warn(fmt::format("the login of {} by {} is refused, with code {}", cli::excerpt(user),
                     cli::excerpt(request_.name), std::to_underlying(code)));
    finish();
  } else if (stage_ == Stage::kAnonymous) {
    stage_ = Stage::kAuthenticated;
    Frame(output(), Key::kTune)
        .u32(static_cast<std::uint32_t>(front_.offered_frame_bytes()))
        .u32(static_cast<std::uint32_t>(heartbeat_.count()));
  }
}

void Session::tune() {
  heartbeat_ =
      std::chrono::seconds(std::min<std::uint32_t>(request_.heartbeat_seconds, UINT16_MAX));
  if (request_.max_frame_bytes == 0) return;
  max_sent_frame_bytes_ = std::clamp<std::size_t>(request_.max_frame_bytes, kMinTunedFrameBytes,
                                                  front_.offered_frame_bytes());
}

void Session::open() {
  if (request_.name != "/") {
    warn(fmt::format("the virtual host {} is refused: there is only /",
                     cli::excerpt(request_.name)));
    reply(Code::kVirtualHostRefused);
    finish();
    return;
  }
  stage_ = Stage::kOpen;
  reply(Code::kOk).map({{"advertised_host", advertised_.host},
                        {"advertised_port", std::to_string(advertised_.port)}});
}

void Session::exchange_versions() {
  deliver_v2_ = request_.takes_deliver_v2;
  Frame frame = reply(Code::kOk);
  frame.count(kListedKeys.size());
  for (const Key key : kListedKeys) {
    frame.u16(std::to_underlying(key)).u16(1).u16(key == Key::kPublish ? 2 : 1);
  }
}

}  // namespace sluice::server::rabbit_stream
