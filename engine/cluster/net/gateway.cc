#include "engine/cluster/net/gateway.h"

#include <utility>

#include "engine/cluster/net/etcd_json.h"
#include "engine/cluster/net/text.h"
#include "io/support/try.h"

namespace sluice::cluster {
namespace {

// How long a member may be silent while there are others to ask, and when there is none.
constexpr std::chrono::milliseconds kShortPatience{1000};
constexpr std::chrono::milliseconds kLongPatience{4000};
// For a reply that trickles.
constexpr std::chrono::seconds kMaxExchangeTime{10};
constexpr std::size_t kMaxIdleClients = 16;

}  // namespace

struct Gateway::Failure {
  ErrorCode code = ErrorCode::kUnavailable;
  std::string cause;
  bool is_of_member = true;  // Another one may do better.
  bool may_have_happened = false;
  bool was_silent = false;
  bool needs_token = false;
};

Gateway::Failure Gateway::transport_failure(const HttpOutcome& outcome) {
  const std::string& complaint = outcome.complaint;
  if (outcome.code == CURLE_PEER_FAILED_VERIFICATION) {
    return {ErrorCode::kPermissionDenied,
            complaint + "; give the authority of etcd's certificate, and a host that it names"};
  }
  if (outcome.code == CURLE_SSL_CERTPROBLEM || outcome.code == CURLE_SSL_CACERT_BADFILE) {
    return {ErrorCode::kInvalidArgument, complaint + "; give PEM files, with no passphrase"};
  }
  // In TLS 1.3 this comes only after the request has gone out, but etcd has not read it.
  if (complaint.contains("alert bad certificate") || complaint.contains("alert unknown ca") ||
      complaint.contains("alert certificate")) {
    return {
        ErrorCode::kPermissionDenied,
        "it refuses the connection; give a client certificate from an authority that it trusts"};
  }
  return {.cause = complaint,
          .may_have_happened = outcome.may_have_arrived,
          .was_silent = outcome.code == CURLE_OPERATION_TIMEDOUT};
}

Gateway::Failure Gateway::refusal(long status, const std::string& complaint) {
  const auto for_good = [](ErrorCode code, std::string cause, bool needs_token = false) {
    return Failure{
        .code = code, .cause = std::move(cause), .is_of_member = false, .needs_token = needs_token};
  };
  constexpr ErrorCode kDenied = ErrorCode::kPermissionDenied;
  if (complaint.contains("CommonName of client")) {
    return for_good(
        kDenied,
        "with authentication on, its JSON gateway refuses a client certificate that has "
        "a common name; use one without, and a user and a password");
  }
  if (!complaint.starts_with("etcdserver: ")) {
    return {.cause = "status " + std::to_string(status) + ", " + complaint +
                     (status == 404 ? "; run etcd 3.4 or later, with --enable-grpc-gateway" : ""),
            .may_have_happened = status / 100 != 4};
  }
  const std::string cause = complaint.substr(complaint.find(' ') + 1);
  if (cause == "user name is empty") {
    return for_good(kDenied, "it has authentication on; give a user and a password", true);
  }
  if (cause == "invalid auth token" || cause == "revision of auth store is old") {
    return for_good(ErrorCode::kUnavailable, cause, true);
  }
  if (cause == "permission denied") {
    return for_good(kDenied, cause + "; let the user read and write the prefix /sluice/CLUSTER/");
  }
  if (cause.starts_with("authentication ")) return for_good(kDenied, cause);
  if (cause.starts_with("too many operations") || cause == "request is too large") {
    return for_good(ErrorCode::kLimitExceeded, cause);
  }
  if (cause.starts_with("duplicate key")) return for_good(ErrorCode::kInvalidArgument, cause);
  // etcd gives only these two before it proposes a change. Even "database space exceeded" can come
  // for one that it has made.
  return {.cause = cause,
          .may_have_happened = cause != "no leader" && cause != "too many requests"};
}

Result<std::string> Gateway::call(const Call& request, const std::stop_token& stop) {
  const std::size_t count = options_.urls.size();
  const std::size_t first = chosen_member();
  std::vector<std::size_t> members(count);
  for (std::size_t at = 0; at < count; ++at) members[at] = (first + at) % count;

  Error error{ErrorCode::kUnavailable};
  for (std::size_t at = 0; at < members.size(); ++at) {
    const std::size_t member = members[at];
    const bool is_last_resort = count == 1 || at == count;
    Answer answer = ask(member, request, is_last_resort ? kLongPatience : kShortPatience, stop);
    if (answer) {
      const std::scoped_lock lock(mutex_);
      if (at > 0) chosen_member_ = member;
      return std::move(*answer);
    }
    if (stop.stop_requested()) {
      return net_error(ErrorCode::kUnavailable, "the call to etcd was stopped");
    }
    const Failure& failure = answer.error();
    const std::string line = "etcd at " + url_of(member) + ": " + failure.cause;
    if (!failure.is_of_member) return net_error(failure.code, line);
    give_up_on(member);
    if (failure.may_have_happened && !request.may_repeat) {
      return net_error(ErrorCode::kUnavailable, line + "; the change may have been made or not");
    }
    if (at < count) error.message += line + "; ";
    if (failure.code != ErrorCode::kUnavailable) error.code = failure.code;
    // It may be only slow.
    if (failure.was_silent && !is_last_resort && members.size() == count) members.push_back(member);
  }
  error.message.resize(error.message.size() - 2);
  return std::unexpected(std::move(error));
}

Gateway::Answer Gateway::ask(std::size_t member, const Call& request,
                             std::chrono::milliseconds patience, const std::stop_token& stop) {
  if (options_.user.empty()) return exchange(member, request, "", patience, stop);
  for (int tries_left = 2;; --tries_left) {
    const std::string token = SLUICE_TRY(token_from(member, patience, stop));
    Answer answer = exchange(member, request, token, patience, stop);
    if (answer) return answer;
    // A token names a place in etcd's log. One that was restored waits in silence to get there.
    if (answer.error().needs_token || answer.error().was_silent) {
      const std::scoped_lock lock(mutex_);
      if (token_ == token) token_.reset();
    }
    if (!answer.error().needs_token || tries_left == 0) return answer;
  }
}

Gateway::Answer Gateway::token_from(std::size_t member, std::chrono::milliseconds patience,
                                    const std::stop_token& stop) {
  if (auto known = known_token()) return std::move(*known);
  const Call request{"/v3/auth/authenticate",
                     EtcdJson::token_request(options_.user, options_.password)};
  Answer answer = exchange(member, request, "", patience, stop);
  if (!answer && answer.error().cause != "authentication is not enabled") {
    answer.error().may_have_happened = false;  // The caller's own request has not gone out.
    return answer;
  }
  const auto token = answer ? EtcdJson::parse_token(*answer) : std::string();
  if (!token) return std::unexpected(Failure{.cause = "its reply has no token"});
  const std::scoped_lock lock(mutex_);
  token_ = token;
  return *token;
}

Gateway::Answer Gateway::exchange(std::size_t member, const Call& request, const std::string& token,
                                  std::chrono::milliseconds patience, const std::stop_token& stop) {
  std::unique_ptr<HttpClient> client;
  if (const std::scoped_lock lock(mutex_); !idle_clients_.empty()) {
    client = std::move(idle_clients_.back());
    idle_clients_.pop_back();
  }
  if (!client) client = std::make_unique<HttpClient>();

  std::string reply;
  const auto deadline = std::chrono::steady_clock::now() + kMaxExchangeTime;
  const auto on_bytes = [&](std::string_view bytes) {
    return reply.append(bytes).size() <= kMaxReplyBytes;
  };
  const auto on_wait = [&](std::chrono::milliseconds silence) {
    return silence < patience && std::chrono::steady_clock::now() < deadline;
  };
  HttpOutcome outcome = client->post(
      {url_of(member) + std::string(request.path), request.body, token, on_bytes, on_wait},
      options_.tls, stop);
  if (reply.size() > kMaxReplyBytes) outcome.complaint = "its reply is over 64 MiB";
  if (outcome.code != CURLE_OK) return std::unexpected(transport_failure(outcome));

  if (const std::scoped_lock lock(mutex_); idle_clients_.size() < kMaxIdleClients) {
    idle_clients_.push_back(std::move(client));
  }
  if (outcome.status == 200) return reply;
  return std::unexpected(refusal(outcome.status, EtcdJson::parse_complaint(reply)));
}

std::string Gateway::stream(std::size_t member, const Call& request, HttpPost callbacks,
                            const std::stop_token& stop) {
  callbacks.url = url_of(member) + std::string(request.path);
  callbacks.body = request.body;
  callbacks.token = known_token().value_or("");
  const HttpOutcome outcome = HttpClient().post(callbacks, options_.tls, stop);
  if (outcome.code != CURLE_OK) return transport_failure(outcome).cause;
  return "it ended the reply, of status " + std::to_string(outcome.status);
}

std::optional<std::string> Gateway::known_token() const {
  const std::scoped_lock lock(mutex_);
  return token_;
}

std::size_t Gateway::chosen_member() const {
  const std::scoped_lock lock(mutex_);
  return chosen_member_;
}

void Gateway::give_up_on(std::size_t member) {
  // Their connections may be dead too, and a transaction on one would be left in doubt.
  std::vector<std::unique_ptr<HttpClient>> suspects;
  const std::scoped_lock lock(mutex_);
  if (chosen_member_ != member) return;
  chosen_member_ = (member + 1) % options_.urls.size();
  suspects.swap(idle_clients_);
}

}  // namespace sluice::cluster
