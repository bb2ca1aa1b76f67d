#include "engine/guest/protocol.h"

#include <span>
#include <string_view>

#include "engine/base/access.h"
#include "engine/base/errors.h"
#include "engine/format/config_format.h"

namespace sluice::engine {

template <>
struct Fields<BatchData::Condition> {
  static auto of(auto& condition) { return std::tie(condition.key, condition.offset); }
};
template <>
struct Fields<BatchData::Directions> {
  static auto of(auto& each) {
    return std::tie(each.publishing_id, each.token, each.partition, each.shares_id);
  }
};

namespace {

// Through Batch::add, which checks it as it would any other.
Result<> add_stored(const StoredRecord& stored, const BatchData::Directions& directions,
                    std::span<const std::string_view> tagged_fields, Batch& batch) {
  const RecordView view = detail::Access::view(stored.body(), stored.locator(), 0, 0);
  TagBuffer tags;
  const std::vector<Header> headers(view.headers().begin(), view.headers().end());
  return batch.add(
      {.body = view.body(),
       .key = view.key(),
       .time = stored.has(RecordHeader::kHasTime) ? std::optional(view.time()) : std::nullopt,
       .publishing_id = directions.publishing_id,
       .token = directions.token,
       .partition = directions.partition,
       .encoding = view.encoding(),
       .tombstone = view.tombstone(),
       .shares_id = directions.shares_id,
       .tagged_fields = tagged_fields},
      stored.tags(tags), headers);
}

}  // namespace

Result<std::uint64_t> make_call(const Stream& writer, const AdminCall& call,
                                const OnProgress& on_progress) {
  using Kind = AdminCall::Kind;
  if (call.kind == Kind::kCompact) return writer.compact(on_progress);
  if (call.kind == Kind::kArchive) return writer.archive({call.seal, call.drop_copy, on_progress});
  if (call.kind == Kind::kErase) {
    Filter filter = call.filter;
    if (call.where) filter.where = SLUICE_TRY(Expression::compile(*call.where));
    return writer.erase(filter, {.partitions = call.partitions, .on_progress = on_progress});
  }
  if (call.kind == Kind::kApplyRetention) {
    SLUICE_TRY(writer.apply_retention());
  } else if (call.kind == Kind::kTrim && call.partitions.size() == 1) {
    SLUICE_TRY(writer.trim(call.partitions.front(), call.offset));
  } else {
    const auto wanted = parse_config(call.config);
    const auto expected = parse_config(call.expected_config);
    if (call.kind != Kind::kAlter || !wanted || !expected) return garbled_message();
    SLUICE_TRY(writer.alter(wanted->config, expected->config));
  }
  return 0;
}

void put_batch(const BatchData& batch, FieldWriter& message) {
  const std::span<const std::string> fields = batch.tagged_fields().names();
  message.put(std::vector(fields.begin(), fields.end()),
              std::vector(batch.conditions().begin(), batch.conditions().end()),
              batch.has_directions());
  for (std::uint32_t record = 0; record < batch.size(); ++record) {
    message.put(batch.stored(record));
    if (batch.has_directions()) message.put(batch.directions(record));
  }
}

Result<Batch> take_batch(FieldReader& message) {
  std::vector<std::string_view> tagged_fields;
  std::vector<BatchData::Condition> conditions;
  bool has_directions = false;
  if (!message.take(tagged_fields, conditions, has_directions)) return garbled_message();
  Batch batch;
  for (const auto& [key, offset] : conditions) {
    SLUICE_TRY(key ? batch.expect_key_at(*key, offset)
                   : batch.expect_next_offset(offset.value_or(0)));
  }
  while (!message.empty()) {
    std::string_view bytes;
    BatchData::Directions directions;
    const bool is_whole = message.take(bytes) && (!has_directions || message.take(directions));
    const auto stored = is_whole ? StoredRecord::parse(bytes, 0, RecordForm::kFull) : std::nullopt;
    if (!stored) return garbled_message();
    SLUICE_TRY(add_stored(*stored, directions, tagged_fields, batch));
  }
  return batch;
}

std::unexpected<Error> garbled_message() {
  return fail(ErrorCode::kIo,
              "a stream's writer and its guest did not understand each other; run the same release "
              "of Sluice in both");
}

}  // namespace sluice::engine
