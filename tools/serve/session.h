#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "serve/broker.h"
#include "serve/connection.h"
#include "serve/linger.h"
#include "serve/subscription.h"
#include "serve/wire/frame.h"

namespace sluice::serve {

// One client's connection. It takes the frames in order: while a command waits for a lane, the
// later ones wait too, but deliveries and confirms go on.
class Session final : public Connection {
 public:
  // From connecting, through TLS, until Open.
  static constexpr std::chrono::seconds kHandshakeTime{10};

  struct Consuming {
    std::shared_ptr<Subscription> subscription;
    std::string name;
    OffsetSpec start;
    // The rest is for a single active consumer.
    std::optional<ConsumerGroup::MemberId> member;
    bool on_standby = false;
    // The latest ConsumerUpdate, until it is answered.
    std::optional<std::uint32_t> update;
    Clock::time_point update_deadline;
  };

  // `peer` is the client's address, and `advertised` is where it is told to find the streams.
  Session(Broker& broker, std::unique_ptr<Transport> transport, std::string peer,
          Endpoint advertised);

  ~Session() override { --broker_.sessions; }

  const std::string& peer() const { return peer_; }
  std::size_t publisher_count() const { return publishers_.size(); }
  const std::map<std::uint8_t, Consuming>& subscriptions() const { return subscriptions_; }

  void drain() override;
  // Drops the publishers and subscriptions that it has there, and tells the client.
  void evict_from(const ServedStream& stream);

 private:
  enum class Stage { kAnonymous, kAuthenticated, kOpen };

  // session.cc: frames, limits and the end.
  std::size_t on_input(std::string_view bytes) override;
  bool wants_input() const override { return can_take_frame() && !draining_; }
  void on_tick(Clock::time_point now) override;
  void on_ending() override;
  bool can_take_frame() const;
  void take_frame(std::string_view frame);
  void dispatch();
  void finish_if_drained();
  void close_with(Code code, const std::string& reason);
  void evict_from(const Place& place);
  void warn(std::string_view message) { broker_.log.warn(peer_ + ": " + std::string(message)); }
  // To the present request.
  Frame reply(Code code) { return {output(), request_.key, request_.correlation, code}; }
  // A reply with the empty fields that go with an error.
  void refuse(Code code);
  void refuse(const Error& error);

  // A callback that continues the present request, which stays the present one until then.
  template <typename Then>
  auto resume_with(Then then) {
    ++waits_;
    return [this, alive = shared_from_this(), then = std::move(then)](auto&&... results) mutable {
      --waits_;
      if (is_open()) then(std::forward<decltype(results)>(results)...);
      resume_input();
    };
  }
  // Each refuses the request if its stream is missing.
  void with_place(std::move_only_function<void(const Place&)> then);
  void with_super_stream(std::move_only_function<void(const std::shared_ptr<ServedStream>&)> then);

  // session_handshake.cc
  bool dispatch_handshake();
  void exchange_properties();
  void authenticate();
  void conclude_authentication(const std::string& user, Code code);
  void tune();
  void open();
  void exchange_versions();

  // session_streams.cc
  void create();
  void delete_stream();
  void delete_super_stream();
  void describe_streams();
  void list_partitions();
  void report_stats();

  // session_publishing.cc
  void declare_publisher();
  void add_publisher(const Place& place);
  void publish();
  void submit_gathered();
  void when_all_confirmed(Task then);
  void on_answered(const Place& place, bool failed);
  void delete_publisher();
  void query_sequence();

  // session_consuming.cc
  void subscribe();
  Code check_subscription(const Place& place);
  void add_subscription(const Place& place, Filter filter, const std::optional<Position>& start);
  void find_start(const Place& place, const OffsetSpec& spec,
                  std::move_only_function<void(const Result<Position>&)> then);
  void announce(std::uint8_t id, bool active);
  void take_update_reply();
  void add_credit();
  void unsubscribe();
  void drop_subscription(std::uint8_t id);
  void store_offset();
  void query_offset();
  void resolve_offset_spec();

  Broker& broker_;
  const std::string peer_;
  const Endpoint advertised_;
  const Clock::time_point handshake_deadline_ = Clock::now() + kHandshakeTime;

  Stage stage_ = Stage::kAnonymous;
  std::string user_;
  std::size_t max_sent_frame_bytes_;
  std::chrono::seconds heartbeat_;
  Clock::time_point last_excused_;  // When its silence was last the server's doing.
  amqp::Dialect dialect_ = amqp::Dialect::kStandard;
  bool deliver_v2_ = false;
  bool draining_ = false;

  Request request_;
  std::string unfinished_frame_;  // Holds the entries of a Publish that takes several turns.
  int waits_ = 0;
  bool frames_are_waiting_ = false;  // Or may be, in the input that has been read.
  std::uint32_t last_correlation_ = 0;

  std::map<std::uint8_t, std::shared_ptr<Publisher>> publishers_;
  std::shared_ptr<Publisher> gathering_;
  Linger linger_;
  std::size_t unconfirmed_bytes_ = 0;
  Task on_all_confirmed_;
  std::map<std::uint8_t, Consuming> subscriptions_;
};

}  // namespace sluice::serve
