#include "tests/support/records.h"

#include <algorithm>
#include <map>

namespace sluice::test {

std::ostream& operator<<(std::ostream& out, const OwnedRecord& record) {
  out << record.partition << '/' << record.offset << " '" << record.body.substr(0, 40) << "' at "
      << record.time.time_since_epoch().count();
  for (const std::string& tag : record.tags) out << ' ' << tag;
  return out;
}

OwnedRecord own(std::uint32_t partition, const RecordView& view) {
  OwnedRecord record{.partition = partition,
                     .offset = view.offset(),
                     .body = std::string(view.body()),
                     .key = std::optional<std::string>(view.key()),
                     .time = view.time(),
                     .append_time = view.append_time(),
                     .tombstone = view.tombstone()};
  for (const std::string_view tag : view.tags()) record.tags.emplace_back(tag);
  return record;
}

Batch batch_of(const std::vector<std::string>& bodies) {
  Batch batch;
  for (const std::string& body : bodies) ok(batch.add({.body = body}));
  return batch;
}

Receipt append(const Stream& stream, const std::vector<std::string>& bodies) {
  return ok(ok(stream.producer()).append(batch_of(bodies)));
}

Replayed replay(Reader& reader) {
  Replayed replayed;
  std::map<std::uint32_t, Position> positions;
  Result<Slice> slice = reader.next();
  for (; slice && !slice->caught_up(); slice = reader.next()) {
    for (const RecordView& view : *slice) replayed.records.push_back(own(slice->partition(), view));
    if (slice->kind() == Slice::Kind::kDamaged) replayed.damaged.push_back(slice->loss());
    if (slice->kind() == Slice::Kind::kExpired) replayed.expired.push_back(slice->loss());
    if (slice->kind() == Slice::Kind::kRewound) replayed.rewound.push_back(slice->loss());
    if (slice->kind() == Slice::Kind::kDeletionsMissed) {
      replayed.deletions_missed.push_back(slice->loss());
    }
    positions[slice->partition()] = slice->position();
  }
  if (!slice) replayed.error = slice.error();
  for (const auto& [partition, position] : positions) replayed.positions.push_back(position);
  std::ranges::stable_sort(replayed.records, {}, &OwnedRecord::partition);
  return replayed;
}

Replayed replay(const Stream& stream, const ReaderOptions& options) {
  Result<Reader> reader = stream.reader(options);
  return reader ? replay(*reader) : Replayed{.error = reader.error()};
}

Result<std::vector<OwnedRecord>> read_in_order(const Stream& stream, ReaderOptions options) {
  options.follow = false;
  Result<Reader> reader = stream.reader(options);
  if (!reader) return std::unexpected(reader.error());
  std::vector<OwnedRecord> records;
  while (true) {
    const Result<Slice> slice = reader->next();
    if (!slice) return std::unexpected(slice.error());
    if (slice->caught_up()) return records;
    for (const RecordView& view : *slice) records.push_back(own(slice->partition(), view));
  }
}

std::vector<OwnedRecord> read_all(const Stream& stream, const ReaderOptions& options) {
  Replayed replayed = replay(stream, options);
  if (replayed.error) throw std::runtime_error(replayed.error->message);
  if (!replayed.damaged.empty()) throw std::runtime_error("the replay reported damage");
  return std::move(replayed.records);
}

std::vector<std::string> read_bodies(const Stream& stream, const ReaderOptions& options) {
  std::vector<std::string> bodies;
  for (OwnedRecord& record : read_all(stream, options)) bodies.push_back(std::move(record.body));
  return bodies;
}

}  // namespace sluice::test
