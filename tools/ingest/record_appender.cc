#include "ingest/record_appender.h"

#include <utility>

#include "common/text.h"

namespace sluice::cli {

RecordAppender::RecordAppender(const Stream& stream, BatchWriter& writer, IngestOptions& options,
                               FieldExtractor& extractor)
    : stream_(stream),
      writer_(writer),
      options_(options),
      extractor_(extractor),
      rules_(stream, options),
      held_interpreter_(options, stream.config().max_record_bytes) {}

Outcome<> RecordAppender::take_record(const Piece& piece, const Attributes& attributes) {
  position_ += piece.positions;
  bad_record_continues_ = false;
  if (auto fault = rules_.key_fault(attributes)) faults_.push_back(*std::move(fault));
  if (attributes.id) check_id(attributes);
  if (!faults_.empty()) return reject(piece);
  std::optional<PrefixCheck>& check = options_.prefix_check;
  if (position_ > options_.known_records) {
    extractor_.count(attributes);
  } else if (!check) {
    return {};
  }

  if (check && !check->passed()) return take_stored_or_lagging(piece, attributes);
  if (attributes.id) {
    if (options_.resend_check->must_hold(*attributes.id)) return take_resent(piece, attributes);
    SLUICE_TRY(settle());
  }
  SLUICE_TRY(announce_first_record());
  const std::uint64_t token = check ? check->token_for(position_, piece) : 0;
  if (!add_to(writer_.batch(),
              rules_.make_record(piece.text, attributes, position_, token, piece.lines_after_head),
              attributes)) {
    return reject(piece);
  }
  if (check) SLUICE_TRY(check->accept(position_, token));
  return writer_.full() ? hand_over() : Outcome<>();
}

Outcome<> RecordAppender::take_bad_record(const Piece& piece) {
  ++position_;
  faults_.emplace_back(piece.reason);
  SLUICE_TRY(reject(piece));
  bad_record_continues_ = piece.continues && !bad_record_is_known_;
  return {};
}

Outcome<> RecordAppender::take_bad_text(const Piece& piece) {
  if (bad_record_is_known_) return {};
  bad_record_continues_ = piece.continues;
  return options_.rejects->add_text(piece.text);
}

bool RecordAppender::takes_blocks() const {
  if (options_.format == InputFormat::kRecords || position_ < options_.known_records) return false;
  if (options_.prefix_check) return options_.prefix_check->passed();
  const std::shared_ptr<ResendCheck>& check = options_.resend_check;
  return !check || (last_id_ && check->empty() && !check->must_hold(*last_id_));
}

Outcome<> RecordAppender::take_block(Block& block) {
  const Block::Taken& taken = block.taken;
  if (taken.records > 0) {
    SLUICE_TRY(announce_first_record());
    position_ += taken.records;
    bad_record_continues_ = false;
    last_id_ = taken.last_id;
    extractor_.count(taken.records, taken.records_without);
    if (options_.prefix_check) {
      SLUICE_TRY(options_.prefix_check->accept(position_, block.tokens[taken.records - 1]));
    }
  }
  std::swap(writer_.batch(), block.batch);
  return writer_.full() || (block.is_full_size && block.is_all_taken()) ? hand_over() : Outcome<>();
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
  const std::uint64_t token = check.token_for(position_, piece);
  const Record record =
      rules_.make_record(piece.text, attributes, position_, token, piece.lines_after_head);
  trial_batch_.clear();
  if (!add_to(trial_batch_, record, attributes)) return reject(piece);
  SLUICE_TRY(check.accept(position_, token));

  const std::uint32_t partition = SLUICE_TRY(record.key ? stream_.route(*record.key)
                                                        : Result<std::uint32_t>(*record.partition));
  if (check.is_stored(position_, partition)) {
    if (position_ > options_.known_records) ++skipped_;
    if (options_.checks_for_a_copy) SLUICE_TRY(copy_check_.add(record, piece));
    if (copy_check_.held_bytes() >= writer_.batch_target_bytes()) SLUICE_TRY(check_length());
  } else {
    SLUICE_TRY(lagging_.push({position_, token, piece.text, piece.head, piece.lines_after_head}));
  }
  if (!check.passed()) return {};
  return lagging_.drain([this](const Spool::Entry& entry) { return release(entry); });
}

Outcome<> RecordAppender::check_length() {
  std::optional<PrefixCheck>& check = options_.prefix_check;
  if (!check || check->passed()) return {};
  if (options_.checks_for_a_copy && !check->has_refused() &&
      SLUICE_TRY(copy_check_.is_copy(writer_))) {
    return {};
  }
  return check->finish(position_);
}

Outcome<> RecordAppender::take_resent(const Piece& piece, const Attributes& attributes) {
  ResendCheck& check = *options_.resend_check;
  const Record record = rules_.make_record(piece.text, attributes, position_, 0);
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
  const Attributes& attributes =
      *SLUICE_TRY(held_interpreter_.attributes_of_held(entry.body, entry.head));
  SLUICE_TRY(announce_first_record());
  SLUICE_TRY(writer_.batch().add(rules_.make_record(entry.body, attributes, entry.publishing_id,
                                                    entry.token, entry.lines_after_head),
                                 attributes.tags, attributes.headers));
  return writer_.full() ? hand_over() : Outcome<>();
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
  if (options_.may_be_a_copy && position_ > 0) SLUICE_TRY(check_length());
  return hand_over();
}

Outcome<> RecordAppender::reject(const Piece& piece) {
  // A reject is on the disk before any later record, so one below a mark has been set aside. But
  // an input that does not reach the mark may have others.
  bad_record_is_known_ = position_ <= options_.known_records ||
                         (options_.may_be_a_copy && !options_.checks_for_a_copy &&
                          position_ < options_.prefix_check->stored_positions());
  if (bad_record_is_known_) {
    faults_.clear();
    return {};
  }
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
