#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ingest/ingest_options.h"
#include "ingest/input/field_extractor.h"
#include "sluice/stream.h"

namespace sluice::cli {

// What the stream and the flags make of one piece of input, whatever came before it.
// Threads: one caller at a time, so each thread has its own.
class RecordRules {
 public:
  // Borrows both.
  RecordRules(const Stream& stream, const IngestOptions& options);

  // The engine would refuse the whole batch for one record whose key is missing or has no
  // partition.
  std::optional<std::string> key_fault(const Attributes& attributes) const;
  // It lasts until the next call. `position` and `token` are those of a PrefixCheck. The parts
  // of a joined record go where its head does, so that one mark speaks for them however they are
  // cut.
  Record make_record(std::string_view body, const Attributes& attributes, std::uint64_t position,
                     std::uint64_t token, std::uint64_t lines_after_head = 0);

 private:
  const Stream& stream_;
  const StreamConfig config_;
  const IngestOptions& options_;
  const bool has_prefix_check_;
  const std::uint64_t id_token_;
  TaggedFields tagged_fields_;
};

}  // namespace sluice::cli
