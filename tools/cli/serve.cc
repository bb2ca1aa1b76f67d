#include "cli/serve.h"

#include <sys/resource.h>

#include "common/console.h"
#include "common/quantities.h"
#include "serve/server.h"
#include "sluice/limits.h"

namespace sluice::cli {
namespace {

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
    CLI_ASSIGN(loopback, serve::Network::is_loopback(*settings.bind));
  }
  if (!loopback && !options.users_file) {
    return wrong_call(
        "--bind {} lets other machines connect, so it needs --users FILE; make one with: "
        "sluice user FILE NAME",
        *settings.bind);
  }
  if (options.users_file) {
    CLI_ASSIGN(settings.users, serve::Users::open(*options.users_file));
  }
  if (options.certificate_file) {
    CLI_ASSIGN(settings.tls, serve::Tls::load(*options.certificate_file, *options.key_file));
  } else if (!loopback) {
    warn("passwords and messages cross the network in the clear; add --tls-cert and --tls-key");
  }
  return {};
}

}  // namespace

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
  CLI_TRY(choose_limits(options, settings));
  CLI_TRY(choose_security(options, settings));
  CLI_ASSIGN(Engine engine,
             blame_arguments(Engine::start({.read_budget_bytes = std::size_t{32} << 20})));
  for (const std::string& notice : engine.info().notices) say(notice);
  return Server(std::move(engine), std::move(settings)).run();
}

}  // namespace sluice::cli
