#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "cli/commands.h"
#include "cli/explain.h"
#include "cli/filter_options.h"
#include "cli/read_report.h"
#include "cli/record_command.h"
#include "cli/record_printer.h"
#include "cli/resuming.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/output.h"
#include "common/stop.h"
#include "common/stream_access.h"
#include "common/text.h"
#include "sluice/consumer.h"
#include "sluice/positions.h"
#include "sluice/reader.h"

namespace sluice::cli {
namespace {

struct ReadOptions {
  std::string stream;
  std::optional<From> from;
  std::optional<std::uint64_t> to;
  FilterOptions filter;
  std::vector<std::uint32_t> partitions;
  std::optional<std::uint64_t> limit;
  std::optional<std::uint64_t> last;
  bool reverse = false;
  Order order = Order::kInTurn;
  bool count = false;
  bool follow = false;
  std::optional<std::string> consumer;
  std::optional<std::string> exec;
  std::optional<std::string> quarantine;
  std::uint32_t max_tries = 3;
  bool skip_damaged = false;
  OutputFormat format = OutputFormat::kBody;
  std::vector<std::string> fields;
  bool stats = false;
  bool explain = false;
};

constexpr Syntax<OutputFormat> kOutputFormat{
    "body|json|csv", "body, json or csv", [](std::string_view text) {
      return choose<OutputFormat>(text, {{"body", OutputFormat::kBody},
                                         {"json", OutputFormat::kJson},
                                         {"csv", OutputFormat::kCsv}});
    }};

constexpr Syntax<std::uint32_t> kTries{
    "N", "a whole number from 1 to 1000", [](std::string_view text) {
      const std::uint64_t tries = parse_count(text).value_or(0);
      return tries >= 1 && tries <= 1000 ? std::optional<std::uint32_t>(tries) : std::nullopt;
    }};

constexpr Syntax<Order> kOrder{"turns|time", "turns or time", [](std::string_view text) {
                                 return choose<Order>(
                                     text, {{"turns", Order::kInTurn}, {"time", Order::kTime}});
                               }};

void declare_flags(Flags& flags, ReadOptions& options) {
  flags.stream(options.stream);
  flags.value("--from", kFrom, options.from, "Where to start in each partition (default first)");
  flags.value("--to", kOffset, options.to, "End before this offset, in each partition")
      .excludes("--follow");
  declare_flags(flags, options.filter);
  declare_key_filter(flags, options.filter);
  flags.repeated("--partition", kPartition, options.partitions, "Only this partition. Repeats");
  flags.value("--limit", kCount, options.limit, "Stop after N records");
  flags.value("--last", kCount, options.last, "Only the newest N that match, oldest first")
      .excludes("--consumer");
  flags.toggle("--reverse", options.reverse, "Newest first")
      .excludes("--follow")
      .excludes("--consumer");
  flags
      .value("--order", kOrder, options.order, "time merges the partitions by their records' times")
      .excludes("--consumer");
  flags.toggle("--count", options.count, "Print only the number of records");
  flags.toggle("--follow", options.follow, "At the end, wait for more");
  flags.value("--consumer", text_syntax("NAME"), options.consumer,
              "Resume after NAME's stored offsets, and store them; --from resets them.\n"
              "Processes with one name share the partitions");
  flags
      .value("--exec", text_syntax("COMMAND"), options.exec,
             "Run it with sh for each record, on its standard input, and pass the record only\n"
             "if it succeeds")
      .needs("--consumer");
  flags
      .value("--quarantine", text_syntax("STREAM"), options.quarantine,
             "Put a record whose command keeps failing there, and go on")
      .needs("--exec");
  flags.value("--max-tries", kTries, options.max_tries, "Before the quarantine (default 3)")
      .needs("--quarantine");
  flags.toggle("--skip-damaged", options.skip_damaged, "Warn of damaged records, and go on");
  flags.value("--format", kOutputFormat, options.format,
              "json adds the partition, offset, time, key, tags and headers, and shows tombstones");
  flags
      .value("--fields", kNameList, options.fields,
             "Print only these, as a JSON object or as CSV: paths such as items[0].sku, and\n"
             "@partition, @offset, @time, @append_time, @key, @tags, @body and @tombstone")
      .excludes("--count");
  flags.toggle("--stats", options.stats, "End with what was read, as JSON on standard error");
  flags.toggle("--explain", options.explain, "Read no record, but say what the filter would skip")
      .excludes("--from")
      .excludes("--to")
      .excludes("--last")
      .excludes("--partition")
      .excludes("--limit")
      .excludes("--consumer")
      .excludes("--stats");
}

constexpr int kPipeBytes = 1 << 20;

// Takes the slices of a Reader or a Consumer to standard output.
template <typename Source>
class Printout {
 public:
  Printout(const ReadOptions& options, ReportingStream& stream, Source& reader,
           RecordPrinter& printer)
      : options_(options),
        stream_(stream),
        reader_(reader),
        limit_(options.limit.value_or(std::numeric_limits<std::uint64_t>::max())),
        printer_(printer),
        // Records on a terminal are progress enough, and would be drawn over.
        progress_(!options.follow && !options.exec &&
                  (options.count || ::isatty(STDOUT_FILENO) == 0)) {}

