#include "perf/workload.h"

#include <algorithm>

#include "common/quantities.h"
#include "common/text.h"
#include "sluice/limits.h"

namespace sluice::cli::perf {
namespace {

// SplitMix64.
std::uint64_t scramble(std::uint64_t number) {
  number = (number + 1) * 0x9e3779b97f4a7c15;
  number = (number ^ (number >> 30)) * 0xbf58476d1ce4e5b9;
  number = (number ^ (number >> 27)) * 0x94d049bb133111eb;
  return number ^ (number >> 31);
}

std::string random_bytes(std::size_t size_bytes, bool compressible, std::uint64_t seed) {
  constexpr std::uint64_t kVocabularyWords = 64;
  std::string bytes(size_bytes + sizeof(std::uint64_t), '\0');
  for (std::size_t at = 0; at < size_bytes; at += sizeof(std::uint64_t)) {
    std::uint64_t word = scramble((seed << 32) + at);
    if (compressible) word = scramble(word % kVocabularyWords);
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  bytes.resize(size_bytes);
  return bytes;
}

}  // namespace

Outcome<> check_tally(const Tally& found, const Tally& expected, std::string_view reader) {
  if (found == expected) return {};
  return fail(
      "{} returned the wrong records: {} of {} bytes, where perf appended {} of {} bytes; if "
      "nothing else has changed the stream, check it with sluice verify",
      reader, counted(found.records, "record"), found.bytes, expected.records, expected.bytes);
}

Outcome<Workload> Workload::of(const Stream& stream) {
  StreamConfig config = stream.config();
  bool whole = true;
  const auto number = [&](const char* name, std::uint64_t least, std::uint64_t most) {
    const auto parsed = parse_count(config.metadata[name]);
    whole = whole && parsed && *parsed >= least && *parsed <= most;
    return parsed.value_or(0);
  };
  const Workload workload{
      .records = number("perf.records", 1, std::uint64_t{1} << 48),
      .size_bytes = number("perf.size_bytes", sizeof(Stamp), limits::kMaxRecordBytes),
      .cardinality = number("perf.cardinality", 0, kMaxCardinality),
      .arrival = number("perf.grouped", 0, 1) == 1 ? Arrival::kGrouped : Arrival::kMixed,
      .compressible = number("perf.compressible", 0, 1) == 1};
  if (whole) return workload;
  return fail(
      "{} was not filled by sluice perf, so what it holds cannot be checked; make one with sluice "
      "perf STREAM --only append",
      stream.path().string());
}

Outcome<> Workload::store(const Stream& stream) const {
  StreamConfig config = stream.config();
  config.metadata["perf.records"] = std::to_string(records);
  config.metadata["perf.size_bytes"] = std::to_string(size_bytes);
  config.metadata["perf.cardinality"] = std::to_string(cardinality);
  config.metadata["perf.grouped"] = std::to_string(arrival == Arrival::kGrouped ? 1 : 0);
  config.metadata["perf.compressible"] = std::to_string(compressible ? 1 : 0);
  return stream.alter(config);
}

std::string Workload::tag(std::uint64_t value) { return "value:" + std::to_string(value); }

std::uint64_t Workload::value_of(std::uint64_t sequence) const {
  if (arrival == Arrival::kGrouped) return sequence / kGroupedRecords % cardinality;
  return (scramble(sequence) >> 32) * cardinality >> 32;
}

Tally Workload::tally() const {
  Tally sum;
  for (std::uint64_t sequence = 0; sequence < records; ++sequence) sum.add(sequence, size_bytes);
  return sum;
}

Tally Workload::tally(const std::vector<bool>& values) const {
  Tally sum;
  for (std::uint64_t sequence = 0; sequence < records; ++sequence) {
    if (values[value_of(sequence)]) sum.add(sequence, size_bytes);
  }
  return sum;
}

TagTable::TagTable(std::uint64_t cardinality) : entries_(cardinality) {
  for (std::uint64_t value = 0; value < cardinality; ++value) {
    Entry& entry = entries_[value];
    entry.size =
        static_cast<std::uint8_t>(Workload::tag(value).copy(entry.text.data(), entry.text.size()));
  }
}

RecordMaker::RecordMaker(const Workload& workload, const TagTable& tags, Compression compression,
                         std::uint64_t seed)
    : workload_(workload), tags_(tags) {
  // Few enough to stay in the CPU's cache, as a record that was just made would be. But a codec
  // must not meet a body twice, so then more than one write holds.
  const std::size_t pool_bytes = std::size_t{compression == Compression::kNone ? 128U : 4096U}
                                 << 10;
  const std::size_t body_count = std::max<std::size_t>(1, pool_bytes / workload.size_bytes);
  bodies_ = random_bytes(body_count * workload.size_bytes, workload.compressible, seed);
}

Result<> RecordMaker::fill(Batch& batch, Stamp first, std::uint64_t count) {
  const std::size_t tag_count = workload_.cardinality > 0 ? 1 : 0;
  Record record;
  std::string_view tag;
  for (Stamp stamp = first; stamp.sequence < first.sequence + count; ++stamp.sequence) {
    char* const body = &bodies_[next_body_at_];
    next_body_at_ += workload_.size_bytes;
    if (next_body_at_ == bodies_.size()) next_body_at_ = 0;
    std::memcpy(body, &stamp, sizeof stamp);
    record.body = {body, workload_.size_bytes};
    if (tag_count > 0) tag = tags_[workload_.value_of(stamp.sequence)];
    if (Result<> added = batch.add(record, std::span(&tag, tag_count)); !added) return added;
  }
  return {};
}

}  // namespace sluice::cli::perf
