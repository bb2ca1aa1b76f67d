#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/outcome.h"
#include "sluice/batch.h"
#include "sluice/producer.h"

namespace sluice::cli {

// Finds out what the records of an append with --id are, up to the highest id that is stored.
//
// One at or below its partition's last id is a duplicate or is refused, and only the engine can
// tell which. One above that is new, but has to wait for the verdicts on those before it: nothing
// may be stored after a bad record that stops the command. So all are held, and judged in bulk.
class ResendCheck {
 public:
  struct Held {
    enum class Verdict { kNew, kDuplicate, kNeverStored, kOtherContent };
    Verdict verdict = Verdict::kNew;
    std::uint64_t line = 0;
    std::uint64_t id = 0;
    std::string_view body;
  };

  ResendCheck(std::string producer, std::span<const ProducerMark> marks, std::uint32_t partitions);

  bool must_hold(std::uint64_t id) const noexcept { return highest_id_ && id <= *highest_id_; }
  // Where the engine puts a named producer's record that has no key.
  std::uint32_t keyless_partition(std::uint64_t id) const;

  // Copies the record, which Batch::add has accepted before.
  [[nodiscard]] Outcome<> hold(const Record& record, std::uint32_t partition, std::uint64_t line);
  bool empty() const noexcept { return held_.empty(); }
  std::size_t held_bytes() const noexcept { return bodies_.size() + held_.size() * sizeof(Held); }

  // Has `append` put the question to the engine, and leaves nothing held. The records are in their
  // order, and last until the next hold().
  [[nodiscard]] Outcome<std::vector<Held>> judge(
      const std::function<Result<Receipt>(Batch&&)>& append);

 private:
  std::string producer_;
  std::vector<std::optional<std::uint64_t>> last_ids_;  // By partition.
  std::optional<std::uint64_t> highest_id_;
  std::vector<Held> held_;  // Their bodies are set by judge().
  std::string bodies_;
  std::vector<std::size_t> body_ends_;
  Batch resent_;
};

}  // namespace sluice::cli
