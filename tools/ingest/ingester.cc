#include "ingest/ingester.h"

#include <utility>

#include "common/console.h"
#include "common/quantities.h"
#include "common/text.h"
#include "ingest/input/decoding.h"

namespace sluice::cli {
namespace {

// Reading the clock for every record would show in a profile.
constexpr std::uint64_t kRecordsPerProgressCheck = 64;

std::optional<std::uint64_t> total_size_bytes(std::span<const InputFile> inputs) {
  std::uint64_t total = 0;
  for (const InputFile& input : inputs) {
    if (!input.size_bytes) return std::nullopt;
    total += *input.size_bytes;
  }
  return total;
}

void warn_of_unfinished(const InputFile& input, const Piece& piece) {
  warn(fmt::format(
      "{}: line {} has no line end, and is taken as whole; if it grows, --producer will refuse "
      "the input as a different one",
      input.name, piece.line));
}

}  // namespace

Ingester::Ingester(const Stream& stream, BatchWriter& writer, IngestOptions options)
    : stream_(stream),
      config_(stream.config()),
      writer_(writer),
      options_(std::move(options)),
      id_token_(options_.id_field && config_.partitions > 1
                    ? PrefixCheck::token_with_id(options_.fields.key.value_or(""))
                    : 0),
      extractor_(options_.fields, options_.id_field, options_.envelope),
      look_ahead_(extractor_, config_.max_record_bytes) {}

Outcome<> Ingester::run(std::span<const InputFile> inputs) {
  total_bytes_ = total_size_bytes(inputs);
  for (const InputFile& input : inputs) {
    Outcome<> done = ingest(input);
    if (done) continue;
    if (done.error().kind == Failure::Kind::kStopped && options_.stop_ends_last_input &&
        &input == &inputs.back()) {
      return {};
    }
    done.error().message.insert(0, input.name + ": ");
    return done;
  }
  if (options_.prefix_check) return options_.prefix_check->finish(position_);
  return {};
}

Outcome<> Ingester::ingest(const InputFile& input) {
  input_ = &input;
  auto file = SLUICE_TRY(FileSource::open(input.path, [this] { return pause(); }));
  const FileSource& source = *file;  // The splitter comes to own it.
  InputBuffer text = SLUICE_TRY(decode(std::move(file)));
  const auto splitter = options_.format == InputFormat::kJson
                            ? split_json(std::move(text), config_.max_record_bytes, parser_)
                            : split_lines(std::move(text), config_.max_record_bytes);
  SLUICE_TRY(take_pieces(*splitter, source));
  finished_bytes_ += source.bytes_read();
  return {};
}

Outcome<> Ingester::take_pieces(Splitter& splitter, const FileSource& source) {
  // --rejects is for bad records. An input that is not JSON at all is still a failure.
  std::string foreign_reason;
  std::uint64_t valid_records = 0;
  look_ahead_.begin_input();
  for (;;) {
    for (const LookAhead::Prepared& prepared : look_ahead_.advance(splitter.upcoming())) {
      ++valid_records;
      SLUICE_TRY(take_record(splitter.take_line(prepared.line), prepared.attributes));
    }
    const Piece piece = SLUICE_TRY(splitter.next());
    switch (piece.kind) {
      case Piece::Kind::kRecord:
        ++valid_records;
        if (piece.may_be_unfinished && options_.prefix_check) warn_of_unfinished(*input_, piece);
        SLUICE_TRY(take_record(piece, extractor_.extract(parser_, faults_)));
        break;
      case Piece::Kind::kForeign:
        foreign_reason = fmt::format("line {}: {}", piece.line, piece.reason);
        [[fallthrough]];
      case Piece::Kind::kBad:
        ++position_;
        faults_.emplace_back(piece.reason);
        SLUICE_TRY(reject(piece));
        break;
      case Piece::Kind::kBadText:
        SLUICE_TRY(options_.rejects->add_text(piece.text));
        break;
      case Piece::Kind::kEnd:
        if (valid_records == 0 && !foreign_reason.empty()) return fail("{}", foreign_reason);
        return {};
    }
    if (position_ % kRecordsPerProgressCheck == 0) show_progress(source.bytes_read());
  }
}

Outcome<> Ingester::take_record(const Piece& piece, const Attributes& attributes) {
  ++position_;
  check_key(attributes);
  if (attributes.id) check_id(attributes);
  if (!faults_.empty()) return reject(piece);
  extractor_.count(attributes);

  std::optional<PrefixCheck>& check = options_.prefix_check;
  if (check && !check->passed()) return take_stored_or_lagging(piece, attributes);
  SLUICE_TRY(announce_first_record());
  const std::uint64_t token = check ? check->token_for(position_, piece.text) : 0;
  const Record record = make_record(piece.text, attributes, position_, token);
  if (const Result<> added = writer_.batch().add(record, attributes.tags, attributes.headers);
      !added) {
    faults_.push_back(added.error().message);
    return reject(piece);
  }
  if (check) SLUICE_TRY(check->accept(position_, token));
  if (attributes.id) last_id_ = attributes.id;
  return writer_.hand_over_if_full();
}

// The engine would refuse the whole batch for one record whose key is missing or has no partition.
void Ingester::check_key(const Attributes& attributes) {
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

void Ingester::check_id(const Attributes& attributes) {
  if (last_id_ && *attributes.id <= *last_id_) {
    faults_.push_back(fmt::format(
        "--id {}: {} does not increase on {}, the id before it; sort the input by it, or leave "
        "--id out",
        *options_.id_field, *attributes.id, *last_id_));
  }
}

// A record at or before the producer's furthest mark. Nothing is appended until that is checked.
Outcome<> Ingester::take_stored_or_lagging(const Piece& piece, const Attributes& attributes) {
  PrefixCheck& check = *options_.prefix_check;
  const std::uint64_t token = check.token_for(position_, piece.text);
  const Record record = make_record(piece.text, attributes, position_, token);
  // It has to be judged as it was the first time, when a batch had the last word.
  trial_batch_.clear();
  if (const Result<> added = trial_batch_.add(record, attributes.tags, attributes.headers);
      !added) {
    faults_.push_back(added.error().message);
    return reject(piece);
  }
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

Outcome<> Ingester::release(const Spool::Entry& entry) {
  if (options_.format == InputFormat::kJson && !parser_.parse(entry.body)) {
    return fail("record {}, held back in a temporary file: {}", entry.publishing_id,
                parser_.fault());
  }
  const Attributes& attributes = extractor_.extract(parser_, faults_);
  SLUICE_TRY(announce_first_record());
  SLUICE_TRY(
      writer_.batch().add(make_record(entry.body, attributes, entry.publishing_id, entry.token),
                          attributes.tags, attributes.headers));
  return writer_.hand_over_if_full();
}

Record Ingester::make_record(std::string_view body, const Attributes& attributes,
                             std::uint64_t position, std::uint64_t token) const {
  Record record{.body = body,
                .key = attributes.key,
                .time = attributes.time,
                .publishing_id = attributes.id,
                .tombstone = options_.tombstones};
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

Outcome<> Ingester::announce_first_record() {
  if (!options_.before_first_record) return {};
  return std::exchange(options_.before_first_record, nullptr)();
}

Outcome<> Ingester::reject(const Piece& piece) {
  const std::vector<std::string> reasons = std::exchange(faults_, {});
  if (!options_.rejects) {
    return fail("line {}: {}{}", piece.line, join(reasons, "; "),
                piece.kind == Piece::Kind::kForeign
                    ? ""
                    : ". Mend it, or set bad records aside with --rejects FILE");
  }
  ++rejected_;
  last_rejected_position_ = position_;
  options_.rejects->begin_record(input_->name, piece.line, reasons);
  SLUICE_TRY(options_.rejects->add_text(piece.text));
  options_.rejects->end_line();
  return {};
}

Outcome<> Ingester::pause() {
  if (options_.rejects) {
    // The input can pause inside a bad record, so only a later record shows that it is whole.
    if (position_ > last_rejected_position_) options_.rejects->end_record();
    SLUICE_TRY(options_.rejects->flush());
  }
  return writer_.hand_over();
}

void Ingester::show_progress(std::uint64_t input_bytes_read) {
  if (!progress_.due()) return;
  progress_.show(fmt::format("{}, {}{}", counted(position_, "record"),
                             format_size(finished_bytes_ + input_bytes_read),
                             total_bytes_ ? " of " + format_size(*total_bytes_) : ""));
}

}  // namespace sluice::cli
