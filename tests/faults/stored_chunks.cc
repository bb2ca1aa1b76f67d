#include "tests/faults/stored_chunks.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "engine/format/run_format.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

void require(bool holds, std::string_view who, std::string_view fault) {
  if (!holds) throw std::runtime_error(std::string(who).append(" ").append(fault));
}

void check_accounts_for(const std::vector<Loss>& losses, const Offsets& lost, const char* who) {
  std::uint64_t reported = 0;
  for (const Loss& loss : losses) reported += loss.records;
  require(reported == lost.size(), who,
          "reports " + std::to_string(reported) + " lost, not " + std::to_string(lost.size()));
  for (const std::uint64_t offset : lost) {
    const auto covers = [&](const Loss& loss) {
      return loss.first_offset <= offset && offset < loss.end_offset;
    };
    require(std::ranges::any_of(losses, covers), who, "reports ranges that miss a lost record");
  }
}

// With nothing lost it must succeed. Otherwise it may fail, with every record before that right.
void check_strict(const Stream& stream, const Filter& filter,
                  const std::vector<OwnedRecord>& wanted, const Offsets& lost, const char* who) {
  const Replayed got = replay(stream, {.filter = filter});
  if (!got.error) {
    require(got.records == wanted, who, "returns other records, with no error");
    return;
  }
  require(!lost.empty() && got.error->code == ErrorCode::kDamaged &&
              got.error->message.contains(stream.path().native()),
          who, "fails with: " + got.error->message);
  require(std::ranges::mismatch(got.records, wanted).in1 == got.records.end(), who,
          "returns a wrong record, or leaves a gap, before its error");
}

}  // namespace

std::vector<StoredChunk> chunks_in(const std::filesystem::path& file) {
  const std::string bytes = read_file(file);
  std::vector<StoredChunk> chunks;
  for (std::size_t at = 0; at < bytes.size();) {
    const std::string_view rest = std::string_view(bytes).substr(at);
    const auto header = engine::peek_chunk(rest);
    if (!header) {
      at += engine::kRunAlignmentBytes;
      continue;
    }
    StoredChunk& chunk = chunks.emplace_back(at, at + engine::chunk_bytes(header->stored_bytes));
    engine::for_each_record(
        {*header, rest.substr(sizeof *header, header->stored_bytes)},
        [&](const engine::StoredRecord& record) {
          chunk.offsets.insert(header->run.first_offset + record.header().offset_delta);
        });
    at = chunk.end;
  }
  return chunks;
}

Offsets records_within(const std::vector<StoredChunk>& chunks, std::size_t begin, std::size_t end) {
  Offsets offsets;
  for (const StoredChunk& chunk : chunks) {
    if (chunk.begin >= end || chunk.end <= begin) continue;
    offsets.insert(chunk.offsets.begin(), chunk.offsets.end());
  }
  return offsets;
}

std::vector<OwnedRecord> without(std::vector<OwnedRecord> records, const Offsets& lost) {
  std::erase_if(records, [&](const OwnedRecord& record) { return lost.contains(record.offset); });
  return records;
}

Verification check_loses_only(const Stream& stream, const std::vector<OwnedRecord>& written,
                              const Offsets& lost) {
  const Filter filter{.any_tag = {"odd"}};
  std::vector<OwnedRecord> odd = written;
  std::erase_if(odd, [&](const OwnedRecord& record) { return record.tags != filter.any_tag; });
  check_strict(stream, filter, odd, lost, "a filtered reader");
  check_strict(stream, {}, written, lost, "a reader");

  // With nothing lost, a reader that skips damage is the same as the two above.
  if (!lost.empty()) {
    const Replayed all = replay(stream, {.skip_damaged = true});
    require(!all.error && all.records == without(written, lost), "a skipping reader",
            "does not return exactly the intact records");
    check_accounts_for(all.damaged, lost, "a skipping reader");

    const Replayed some = replay(stream, {.filter = filter, .skip_damaged = true});
    require(!some.error && some.records == without(odd, lost), "a filtered skipping reader",
            "does not return exactly the intact matches");
    require(some.records == odd || !some.damaged.empty(), "a filtered skipping reader",
            "is silently short");
  }

  Verification found = ok(stream.verify());
  std::vector<Loss> losses(found.damage.size());
  std::ranges::transform(found.damage, losses.begin(), &Verification::Damage::loss);
  check_accounts_for(losses, lost, "verify");
  require(found.records + lost.size() == written.size(), "verify", "miscounts the intact records");
  return found;
}

}  // namespace sluice::test
