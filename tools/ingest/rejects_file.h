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
  // that is one of `inputs`. A named `producer` meets its bad records again in each run, so those
  // that the file has already, with the same note and text, are not added.
  [[nodiscard]] static Outcome<RejectsFile> open(const std::string& path,
                                                 std::span<const InputFile> inputs,
                                                 const std::optional<std::string>& producer);

  void begin_record(std::string_view input_name, std::uint64_t line,
                    std::span<const std::string> reasons);
  [[nodiscard]] Outcome<> add_text(std::string_view text);
  // Gives the record a line end if it has none.
  void end_line();
  // Until this, or the next begin_record(), flush() leaves out a record that may be a known one.
  void end_record();

  [[nodiscard]] Outcome<> flush();
  // Also waits for the device, since the input may be deleted next.
  [[nodiscard]] Outcome<> finish();

 private:
  RejectsFile(io::Descriptor descriptor, const std::string& path);

  void look_at_contents(std::size_t size_bytes);
  bool knows(std::string_view note_or_entry) const;
  std::string& destination() { return held_.empty() ? output_.buffer() : held_; }

  io::Descriptor descriptor_;
  std::string path_;
  Output output_;
  bool within_line_ = false;
  std::string producer_member_;       // Of each note.
  std::vector<std::uint64_t> known_;  // Sorted hashes of the producer's notes and whole entries.
  std::string held_;                  // The current entry, while it may be a known one.
};

}  // namespace sluice::cli
