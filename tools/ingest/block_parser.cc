#include "ingest/block_parser.h"

namespace sluice::cli {
namespace {

constexpr int kMaxScansInVain = 16;

}  // namespace

BlockParser::BlockParser(const Stream& stream, const Producer& producer,
                         const IngestOptions& options, std::size_t max_batch_bytes)
    : producer_(producer),
      max_record_bytes_(stream.config().max_record_bytes),
      max_batch_bytes_(max_batch_bytes),
      rules_(stream, options),
      extractor_(options.fields, options.id_field, options.envelope),
      checks_envelope_(options.envelope) {}

void BlockParser::parse(Block& block) {
  Block::Taken& taken = block.taken;
  taken = {.records_without = std::vector<std::uint64_t>(extractor_.fields().size()),
           .last_id = block.id_before};
  faults_.clear();
  scans_left_ = !checks_envelope_ && is_utf8(block.text()) ? kMaxScansInVain : 0;
  const std::size_t begun_bytes = block.batch.size_bytes();
  while (!block.is_all_taken() && begun_bytes + taken.batch_bytes < max_batch_bytes_) {
    const InputBuffer::Line line =
        InputBuffer::first_line(block.text().substr(taken.text_bytes), max_record_bytes_);
    if (line.too_long || (!line.text.empty() && !take_record(line.text, block))) return;
    taken.text_bytes += line.size_bytes;
    taken.batch_bytes = block.batch.size_bytes() - begun_bytes;
    ++taken.lines;
  }
  // Its append meets the same failure, and reports it.
  if (block.is_full_size) std::ignore = producer_.prepare(block.batch);
}

const Attributes* BlockParser::extract(std::string_view text) {
  if (scans_left_ > 0) {
    if (scanner_.scan(text)) {
      scans_left_ = kMaxScansInVain;
      return &extractor_.extract(scanner_.values(), parser_, faults_);
    }
    --scans_left_;
  }
  return parser_.parse_padded(text) ? &extractor_.extract(parser_, faults_) : nullptr;
}

bool BlockParser::take_record(std::string_view text, Block& block) {
  Block::Taken& taken = block.taken;
  const Attributes* const extracted = extract(text);
  if (extracted == nullptr) return false;
  const Attributes& attributes = *extracted;
  if (!faults_.empty() || rules_.key_fault(attributes) ||
      (attributes.id && attributes.id <= taken.last_id)) {
    return false;
  }
  const Record record =
      rules_.make_record(text, attributes, block.position_before + taken.records + 1,
                         block.tokens.empty() ? 0 : block.tokens[taken.records]);
  if (!block.batch.add(record, attributes.tags, attributes.headers)) return false;
  if (taken.records++ == 0) taken.first_id = attributes.id;
  taken.last_id = attributes.id;
  for (const std::size_t field : attributes.missing_fields) ++taken.records_without[field];
  return true;
}

}  // namespace sluice::cli
