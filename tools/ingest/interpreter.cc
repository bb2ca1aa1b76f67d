#include "ingest/interpreter.h"

#include <algorithm>

#include "ingest/input/csv_shape.h"
#include "ingest/input/csv_splitter.h"
#include "ingest/input/decoding.h"
#include "ingest/input/text_cursor.h"
#include "ingest/input/value_scanner.h"
#include "sluice/limits.h"

namespace sluice::cli {
namespace {

// An escape takes up to six bytes for one.
std::size_t max_printed_bytes(std::size_t max_record_bytes) {
  return 6 * (max_record_bytes + limits::kMaxAttributeBytes);
}

}  // namespace

Interpreter::Interpreter(const IngestOptions& options, std::size_t max_record_bytes)
    : options_(options),
      max_record_bytes_(max_record_bytes),
      extractor_(options.fields, options.id_field, options.envelope) {
  if (options.pattern) matcher_.emplace(*options.pattern, extractor_.fields());
}

Outcome<std::unique_ptr<Splitter>> Interpreter::split(std::unique_ptr<ByteSource> source,
                                                      EndsAfter ends_after) {
  InputBuffer input = SLUICE_TRY(decode(std::move(source), options_.encoding));
  const InputFormat format = options_.format;
  if (matcher_) {
    return split_by_pattern(std::move(input), max_record_bytes_, *matcher_, options_.unmatched,
                            std::move(ends_after));
  }
  if (format == InputFormat::kLines) return split_lines(std::move(input), max_record_bytes_);
  if (format == InputFormat::kRecords) {
    return split_json(std::move(input), max_printed_bytes(max_record_bytes_), parser_);
  }
  if (format == InputFormat::kCsv ||
      (format == InputFormat::kJsonOrCsv && !SLUICE_TRY(begins_as_json(input)))) {
    const CsvSample sample = SLUICE_TRY(take_csv_sample(input, options_.csv));
    if (format == InputFormat::kCsv || looks_like_a_table(sample)) {
      // Before any row is stored, so that the same command with the flag repeats none.
      const std::size_t whole_bytes =
          sample.is_whole ? sample.text.size() : sample.text.find_last_of("\r\n") + 1;
      if (options_.encoding.empty() && !is_utf8(sample.text.substr(0, whole_bytes))) {
        return fail("{}", kNotUtf8Reason);
      }
      return split_csv(std::move(input), sample, max_record_bytes_, options_.csv,
                       extractor_.paths());
    }
  }
  return split_json(std::move(input), max_record_bytes_, parser_, options_.layout);
}

Outcome<bool> Interpreter::begins_as_json(InputBuffer& input) {
  std::size_t start = 0;
  while ((start = input.data().find_first_not_of(kJsonSpaces)) == std::string_view::npos) {
    if (input.data().size() > kCsvSampleBytes || !SLUICE_TRY(input.fill())) return true;
  }
  const char first = input.data()[start];
  if (first == '{' || first == '[' || first == kRecordSeparator || first == '\0') return true;
  while (input.data().find_first_of("\r\n", start) == std::string_view::npos &&
         input.data().size() <= kCsvSampleBytes) {
    if (!SLUICE_TRY(input.fill())) break;
  }
  std::string_view rest = input.data().substr(start);
  const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
  if (line.starts_with(kRejectionNotePrefix) || line.size() > kCsvSampleBytes) return true;
  if (!parser_.parse(line)) return false;
  // It may be a title in quotes. The next line tells, but is not waited for.
  rest.remove_prefix(std::min(rest.find_first_not_of(kJsonSpaces, line.size()), rest.size()));
  const std::size_t next_bytes = rest.find_first_of("\r\n");
  return next_bytes == std::string_view::npos || (rest.front() != '"' && rest.front() < 'A') ||
         rest.front() == '[' || rest.front() == '{' || parser_.parse(rest.substr(0, next_bytes));
}

const Attributes& Interpreter::attributes_of(const Piece& piece, std::vector<std::string>& faults) {
  if (piece.values) return extractor_.extract(*piece.values, parser_, faults);
  if (options_.format != InputFormat::kRecords) return extractor_.extract(parser_, faults);
  const Attributes& attributes = printed_.read(piece.text, faults);
  if (attributes.body && attributes.body->size() > max_record_bytes_) {
    faults.push_back(too_large_reason(max_record_bytes_));
  }
  return attributes;
}

Outcome<const Attributes*> Interpreter::attributes_of_held(std::string_view text,
                                                           std::optional<std::string_view> head) {
  Piece piece{.kind = Piece::Kind::kRecord, .text = text};
  if (matcher_) {
    matcher_->take(head.value_or(text));
    piece.values = matcher_->values();
  } else if (options_.format != InputFormat::kLines && !parser_.parse(text)) {
    return fail("a record that was held back: {}", parser_.fault());
  }
  std::vector<std::string> no_faults;
  return &attributes_of(piece, no_faults);
}

}  // namespace sluice::cli
