#pragma once

#include <cstddef>
#include <cstdint>

#include "ingest/batch_writer.h"
#include "ingest/input/splitter.h"

namespace sluice::cli {

// Tells whether an input that is shorter than what its producer has stored is a copy of the start
// of that. No mark vouches for so little, so its records are sent again and compared.
//
// Where an original has been removed, any body passes for a duplicate. So each record is also sent
// changed, and has to be refused then: a file is better stored again than left out.
class CopyCheck {
 public:
  // `record` is one that the marks call stored, and has been accepted by a batch.
  [[nodiscard]] Result<> add(Record record, const Piece& piece) {
    // Joined lines may have been cut elsewhere. A few other records have to vouch for them.
    if ((piece.positions > 1 || piece.continues) && records_ >= kVouchingRecords) return {};
    ++records_;
    record.tagged_fields = {};
    SLUICE_TRY(same_.add(record));
    record.body = record.body.empty() ? "?" : record.body.substr(1);
    return changed_.add(record);
  }

  std::size_t held_bytes() const { return same_.size_bytes(); }

  // Of all records so far. The writer's producer has to compare duplicates.
  [[nodiscard]] Result<bool> is_copy(BatchWriter& writer) {
    if (const std::size_t count = same_.size(); count > 0) {
      const Receipt same = SLUICE_TRY(writer.resend(std::move(same_)));
      const Receipt changed = SLUICE_TRY(writer.resend(std::move(changed_)));
      differs_ |= same.duplicates() < count || changed.duplicates() > 0;
    }
    return !differs_;
  }

 private:
  static constexpr std::uint64_t kVouchingRecords = 8;

  Batch same_;
  Batch changed_;
  std::uint64_t records_ = 0;
  bool differs_ = false;
};

}  // namespace sluice::cli
