// Exactly-once read-transform-append.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/batch.h"
#include "sluice/error.h"
#include "sluice/limits.h"
#include "sluice/reader.h"
#include "sluice/stream.h"

namespace sluice {

// A record on its way to the destination. What it points to must last until the next Transform
// call. The Copier sets the record's publishing id and token.
struct Draft {
  Record record;
  std::vector<std::string_view> tags;
  std::vector<Header> headers;
};

// Edits `draft`, which starts as a copy of `source`, and returns whether to append it. It may see a
// record again after a crash, and must then give the same answer and the same key and partition.
using Transform = std::function<Result<bool>(const RecordView& source, Draft& draft)>;

struct CopyOptions {
  // Tells apart the copies from one source to one destination: each stores every record once.
  std::string name = "copy";
  // `from` holds only on the first run, and `resume` must be empty.
  ReaderOptions reading;
  // As ConsumerOptions::filter_label. Let it also name what the transform does to keys.
  std::optional<std::string> filter_label;
  Transform transform;  // Without one, records are copied as they are.
};

struct CopyTotals {
  std::uint64_t stored = 0;
  std::uint64_t duplicates = 0;  // Read again after a crash, and not stored again.
};

// Appends a source's records to a destination, routed anew by key and in each source partition's
// order, exactly once however often it is killed and started. All that it needs to resume is in the
// destination: the source is only read. It keeps both streams open. A keyless record goes to the
// partition with its own's binding key, or its number if there are as many; else they are spread.
// Threads: one caller at a time.
class Copier {
 public:
  // Fails with kInvalidArgument if records were copied under this name with another filter, with
  // kDamaged if the source no longer holds what was copied (a power cut took it back, or a backup
  // was restored), and with kInUse if this copy is running.
  [[nodiscard]] static Result<Copier> start(const Stream& source, const Stream& destination,
                                            const CopyOptions& options = {});

  Copier(Copier&& other) noexcept;
  Copier& operator=(Copier&& other) noexcept;
  ~Copier();  // As finish().

  // Takes a step as Reader::next does, sends its records on their way, and returns it for its news.
  // After an error every later call fails: start again to go on.
  [[nodiscard]] Result<Slice> next(std::chrono::nanoseconds timeout = {});

  // Waits until all that was sent is confirmed, and notes where the next run starts.
  [[nodiscard]] Result<> finish();

  // Of what is confirmed so far.
  CopyTotals totals() const noexcept;
  // For its statistics.
  const Reader& reader() const noexcept;

 private:
  friend struct detail::Access;
  struct State;
  explicit Copier(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace sluice
