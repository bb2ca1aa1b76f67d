#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "common/descriptor.h"
#include "common/output.h"
#include "input/file_source.h"

namespace sluice::cli {

// Keeps bad records as they came, each under a note that JSON input skips:
//   # rejected {"file":"a.jsonl","line":7,"reasons":["..."]}
class RejectsFile {
 public:
  // Adds to what the file holds, which may be the only copy of earlier rejects. Refuses a file
  // that is one of `inputs`.
  [[nodiscard]] static Outcome<RejectsFile> open(const std::string& path,
                                                 std::span<const InputFile> inputs);

  void begin_record(std::string_view input_name, std::uint64_t line,
                    std::span<const std::string> reasons);
  [[nodiscard]] Outcome<> add_text(std::string_view text);
  // Gives the record a line end if it has none.
  void end_line();

  [[nodiscard]] Outcome<> flush();
  // Also waits for the device, since the input may be deleted next.
  [[nodiscard]] Outcome<> finish();

 private:
  RejectsFile(Descriptor descriptor, const std::string& path);

  Descriptor descriptor_;
  std::string path_;
  Output output_;
  bool within_line_ = false;
};

}  // namespace sluice::cli
