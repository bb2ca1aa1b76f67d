#include "engine/c/handles.h"

struct sluice_reader {
  sluice::Reader reader;
};

namespace sluice::c {
namespace {

Filter filter_of(const sluice_reader_options& given) {
  Filter filter;
  filter.any_tag = strings_of(given.any_tag, given.any_tag_count, "any_tag");
  filter.all_tags = strings_of(given.all_tags, given.all_tags_count, "all_tags");
  filter.untagged = (given.flags & SLUICE_READ_UNTAGGED) != 0;
  filter.since =
      if_flagged(time_of(given.since_ns), given.flags & SLUICE_READ_HAS_SINCE, "since_ns");
  filter.until =
      if_flagged(time_of(given.until_ns), given.flags & SLUICE_READ_HAS_UNTIL, "until_ns");
  if (given.where) filter.where = value_of(Expression::compile(given.where));
  filter.keys = strings_of(given.keys, given.key_count, "keys");
  return filter;
}

Reader& reader_of(sluice_reader* reader) { return required(reader, "reader").reader; }

}  // namespace

From from_c(const sluice_from& from) {
  const bool by_time = from.kind == SLUICE_FROM_TIME || from.kind == SLUICE_FROM_APPEND_TIME;
  if ((from.offset != 0 && from.kind != SLUICE_FROM_OFFSET) || (from.time_ns != 0 && !by_time)) {
    refuse("a sluice_from", "has an offset or a time that its kind does not use");
  }
  switch (from.kind) {
    case SLUICE_FROM_FIRST:
      return From::first();
    case SLUICE_FROM_LAST:
      return From::last();
    case SLUICE_FROM_NEXT:
      return From::next();
    case SLUICE_FROM_OFFSET:
      return From::offset(from.offset);
    case SLUICE_FROM_TIME:
      return From::time(time_of(from.time_ns));
    case SLUICE_FROM_APPEND_TIME:
      return From::append_time(time_of(from.time_ns));
    default:
      refuse_unknown("a sluice_from's kind", from.kind);
  }
}

ReaderOptions from_c(const sluice_reader_options* given) {
  const sluice_reader_options known = read_struct(given, "sluice_reader_options");
  check_flags(known.flags,
              SLUICE_READ_NO_FOLLOW | SLUICE_READ_SKIP_DAMAGED | SLUICE_READ_UNTAGGED |
                  SLUICE_READ_HAS_SINCE | SLUICE_READ_HAS_UNTIL | SLUICE_READ_HAS_TO |
                  SLUICE_READ_HAS_LAST | SLUICE_READ_BY_TIME | SLUICE_READ_REVERSE,
              "sluice_reader_options");
  ReaderOptions options{.from = from_c(known.from), .filter = filter_of(known)};
  const auto partitions = span_of(known.partitions, known.partition_count, "partitions");
  options.partitions.assign(partitions.begin(), partitions.end());
  for (const sluice_position& position : span_of(known.resume, known.resume_count, "resume")) {
    options.resume.push_back(from_c(position));
  }
  options.follow = (known.flags & SLUICE_READ_NO_FOLLOW) == 0;
  options.skip_damaged = (known.flags & SLUICE_READ_SKIP_DAMAGED) != 0;
  options.to = if_flagged(known.to, known.flags & SLUICE_READ_HAS_TO, "to");
  options.last = if_flagged(known.last, known.flags & SLUICE_READ_HAS_LAST, "last");
  if ((known.flags & SLUICE_READ_BY_TIME) != 0) options.order = Order::kTime;
  options.reverse = (known.flags & SLUICE_READ_REVERSE) != 0;
  return options;
}

bool has_range_or_order(const sluice_reader_options* given) {
  const sluice_reader_options known = read_struct(given, "sluice_reader_options");
  return known.from.kind != SLUICE_FROM_FIRST || known.resume_count > 0 ||
         (known.flags & (SLUICE_READ_HAS_TO | SLUICE_READ_HAS_LAST | SLUICE_READ_BY_TIME |
                         SLUICE_READ_REVERSE)) != 0;
}

sluice_reader_stats to_c(const ReaderStats& stats) {
  return {.chunks = stats.chunks,
          .chunks_read = stats.chunks_read,
          .bloom_false_positives = stats.bloom_false_positives,
          .bytes_read = stats.bytes_read,
          .records_matched = stats.records_matched,
          .non_json_bodies = stats.non_json_bodies,
          .remote_requests = stats.remote_requests,
          .remote_bytes = stats.remote_bytes};
}

extern "C" {

sluice_error* sluice_reader_new(const sluice_stream* stream, const sluice_reader_options* options,
                                sluice_reader** reader) {
  return guarded_new(reader, [&] {
    return std::make_unique<sluice_reader>(value_of(stream_of(stream).reader(from_c(options))));
  });
}

void sluice_reader_free(sluice_reader* reader) { delete reader; }

sluice_error* sluice_reader_next(sluice_reader* reader, int64_t timeout_ns, sluice_slice** slice) {
  return take_step(slice, [&] {
    return timeout_ns == 0 ? reader_of(reader).next()
                           : reader_of(reader).next(timeout_of(timeout_ns));
  });
}

sluice_error* sluice_reader_try_next(sluice_reader* reader, sluice_slice** slice) {
  return take_step(slice, [&] { return reader_of(reader).try_next(); });
}

sluice_error* sluice_reader_descriptor(sluice_reader* reader, int* descriptor) {
  return guarded(
      [&] { required(descriptor, "descriptor") = value_of(reader_of(reader).descriptor()); });
}

sluice_error* sluice_reader_get_stats(const sluice_reader* reader, sluice_reader_stats* stats) {
  return guarded(
      [&] { write_struct(stats, "stats", to_c(required(reader, "reader").reader.stats())); });
}

sluice_error* sluice_reader_get_hints(const sluice_reader* reader, sluice_texts** unmatched_names,
                                      sluice_texts** type_hints) {
  return guarded(
      [&] { give_hints(required(reader, "reader").reader, unmatched_names, type_hints); });
}

sluice_error* sluice_expression_names(const char* where, sluice_texts** names) {
  return guarded_new(names, [&] {
    return std::make_unique<OwnedTexts>(
        value_of(Expression::compile(text_of(where, "where"))).names());
  });
}

sluice_error* sluice_stream_get(const sluice_stream* stream, uint32_t partition, uint64_t offset,
                                sluice_slice** slice) {
  return take_step(slice, [&] { return stream_of(stream).get(partition, offset); });
}

sluice_error* sluice_stream_newest(const sluice_stream* stream, const char* key, size_t key_size,
                                   sluice_slice** slice) {
  return take_step(slice,
                   [&] { return stream_of(stream).newest(view_of({key, key_size}, "key")); });
}

sluice_error* sluice_stream_find_position(const sluice_stream* stream, uint32_t partition,
                                          const sluice_from* from, sluice_position* position) {
  return guarded([&] {
    required(position, "position") =
        to_c(value_of(find_position(stream_of(stream), partition, from_c(required(from, "from")))));
  });
}

}  // extern "C"
}  // namespace sluice::c
