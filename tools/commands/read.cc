#include "commands/read.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <limits>

#include "commands/loss_text.h"
#include "commands/remembered_fields.h"
#include "commands/stream_access.h"
#include "common/console.h"
#include "common/output.h"
#include "common/stop.h"
#include "common/text.h"

namespace sluice::cli {
namespace {

constexpr int kPipeBytes = 1 << 20;

// Takes a reader's slices to standard output.
class Replay {
 public:
  Replay(const ReadOptions& options, OpenStream& stream, Reader& reader)
      : options_(options),
        stream_(stream),
        reader_(reader),
        limit_(options.limit.value_or(std::numeric_limits<std::uint64_t>::max())),
        printer_(options.format),
        // Records on a terminal are progress enough, and would be drawn over.
        progress_(!options.follow && (options.count || ::isatty(STDOUT_FILENO) == 0)) {}

  Outcome<> run() {
    Outcome<> replayed = take_slices();
    if (replayed && options_.count) output_.buffer() += fmt::format("{}\n", records_);
    // The records before a fault of the stream are still printed.
    if (!output_failed_) CLI_TRY(output_.flush());
    return replayed;
  }

  std::uint64_t records() const { return records_; }

 private:
  Outcome<> take_slices() {
    while (records_ < limit_) {
      if (stop_requested()) {
        if (options_.follow) return {};
        return stopped(fmt::format("stopped by a signal after {}", counted(records_, "record")));
      }
      CLI_ASSIGN(const Slice slice, next_slice());
      if (slice.caught_up() && !options_.follow) return {};
      if (Outcome<> taken = take(slice); !taken) {
        output_failed_ = true;
        return taken;
      }
      if (progress_.due()) progress_.show(counted(records_, "record"));
    }
    return {};
  }

  Outcome<Slice> next_slice() {
    Result<Slice> slice = options_.follow ? reader_.try_next() : reader_.next();
    if (!slice && slice.error().code == ErrorCode::kDamaged && !options_.skip_damaged) {
      return fail("{} (--skip-damaged reads the rest)", slice.error().message);
    }
    return slice;
  }

  Outcome<> take(const Slice& slice) {
    switch (slice.kind()) {
      case Slice::Kind::kRecords:
        return print_records(slice);
      case Slice::Kind::kProgress:
        break;
      case Slice::Kind::kCaughtUp:
        CLI_TRY(output_.flush());
        stream_.print_new_notices();
        return wait_for_reader();
      case Slice::Kind::kPending:
        return wait_for_reader();
      case Slice::Kind::kExpired:
        warn(describe(slice.loss()) + " expired before this read came to them");
        break;
      case Slice::Kind::kDamaged:
        warn(describe(slice.loss()) + " skipped as damaged");
        break;
      case Slice::Kind::kRewound:
        warn(describe(slice.loss()) + " taken back by a power cut; others will get those offsets");
        break;
    }
    return {};
  }

  Outcome<> print_records(const Slice& slice) {
    const auto wanted = slice.records().first(std::min(slice.size(), limit_ - records_));
    records_ += wanted.size();
    if (options_.count) return {};
    for (const RecordView& record : wanted) {
      printer_.append(output_.buffer(), slice.partition(), record);
      CLI_TRY(output_.flush_if_full());
    }
    return {};
  }

  // Standard output is watched too, so that `read --follow | head` ends when head does.
  Outcome<> wait_for_reader() {
    CLI_ASSIGN(const int descriptor, reader_.descriptor());
    std::array<pollfd, 3> watched{{{.fd = descriptor, .events = POLLIN},
                                   {.fd = stop_descriptor(), .events = POLLIN},
                                   {.fd = STDOUT_FILENO}}};
    if (::poll(watched.data(), watched.size(), -1) < 0 && errno != EINTR) {
      return fail("cannot wait for records: {}", describe_errno(errno));
    }
    if (watched.back().revents != 0) {
      return std::unexpected(Failure(Failure::Kind::kOutputClosed, {}));
    }
    return {};
  }

  const ReadOptions& options_;
  OpenStream& stream_;
  Reader& reader_;
  std::uint64_t limit_;
  RecordPrinter printer_;
  Output output_;
  Progress progress_;
  std::uint64_t records_ = 0;
  bool output_failed_ = false;
};

std::string stats_json(const ReaderStats& stats, const EngineInfo& engine,
                       std::chrono::duration<double> elapsed) {
  return fmt::format(R"({{"chunks":{},"chunks_read":{},"bloom_false_positives":{},"bytes_read":{},)"
                     R"("records_matched":{},"seconds":{:.6f},"simd":{},"io_backend":"{}"}})",
                     stats.chunks, stats.chunks_read, stats.bloom_false_positives, stats.bytes_read,
                     stats.records_matched, elapsed.count(), json_string(engine.simd),
                     to_string(engine.io_backend));
}

}  // namespace

Outcome<> run(const ReadOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  ReaderOptions wanted{.from = options.from.value_or(From::first()),
                       .partitions = options.partitions,
                       .follow = options.follow,
                       .skip_damaged = options.skip_damaged};
  CLI_ASSIGN(wanted.filter, make_filter(options.filter));
  std::ranges::sort(wanted.partitions);
  wanted.partitions.erase(std::ranges::unique(wanted.partitions).begin(), wanted.partitions.end());

  CLI_ASSIGN(OpenStream stream, OpenStream::for_reading(options.stream));
  CLI_ASSIGN(Reader reader, blame_arguments(stream->reader(wanted)));
  for (const std::string& warning : tag_filter_warnings(stream->config(), options.filter.tags)) {
    warn(warning);
  }
  ::fcntl(STDOUT_FILENO, F_SETPIPE_SZ, kPipeBytes);  // A hint, and only for a pipe.

  Replay replay(options, stream, reader);
  Outcome<> replayed = replay.run();
  stream.print_new_notices();
  if (!options.stats) return replayed;

  ReaderStats stats = reader.stats();
  stats.records_matched = replay.records();  // The reader may have gone past --limit.
  std::string line =
      stats_json(stats, stream.engine().info(), std::chrono::steady_clock::now() - start);
  if (replayed) {
    print_error_line(line);
  } else {
    replayed.error().last_line = std::move(line);
  }
  return replayed;
}

}  // namespace sluice::cli
