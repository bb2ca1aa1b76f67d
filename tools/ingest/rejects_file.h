#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/output.h"
#include "ingest/input/file_source.h"
#include "io/support/descriptor.h"

namespace sluice::cli {

// Keeps bad records as they came, each under a note that JSON input skips:
//   # rejected {"file":"a.jsonl","line":7,"reasons":["..."]}
class RejectsFile {
 public:
  // Adds to what the file holds, which may be the only copy of earlier rejects. Refuses a file
  // that is one of `inputs`.
  //
  // A named `producer` meets its bad records again in each run. So its notes carry a fingerprint of
  // the line number and the text, and a record whose fingerprint the file has is not added, even if
  // the input has another name by now, or the text under the note has been mended.
  [[nodiscard]] static Outcome<RejectsFile> open(const std::string& path,
                                                 std::span<const InputFile> inputs,
                                                 const std::optional<std::string>& producer);

  int descriptor() const noexcept { return descriptor_.number(); }

  void begin_record(std::string_view input_name, std::uint64_t line,
                    std::span<const std::string> reasons);
  [[nodiscard]] Outcome<> add_text(std::string_view text);
  // Until this, or the next begin_record(), a producer's record is held back for its fingerprint.
  // More of its text may still come afterwards.
  void end_record();

  // Writes what is not held back, and waits for the device, since the input may be deleted next.
  [[nodiscard]] Outcome<> sync();

 private:
  enum class State { kWriting, kHolding, kLeftOut };

  RejectsFile(io::Descriptor descriptor, const std::string& path,
              std::optional<std::string> producer);

  void look_at_contents(std::size_t size_bytes);
  bool take_known(std::uint64_t fingerprint);
  void write_held(std::optional<std::uint64_t> fingerprint);
  void write(std::string_view text);

  io::Descriptor descriptor_;
  std::string path_;
  Output output_;
  std::optional<std::string> producer_;
  std::vector<std::uint64_t> known_;  // Sorted fingerprints.
  std::vector<bool> met_;             // For each of those, whether this run has come to it.
  bool last_entry_is_cut_ = false;
  bool within_line_ = false;

  // Of the current record.
  State state_ = State::kWriting;
  std::uint64_t line_ = 0;
  std::string note_members_;
  std::string held_;
};

}  // namespace sluice::cli
