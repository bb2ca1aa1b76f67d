#include "engine/guest/visit.h"

#include <chrono>
#include <deque>
#include <map>
#include <utility>

#include "engine/base/errors.h"
#include "engine/guest/protocol.h"
#include "io/event.h"

namespace sluice::engine {
namespace {

// How soon a guest that has gone is noticed, which stops the work that it asked for.
constexpr std::chrono::milliseconds kProgressInterval{50};

class Visit {
 public:
  Visit(const io::LocalSocket& socket, const Hospitality& host) : socket_(socket), host_(host) {}

  Result<> run() {
    SLUICE_TRY(answer(Greeting{.rights = host_.rights, .stream_id = host_.stream.id()}));
    while (true) {
      const io::Result<std::string> bytes = socket_.receive();
      if (!bytes) return collect();
      FieldReader message(*bytes, /*max_list_size=*/limits::kMaxPartitions);
      Call call{};
      if (!message.take(call)) return garbled_message();
      if (call == Call::kAdminister) {
        SLUICE_TRY(administer(message));
      } else if (host_.rights != GuestRights::kAll) {
        return garbled_message();
      } else {
        SLUICE_TRY(call == Call::kRemove    ? remove()
                   : call == Call::kCollect ? collect()
                                            : use_producer(call, message));
      }
    }
  }

 private:
  struct GuestProducer {
    Producer producer;
    bool stops_after_error = false;
    // The guest has accepted a batch that was turned away here, so the next would follow a gap.
    std::optional<Error> stop;
  };

  template <typename... Values>
  Result<> answer(const Values&... values) const {
    SLUICE_TRY(socket_.send(FieldWriter().put(std::optional<Error>(), values...).bytes()));
    return {};
  }
  Result<> refuse(const Error& error) const {
    SLUICE_TRY(socket_.send(FieldWriter().put(std::optional(error)).bytes()));
    return {};
  }
  void tell_host(GuestChange change) const {
    if (host_.on_change) host_.on_change(host_.stream.path(), change);
  }

  Result<> administer(FieldReader& message) const {
    AdminCall call;
    if (!message.take(call)) return garbled_message();
    io::Deadline next_report = io::deadline_after(kProgressInterval);
    const auto records = make_call(host_.stream, call, [&](std::uint64_t bytes) {
      if (std::chrono::steady_clock::now() < next_report) return true;
      next_report = io::deadline_after(kProgressInterval);
      return answer(true, bytes).has_value();
    });
    if (call.kind == AdminCall::Kind::kAlter && records) tell_host(GuestChange::kAltered);
    return records ? answer(false, *records) : refuse(records.error());
  }

  Result<> remove() const {
    const Result<> removed = host_.close_and_remove();
    tell_host(GuestChange::kRemoved);
    return removed ? answer() : refuse(removed.error());
  }

  Result<> use_producer(Call call, FieldReader& message) {
    std::uint64_t number = 0;
    if (!message.take(number)) return garbled_message();
    if (call == Call::kAddProducer) return add_producer(number, message);
    const auto found = producers_.find(number);
    if (found == producers_.end()) return garbled_message();
    if (call == Call::kAppend) {
      if (outcomes_.size() == kMaxUncollectedBatches) return garbled_message();
      append(found->second, message);
    } else if (call == Call::kMarks) {
      const auto marks = found->second.producer.marks();
      return marks ? answer(*marks) : refuse(marks.error());
    } else {
      producers_.erase(found);
    }
    return {};
  }

  Result<> add_producer(std::uint64_t number, FieldReader& message) {
    ProducerOptions options{.refusals_in_receipt = true};
    if (!message.take(options)) return garbled_message();
    if (producers_.size() == limits::kMaxGuestProducers) {
      return refuse(over_limit("the count of a guest's producers", producers_.size() + 1,
                               limits::kMaxGuestProducers)
                        .error());
    }
    Result<Producer> producer = host_.stream.producer(options);
    if (!producer) return refuse(producer.error());
    producers_.insert_or_assign(
        number,
        GuestProducer{*std::move(producer), options.stop_after_error || !options.name.empty()});
    return answer();
  }

  void append(GuestProducer& guest, FieldReader& message) {
    if (outcomes_.empty()) losses_before_ = *host_.losses;
    Result<Receipt>& outcome = outcomes_.emplace_back();
    const auto hand_over = [&]() -> Result<> {
      if (guest.stop) return std::unexpected(*guest.stop);
      return guest.producer.append(
          SLUICE_TRY(take_batch(message)),
          [&outcome](Result<Receipt> result) { outcome = std::move(result); });
    };
    if (const Result<> accepted = hand_over(); !accepted) {
      outcome = std::unexpected(accepted.error());
      if (guest.stops_after_error) guest.stop = accepted.error();
    }
  }

  // A guest has no other way to learn that its records are durable.
  Result<> flush() const {
    SLUICE_TRY(host_.flush());
    if (*host_.losses == losses_before_) return {};
    return fail(ErrorCode::kIo, "a flush of " + host_.stream.path().string() +
                                    " failed, so the batch may or may not be stored");
  }

  Result<> collect() {
    if (outcomes_.empty()) return {};
    for (auto& [number, guest] : producers_) SLUICE_TRY(guest.producer.wait());
    const Result<> flushed = flush();
    for (auto& [number, guest] : producers_) {
      if (!flushed && guest.stops_after_error) guest.stop = flushed.error();
    }
    for (; !outcomes_.empty(); outcomes_.pop_front()) {
      Result<Receipt>& outcome = outcomes_.front();
      if (outcome && !flushed) outcome = std::unexpected(flushed.error());
      SLUICE_TRY(outcome ? answer(outcome->partitions) : refuse(outcome.error()));
    }
    return {};
  }

  const io::LocalSocket& socket_;
  const Hospitality& host_;
  unsigned losses_before_ = 0;
  std::deque<Result<Receipt>> outcomes_;  // Outlives the producers, whose callbacks fill it in.
  std::map<std::uint64_t, GuestProducer> producers_;
};

}  // namespace

void serve_guest(const io::LocalSocket& socket, const Hospitality& host) noexcept {
  std::ignore = without_exceptions([&] { return Visit(socket, host).run(); });
}

}  // namespace sluice::engine
