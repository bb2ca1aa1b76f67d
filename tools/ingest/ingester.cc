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

}  // namespace

Ingester::Ingester(const Stream& stream, BatchWriter& writer, IngestOptions options)
    : options_(std::move(options)),
      interpreter_(options_, stream.config().max_record_bytes),
      appender_(stream, writer, options_, interpreter_.extractor()),
      blocks_(stream, writer, options_, appender_),
      progress_(options_.shows_progress) {}

Outcome<> Ingester::run(std::span<const InputFile> inputs) {
  total_bytes_ = total_size_bytes(inputs);
  for (const InputFile& input : inputs) {
    Outcome<> done = ingest(input, [&](InputSource::PauseHandler on_pause) {
      return FileSource::open(input.path, std::move(on_pause));
    });
    // --rejects is for bad records. An input that is not JSON at all is still a failure.
    if (done && seen_.valid_records == 0 && !seen_.foreign_reason.empty()) {
      done = fail("{}", seen_.foreign_reason);
    }
    if (done) continue;
    if (done.error().kind == Failure::Kind::kStopped && options_.stop_ends_last_input &&
        &input == &inputs.back()) {
      if (done.error().message == kStoppedWithinRecord)
        warn(fmt::format("{}: {}", input.name, kStoppedWithinRecord));
      return {};
    }
    done.error().message.insert(0, input.name + ": ");
    return done;
  }
  return appender_.check_length();
}

Outcome<> Ingester::run_one(const InputFile& input, const OpenSource& open) {
  total_bytes_ = input.size_bytes;
  SLUICE_TRY(ingest(input, open));
  return appender_.check_length();
}

Ingester::Mismatch Ingester::mismatch() const {
  const std::optional<PrefixCheck>& check = options_.prefix_check;
  if (!check || !check->has_refused()) return Mismatch::kNone;
  const bool may_be_a_copy = check->was_too_short() || seen_.ends_in_partial_line;
  return may_be_a_copy && !options_.checks_for_a_copy ? Mismatch::kMayBeACopy
                                                      : Mismatch::kOtherInput;
}

Outcome<> Ingester::ingest(const InputFile& input, const OpenSource& open) {
  seen_ = {};
  appender_.begin_input(input.name);
  blocks_.begin_input();
  auto file = SLUICE_TRY(open(
      [this] { return blocks_.is_reading() ? fail("the input has paused") : appender_.pause(); }));
  // Damage can unpack into valid records, and a stored record cannot be taken back.
  if (auto preview = file->preview()) {
    SLUICE_TRY(check_compressed(std::move(preview), [&](std::uint64_t bytes) {
      if (progress_.due()) progress_.show("checked " + format_size(bytes));
    }));
  }
  const InputSource& source = *file;  // The splitter comes to own it.
  const auto splitter = SLUICE_TRY(
      interpreter_.split(std::move(file), [this](std::uint64_t lines, bool next_is_partial) {
        if (next_is_partial && options_.partial_line != PartialLine::kKeep &&
            (options_.partial_line || options_.prefix_check))
          return true;
        const std::uint64_t position = appender_.records() + lines;
        return position == options_.known_records ||
               (options_.prefix_check && options_.prefix_check->has_mark_at(position));
      }));
  Outcome<> taken = take_pieces(*splitter, source, input);
  finished_bytes_ += source.bytes_read();
  hint_at_wrapped_records(input);
  SLUICE_TRY(appender_.settle());  // Its records came before whatever ended the input.
  return taken;
}

