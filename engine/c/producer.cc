#include "engine/c/handles.h"

struct sluice_batch {
  sluice::Batch batch;
  sluice::c::RecordLists lists;
};

struct sluice_producer {
  sluice::Producer producer;
};

namespace sluice::c {
namespace {

Record record_of(const sluice_record& given) {
  check_flags(given.flags,
              SLUICE_RECORD_TOMBSTONE | SLUICE_RECORD_AMQP10 | SLUICE_RECORD_HAS_TIME |
                  SLUICE_RECORD_HAS_PUBLISHING_ID | SLUICE_RECORD_HAS_PARTITION |
                  SLUICE_RECORD_SHARES_ID,
              "record");
  const std::string_view key = view_of(given.key, "key");
  return {
      .body = view_of(given.body, "body"),
      .key = given.key.data ? std::optional(key) : std::nullopt,
      .time = if_flagged(time_of(given.time_ns), given.flags & SLUICE_RECORD_HAS_TIME, "time_ns"),
      .publishing_id = if_flagged(given.publishing_id,
                                  given.flags & SLUICE_RECORD_HAS_PUBLISHING_ID, "publishing_id"),
      .token = given.token,
      .partition =
          if_flagged(given.partition, given.flags & SLUICE_RECORD_HAS_PARTITION, "partition"),
      .encoding = (given.flags & SLUICE_RECORD_AMQP10) != 0 ? Encoding::kAmqp10 : Encoding::kRaw,
      .tombstone = (given.flags & SLUICE_RECORD_TOMBSTONE) != 0,
      .shares_id = (given.flags & SLUICE_RECORD_SHARES_ID) != 0};
}

HeaderValue header_value_of(const sluice_header& header) {
  switch (header.type) {
    case SLUICE_HEADER_BOOL:
      return header.integer != 0;
    case SLUICE_HEADER_INTEGER:
      return header.integer;
    case SLUICE_HEADER_REAL:
      return header.real;
    case SLUICE_HEADER_TEXT:
      return view_of(header.bytes, "a header's text");
    case SLUICE_HEADER_BINARY:
      return Binary{view_of(header.bytes, "a header's bytes")};
    case SLUICE_HEADER_UNSIGNED:
      return Unsigned{static_cast<std::uint64_t>(header.integer)};
    case SLUICE_HEADER_NULL:
      return std::monostate();
    default:
      refuse_unknown("a header's type", header.type);
  }
}

static_assert(SLUICE_REFUSAL_NEVER_STORED == static_cast<int>(Refusal::Reason::kNeverStored) &&
              SLUICE_REFUSAL_OTHER_CONTENT == static_cast<int>(Refusal::Reason::kOtherContent));

ProducerOptions producer_options_of(const sluice_producer_options& given) {
  check_flags(given.flags,
              SLUICE_PRODUCER_STOP_AFTER_ERROR | SLUICE_PRODUCER_COMPARE_DUPLICATES |
                  SLUICE_PRODUCER_REFUSALS_IN_RECEIPT,
              "options");
  return {.name = given.name ? given.name : "",
          .stop_after_error = (given.flags & SLUICE_PRODUCER_STOP_AFTER_ERROR) != 0,
          .compare_duplicates = (given.flags & SLUICE_PRODUCER_COMPARE_DUPLICATES) != 0,
          .refusals_in_receipt = (given.flags & SLUICE_PRODUCER_REFUSALS_IN_RECEIPT) != 0};
}

struct OwnedReceipt : sluice_receipt {
  void fill(Receipt the_receipt) {
    receipt = std::move(the_receipt);
    for (const PartitionReceipt& part : receipt.partitions) {
      parts.push_back({part.partition, part.first_offset, part.stored, part.duplicates.data(),
                       part.duplicates.size(), part.times.queue.count(), part.times.encode.count(),
                       part.times.write.count(), part.times.flush.count()});
      for (const Refusal& refusal : part.refused) {
        refused.push_back({refusal.record, refusal.publishing_id, part.partition,
                           static_cast<std::uint32_t>(refusal.reason)});
      }
    }
    std::ranges::sort(refused, {}, &sluice_refusal::record);
    refusals = refused.data();
    refusal_count = refused.size();
    stored = receipt.stored();
    duplicates = receipt.duplicates();
    partitions = parts.data();
    partition_count = parts.size();
  }
  Receipt receipt;
  std::vector<sluice_partition_receipt> parts;
  std::vector<sluice_refusal> refused;
};

struct OwnedMarks : sluice_producer_marks {
  explicit OwnedMarks(std::vector<ProducerMark> the_marks)
      : sluice_producer_marks(), originals(std::move(the_marks)), items(to_c(originals)) {
    marks = items.data();
    count = items.size();
  }
  const std::vector<ProducerMark> originals;
  const std::vector<sluice_producer_mark> items;
};

ConfirmCallback confirm_through(sluice_confirm_callback on_confirm, void* context) {
  if (on_confirm == nullptr) refuse("on_confirm", "is NULL, so a failure would go unseen");
  return [on_confirm, context](Result<Receipt> result) {
    OwnedReceipt receipt{};
    sluice_error* const error = guarded([&] { receipt.fill(value_of(std::move(result))); });
    on_confirm(context, error, error ? nullptr : &receipt);
    sluice_error_free(error);
  };
}

Producer& producer_of(sluice_producer* producer) { return required(producer, "producer").producer; }

// An append empties it only if it is accepted.
Batch&& offered(sluice_batch* batch) { return std::move(required(batch, "batch").batch); }

}  // namespace

Record take_record(const sluice_record* record, RecordLists& lists) {
  const sluice_record given = read_struct(&required(record, "record"), "record");
  lists.tags.clear();
  lists.headers.clear();
  lists.tagged_fields.clear();
  for (const sluice_bytes tag : span_of(given.tags, given.tag_count, "tags")) {
    lists.tags.push_back(view_of(tag, "a tag"));
  }
  for (const sluice_header& header : span_of(given.headers, given.header_count, "headers")) {
    lists.headers.push_back({view_of(header.name, "a header's name"), header_value_of(header)});
  }
  for (const sluice_bytes field :
       span_of(given.tagged_fields, given.tagged_field_count, "tagged_fields")) {
    lists.tagged_fields.push_back(view_of(field, "a tagged field"));
  }
  Record taken = record_of(given);
  taken.tagged_fields = lists.tagged_fields;
  return taken;
}

std::vector<sluice_producer_mark> to_c(const std::vector<ProducerMark>& marks) {
  std::vector<sluice_producer_mark> items;
  items.reserve(marks.size());
  for (const ProducerMark& mark : marks) {
    items.push_back({bytes_of(mark.name), mark.partition, mark.publishing_id, mark.token});
  }
  return items;
}

extern "C" {

sluice_error* sluice_batch_new(sluice_batch** batch) {
  return guarded_new(batch, [] { return std::make_unique<sluice_batch>(); });
}

void sluice_batch_free(sluice_batch* batch) { delete batch; }

sluice_error* sluice_batch_add(sluice_batch* batch, const sluice_record* record) {
  return guarded([&] {
    const Record added = take_record(record, required(batch, "batch").lists);
    value_of(batch->batch.add(added, batch->lists.tags, batch->lists.headers));
  });
}

sluice_error* sluice_batch_add_in_place(sluice_batch* batch, const sluice_record* record,
                                        size_t max_body_bytes, sluice_body_writer write_body,
                                        void* context) {
  return guarded([&] {
    if (write_body == nullptr) refuse("write_body", "is NULL");
    const Record added = take_record(record, required(batch, "batch").lists);
    const auto write = [&](std::span<char> body) {
      return write_body(context, body.data(), body.size());
    };
    value_of(batch->batch.add_in_place(added, max_body_bytes, write, batch->lists.tags,
                                       batch->lists.headers));
  });
}

sluice_error* sluice_batch_expect_next_offset(sluice_batch* batch, uint64_t offset) {
  return guarded([&] { value_of(required(batch, "batch").batch.expect_next_offset(offset)); });
}

sluice_error* sluice_batch_expect_key_at(sluice_batch* batch, const char* key, size_t key_size,
                                         uint64_t offset) {
  return guarded([&] {
    value_of(required(batch, "batch")
                 .batch.expect_key_at(
                     view_of({key, key_size}, "key"),
                     offset == SLUICE_NO_OFFSET ? std::nullopt : std::optional(offset)));
  });
}

size_t sluice_batch_size(const sluice_batch* batch) { return batch ? batch->batch.size() : 0; }

size_t sluice_batch_size_bytes(const sluice_batch* batch) {
  return batch ? batch->batch.size_bytes() : 0;
}

void sluice_batch_clear(sluice_batch* batch) {
  if (batch) batch->batch.clear();
}

sluice_error* sluice_producer_new(const sluice_stream* stream,
                                  const sluice_producer_options* options,
                                  sluice_producer** producer) {
  return guarded_new(producer, [&] {
    const ProducerOptions known = producer_options_of(read_struct(options, "options"));
    return std::make_unique<sluice_producer>(value_of(stream_of(stream).producer(known)));
  });
}

void sluice_producer_free(sluice_producer* producer) { delete producer; }

sluice_error* sluice_producer_append(sluice_producer* producer, sluice_batch* batch,
                                     int64_t timeout_ns, sluice_receipt** receipt) {
  const auto append = [&] {
    return value_of(producer_of(producer).append(offered(batch), timeout_of(timeout_ns)));
  };
  if (receipt == nullptr) return guarded(append);
  return guarded_new(receipt, [&] {
    auto owned = std::make_unique<OwnedReceipt>();
    owned->fill(append());
    return owned;
  });
}

void sluice_receipt_free(sluice_receipt* receipt) { delete static_cast<OwnedReceipt*>(receipt); }

sluice_error* sluice_producer_append_async(sluice_producer* producer, sluice_batch* batch,
                                           int64_t timeout_ns, sluice_confirm_callback on_confirm,
                                           void* context) {
  return guarded([&] {
    value_of(producer_of(producer).append(offered(batch), confirm_through(on_confirm, context),
                                          timeout_of(timeout_ns)));
  });
}

sluice_error* sluice_producer_try_append(sluice_producer* producer, sluice_batch* batch,
                                         sluice_confirm_callback on_confirm,
                                         sluice_room_callback on_room, void* context) {
  return guarded([&] {
    std::move_only_function<void()> tell_of_room;
    if (on_room) tell_of_room = [on_room, context] { on_room(context); };
    value_of(producer_of(producer).try_append(offered(batch), confirm_through(on_confirm, context),
                                              std::move(tell_of_room)));
  });
}

sluice_error* sluice_producer_prepare(const sluice_producer* producer, sluice_batch* batch) {
  return guarded([&] {
    value_of(required(producer, "producer").producer.prepare(required(batch, "batch").batch));
  });
}

sluice_error* sluice_producer_wait(sluice_producer* producer) {
  return guarded([&] { value_of(producer_of(producer).wait()); });
}

sluice_error* sluice_producer_get_marks(const sluice_producer* producer,
                                        sluice_producer_marks** marks) {
  return guarded_new(marks, [&] {
    return std::make_unique<OwnedMarks>(value_of(required(producer, "producer").producer.marks()));
  });
}

void sluice_producer_marks_free(sluice_producer_marks* marks) {
  delete static_cast<OwnedMarks*>(marks);
}

}  // extern "C"
}  // namespace sluice::c
