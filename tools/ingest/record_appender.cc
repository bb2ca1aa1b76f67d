#include "ingest/record_appender.h"

#include <utility>

#include "common/text.h"

namespace sluice::cli {

RecordAppender::RecordAppender(const Stream& stream, BatchWriter& writer, IngestOptions& options,
                               FieldExtractor& extractor)
    : stream_(stream),
      config_(stream.config()),
      writer_(writer),
      options_(options),
      extractor_(extractor),
      id_token_(options.id_field && config_.partitions > 1
                    ? PrefixCheck::token_with_id(options.fields.key.value_or(""))
                    : 0),
      tagged_fields_(options.fields.tags),
      held_extractor_(extractor) {}

Outcome<> RecordAppender::take_record(const Piece& piece, const Attributes& attributes) {
  ++position_;
  bad_record_continues_ = false;
  check_key(attributes);
  if (attributes.id) check_id(attributes);
  if (!faults_.empty()) return reject(piece);
  extractor_.count(attributes);

  std::optional<PrefixCheck>& check = options_.prefix_check;
  if (check && !check->passed()) return take_stored_or_lagging(piece, attributes);
  if (attributes.id) {
    if (options_.resend_check->must_hold(*attributes.id)) return take_resent(piece, attributes);
    SLUICE_TRY(settle());
  }
  SLUICE_TRY(announce_first_record());
  const std::uint64_t token = check ? check->token_for(position_, piece.text) : 0;
  if (!add_to(writer_.batch(), make_record(piece.text, attributes, position_, token), attributes)) {
    return reject(piece);
  }
  if (check) SLUICE_TRY(check->accept(position_, token));
  return writer_.full() ? hand_over() : Outcome<>();
}

Outcome<> RecordAppender::take_bad_record(const Piece& piece) {
  ++position_;
  faults_.emplace_back(piece.reason);
  SLUICE_TRY(reject(piece));
  bad_record_continues_ = piece.continues;
  return {};
}

Outcome<> RecordAppender::take_bad_text(const Piece& piece) {
  bad_record_continues_ = piece.continues;
  return options_.rejects->add_text(piece.text);
}

// The engine would refuse the whole batch for one record whose key is missing or has no partition.
void RecordAppender::check_key(const Attributes& attributes) {
  const bool bound = !config_.binding_keys.empty();
  if (attributes.key) {
    if (!bound) return;
    const auto partition = stream_.route(*attributes.key);
    if (!partition) faults_.push_back(partition.error().message);
  } else if (bound) {
    faults_.emplace_back("it has no key, which a stream with binding keys needs (see --key)");
  } else if (config_.compact) {
    faults_.emplace_back("it has no key, which a compacted stream needs (see --key)");
  } else if (options_.tombstones) {
    faults_.emplace_back("it has no key, which a tombstone needs (see --key)");
  }
}

void RecordAppender::check_id(const Attributes& attributes) {
  if (last_id_ && *attributes.id <= *last_id_) {
    faults_.push_back(fmt::format(
        "--id {}: {} does not increase on {}, the id before it; sort the input by it, or leave "
        "--id out",
        *options_.id_field, *attributes.id, *last_id_));
  }
}

// A batch has the last word on whether a record is good.
bool RecordAppender::add_to(Batch& batch, const Record& record, const Attributes& attributes) {
  if (const Result<> added = batch.add(record, attributes.tags, attributes.headers); !added) {
    faults_.push_back(added.error().message);
    return false;
  }
  if (attributes.id) last_id_ = attributes.id;
  return true;
}

// A record at or before the producer's furthest mark. Nothing is appended until that is checked.
Outcome<> RecordAppender::take_stored_or_lagging(const Piece& piece, const Attributes& attributes) {
  PrefixCheck& check = *options_.prefix_check;
  const std::uint64_t token = check.token_for(position_, piece.text);
  const Record record = make_record(piece.text, attributes, position_, token);
  trial_batch_.clear();
  if (!add_to(trial_batch_, record, attributes)) return reject(piece);
  SLUICE_TRY(check.accept(position_, token));

  const std::uint32_t partition = SLUICE_TRY(record.key ? stream_.route(*record.key)
                                                        : Result<std::uint32_t>(*record.partition));
  if (check.is_stored(position_, partition)) {
    ++skipped_;
  } else {
    SLUICE_TRY(lagging_.push({position_, token, piece.text}));
  }
  if (!check.passed()) return {};
  return lagging_.drain([this](const Spool::Entry& entry) { return release(entry); });
}

Outcome<> RecordAppender::take_resent(const Piece& piece, const Attributes& attributes) {
  ResendCheck& check = *options_.resend_check;
  const Record record = make_record(piece.text, attributes, position_, 0);
  trial_batch_.clear();
  if (!add_to(trial_batch_, record, attributes)) return reject(piece);
  const std::uint32_t partition =
      SLUICE_TRY(record.key ? stream_.route(*record.key)
                            : Result<std::uint32_t>(check.keyless_partition(*attributes.id)));
  SLUICE_TRY(check.hold(record, partition, piece.line));
  return check.held_bytes() >= writer_.batch_target_bytes() ? settle() : Outcome<>();
}

Outcome<> RecordAppender::settle() {
  if (!options_.resend_check || options_.resend_check->empty()) return {};
  const std::vector<ResendCheck::Held> judged = SLUICE_TRY(options_.resend_check->judge(
      [this](Batch&& batch) { return writer_.resend(std::move(batch)); }));
  for (const ResendCheck::Held& held : judged) SLUICE_TRY(carry_out(held));
  return {};
}

Outcome<> RecordAppender::carry_out(const ResendCheck::Held& held) {
  using Verdict = ResendCheck::Held::Verdict;
  if (held.verdict == Verdict::kNew) return release({.publishing_id = held.id, .body = held.body});
  if (held.verdict == Verdict::kDuplicate) {
    ++skipped_;
    return {};
  }
  const std::string reason = fmt::format(
      "--id {}: {} {}; if the ids have started again, use a new --producer name, and append a "
      "mended or late record without --producer",
      *options_.id_field, held.id,
      held.verdict == Verdict::kNeverStored
          ? "was never stored, and the producer is already past it"
          : "was stored with other content");
  return set_aside({.text = held.body, .line = held.line}, {&reason, 1},
                   ". Or set such records aside with --rejects FILE");
}

Outcome<> RecordAppender::release(const Spool::Entry& entry) {
  if (options_.format == InputFormat::kJson && !held_parser_.parse(entry.body)) {
    return fail("record {}, which was held back: {}", entry.publishing_id, held_parser_.fault());
  }
  std::vector<std::string> no_faults;
  const Attributes& attributes = held_extractor_.extract(held_parser_, no_faults);
  SLUICE_TRY(announce_first_record());
  SLUICE_TRY(
      writer_.batch().add(make_record(entry.body, attributes, entry.publishing_id, entry.token),
                          attributes.tags, attributes.headers));
  return writer_.full() ? hand_over() : Outcome<>();
}

Record RecordAppender::make_record(std::string_view body, const Attributes& attributes,
                                   std::uint64_t position, std::uint64_t token) {
  Record record{.body = body,
                .key = attributes.key,
                .time = attributes.time,
                .publishing_id = attributes.id,
                .tombstone = options_.tombstones,
                .tagged_fields = tagged_fields_.without(attributes.unpromised)};
  if (options_.prefix_check) {
    record.publishing_id = position;
    record.token = token;
    // Chosen here, because a later run has to know which mark speaks for this record.
    if (!record.key) {
      record.partition =
          static_cast<std::uint32_t>((options_.first_turn + position - 1) % config_.partitions);
    }
  } else {
    record.token = id_token_;
  }
  return record;
}

Outcome<> RecordAppender::announce_first_record() {
  if (!options_.before_first_record) return {};
  return std::exchange(options_.before_first_record, nullptr)();
}

// A sender that sees a record confirmed may forget all before it, so the rejects must be safe
// first.
Outcome<> RecordAppender::hand_over() {
  if (options_.rejects) {
    if (!bad_record_continues_) options_.rejects->end_record();
    SLUICE_TRY(options_.rejects->sync());
  }
  return writer_.hand_over();
}

Outcome<> RecordAppender::pause() {
  SLUICE_TRY(settle());
  return hand_over();
}

Outcome<> RecordAppender::reject(const Piece& piece) {
  SLUICE_TRY(settle());  // An earlier record may be bad too.
  return set_aside(piece, std::exchange(faults_, {}),
                   piece.kind == Piece::Kind::kForeign
                       ? ""
                       : ". Mend it, or set bad records aside with --rejects FILE");
}

Outcome<> RecordAppender::set_aside(const Piece& piece, std::span<const std::string> reasons,
                                    std::string_view advice) {
  if (!options_.rejects) return fail("line {}: {}{}", piece.line, join(reasons, "; "), advice);
  ++rejected_;
  options_.rejects->begin_record(input_name_, piece.line, reasons);
  return options_.rejects->add_text(piece.text);
}

}  // namespace sluice::cli
