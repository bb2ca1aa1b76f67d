#include "engine/consume/quarantine.h"

#include <algorithm>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "engine/base/errors.h"
#include "engine/consume/source_stream.h"
#include "sluice/limits.h"

namespace sluice::engine {
namespace {

Result<Stream> open_quarantine(const Quarantine& quarantine, const Stream& source,
                               const OpenOptions& options) {
  Result<Stream> stream = quarantine.engine.open(quarantine.directory, options);
  if (!stream && stream.error().code == ErrorCode::kNotFound) {
    stream = quarantine.engine.open(
        quarantine.directory,
        {.create_if_missing = {{.max_record_bytes = limits::kMaxRecordBytes}}});
    // Whoever may not read the source may not read its records here.
    if (stream)
      SLUICE_TRY(context_of(source).disk.make_as_private(quarantine.directory, source.path()));
  }
  if (!stream) return stream;

  const auto refuse = [&](const std::string& why) {
    return fail(ErrorCode::kInvalidArgument,
                quarantine.directory.string() + " cannot be the quarantine: " + why);
  };
  const StreamConfig config = stream->config();
  if (stream->id() == source.id()) return refuse("it is the stream that is consumed");
  if (config.durability != Durability::kSync) {
    return refuse("its durability is not sync, so a power cut could lose a record");
  }
  if (config.compact) return refuse("it is compacted, so it would keep one record of each key");
  if (config.max_record_bytes < source.config().max_record_bytes) {
    return refuse("its max_record_bytes is below that of the stream that is consumed");
  }
  return stream;
}

// The headers that say which record it was, and whose.
std::vector<Header> origin_of(const Stream& source, const Poison& poison) {
  return {{"sluice.stream_id", static_cast<std::int64_t>(source.id())},
          {"sluice.partition", std::int64_t{poison.partition}},
          {"sluice.offset", static_cast<std::int64_t>(poison.record.offset())},
          {"sluice.consumer", poison.consumer}};
}

Result<bool> is_quarantined(const Stream& quarantine, const Record& record,
                            std::span<const Header> origin) {
  // Its time lets the index skip nearly all of the stream.
  Reader reader = SLUICE_TRY(quarantine.reader(
      {.filter = {.since = record.time}, .partitions = {*record.partition}, .follow = false}));
  const auto is_it = [&](const RecordView& stored) {
    return stored.time() == record.time && stored.body() == record.body &&
           std::ranges::all_of(
               origin, [&](const Header& each) { return stored.header(each.name) == each.value; });
  };
  while (true) {
    const Slice slice = SLUICE_TRY(reader.next());
    if (slice.caught_up()) return false;
    if (std::ranges::any_of(slice.records(), is_it)) return true;
  }
}

}  // namespace

Result<> prepare_quarantine(const Quarantine& quarantine, const Stream& source) {
  const Result<Stream> stream = open_quarantine(quarantine, source, {.read_only = true});
  if (stream || stream.error().code == ErrorCode::kInUse) return {};  // It is being made.
  return std::unexpected(stream.error());
}

Result<> put_in_quarantine(const Quarantine& quarantine, const Stream& source,
                           const Poison& poison) {
  const Stream stream = SLUICE_TRY(open_quarantine(quarantine, source, {}));
  const RecordView& view = poison.record;
  const Record record{.body = view.body(),
                      .key = view.key(),
                      .time = view.time(),
                      .partition = poison.partition % stream.config().partitions,
                      .encoding = view.encoding(),
                      .tombstone = view.tombstone()};
  std::vector<Header> origin = origin_of(source, poison);
  // If the look fails, twice is better than never.
  if (poison.may_be_there && is_quarantined(stream, record, origin).value_or(false)) {
    return stream.close();
  }
  origin.push_back({"sluice.tries", std::int64_t{poison.tries}});
  origin.push_back({"sluice.reason", poison.reason.substr(0, limits::kMaxReasonBytes)});
  const std::vector<std::string_view> tags(view.tags().begin(), view.tags().end());
  std::vector<Header> headers = origin;
  headers.insert(headers.end(), view.headers().begin(), view.headers().end());

  Batch batch;
  Result<> added = batch.add(record, tags, headers);
  // A record that is at the limits already must not hold up its partition for ever.
  if (!added && added.error().code == ErrorCode::kLimitExceeded) {
    origin.push_back({"sluice.stripped", true});
    added = batch.add(record, std::span<const std::string_view>(), origin);
  }
  SLUICE_TRY(added);
  Producer producer = SLUICE_TRY(stream.producer());
  SLUICE_TRY(producer.append(std::move(batch)));
  return stream.close();
}

}  // namespace sluice::engine
