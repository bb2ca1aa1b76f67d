// The records of a run. Each is a function of its sequence number, so what a read has to return
// can be worked out without the engine.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "perf/clocks.h"
#include "perf/perf.h"
#include "sluice/stream.h"

namespace sluice::cli::perf {

// The beginning of every body.
struct Stamp {
  std::uint64_t sequence = 0;
  Clock::rep due_ns = 0;  // When it was meant to be sent.

  // All zeros if the body is too short.
  static Stamp of(std::string_view body) {
    Stamp stamp;
    if (body.size() >= sizeof stamp) std::memcpy(&stamp, &body.front(), sizeof stamp);
    return stamp;
  }
};

// Sums up a set of records, in any order.
struct Tally {
  std::uint64_t records = 0;
  std::uint64_t bytes = 0;
  std::uint64_t sequence_squares = 0;  // Wraps around. Shows one record in place of another.

  void add(std::uint64_t sequence, std::uint64_t body_bytes) {
    ++records;
    bytes += body_bytes;
    sequence_squares += sequence * sequence;
  }
  friend bool operator==(const Tally&, const Tally&) = default;
};

// Fails unless they are equal. `reader` is for the message.
[[nodiscard]] Outcome<> check_tally(const Tally& found, const Tally& expected,
                                    std::string_view reader);

struct Workload {
  static constexpr std::uint64_t kMaxCardinality = 1'000'000;
  static constexpr std::uint64_t kGroupedRecords = 1000;

  std::uint64_t records = 0;  // Those appended so far, numbered from 0.
  std::uint64_t size_bytes = 0;
  std::uint64_t cardinality = 0;  // 0: no tags.
  Arrival arrival = Arrival::kMixed;
  bool compressible = false;

  // What store() left with the stream.
  [[nodiscard]] static Outcome<Workload> of(const Stream& stream);
  [[nodiscard]] Outcome<> store(const Stream& stream) const;

  static std::string tag(std::uint64_t value);
  // Which tag a record has, if there are tags.
  std::uint64_t value_of(std::uint64_t sequence) const;

  Tally tally() const;
  // Of the records whose values are marked.
  Tally tally(const std::vector<bool>& values) const;
};

// Every tag, ready to be copied.
class TagTable {
 public:
  explicit TagTable(std::uint64_t cardinality);
  std::string_view operator[](std::uint64_t value) const {
    return {entries_[value].text.data(), entries_[value].size};
  }

 private:
  struct Entry {
    std::array<char, 15> text;
    std::uint8_t size;
  };
  std::vector<Entry> entries_;
};

// Makes one producer's records, by stamping bodies that were made beforehand.
class RecordMaker {
 public:
  RecordMaker(const Workload& workload, const TagTable& tags, Compression compression,
              std::uint64_t seed);

  [[nodiscard]] Result<> fill(Batch& batch, Stamp first, std::uint64_t count);

 private:
  Workload workload_;
  const TagTable& tags_;
  std::string bodies_;
  std::size_t next_body_at_ = 0;
};

}  // namespace sluice::cli::perf
