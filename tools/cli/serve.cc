#include <sys/resource.h>

#include <cstdint>
#include <optional>
#include <string>

#include "cli/commands.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/quantities.h"
#include "serve/server.h"
#include "sluice/limits.h"

namespace sluice::cli {
namespace {

struct ServeOptions {
  std::string directory;
  std::uint16_t port = 5552;
  std::optional<std::string> bind;
  std::optional<std::uint16_t> metrics_port;
  std::optional<std::string> advertised_host;
  std::optional<std::uint16_t> advertised_port;
  std::optional<std::string> users_file;
  std::optional<std::string> certificate_file;  // Comes with `key_file`.
  std::optional<std::string> key_file;
  std::optional<std::uint64_t> max_connections;
  std::uint64_t max_frame_bytes = std::uint64_t{1} << 20;
};

std::optional<std::uint16_t> parse_port(std::string_view text) {
  const auto number = parse_count(text);
  if (!number || *number > UINT16_MAX) return std::nullopt;
  return static_cast<std::uint16_t>(*number);
}

constexpr Syntax<std::uint16_t> kPort{"N", "a port number up to 65535", parse_port};

void declare_flags(Flags& flags, ServeOptions& options) {
  flags
      .value("DIR", text_syntax(""), options.directory,
             "The directory that holds the streams; made if it is missing")
      .required();
  flags.value("--port", kPort, options.port, "The port for clients (default 5552; 0 picks one)");
  flags.value("--bind", text_syntax("ADDR"), options.bind,
              "The IP address to listen on (default loopback; any other needs --users)");
  flags.value("--users", text_syntax("FILE"), options.users_file,
              "Who may log in, from sluice user (default: guest, with the password guest)");
  flags
      .value("--tls-cert", text_syntax("FILE"), options.certificate_file,
             "Speak only TLS, with this certificate chain in PEM")
      .needs("--tls-key");
  flags.value("--tls-key", text_syntax("FILE"), options.key_file, "The certificate's key in PEM")
      .needs("--tls-cert");
  flags.value("--advertised-host", text_syntax("HOST"), options.advertised_host,
              "Where clients are told to connect (default: the address that they reached)");
  flags.value("--advertised-port", kPort, options.advertised_port, "Likewise, the port");
  flags.value("--metrics-port", kPort, options.metrics_port, "Serve /metrics and /health by HTTP");
  flags.value("--max-connections", kCount, options.max_connections,
              "Close connections beyond N (default 4096)");
  flags.value("--max-frame-bytes", kSize, options.max_frame_bytes,
              "The largest frame that a client may send, up to 64MiB (default 1MiB)");
}

using serve::Server;

constexpr std::uint64_t kMinFrameLimitBytes = std::uint64_t{16} << 10;
constexpr std::uint64_t kDefaultMaxConnections = 4096;
constexpr std::uint64_t kMaxSubscriptions = 65'536;
constexpr std::size_t kMaxHostNameBytes = 255;

// Returns the new limit.
std::uint64_t raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return ::setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

// The engine takes up to half of the descriptors. A connection or a subscription takes one, and a
// stream two.
Outcome<> choose_limits(const ServeOptions& options, Server::Settings& settings) {
  if (options.max_frame_bytes < kMinFrameLimitBytes ||
      options.max_frame_bytes > limits::kMaxRecordBytes) {
    return wrong_call("--max-frame-bytes must be from {} to {}", format_size(kMinFrameLimitBytes),
                      format_size(limits::kMaxRecordBytes));
  }
  const std::uint64_t share = raise_descriptor_limit() / 4;
  settings.max_frame_bytes = options.max_frame_bytes;
  settings.max_connections =
      options.max_connections.value_or(std::min(kDefaultMaxConnections, share));
  settings.max_subscriptions = std::min(kMaxSubscriptions, share);
  settings.max_streams = share / 2;
  if (settings.max_connections > 0 && settings.max_connections <= share) return {};
  return wrong_call("--max-connections must be from 1 to {}, a quarter of ulimit -Hn", share);
}

Outcome<> choose_security(const ServeOptions& options, Server::Settings& settings) {
  bool loopback = true;
  if (settings.bind) {
    loopback = SLUICE_TRY(serve::Network::is_loopback(*settings.bind));
  }
  if (!loopback && !options.users_file) {
    return wrong_call(
        "--bind {} lets other machines connect, so it needs --users FILE; make one with: "
        "sluice user FILE NAME",
        *settings.bind);
  }
  if (options.users_file) {
    settings.users = SLUICE_TRY(serve::Users::open(*options.users_file));
  }
  if (options.certificate_file) {
    settings.tls = SLUICE_TRY(serve::Tls::load(*options.certificate_file, *options.key_file));
  } else if (!loopback) {
    warn("passwords and messages cross the network in the clear; add --tls-cert and --tls-key");
  }
  return {};
}

Outcome<> run(const ServeOptions& options) {
  if (options.advertised_port == 0 ||
      options.advertised_host.value_or("").size() > kMaxHostNameBytes) {
    return wrong_call("clients cannot connect to that --advertised-host or --advertised-port");
  }
  Server::Settings settings{.directory = options.directory,
                            .bind = options.bind == "localhost" ? std::nullopt : options.bind,
                            .port = options.port,
                            .metrics_port = options.metrics_port,
                            .advertised_host = options.advertised_host,
                            .advertised_port = options.advertised_port};
  SLUICE_TRY(choose_limits(options, settings));
  SLUICE_TRY(choose_security(options, settings));
  Engine engine =
      SLUICE_TRY(blame_arguments(Engine::start({.read_budget_bytes = std::size_t{32} << 20})));
  for (const std::string& notice : engine.info().notices) say(notice);
  return Server(std::move(engine), std::move(settings)).run();
}

}  // namespace

Command serve_command() {
  return make_command<ServeOptions>("serve",
                                    "Serve a directory of streams by the RabbitMQ Stream protocol",
                                    "/var/lib/streams --metrics-port 9552", declare_flags, run);
}

}  // namespace sluice::cli
