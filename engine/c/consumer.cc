#include <array>

#include "engine/c/handles.h"

struct sluice_consumer {
  sluice::Consumer consumer;
};

struct sluice_consumer_hold {
  sluice::ConsumerHold hold;
};

namespace sluice::c {
namespace {

ConsumerOptions consumer_options_of(const sluice_consumer_options& given, const Engine& engine) {
  check_flags(given.flags,
              SLUICE_CONSUMER_NO_AUTO_STORE | SLUICE_CONSUMER_UNTIL_ADVANCES |
                  SLUICE_CONSUMER_UNTIL_IS_FIXED,
              "options");
  ConsumerOptions options;
  options.name = text_of(given.name, "the consumer's name");
  options.reading = from_c(given.reading);
  if (given.filter_label) options.filter_label = given.filter_label;
  options.until_moves = until_moves_of(given.flags);
  set_unless_zero(options.auto_store->every_records, given.store_every_records);
  set_or_none(options.auto_store->interval, given.store_interval_ms, "store_interval_ms");
  if ((given.flags & SLUICE_CONSUMER_NO_AUTO_STORE) != 0) options.auto_store.reset();
  if (given.quarantine_directory) {
    options.quarantine = Quarantine{engine, given.quarantine_directory};
    set_unless_zero(options.quarantine->max_tries, given.max_tries);
    set_or_none(options.quarantine->retry_delay, given.retry_delay_ms, "retry_delay_ms");
  }
  return options;
}

Consumer::Handler handle_through(sluice_record_handler handler, void* context,
                                 const sluice_slice* slice) {
  if (handler == nullptr) refuse("handler", "is NULL");
  return [=](const RecordView& record) -> std::expected<void, std::string> {
    std::array<char, limits::kMaxReasonBytes + 1> reason;
    reason[0] = '\0';
    const auto index = static_cast<std::size_t>(&record - slice_of(slice).records().data());
    if (handler(context, slice, index, reason.data(), reason.size()) == 1) return {};
    reason.back() = '\0';
    return std::unexpected(reason[0] != '\0' ? reason.data() : "the handler gave no reason");
  };
}

struct OwnedConsumerList : sluice_consumer_list {
  explicit OwnedConsumerList(std::vector<ConsumerInfo> the_infos)
      : sluice_consumer_list(), infos(std::move(the_infos)) {
    for (const ConsumerInfo& info : infos) {
      items.push_back({.name = bytes_of(info.name),
                       .position = to_c(info.position),
                       .lag_records = info.lag.records,
                       .lag_ns = info.lag.age.count(),
                       .expired_records = info.lag.expired_records});
      if (info.active) items.back().flags |= SLUICE_POSITION_ACTIVE;
      if (info.damaged) items.back().flags |= SLUICE_POSITION_DAMAGED;
    }
    consumers = items.data();
    count = items.size();
  }
  const std::vector<ConsumerInfo> infos;
  std::vector<sluice_consumer_info> items;
};

Consumer& consumer_of(sluice_consumer* consumer) { return required(consumer, "consumer").consumer; }

}  // namespace

UntilMoves until_moves_of(std::uint32_t flags) {
  const bool advances = (flags & SLUICE_CONSUMER_UNTIL_ADVANCES) != 0;
  const bool is_fixed = (flags & SLUICE_CONSUMER_UNTIL_IS_FIXED) != 0;
  if (advances && is_fixed) refuse("flags", "has both UNTIL_ADVANCES and UNTIL_IS_FIXED");
  if (advances) return UntilMoves::kWithTheClock;
  return is_fixed ? UntilMoves::kNever : UntilMoves::kBetweenRuns;
}

extern "C" {

sluice_error* sluice_consumer_join(const sluice_stream* stream,
                                   const sluice_consumer_options* options,
                                   sluice_consumer** consumer) {
  return guarded_new(consumer, [&] {
    const ConsumerOptions known =
        consumer_options_of(read_struct(options, "options"), required(stream, "stream").engine);
    return std::make_unique<sluice_consumer>(value_of(Consumer::join(stream_of(stream), known)));
  });
}

sluice_error* sluice_consumer_leave(sluice_consumer* consumer) {
  return guarded([&] { value_of(consumer_of(consumer).leave()); });
}

void sluice_consumer_free(sluice_consumer* consumer) { delete consumer; }

sluice_error* sluice_consumer_next(sluice_consumer* consumer, int64_t timeout_ns,
                                   sluice_slice** slice) {
  return take_step(slice, [&] { return consumer_of(consumer).next(timeout_of(timeout_ns)); });
}

sluice_error* sluice_consumer_try_next(sluice_consumer* consumer, sluice_slice** slice) {
  return take_step(slice, [&] { return consumer_of(consumer).try_next(); });
}

sluice_error* sluice_consumer_descriptor(sluice_consumer* consumer, int* descriptor) {
  return guarded(
      [&] { required(descriptor, "descriptor") = value_of(consumer_of(consumer).descriptor()); });
}

sluice_error* sluice_consumer_get_stats(const sluice_consumer* consumer,
                                        sluice_reader_stats* stats) {
  return guarded(
      [&] { write_struct(stats, "stats", to_c(required(consumer, "consumer").consumer.stats())); });
}

sluice_error* sluice_consumer_get_hints(const sluice_consumer* consumer,
                                        sluice_texts** unmatched_names, sluice_texts** type_hints) {
  return guarded(
      [&] { give_hints(required(consumer, "consumer").consumer, unmatched_names, type_hints); });
}

sluice_error* sluice_consumer_partitions(const sluice_consumer* consumer, uint32_t* partitions,
                                         size_t capacity, size_t* count) {
  return guarded([&] {
    const std::vector<std::uint32_t> active = required(consumer, "consumer").consumer.partitions();
    std::ranges::copy(std::span(active).first(std::min(capacity, active.size())),
                      span_of(partitions, capacity, "partitions").begin());
    required(count, "count") = active.size();
  });
}

sluice_error* sluice_consumer_store(sluice_consumer* consumer, const sluice_position* position) {
  return guarded(
      [&] { value_of(consumer_of(consumer).store(from_c(required(position, "position")))); });
}

sluice_error* sluice_consumer_process(sluice_consumer* consumer, const sluice_slice* slice,
                                      sluice_record_handler handler, void* context) {
  return guarded([&] {
    value_of(
        consumer_of(consumer).process(slice_of(slice), handle_through(handler, context, slice)));
  });
}

sluice_error* sluice_stream_list_consumers(const sluice_stream* stream,
                                           sluice_consumer_list** list) {
  return guarded_new(list, [&] {
    return std::make_unique<OwnedConsumerList>(value_of(consumers(stream_of(stream))));
  });
}

void sluice_consumer_list_free(sluice_consumer_list* list) {
  delete static_cast<OwnedConsumerList*>(list);
}

sluice_error* sluice_stream_stored_position(const sluice_stream* stream, const char* name,
                                            uint32_t partition, sluice_position* position,
                                            int* found) {
  return guarded([&] {
    const std::optional<Position> stored =
        value_of(stored_position(stream_of(stream), text_of(name, "name"), partition));
    required(position, "position") = to_c(stored.value_or(Position()));
    required(found, "found") = stored ? 1 : 0;
  });
}

sluice_error* sluice_stream_store_position(sluice_stream* stream, const char* name,
                                           const sluice_position* position) {
  return sluice_stream_store_position_with(stream, name, position, 0);
}

sluice_error* sluice_stream_store_position_with(sluice_stream* stream, const char* name,
                                                const sluice_position* position, uint32_t flags) {
  return guarded([&] {
    check_flags(flags, SLUICE_STORE_WHILE_RUNNING | SLUICE_STORE_OFFSET_ONLY, "the call");
    const Position wanted = from_c(required(position, "position"));
    const WhileRunning while_running =
        (flags & SLUICE_STORE_WHILE_RUNNING) != 0 ? WhileRunning::kStore : WhileRunning::kFail;
    value_of((flags & SLUICE_STORE_OFFSET_ONLY) != 0
                 ? store_offset(stream_of(stream), text_of(name, "name"), wanted.partition,
                                wanted.offset, while_running)
                 : store_position(stream_of(stream), text_of(name, "name"), wanted, while_running));
  });
}

sluice_error* sluice_consumer_hold_take(const sluice_stream* stream, const char* name,
                                        uint32_t partition, sluice_consumer_hold** hold) {
  return guarded_new(hold, [&] {
    return std::make_unique<sluice_consumer_hold>(
        value_of(ConsumerHold::take(stream_of(stream), text_of(name, "name"), partition)));
  });
}

void sluice_consumer_hold_free(sluice_consumer_hold* hold) { delete hold; }

sluice_error* sluice_stream_reset_consumer(sluice_stream* stream, const char* name,
                                           const sluice_from* to, const uint32_t* partitions,
                                           size_t partition_count) {
  return guarded([&] {
    value_of(reset_consumer(stream_of(stream), text_of(name, "name"), from_c(required(to, "to")),
                            span_of(partitions, partition_count, "partitions")));
  });
}

sluice_error* sluice_stream_delete_consumer(sluice_stream* stream, const char* name) {
  return guarded([&] { value_of(delete_consumer(stream_of(stream), text_of(name, "name"))); });
}

}  // extern "C"
}  // namespace sluice::c
