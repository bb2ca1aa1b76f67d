#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "ingest/follow/coroutine.h"
#include "ingest/follow/tail_source.h"
#include "ingest/load.h"

namespace sluice::cli {

// How many files may begin with the same record.
inline constexpr std::uint32_t kMaxFilesOfOneBeginning = 10'000;

// What is kept of a file between two readings of it.
struct FileProgress {
  ReadMark mark;
  std::uint64_t records = 0;   // That have been dealt with.
  std::uint32_t namesake = 0;  // Which it is of the files that begin as it does.
};

// Appends one file from its start, a turn at a time.
//
// Under a named producer, each file has a producer of its own. That is named after the file's first
// record, since its path and inode change. Files that begin alike are told apart by a PrefixCheck,
// and numbered.
class Tail {
 public:
  struct Setting {
    const Stream& stream;
    const LoadPlan& plan;
    const std::optional<std::string>& producer;
    LoadTotals& totals;
    // Abandons the Tail that has this producer, if another has.
    std::function<Outcome<>(const std::string& producer)> make_room_for;
  };

  // Borrows all but `name`.
  Tail(const Setting& setting, std::string name, int descriptor, FileProgress& progress);
  Tail(const Tail&) = delete;
  Tail& operator=(const Tail&) = delete;
  ~Tail();

  // Reads what there is. `partial_line` is for a turn that ends the input.
  [[nodiscard]] Outcome<> take_turn(const Turn& turn, std::optional<PartialLine> partial_line = {});
  bool is_done() const { return coroutine_.is_done(); }

  const std::string& producer_name() const { return producer_name_; }

 private:
  Outcome<> run();
  // Empty if the file has no record.
  Outcome<std::optional<std::uint64_t>> hash_first_record();
  Outcome<Ingester::Mismatch> load_as(const std::optional<std::string>& producer,
                                      bool checks_for_a_copy);
  std::unique_ptr<InputSource> open(InputSource::PauseHandler on_pause);

  const Setting& setting_;
  const InputFile file_;
  const int descriptor_;
  FileProgress& progress_;
  Turn turn_;
  std::optional<PartialLine> partial_line_;
  std::string producer_name_;
  Load* load_ = nullptr;
  Outcome<> outcome_;
  Coroutine coroutine_{[this] { outcome_ = run(); }};
};

}  // namespace sluice::cli
