// The commands of consumers.
#include "common/text.h"
#include "serve/session.h"
#include "sluice/limits.h"
#include "sluice/positions.h"

namespace sluice::serve {
namespace {

constexpr std::chrono::seconds kUpdateReplyTime{60};
constexpr std::size_t kMaxFilterValuesBytes = std::size_t{256} << 10;

bool is_single_active(const Request& request) {
  return property(request.properties, "single-active-consumer") == "true";
}

bool is_consumer_name(std::string_view name) {
  return !name.empty() && name.size() <= limits::kMaxNameBytes;
}

std::expected<Filter, std::string> filter_for(const Properties& properties) {
  Filter filter;
  std::size_t values_bytes = 0;
  for (const auto& [name, value] : properties) {
    if (!name.starts_with("filter.")) continue;
    filter.any_tag.push_back(value);
    values_bytes += value.size();
  }
  if (filter.any_tag.size() > limits::kMaxFilterTags || values_bytes > kMaxFilterValuesBytes) {
    return std::unexpected(fmt::format("its filter values are more than {}, or over {} bytes",
                                       limits::kMaxFilterTags, kMaxFilterValuesBytes));
  }
  filter.untagged = !filter.any_tag.empty() && property(properties, "match-unfiltered") == "true";
  if (properties.contains("sql-filter")) {
    const Result<Expression> where = Expression::compile(property(properties, "sql-filter"));
    if (!where) return std::unexpected("sql-filter: " + where.error().message);
    filter.where = *where;
  }
  return filter;
}

// No place is an error: one outside the partition is its nearer end.
Result<Position> find_spec(const Stream& stream, std::uint32_t partition, const OffsetSpec& spec) {
  using Type = OffsetSpec::Type;
  if (spec.type == Type::kLast) return find_position(stream, partition, From::last());
  if (spec.type == Type::kNext) return find_position(stream, partition, From::next());
  if (spec.type == Type::kTimestamp) {
    constexpr std::int64_t kMaxMs = INT64_MAX / 1'000'000;
    const std::chrono::milliseconds time(std::clamp(spec.timestamp_ms, -kMaxMs, kMaxMs));
    return find_position(stream, partition, From::append_time(Time(time)));
  }
  const Position first = SLUICE_TRY(find_position(stream, partition, From::first()));
  if (spec.type == Type::kFirst) return first;
  Position position = SLUICE_TRY(find_position(stream, partition, From::next()));
  position.offset = std::min(position.offset, std::max(spec.offset, first.offset));
  return position;
}

}  // namespace

void Session::find_start(const Place& place, const OffsetSpec& spec,
                         std::move_only_function<void(const Result<Position>&)> then) {
  const auto find = [stream = place.stream->handle, partition = place.partition, spec] {
    return find_spec(stream, partition, spec);
  };
  broker_.loop.offload(
      Lane::kLookups, find,
      resume_with([place, then = std::move(then)](const Result<Position>& position) mutable {
        const Error gone{ErrorCode::kNotFound, cli::excerpt(place.name()) + " has been deleted"};
        then(place.stream->gone ? std::unexpected(gone) : position);
      }));
}

void Session::subscribe() {
  with_place([this](const Place& place) {
    auto filter = filter_for(request_.properties);
    if (!filter) {
      warn(fmt::format("a subscription to {} is refused: {}", cli::excerpt(place.name()),
                       filter.error()));
      refuse(Code::kPreconditionFailed);
    } else if (is_single_active(request_)) {
      add_subscription(place, *std::move(filter), std::nullopt);
    } else {
      // Before the reply, so that `next` misses nothing that is published after it.
      find_start(place, request_.start,
                 [this, place, filter = *std::move(filter)](const Result<Position>& start) {
                   if (start) add_subscription(place, filter, *start);
                   if (!start) refuse(start.error());
                 });
    }
  });
}

Code Session::check_subscription(const Place& place) {
  if (subscriptions_.contains(request_.id)) return Code::kSubscriptionIdInUse;
  if (broker_.subscriptions >= broker_.max_subscriptions) {
    warn(fmt::format("a subscription is refused: the limit is {}", broker_.max_subscriptions));
    return Code::kPreconditionFailed;
  }
  const std::string name(property(request_.properties, "name"));
  if (name.size() > limits::kMaxNameBytes) return Code::kPreconditionFailed;
  if (!is_single_active(request_)) return Code::kOk;
  const auto group = place.stream->groups.find({place.partition, name});
  const bool fits_group =
      group == place.stream->groups.end() ||
      group->second.shares_a_super_stream() == request_.properties.contains("super-stream");
  return !name.empty() && fits_group ? Code::kOk : Code::kPreconditionFailed;
}

// A single active consumer has no start until it is activated.
void Session::add_subscription(const Place& place, Filter filter,
                               const std::optional<Position>& start) {
  const Code code = check_subscription(place);
  reply(code);
  if (code != Code::kOk) return;
  const auto on_failure = [this, place](const Error& error) {
    warn(fmt::format("a subscription to {} has ended: {}", cli::excerpt(place.name()),
                     error.message));
    evict_from(place);
  };
  const std::uint8_t id = request_.id;
  Consuming& consuming = subscriptions_[id] = {
      .subscription = std::make_shared<Subscription>(
          broker_.loop, broker_.scheduler, *this,
          Subscription::Setup{id, place, std::move(filter), dialect_, deliver_v2_,
                              max_sent_frame_bytes_, on_failure}),
      .name = std::string(property(request_.properties, "name")),
      .start = request_.start,
      .on_standby = !start};
  ++broker_.subscriptions;
  consuming.subscription->add_credit(request_.credit);
  if (start) {
    consuming.subscription->start(*start);
    return;
  }
  const bool shares = request_.properties.contains("super-stream");
  ConsumerGroup& group = place.stream->groups
                             .try_emplace({place.partition, consuming.name},
                                          shares ? std::optional(place.partition) : std::nullopt)
                             .first->second;
  consuming.member = group.join([this, id](bool active) { announce(id, active); });
}

void Session::announce(std::uint8_t id, bool active) {
  Consuming& consuming = subscriptions_.at(id);
  if (!is_open() || draining_ || consuming.subscription->place().stream->gone) return;
  consuming.subscription->stop();
  consuming.on_standby = !active;
  consuming.update = ++last_correlation_;
  consuming.update_deadline = Clock::now() + kUpdateReplyTime;
  Frame(output(), Key::kConsumerUpdate).u32(*consuming.update).u8(id).u8(active ? 1 : 0);
}

void Session::take_update_reply() {
  // Looked up anew after a wait: the subscription may be gone, or have been told otherwise.
  const auto addressee = [this]() -> Consuming* {
    for (auto& [id, consuming] : subscriptions_) {
      if (consuming.update == request_.correlation) return &consuming;
    }
    return nullptr;
  };
  Consuming* const consuming = addressee();
  if (consuming == nullptr) return;
  const Place place = consuming->subscription->place();
  if (consuming->on_standby) {
    consuming->update.reset();
    place.stream->groups.at({place.partition, consuming->name}).step_down(*consuming->member);
    return;
  }
  const bool as_subscribed = request_.start.type == OffsetSpec::Type::kAsSubscribed;
  find_start(place, as_subscribed ? consuming->start : request_.start,
             [this, addressee, place](const Result<Position>& start) {
               Consuming* const activated = addressee();
               if (activated == nullptr) return;
               activated->update.reset();
               if (start) {
                 activated->subscription->start(*start);
               } else {
                 warn(start.error().message);
                 evict_from(place);
               }
             });
}

void Session::add_credit() {
  const auto found = subscriptions_.find(request_.id);
  Code code = Code::kNoSuchSubscription;
  if (found != subscriptions_.end()) {
    found->second.subscription->add_credit(request_.credit);
    code = found->second.on_standby ? Code::kPreconditionFailed : Code::kOk;
  }
  if (code != Code::kOk) Frame(output(), Key::kCreditReply).code(code).u8(request_.id);
}

void Session::unsubscribe() {
  const bool exists = subscriptions_.contains(request_.id);
  reply(exists ? Code::kOk : Code::kNoSuchSubscription);
  if (exists) drop_subscription(request_.id);
}

void Session::drop_subscription(std::uint8_t id) {
  const Consuming consuming = std::move(subscriptions_.extract(id).mapped());
  --broker_.subscriptions;
  consuming.subscription->stop();
  if (!consuming.member) return;
  const Place& place = consuming.subscription->place();
  const auto group = place.stream->groups.find({place.partition, consuming.name});
  group->second.leave(*consuming.member);
  if (group->second.empty()) place.stream->groups.erase(group);
}

void Session::store_offset() {
  if (!is_consumer_name(request_.name)) return;
  const auto store = [this](const Place& place) {
    if (broker_.offsets.store(place, request_.name, request_.offset)) return;
    broker_.offsets.when_written(resume_with([] {}));
  };
  // These come too often to look at the directory each time.
  if (const auto known = broker_.catalog.place(request_.stream)) {
    store(*known);
  } else {
    with_place(store);
  }
}

void Session::query_offset() {
  const auto report = [this](const OffsetStore::Queried& offset) {
    if (!offset) {
      refuse(offset.error());
    } else {
      reply(*offset ? Code::kOk : Code::kNoStoredOffset).u64(offset->value_or(0));
    }
  };
  with_place([this, report](const Place& place) {
    if (is_consumer_name(request_.name)) {
      broker_.offsets.query(place, request_.name, resume_with(report));
    } else {
      refuse(Code::kNoStoredOffset);
    }
  });
}

void Session::resolve_offset_spec() {
  with_place([this](const Place& place) {
    find_start(place, request_.start, [this](const Result<Position>& start) {
      if (!start) {
        refuse(start.error());
        return;
      }
      reply(Code::kOk).u16(std::to_underlying(OffsetSpec::Type::kOffset)).u64(start->offset);
    });
  });
}

}  // namespace sluice::serve
