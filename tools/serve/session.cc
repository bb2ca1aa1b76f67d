#include "serve/session.h"

#include <algorithm>
#include <set>

namespace sluice::serve {
namespace {

constexpr std::size_t kMaxHandshakeFrameBytes = std::size_t{16} << 10;
// Past either, the connection is not read.
constexpr std::size_t kMaxUnconfirmedBytes = std::size_t{8} << 20;
constexpr std::size_t kMaxUnsentBytes = std::size_t{4} << 20;

constexpr std::chrono::seconds kOfferedHeartbeat{60};
// A client's heartbeat can be a whole interval late, so two would drop live ones.
constexpr int kMaxSilentHeartbeats = 3;

}  // namespace

Session::Session(Broker& broker, std::unique_ptr<Transport> transport, std::string peer,
                 Endpoint advertised)
    : Connection(broker.loop, std::move(transport)),
      broker_(broker),
      peer_(std::move(peer)),
      advertised_(std::move(advertised)),
      max_sent_frame_bytes_(broker.max_frame_bytes),
      heartbeat_(kOfferedHeartbeat),
      linger_(
          broker.loop,
          [this] {
            submit_gathered();
            finish_if_drained();
          },
          [this] { resume_input(); }) {
  ++broker_.sessions;
}

bool Session::can_take_frame() const {
  return is_open() && waits_ == 0 && !linger_.is_resting() &&
         unconfirmed_bytes_ < kMaxUnconfirmedBytes &&
         unsent_bytes() < (stage_ == Stage::kOpen ? kMaxUnsentBytes : kMaxHandshakeFrameBytes);
}

std::size_t Session::on_input(std::string_view bytes) {
  std::string_view rest = bytes;
  frames_are_waiting_ = true;
  if (can_take_frame() && !request_.entries.empty()) publish();
  if (request_.entries.empty() && !unfinished_frame_.empty()) std::string().swap(unfinished_frame_);
  while (can_take_frame() && rest.size() >= kFrameSizeBytes) {
    FieldReader reader(rest);
    const auto size = reader.take<std::uint32_t>();
    const std::size_t max_bytes =
        stage_ == Stage::kOpen ? broker_.max_frame_bytes : kMaxHandshakeFrameBytes;
    if (size > max_bytes) {
      const bool is_tls = rest.starts_with("\x16\x03");
      close_with(
          Code::kFrameTooLarge,
          is_tls ? "the client speaks TLS, which needs --tls-cert and --tls-key"
                 : fmt::format("a frame of {} bytes is above the limit of {}", size, max_bytes));
      break;
    }
    const std::string_view frame = reader.take_bytes(size);
    if (!reader.ok()) break;
    rest = reader.rest();
    take_frame(frame);
  }
  frames_are_waiting_ = !can_take_frame();
  if (gathering_) linger_.submit_or_hold(unconfirmed_bytes_ > 0);
  finish_if_drained();
  return bytes.size() - rest.size();
}

void Session::take_frame(std::string_view frame) {
  auto parsed = parse_request(frame);
  if (!parsed || parsed->key != Key::kPublish) submit_gathered();
  if (!parsed) {
    close_with(Code::kUnknownFrame, parsed.error());
    return;
  }
  request_ = *std::move(parsed);
  if (request_.key == Key::kPublish && !is_reading_backlog()) linger_.note_published(frame.size());
  if (dispatch_handshake()) return;
  if (stage_ == Stage::kOpen) {
    dispatch();
  } else {
    close_with(Code::kAccessRefused, fmt::format("command {} came before the handshake's end",
                                                 std::to_underlying(request_.key)));
  }
}

void Session::dispatch() {
  using Handler = void (Session::*)();
  static constexpr auto kHandlers = std::to_array<std::pair<Key, Handler>>({
      {Key::kPublish, &Session::publish},
      {Key::kCredit, &Session::add_credit},
      {Key::kStoreOffset, &Session::store_offset},
      {Key::kDeclarePublisher, &Session::declare_publisher},
      {Key::kQueryPublisherSequence, &Session::query_sequence},
      {Key::kDeletePublisher, &Session::delete_publisher},
      {Key::kSubscribe, &Session::subscribe},
      {Key::kQueryOffset, &Session::query_offset},
      {Key::kUnsubscribe, &Session::unsubscribe},
      {Key::kConsumerUpdateReply, &Session::take_update_reply},
      {Key::kResolveOffsetSpec, &Session::resolve_offset_spec},
      {Key::kCreate, &Session::create},
      {Key::kCreateSuperStream, &Session::create},
      {Key::kDelete, &Session::delete_stream},
      {Key::kDeleteSuperStream, &Session::delete_super_stream},
      {Key::kMetadata, &Session::describe_streams},
      {Key::kRoute, &Session::list_partitions},
      {Key::kPartitions, &Session::list_partitions},
      {Key::kStreamStats, &Session::report_stats},
      {Key::kExchangeCommandVersions, &Session::exchange_versions},
  });
  for (const auto& [key, handler] : kHandlers) {
    if (key != request_.key) continue;
    (this->*handler)();
    return;
  }
}

void Session::refuse(Code code) {
  Frame frame = reply(code);
  switch (request_.key) {
    case Key::kResolveOffsetSpec:
      frame.u16(std::to_underlying(OffsetSpec::Type::kOffset));
      [[fallthrough]];
    case Key::kQueryPublisherSequence:
    case Key::kQueryOffset:
      frame.u64(0);
      break;
    case Key::kRoute:
    case Key::kPartitions:
    case Key::kStreamStats:
      frame.count(0);
      break;
    default:
      break;
  }
}

void Session::refuse(const Error& error) {
  warn(error.message);
  refuse(error.code == ErrorCode::kNotFound ? Code::kNoSuchStream : Code::kInternalError);
}

void Session::with_place(std::move_only_function<void(const Place&)> then) {
  broker_.catalog.look_for({&request_.stream, 1},
                           resume_with([this, then = std::move(then)]() mutable {
                             const auto place = broker_.catalog.place(request_.stream);
                             if (place) {
                               then(*place);
                             } else if (request_.key != Key::kStoreOffset) {
                               refuse(place.error());
                             }
                           }));
}

void Session::with_super_stream(
    std::move_only_function<void(const std::shared_ptr<ServedStream>&)> then) {
  broker_.catalog.look_for({&request_.stream, 1},
                           resume_with([this, then = std::move(then)]() mutable {
                             const auto stream = broker_.catalog.super_stream(request_.stream);
                             if (stream) {
                               then(*stream);
                             } else {
                               refuse(stream.error());
                             }
                           }));
}

void Session::on_tick(Clock::time_point now) {
  if (stage_ != Stage::kOpen) {
    if (now < handshake_deadline_) return;
    warn(fmt::format("closed: no handshake within {} s", kHandshakeTime.count()));
    abort();
    return;
  }
  const auto is_late = [&](const auto& each) {
    return each.second.update && now >= each.second.update_deadline;
  };
  if (std::ranges::any_of(subscriptions_, is_late)) {
    close_with(Code::kPreconditionFailed, "a ConsumerUpdate was not answered in time");
    return;
  }
  if (heartbeat_.count() == 0) return;
  // While it is not read, the only sign of life can be that it takes what it is sent.
  if (!wants_input()) last_excused_ = unsent_bytes() < kMaxUnsentBytes ? now : last_sent();
  if (now >= std::max(last_received(), last_excused_) + kMaxSilentHeartbeats * heartbeat_) {
    warn(fmt::format("closed: silent for {} heartbeats", kMaxSilentHeartbeats));
    abort();
  } else if (unsent_bytes() == 0 && 2 * (now - last_sent()) >= heartbeat_) {
    const Frame heartbeat(output(), Key::kHeartbeat);
  }
}

void Session::drain() {
  draining_ = true;
  for (const auto& [id, consuming] : subscriptions_) consuming.subscription->stop();
  if (stage_ != Stage::kOpen) abort();
  finish_if_drained();
}

void Session::finish_if_drained() {
  if (!draining_ || frames_are_waiting_ || gathering_ || unconfirmed_bytes_ > 0) return;
  close_with(Code::kOk, "the server is stopping");
}

void Session::close_with(Code code, const std::string& reason) {
  if (!is_open()) return;
  if (code != Code::kOk) warn("closed: " + reason);
  Frame(output(), Key::kClose).u32(++last_correlation_).code(code).string(reason);
  finish();
}

void Session::on_ending() {
  submit_gathered();
  for (const auto& [id, publisher] : std::exchange(publishers_, {})) publisher->drop();
  while (!subscriptions_.empty()) drop_subscription(subscriptions_.begin()->first);
}

void Session::evict_from(const ServedStream& stream) {
  std::set<Place> places;
  for (const auto& [id, publisher] : publishers_) places.insert(publisher->place());
  for (const auto& [id, each] : subscriptions_) places.insert(each.subscription->place());
  for (const Place& place : places) {
    if (place.stream.get() == &stream) evict_from(place);
  }
}

void Session::evict_from(const Place& place) {
  submit_gathered();
  std::erase_if(publishers_, [&](const auto& each) {
    if (each.second->place() != place) return false;
    each.second->drop();
    return true;
  });
  for (auto next = subscriptions_.begin(); next != subscriptions_.end();) {
    const auto& [id, consuming] = *next++;
    if (consuming.subscription->place() == place) drop_subscription(id);
  }
  Frame(output(), Key::kMetadataUpdate).code(Code::kStreamNotAvailable).string(place.name());
}

}  // namespace sluice::serve
