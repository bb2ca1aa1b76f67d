// Opens streams as every command does: with what the engine has to say on standard error.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "common/outcome.h"
#include "sluice/engine.h"
#include "sluice/stream.h"

namespace sluice::cli {

// Prints the fallbacks that the engine took.
[[nodiscard]] Outcome<Engine> start_engine(GuestRights guest_rights = GuestRights::kNone);

// A stream whose notices are each printed once: when it opens, on request, and on close().
class ReportingStream {
 public:
  // `guest_rights` are for any other stream that is then written with its engine.
  [[nodiscard]] static Outcome<ReportingStream> for_reading(
      const std::string& directory, GuestRights guest_rights = GuestRights::kNone);
  // Through its writer, if it has one that allows it. Nothing is removed in the background, so a
  // wrong call is harmless, and a limit that is about to be corrected is not applied first.
  [[nodiscard]] static Outcome<ReportingStream> for_changing(
      const std::string& directory, GuestRights as_guest = GuestRights::kAdminister);

  ReportingStream(Engine engine, Stream stream);

  const Engine& engine() const noexcept { return engine_; }
  const Stream& operator*() const noexcept { return stream_; }
  const Stream* operator->() const noexcept { return &stream_; }

  void print_new_notices();
  // For a stream that was written.
  [[nodiscard]] Outcome<> close();

 private:
  Engine engine_;
  Stream stream_;
  std::set<std::string> printed_notices_;
};

// Fails for a replica, which only its cluster may change. `instead` says what to do.
[[nodiscard]] Outcome<> refuse_replica(const Stream& stream, std::string_view instead);

struct StreamTotals {
  std::uint64_t records = 0;
  std::uint64_t bytes = 0;
  std::uint64_t local_bytes = 0;
  std::uint64_t archived_bytes = 0;
  std::uint64_t next_offsets = 0;  // It rises by each record that is appended.
};
StreamTotals add_up(const StreamInfo& info);

// The partition that an offset on the command line is of.
[[nodiscard]] Outcome<std::uint32_t> partition_of_offset(const Stream& stream,
                                                         std::optional<std::uint32_t> given);

}  // namespace sluice::cli
