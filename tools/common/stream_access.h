// Opens streams as every command does: with what the engine has to say on standard error.
#pragma once

#include <set>
#include <string>

#include "common/outcome.h"
#include "sluice/engine.h"
#include "sluice/stream.h"

namespace sluice::cli {

// Prints the fallbacks that the engine took.
[[nodiscard]] Outcome<Engine> start_engine();

// A stream whose notices are each printed once: when it opens, on request, and on close().
class ReportingStream {
 public:
  [[nodiscard]] static Outcome<ReportingStream> for_reading(const std::string& directory);
  [[nodiscard]] static Outcome<ReportingStream> for_writing(const std::string& directory,
                                                            const OpenOptions& options = {});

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

struct StreamTotals {
  std::uint64_t records = 0;
  std::uint64_t bytes = 0;
};
StreamTotals add_up(const StreamInfo& info);

}  // namespace sluice::cli