Outcome<> Ingester::take_pieces(Splitter& splitter, const InputSource& source,
                                const InputFile& input) {
  for (;;) {
    if (InputBuffer* const lines = splitter.plain_lines(); lines && blocks_.suits(*lines)) {
      SLUICE_TRY(blocks_.run(*lines, [&](const Block::Taken& taken) {
        splitter.note_lines_taken(taken.lines);
        seen_.valid_records += taken.records;
        show_progress(source.bytes_read());
      }));
    }
    const Piece piece = SLUICE_TRY(splitter.next());
    seen_.ends_in_partial_line |= piece.may_be_partial;
    // A copy may have been made while a line that is stored was half written.
    if (piece.may_be_partial && options_.checks_for_a_copy && !options_.prefix_check->passed()) {
      return {};
    }
    if (piece.may_be_partial && options_.partial_line == PartialLine::kSkip) {
      say(fmt::format(
          "{}: left out line {}, which has no line end; if it is whole, give --partial-line keep",
          input.name, piece.line));
      return {};
    }
    if (piece.kind == Piece::Kind::kEnd) return {};
    SLUICE_TRY(take_piece(piece, input));
    if (appender_.records() % kRecordsPerProgressCheck == 0) show_progress(source.bytes_read());
  }
}

Outcome<> Ingester::take_piece(const Piece& piece, const InputFile& input) {
  switch (piece.kind) {
    case Piece::Kind::kRecord:
      return take_record(piece, input);
    case Piece::Kind::kForeign:
      seen_.foreign_reason = fmt::format("line {}: {}", piece.line, piece.reason);
      [[fallthrough]];
    case Piece::Kind::kBad:
      return appender_.take_bad_record(piece);
    case Piece::Kind::kBadText:
      return appender_.take_bad_text(piece);
    case Piece::Kind::kNotice:
      if (appender_.records() < options_.known_records) break;
      say(fmt::format("{}: {}{}", input.name,
                      piece.line > 0 ? fmt::format("line {}: ", piece.line) : "", piece.reason));
      break;
    case Piece::Kind::kEnd:
      break;
  }
  return {};
}

Outcome<> Ingester::take_record(const Piece& piece, const InputFile& input) {
  // Once half a line is stored, the grown input is not the one that the producer began.
  const std::optional<PrefixCheck>& check = options_.prefix_check;
  if (piece.may_be_partial && !options_.partial_line && check && check->passed()) {
    return fail(
        "line {} has no line end, so it may be half written; give --partial-line skip to leave it "
        "for a later run, or --partial-line keep if it is whole",
        piece.line);
  }
  const Attributes& attributes = interpreter_.attributes_of(piece, appender_.faults());
  const bool is_json = !piece.values && (options_.format == InputFormat::kJson ||
                                         options_.format == InputFormat::kJsonOrCsv);
  if (++seen_.valid_records == 1 && is_json && !options_.layout.records_at) {
    const bool has_a_field = appender_.faults().empty() &&
                             attributes.missing_fields.size() < extractor().fields().size();
    if (!looks_like_a_printed_record(piece.text)) {
      if (!has_a_field) seen_.wrapped = interpreter_.parser().wrapped_array();
    } else if (options_.format == InputFormat::kJsonOrCsv) {
      warn(
          fmt::format("{}: this looks like the output of read --format json, and each line is "
                      "stored as a body; --format records takes the records out of it",
                      input.name));
    }
  }
  return appender_.take_record(piece, attributes);
}

// Many a true record holds an array of objects, so more than that has to point to a wrapper.
void Ingester::hint_at_wrapped_records(const InputFile& input) {
  if (!seen_.wrapped) return;
  const bool suspect = seen_.valid_records == 1 || !extractor().fields().empty();
  if (seen_.wrapped->has_siblings && (!suspect || seen_.wrapped->elements <= 1)) return;
  if (std::exchange(hinted_, true)) return;
  warn(fmt::format(
      "{}: the first record wraps an array of {}; if those are the records, give --records-at {}",
      input.name, counted(seen_.wrapped->elements, "object"), shell_word(seen_.wrapped->path)));
}

void Ingester::show_progress(std::uint64_t input_bytes_read) {
  if (!progress_.due()) return;
  progress_.show(fmt::format("{}, {}{}", counted(appender_.records(), "record"),
                             format_size(finished_bytes_ + input_bytes_read),
                             total_bytes_ ? " of " + format_size(*total_bytes_) : ""));
}

}  // namespace sluice::cli
