#include <array>

#include "engine/c/handles.h"

struct sluice_copier {
  sluice::Copier copier;
};

namespace sluice::c {
namespace {

// A Transform that calls one of C's. It owns the lists that the draft points to.
class TransformThrough {
 public:
  TransformThrough(sluice_transform transform, void* context)
      : transform_(transform), context_(context) {}

  Result<bool> operator()(const RecordView& source, Draft& draft) {
    const sluice_record_view view = to_c(source);
    sluice_record edited = show(draft);
    std::array<char, limits::kMaxReasonBytes + 1> reason;
    reason[0] = '\0';
    const int answer = transform_(context_, &view, &edited, reason.data(), reason.size());
    reason.back() = '\0';
    if (answer == SLUICE_TRANSFORM_SKIP) return false;
    if (answer != SLUICE_TRANSFORM_APPEND) {
      return std::unexpected(
          Error{ErrorCode::kInvalidArgument,
                reason[0] != '\0' ? reason.data() : "the transform gave no reason"});
    }
    const std::unique_ptr<sluice_error, decltype(&sluice_error_free)> error(
        guarded([&] { draft.record = take_record(&edited, lists_); }), sluice_error_free);
    if (error) return std::unexpected(Error{static_cast<ErrorCode>(error->code), error->message});
    draft.tags = lists_.tags;
    draft.headers = lists_.headers;
    return true;
  }

 private:
  sluice_record show(const Draft& draft) {
    const Record& record = draft.record;
    tags_.resize(draft.tags.size());
    std::ranges::transform(draft.tags, tags_.begin(), bytes_of);
    headers_.clear();
    for (const Header& header : draft.headers) headers_.push_back(to_c(header));
    sluice_record shown{.struct_size = sizeof shown,
                        .body = bytes_of(record.body),
                        .key = bytes_of(record.key.value_or(std::string_view())),
                        .tags = tags_.data(),
                        .tag_count = tags_.size(),
                        .headers = headers_.data(),
                        .header_count = headers_.size(),
                        .partition = record.partition.value_or(0),
                        .time_ns = record.time.value_or(Time()).time_since_epoch().count()};
    if (record.tombstone) shown.flags |= SLUICE_RECORD_TOMBSTONE;
    if (record.encoding == Encoding::kAmqp10) shown.flags |= SLUICE_RECORD_AMQP10;
    if (record.time) shown.flags |= SLUICE_RECORD_HAS_TIME;
    if (record.partition) shown.flags |= SLUICE_RECORD_HAS_PARTITION;
    return shown;
  }

  sluice_transform transform_;
  void* context_;
  std::vector<sluice_bytes> tags_;
  std::vector<sluice_header> headers_;
  RecordLists lists_;
};

CopyOptions copy_options_of(const sluice_copy_options& given) {
  check_flags(given.flags,
              SLUICE_CONSUMER_UNTIL_ADVANCES | SLUICE_CONSUMER_UNTIL_IS_FIXED |
                  SLUICE_COPY_REQUIRE_SAME_FROM | SLUICE_COPY_SPREAD_KEYLESS |
                  SLUICE_COPY_AS_HISTORY | SLUICE_COPY_PRUNE,
              "options");
  CopyOptions options{.reading = from_c(given.reading),
                      .until_moves = until_moves_of(given.flags),
                      .require_same_from = (given.flags & SLUICE_COPY_REQUIRE_SAME_FROM) != 0,
                      .spread_keyless = (given.flags & SLUICE_COPY_SPREAD_KEYLESS) != 0,
                      .as_history = (given.flags & SLUICE_COPY_AS_HISTORY) != 0,
                      .prune = (given.flags & SLUICE_COPY_PRUNE) != 0};
  if (given.name) options.name = given.name;
  if (given.filter_label) options.filter_label = given.filter_label;
  if (given.transform) options.transform = TransformThrough(given.transform, given.context);
  return options;
}

}  // namespace

extern "C" {

sluice_error* sluice_copier_start(const sluice_stream* source, const sluice_stream* destination,
                                  const sluice_copy_options* options, sluice_copier** copier) {
  return guarded_new(copier, [&] {
    return std::make_unique<sluice_copier>(
        value_of(Copier::start(stream_of(source), stream_of(destination),
                               copy_options_of(read_struct(options, "options")))));
  });
}

void sluice_copier_free(sluice_copier* copier) { delete copier; }

sluice_error* sluice_copier_next(sluice_copier* copier, int64_t timeout_ns, sluice_slice** slice) {
  return take_step(slice,
                   [&] { return required(copier, "copier").copier.next(timeout_of(timeout_ns)); });
}

sluice_error* sluice_copier_finish(sluice_copier* copier) {
  return guarded([&] { value_of(required(copier, "copier").copier.finish()); });
}

sluice_error* sluice_copier_get_totals(const sluice_copier* copier, uint64_t* stored,
                                       uint64_t* duplicates) {
  return guarded([&] {
    const CopyTotals totals = required(copier, "copier").copier.totals();
    required(stored, "stored") = totals.stored;
    required(duplicates, "duplicates") = totals.duplicates;
  });
}

sluice_error* sluice_copier_get_stats(const sluice_copier* copier, sluice_reader_stats* stats) {
  return guarded(
      [&] { write_struct(stats, "stats", to_c(required(copier, "copier").copier.stats())); });
}

sluice_error* sluice_copier_get_hints(const sluice_copier* copier, sluice_texts** unmatched_names,
                                      sluice_texts** type_hints) {
  return guarded(
      [&] { give_hints(required(copier, "copier").copier, unmatched_names, type_hints); });
}

}  // extern "C"
}  // namespace sluice::c
