#include "engine/s3/client.h"

#include <algorithm>
#include <condition_variable>
#include <random>
#include <utility>

#include "engine/s3/text.h"
#include "io/support/try.h"

namespace sluice::s3 {
namespace {

using std::chrono::milliseconds;

constexpr std::size_t kMaxIdleConnections = 40;
constexpr milliseconds kMaxBackoff{5'000};

// Decides whether a request is made again, and after what pause.
class Patience {
 public:
  Patience(const Options& options, std::uint32_t max_attempts)
      : max_attempts_(max_attempts),
        backoff_(std::min(options.first_backoff, kMaxBackoff)),
        left_(options.give_up_after) {}

  std::uint32_t attempts() const { return attempts_; }
  milliseconds left() const { return left_; }

  // Returns false at once if no attempt is left. Only silence counts against the time, so that a
  // long transfer on a slow line still gets its retries.
  bool pause_after(milliseconds silence, const std::stop_token& stop) {
    // Callers that failed together must not come back together.
    thread_local std::minstd_rand dice(std::random_device{}());
    const milliseconds pause(
        std::uniform_int_distribution(backoff_.count() / 2, backoff_.count())(dice));
    left_ -= silence + pause;
    if (attempts_ >= max_attempts_ || left_ <= milliseconds(0)) return false;
    ++attempts_;
    backoff_ = std::min(2 * backoff_, kMaxBackoff);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, pause, [] { return false; });
    return true;
  }

 private:
  std::uint32_t attempts_ = 1;
  std::uint32_t max_attempts_;
  milliseconds backoff_;
  milliseconds left_;
};

}  // namespace

bool are_usable(const Credentials& credentials) {
  const auto is_plain = [](const std::string& text) { return printable(text) == text; };
  return !credentials.access_key_id.empty() && !credentials.secret_access_key.empty() &&
         is_plain(credentials.access_key_id) && is_plain(credentials.secret_access_key) &&
         is_plain(credentials.session_token);
}

Client::Client(Location location, Endpoint endpoint, Options options)
    : location_(std::move(location)),
      endpoint_(std::move(endpoint)),
      options_(std::move(options)),
      credentials_(std::make_shared<Credentials>(options_.credentials)) {}

std::expected<Answer, Refusal> Client::send(const Task& task, const Request& request,
                                            const std::stop_token& stop) {
  const std::string url = url_of(task, request);
  Patience patience(options_, is_down_ ? 1 : options_.max_attempts);
  bool has_renewed = false;
  while (!stop.stop_requested()) {
    const std::shared_ptr<const Credentials> used = credentials();
    Reply reply = perform({request.method, url, request.payload, request.range, *used,
                           std::min(options_.stall_timeout, patience.left()), milliseconds(0)},
                          stop);
    if (reply.flaw == Reply::Flaw::kStopped) break;
    auto answer = judge(request, reply, *used);
    if (answer) {
      is_down_ = false;
      return std::move(*answer);
    }
    Diagnosis& diagnosis = answer.error();
    const bool may_pass = diagnosis.remedy == Diagnosis::Remedy::kRetry;
    if (may_pass && patience.pause_after(reply.silence, stop)) continue;
    if (diagnosis.remedy == Diagnosis::Remedy::kRenewCredentials &&
        !std::exchange(has_renewed, true) && renew(*used)) {
      continue;
    }
    is_down_ = may_pass;
    if (patience.attempts() > 1) {
      diagnosis.cause += ", after " + std::to_string(patience.attempts()) + " attempts";
    }
    return std::unexpected(Refusal{error(task, diagnosis), diagnosis.s3_code});
  }
  return std::unexpected(Refusal{stopped(task)});
}

void Client::send_and_forget(const Task& task, const Request& request, milliseconds timeout,
                             const std::stop_token& stop) {
  perform({request.method, url_of(task, request), request.payload, request.range, *credentials(),
           timeout, timeout},
          stop);
}

Result<std::size_t> Client::read(const Task& task, Range range, const std::stop_token& stop) {
  // Past any object's end, and yet the range's own end fits a server's signed integer.
  range.position = std::min(range.position, std::uint64_t{1} << 62);
  return SLUICE_TRY(send(task, {.range = range}, stop)).range_bytes;
}

Error Client::error(const Task& task, const Diagnosis& diagnosis) const {
  return {diagnosis.code,
          printable("cannot " + std::string(task.verb) + ' ' + location_.url_of(task.key) + " at " +
                    endpoint_.name + ": " + diagnosis.cause + "; " + diagnosis.advice),
          diagnosis.system_error};
}

Error Client::stopped(const Task& task) const {
  return error(task, {.code = ErrorCode::kClosed,
                      .cause = "the call was stopped",
                      .advice = "make it again if it is still needed"});
}

std::string Client::url_of(const Task& task, const Request& request) const {
  return endpoint_.url_of(request.to_bucket ? "" : location_.prefix + std::string(task.key),
                          request.query);
}

Reply Client::perform(const Attempt& attempt, const std::stop_token& stop) {
  std::unique_ptr<Connection> connection;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    // The last to be used is the likeliest to be open still.
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!connection) connection = std::make_unique<Connection>();
  Reply reply = connection->perform(attempt, options_, stop);
  // One that was made with no memory or descriptors to spare may lack a part.
  if (reply.flaw == Reply::Flaw::kTransport) return reply;
  const std::lock_guard lock(mutex_);
  if (idle_.size() < kMaxIdleConnections) idle_.push_back(std::move(connection));
  return reply;
}

std::expected<Answer, Diagnosis> Client::judge(const Request& request, Reply& reply,
                                               const Credentials& used) const {
  if (reply.flaw != Reply::Flaw::kNone) return std::unexpected(diagnose_flaw(reply, used));
  Answer answer{reply.range_bytes, std::move(reply.etag)};
  if (request.range && reply.status == 416) return answer;  // It starts past the object's end.

  // S3 sends blanks to keep a slow reply alive.
  const std::string_view body = trimmed(reply.body);
  if (!body.empty() && !answer.document.load_buffer(body.data(), body.size())) {
    answer.document.reset();
  }
  const pugi::xml_node refusal = answer.document.child("Error");
  if (reply.status / 100 != 2 || !refusal.empty()) {
    return std::unexpected(diagnose_refusal(reply, refusal, used, options_.region));
  }
  if (!request.root.empty() && answer.document.document_element().name() != request.root) {
    return std::unexpected(diagnose_nonsense("the reply is no " + std::string(request.root)));
  }
  // Any web server may answer 200, and then nothing is stored.
  if (request.method == "PUT" && answer.etag.empty()) {
    return std::unexpected(diagnose_nonsense("the reply has no ETag"));
  }
  return answer;
}

std::shared_ptr<const Credentials> Client::credentials() {
  const std::lock_guard lock(mutex_);
  return credentials_;
}

bool Client::renew(const Credentials& refused) {
  if (!options_.renew_credentials) return false;
  const std::lock_guard renewing(renewal_mutex_);
  if (*credentials() != refused) return true;
  // If this fails, as with a file that is half written, the store's refusal is what to report.
  Result<Credentials> fresh = options_.renew_credentials();
  if (!fresh || *fresh == refused || !are_usable(*fresh)) return false;
  const std::lock_guard lock(mutex_);
  credentials_ = std::make_shared<Credentials>(std::move(*fresh));
  return true;
}

}  // namespace sluice::s3