  Outcome<> run() {
    if (!options_.count && !options_.exec) output_.buffer() = printer_.heading();
    Outcome<> replayed = take_slices();
    if (replayed && options_.count) output_.buffer() += fmt::format("{}\n", records_);
    // The records before a fault of the stream are still printed.
    if (!output_failed_) SLUICE_TRY(output_.flush());
    if (replayed) hint();
    if (replayed) printer_.warn_of_missing_fields();
    return replayed;
  }

  ReaderStats stats() const {
    ReaderStats stats = reader_.stats();
    stats.records_matched = records_;  // The reader may have gone past --limit.
    return stats;
  }

 private:
  Outcome<> take_slices() {
    while (records_ < limit_) {
      if (stop_requested()) {
        if (options_.follow) return {};
        return stopped(fmt::format("stopped by a signal after {}", counted(records_, "record")));
      }
      const Slice slice = SLUICE_TRY(next_slice());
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
    return advise_on_damage(options_.follow ? reader_.try_next() : reader_.next(),
                            options_.skip_damaged);
  }

  Outcome<> take(const Slice& slice) {
    if (slice.caught_up()) {
      SLUICE_TRY(output_.flush());
      stream_.print_new_notices();
      hint();
    }
    if (slice.caught_up() || slice.kind() == Slice::Kind::kPending) return wait_for_reader();

    warn_of_loss(slice);
    if constexpr (std::is_same_v<Source, Consumer>) {
      if (options_.quarantine) return execute_or_quarantine(slice);
      return options_.exec ? execute(slice) : consume(slice);
    } else {
      return print_records(slice);
    }
  }

  // Stores the position after what the reader of the output has taken. It has to wait for that now,
  // because the next call may give the partition to another process.
  Outcome<> consume(const Slice& slice) {
    line_ends_.clear();
    Outcome<> handed_over = print_records(slice);
    if (handed_over) handed_over = output_.flush();
    if (handed_over) handed_over = output_.wait_until_taken();
    SLUICE_TRY(output_.sync());  // Or a power cut could keep the position, and lose the records.
    const std::size_t taken =
        std::ranges::upper_bound(line_ends_, output_.taken_bytes()) - line_ends_.begin();
    if (taken == slice.size()) {
      SLUICE_TRY(reader_.store(slice.position()));
    } else if (taken > 0) {
      SLUICE_TRY(reader_.store(slice.position_after(slice.records()[taken - 1])));
    }
    return handed_over;
  }

  std::expected<void, CommandFailure> run_command(const Slice& slice, const RecordView& record) {
    if (!printer_.shows(record)) return {};
    std::string input = printer_.heading();
    if (Result<> printed = printer_.append(input, slice.partition(), record); !printed) {
      return std::unexpected(CommandFailure{std::move(printed).error().message});
    }
    auto done = run_for_record(*options_.exec, input, slice.partition(), record);
    if (done) ++records_;
    return done;
  }

  static std::string describe(const Slice& slice, const RecordView& record,
                              const CommandFailure& failure) {
    return fmt::format("partition {}, offset {}: {}", slice.partition(), record.offset(),
                       failure.reason);
  }

  Outcome<> execute(const Slice& slice) {
    for (const RecordView& record : slice) {
      if (records_ == limit_ || stop_requested()) return {};
      if (const auto done = run_command(slice, record); !done) {
        return fail(
            "{}; the next run begins with that record{}", describe(slice, record, done.error()),
            done.error().may_be_the_records ? ", and --quarantine STREAM sets such records aside"
                                            : "");
      }
      SLUICE_TRY(reader_.store(slice.position_after(record)));
    }
    return reader_.store(slice.position());
  }

  // The slice has one record, so that a stop and the limit are seen after each.
  Outcome<> execute_or_quarantine(const Slice& slice) {
    Outcome<> outcome;
    SLUICE_TRY(
        reader_.process(slice, [&](const RecordView& record) -> std::expected<void, std::string> {
          const auto done = run_command(slice, record);
          if (done) return {};
          if (done.error().may_be_the_records) {
            warn(describe(slice, record, done.error()));
          } else {
            outcome = fail("{}, as it would for any record; check --exec",
                           describe(slice, record, done.error()));
          }
          return std::unexpected(done.error().reason);
        }));
    return outcome;
  }

  Outcome<> print_records(const Slice& slice) {
    for (const RecordView& record : slice) {
      if (records_ == limit_) break;
      if (printer_.shows(record)) {
        ++records_;
        if (!options_.count)
          SLUICE_TRY(printer_.append(output_.buffer(), slice.partition(), record));
      }
      if constexpr (std::is_same_v<Source, Consumer>) line_ends_.push_back(output_.end_position());
      SLUICE_TRY(output_.flush_if_full());
    }
    return {};
  }

  void hint() {
    if (!hinted_) hinted_ = hint_at_slips(reader_);
  }

  // Standard output is watched too, so that `read --follow | head` ends when head does.
  Outcome<> wait_for_reader() {
    const int descriptor = SLUICE_TRY(reader_.descriptor());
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
  ReportingStream& stream_;
  Source& reader_;
  std::uint64_t limit_;
  RecordPrinter& printer_;
  Output output_;
  Progress progress_;
  std::uint64_t records_ = 0;
  std::vector<std::uint64_t> line_ends_;  // Where each record of the slice ends in the output.
  bool output_failed_ = false;
  bool hinted_ = false;
};

Outcome<Consumer> join_consumer(const ReadOptions& options, const Engine& engine,
                                const Stream& stream, const ReaderOptions& wanted) {
  const std::string& name = *options.consumer;
  SLUICE_TRY(blame_arguments(stream.reader(wanted)));
  if (options.from) {
    SLUICE_TRY(check_not_past_the_end(stream, *options.from, options.partitions));
    const Result<> reset = reset_consumer(stream, name, *options.from, options.partitions);
    if (!reset && reset.error().code == ErrorCode::kInUse) {
      return fail("{}, or leave out --from to join it", reset.error().message);
    }
    SLUICE_TRY(blame_arguments(reset));
  }
  ConsumerOptions joining{.name = name,
                          .reading = wanted,
                          .filter_label = as_flags(options.filter),
                          .auto_store = std::nullopt,
                          .until_moves = until_moves(options.filter)};
  if (options.quarantine) {
    joining.auto_store = AutoStore{.every_records = 1};
    joining.quarantine = Quarantine{engine, *options.quarantine, options.max_tries};
  }
  Result<Consumer> consumer = Consumer::join(stream, joining);
  if (!consumer && consumer.error().message.ends_with("reset its position")) {
    consumer.error().message += " with --from";
  }
  return blame_arguments(std::move(consumer));
}

template <typename Source>
Outcome<> print_all(const ReadOptions& options, ReportingStream& stream, Source& source,
                    RecordPrinter& printer, std::chrono::steady_clock::time_point start) {
  warn_of_tag_filter(stream->config(), options.filter);
  ::fcntl(STDOUT_FILENO, F_SETPIPE_SZ, kPipeBytes);  // A hint, and only for a pipe.

  Printout printout(options, stream, source, printer);
  Outcome<> replayed = printout.run();
  if constexpr (std::is_same_v<Source, Consumer>) {
    if (replayed && !options.follow && options.limit != 0 && source.partitions().empty()) {
      say(fmt::format("other processes are reading every partition as '{}'", *options.consumer));
    }
    if (const Result<> left = source.leave(); replayed) replayed = left;
  }
  stream.print_new_notices();
  if (!options.stats) return replayed;
  return end_with_stats(std::move(replayed), printout.stats(), stream.engine().info(), start);
}

Outcome<> run(const ReadOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  if (options.consumer && options.count) {
    return wrong_call(
        "--count prints no record, so it cannot move a consumer; leave one out, or see the "
        "consumer's lag with sluice info");
  }
  ReaderOptions wanted{.from = options.from.value_or(From::first()),
                       .partitions = options.partitions,
                       .follow = options.follow,
                       .skip_damaged = options.skip_damaged,
                       .to = options.to,
                       .order = options.order,
                       .reverse = options.reverse,
                       .last = options.last};
  wanted.filter = SLUICE_TRY(make_filter(options.filter));
  std::optional<FieldPrinter> fields;
  if (const bool as_csv = options.format == OutputFormat::kCsv; as_csv || !options.fields.empty()) {
    fields = SLUICE_TRY(FieldPrinter::make(options.fields, as_csv));
  }
  RecordPrinter printer(options.format, std::move(fields),
                        !options.exec && ::isatty(STDOUT_FILENO) == 1);
  // What is not printed must not count.
  if (options.last && !printer.shows_tombstones()) {
    SLUICE_TRY(add_condition(wanted.filter, "NOT @tombstone"));
  }
  std::ranges::sort(wanted.partitions);
  wanted.partitions.erase(std::ranges::unique(wanted.partitions).begin(), wanted.partitions.end());

  ReportingStream stream = SLUICE_TRY(ReportingStream::for_reading(options.stream));
  if (options.explain) return explain(stream, options.filter, wanted.filter, options.format);
  if (options.consumer) {
    Consumer consumer = SLUICE_TRY(join_consumer(options, stream.engine(), *stream, wanted));
    return print_all(options, stream, consumer, printer, start);
  }
  Reader reader = SLUICE_TRY(blame_arguments(stream->reader(wanted)));
  return print_all(options, stream, reader, printer, start);
}

}  // namespace

Command read_command() {
  return make_command<ReadOptions>("read", "Replay records",
                                   "events --tag data.region:APAC --since 7d", declare_flags, run);
}

}  // namespace sluice::cli
