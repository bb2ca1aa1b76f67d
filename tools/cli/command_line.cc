// The only file that includes CLI11, which is slow to compile. To add a command: give it an options
// struct and a run() in commands/, a declare() here, and a line in run_command_line.
#include "cli/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <functional>
#include <memory>

#include "cli/alter.h"
#include "cli/append.h"
#include "cli/compact.h"
#include "cli/consumer.h"
#include "cli/copy.h"
#include "cli/create.h"
#include "cli/delete.h"
#include "cli/info.h"
#include "cli/list.h"
#include "cli/read.h"
#include "cli/serve.h"
#include "cli/trim.h"
#include "cli/user.h"
#include "cli/verify.h"
#include "common/output.h"
#include "common/quantities.h"
#include "common/text.h"
#include "perf/perf.h"
#include "sluice/engine.h"
#include "sluice/limits.h"

namespace sluice::cli {
namespace {

// A kind of value that a flag takes.
template <typename T>
struct Syntax {
  const char* placeholder;
  const char* expectation;
  std::optional<T> (*parse)(std::string_view text);
};

constexpr Syntax<std::string> text_syntax(const char* placeholder) {
  return {placeholder, "a value that is not empty", [](std::string_view text) {
            return text.empty() ? std::nullopt : std::optional<std::string>(text);
          }};
}

template <typename T>
std::optional<T> choose(std::string_view text,
                        std::initializer_list<std::pair<std::string_view, T>> choices) {
  for (const auto& [name, value] : choices) {
    if (text == name) return value;
  }
  return std::nullopt;
}

std::optional<std::uint32_t> parse_partition(std::string_view text) {
  const auto number = parse_count(text);
  if (!number || *number > limits::kMaxPartitions) return std::nullopt;
  return static_cast<std::uint32_t>(*number);
}

std::optional<std::uint16_t> parse_port(std::string_view text) {
  const auto number = parse_count(text);
  if (!number || *number > UINT16_MAX) return std::nullopt;
  return static_cast<std::uint16_t>(*number);
}

std::optional<From> parse_from(std::string_view text) {
  if (const auto offset = parse_count(text)) return From::offset(*offset);
  return choose<From>(text,
                      {{"first", From::first()}, {"last", From::last()}, {"next", From::next()}});
}

std::optional<std::vector<std::string>> parse_list(std::string_view text) {
  std::vector<std::string> items;
  for (std::size_t begin = 0; begin <= text.size();) {
    std::string item(text.substr(begin, text.find(',', begin) - begin));
    begin += item.size() + 1;
    item.erase(item.find_last_not_of(' ') + 1).erase(0, item.find_first_not_of(' '));
    if (item.empty()) return std::nullopt;
    items.push_back(std::move(item));
  }
  return items;
}

constexpr auto kField = text_syntax("FIELD");
constexpr Syntax<std::uint64_t> kCount{"N", "a whole number", parse_count};
constexpr Syntax<std::uint32_t> kPartition{"N", "a whole number up to 65536", parse_partition};
constexpr Syntax<std::uint16_t> kPort{"N", "a port number up to 65535", parse_port};
constexpr Syntax<std::uint64_t> kSize{"SIZE", "a size such as 500MB or 2GiB", parse_size_bytes};
constexpr Syntax<std::uint64_t> kOffset{"OFFSET", "a whole number", parse_count};
constexpr Syntax<std::chrono::nanoseconds> kDuration{
    "DURATION", "a duration such as 90s, 12h or 7d", parse_duration};
constexpr Syntax<TimeUnit> kTimeUnit{"s|ms|us|ns", "s, ms, us or ns", parse_time_unit};
constexpr Syntax<std::string> kTimeFormat{
    "PATTERN", "a pattern of %Y %y %m %b %d %j %a %H %I %p %M %S and a last %z, such as '%d/%m/%Y'",
    parse_time_format};
constexpr Syntax<std::vector<std::string>> kList{"A,B,C", "names between commas", parse_list};
constexpr Syntax<From> kFrom{"first|last|next|OFFSET",
                             "first, last, next or an offset (for a time, use --since)",
                             parse_from};
constexpr Syntax<Durability> kDurability{
    "sync|written", "sync or written", [](std::string_view text) {
      return choose<Durability>(text,
                                {{"sync", Durability::kSync}, {"written", Durability::kWritten}});
    }};
constexpr Syntax<Compression> kCompression{
    "none|lz4|zstd", "none, lz4 or zstd", [](std::string_view text) {
      return choose<Compression>(
          text,
          {{"none", Compression::kNone}, {"lz4", Compression::kLz4}, {"zstd", Compression::kZstd}});
    }};
constexpr Syntax<bool> kSwitch{"on|off", "on or off", [](std::string_view text) {
                                 return choose<bool>(text, {{"on", true}, {"off", false}});
                               }};
constexpr Syntax<InputFormat> kInputFormat{
    "json|lines", "json or lines", [](std::string_view text) {
      return choose<InputFormat>(text,
                                 {{"json", InputFormat::kJson}, {"lines", InputFormat::kLines}});
    }};
constexpr Syntax<OutputFormat> kOutputFormat{
    "body|json", "body or json", [](std::string_view text) {
      return choose<OutputFormat>(text,
                                  {{"body", OutputFormat::kBody}, {"json", OutputFormat::kJson}});
    }};
constexpr Syntax<PerfPhase> kPerfPhase{
    "append|live|replay|filter|seek", "append, live, replay, filter or seek",
    [](std::string_view text) {
      return choose<PerfPhase>(text, {{"append", PerfPhase::kAppend},
                                      {"live", PerfPhase::kLive},
                                      {"replay", PerfPhase::kReplay},
                                      {"filter", PerfPhase::kFilter},
                                      {"seek", PerfPhase::kSeek}});
    }};
constexpr Syntax<Arrival> kArrival{
    "mixed|grouped", "mixed or grouped", [](std::string_view text) {
      return choose<Arrival>(text, {{"mixed", Arrival::kMixed}, {"grouped", Arrival::kGrouped}});
    }};
constexpr Syntax<std::uint64_t> kPercent{
    "PERCENT", "a whole percentage such as 10", [](std::string_view text) {
      return parse_count(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)));
    }};

// Declares one command's arguments. Each target has to outlive the parse.
class Flags {
 public:
  explicit Flags(CLI::App& command) : command_(command) {}

  void stream(std::string& target) {
    value("STREAM", text_syntax(""), target, "The stream's directory")->required();
  }

  CLI::Option* toggle(const char* name, bool& target, const char* help) {
    return command_.add_flag_callback(name, [&target] { target = true; }, help);
  }

  template <typename T, typename Target>
  CLI::Option* value(const char* name, const Syntax<T>& syntax, Target& target, const char* help) {
    return add(name, syntax.placeholder, syntax.expectation, help,
               [parse = syntax.parse, &target](std::string_view text) {
                 std::optional<T> parsed = parse(text);
                 if (parsed) target = T(*parsed);
                 return parsed.has_value();
               });
  }

  template <typename T>
  CLI::Option* repeated(const char* name, const Syntax<T>& syntax, std::vector<T>& target,
                        const char* help) {
    return add(name, syntax.placeholder, syntax.expectation, help,
               [parse = syntax.parse, &target](std::string_view text) {
                 std::optional<T> parsed = parse(text);
                 if (parsed) target.push_back(*parsed);
                 return parsed.has_value();
               })
        ->take_all();
  }

 private:
  CLI::Option* add(const char* name, const char* placeholder, const char* expectation,
                   const char* help, std::function<bool(std::string_view)> take) {
    const auto take_each = [=, take = std::move(take)](const CLI::results_t& texts) {
      for (const std::string& text : texts) {
        if (take(text)) continue;
        throw CLI::ValidationError(
            fmt::format("{} takes {}, not {}", name, expectation, excerpt(text)));
      }
      return true;
    };
    return command_.add_option(name, take_each, help)->type_name(placeholder);
  }

  CLI::App& command_;
};

void declare(Flags& flags, ConfigChanges& config) {
  flags.value("--segment-bytes", kSize, config.segment_bytes,
              "Start a new file at this size (at first 256MiB)");
  flags.value("--max-record-bytes", kSize, config.max_record_bytes,
              "The largest record, up to 64MiB (at first 1MiB)");
  flags.value("--durability", kDurability, config.durability,
              "Confirm after the device's flush (at first), or after the write");
  flags.value("--max-age", kDuration, config.max_age,
              "Remove records this long after their append");
  flags.value("--max-bytes", kSize, config.max_bytes,
              "Remove the oldest records of a partition that is larger");
  flags.value("--compression", kCompression, config.compression,
              "How new records are stored (at first none)");
  flags.value("--regroup", kSwitch, config.regroup,
              "Rewrite small appends in the background, to filter faster (at first on)");
  flags.value("--tombstone-grace", kDuration, config.tombstone_grace,
              "How long compaction keeps a tombstone (at first 24h)");
}

void declare(Flags& flags, TimeRules& rules) {
  flags.value("--time-unit", kTimeUnit, rules.unit,
              "The unit of epoch numbers (default: by their size)");
  flags.value("--time-format", kTimeFormat, rules.format,
              "How times are written, such as '%d/%m/%Y %H:%M'");
}

void declare(Flags& flags, Fields& fields) {
  flags.repeated("--tag", kField, fields.tags,
                 "Tag records FIELD:value. Repeats; the first one filters fastest");
  flags.value("--key", kField, fields.key, "The key, which picks the partition");
  flags.value("--time", kField, fields.time, "The record's time, as text or an epoch number");
  declare(flags, fields.time_rules);
  flags.repeated("--header", kField, fields.headers, "Copy the field into a typed header. Repeats");
}

void declare(Flags& flags, FilterOptions& filter) {
  flags.value("--since", text_syntax("TIME"), filter.since,
              "Records at or after a date, a time, an epoch number, or a duration ago (15m)");
  flags.value("--until", text_syntax("TIME"), filter.until, "Records before that time");
  declare(flags, filter.time_rules);
  flags.repeated("--tag", text_syntax("FIELD:VALUE"), filter.tags,
                 "Records with any of these tags. Repeats");
  flags.toggle("--all-tags", filter.all_tags, "Records with all of the tags instead");
  flags.toggle("--untagged", filter.untagged, "Also records with no tag; alone, only those");
  flags.value("--where", text_syntax("EXPR"), filter.where,
              "A SQL condition on headers and JSON fields: \"region = 'APAC' AND data.n > 100\"");
}

void declare(Flags& flags, CreateOptions& options) {
  flags.stream(options.stream);
  CLI::Option* partitions = flags.value("--partitions", kPartition, options.partitions,
                                        "Spread records over N partitions by key (default 1)");
  flags
      .value("--binding-keys", kList, options.binding_keys, "One partition for each of these keys")
      ->excludes(partitions);
  flags.toggle("--compact", options.compact, "Keep only the newest record of each key");
  declare(flags, options.config);
}

void declare(Flags& flags, AppendOptions& options) {
  flags.stream(options.stream);
  flags
      .repeated("FILE", text_syntax(""), options.files,
                "JSON Lines, an array or indented documents, plain, gzip or zstd\n"
                "(default, or -: standard input)")
      ->expected(0, -1)
      ->allow_extra_args();
  declare(flags, options.fields);
  flags.value("--producer", text_syntax("NAME"), options.producer,
              "Store each record once, however often this command is run");
  flags.value("--id", kField, options.id_field,
              "The producer's increasing id (default: the position in the input)");
  flags.toggle("--envelope", options.envelope,
               "Require a valid event_id, event_type, occurred_at and data");
  flags.toggle("--tombstones", options.tombstones, "Each record says that its key is deleted");
  flags.value("--rejects", text_syntax("FILE"), options.rejects,
              "Add bad records to FILE with their reasons, and go on");
  flags.value("--format", kInputFormat, options.format, "lines takes any text, one record a line");
  flags.toggle("--acks", options.acks, "Print PARTITION FIRST_OFFSET LAST_OFFSET for each confirm");
  flags.toggle("--json", options.json, "End with the counts as JSON on standard output");
}

void declare(Flags& flags, ReadOptions& options) {
  flags.stream(options.stream);
  flags.value("--from", kFrom, options.from, "Where to start in each partition (default first)");
  declare(flags, options.filter);
  flags.repeated("--partition", kPartition, options.partitions, "Only this partition. Repeats");
  flags.value("--limit", kCount, options.limit, "Stop after N records");
  flags.toggle("--count", options.count, "Print only the number of records");
  flags.toggle("--follow", options.follow, "At the end, wait for more");
  flags.value("--consumer", text_syntax("NAME"), options.consumer,
              "Resume after NAME's stored offsets, and store them; --from resets them.\n"
              "Processes with one name share the partitions");
  flags.toggle("--skip-damaged", options.skip_damaged, "Warn of damaged records, and go on");
  flags.value("--format", kOutputFormat, options.format,
              "json adds the partition, offset, time, key, tags and headers");
  flags.toggle("--stats", options.stats, "End with what was read, as JSON on standard error");
}

void declare(Flags& flags, CopyRequest& options) {
  flags.value("SOURCE", text_syntax(""), options.source, "The stream to read")->required();
  flags
      .value("DEST", text_syntax(""), options.destination,
             "The stream to append to; made with one partition if it is missing")
      ->required();
  flags.value("--key", kField, options.key, "A new key, which picks the partition in DEST");
  flags.value("--from", kFrom, options.from, "Where the first run starts (default first)");
  declare(flags, options.filter);
  flags.repeated("--partition", kPartition, options.partitions,
                 "Only this partition of SOURCE. Repeats");
  flags.value("--name", text_syntax("NAME"), options.name,
              "Tells this copy from others between the same streams");
  flags.toggle("--follow", options.follow, "At the end, wait for more");
  flags.toggle("--skip-damaged", options.skip_damaged, "Warn of damaged records, and go on");
  flags.toggle("--stats", options.stats, "End with what was read, as JSON on standard error");
  flags.toggle("--json", options.json, "End with the counts as JSON on standard output");
}

void declare(Flags& flags, ConsumerChange& options) {
  flags.stream(options.stream);
  flags.value("NAME", text_syntax(""), options.name, "The consumer")->required();
  flags.value("--reset", kFrom, options.reset, "Where it reads from next");
  flags
      .value("--reset-to-time", text_syntax("TIME"), options.reset_time,
             "From the first record at or after a time, or a duration ago")
      ->excludes("--reset");
  declare(flags, options.time_rules);
  flags.repeated("--partition", kPartition, options.partitions,
                 "Reset only this partition. Repeats");
  flags.toggle("--delete", options.remove, "Forget the consumer")
      ->excludes("--reset", "--reset-to-time", "--partition");
}

void declare(Flags& flags, InfoOptions& options) {
  flags.stream(options.stream);
  flags.toggle("--json", options.json, "Print JSON");
}

void declare(Flags& flags, VerifyOptions& options) { flags.stream(options.stream); }

void declare(Flags& flags, ListOptions& options) {
  flags.value("DIR", text_syntax(""), options.directory, "The directory that holds the streams")
      ->required();
  flags.toggle("--json", options.json, "Print JSON");
}

void declare(Flags& flags, AlterOptions& options) {
  flags.stream(options.stream);
  declare(flags, options.config);
  flags.toggle("--no-max-age", options.config.remove_max_age, "Remove the age limit")
      ->excludes("--max-age");
  flags.toggle("--no-max-bytes", options.config.remove_max_bytes, "Remove the size limit")
      ->excludes("--max-bytes");
  declare(flags, options.fields);
  flags.toggle("--no-tag", options.forget_tags, "Forget the tag fields")->excludes("--tag");
  flags.toggle("--no-key", options.forget_key, "Forget the key field")->excludes("--key");
  flags.toggle("--no-time", options.forget_time, "Forget the time field")->excludes("--time");
  flags.toggle("--no-header", options.forget_headers, "Forget the header fields")
      ->excludes("--header");
}

void declare(Flags& flags, TrimOptions& options) {
  flags.stream(options.stream);
  flags.value("--before", kOffset, options.before_offset, "Also remove the records before OFFSET");
  flags
      .value("--partition", kPartition, options.partition,
             "The partition that OFFSET is of, if there are several")
      ->needs("--before");
}

void declare(Flags& flags, CompactOptions& options) { flags.stream(options.stream); }

void declare(Flags& flags, DeleteOptions& options) { flags.stream(options.stream); }

void declare(Flags& flags, PerfOptions& options) {
  CLI::Option* stream =
      flags.value("STREAM", text_syntax(""), options.stream,
                  "A new stream to fill and keep, or with --only a kept one to read");
  flags
      .value("--directory", text_syntax("DIR"), options.directory,
             "Where to work without a STREAM (default: the current directory)")
      ->excludes(stream);
  flags.repeated("--only", kPerfPhase, options.only, "Only this phase. Repeats");
  flags.value("--records", kCount, options.records, "Append N records");
  flags.value("--duration", kDuration, options.duration,
              "Append for this long (with neither: 5s, or 4GB if that comes first)");
  flags.value("--warmup", kDuration, options.warmup,
              "Append unmeasured for this long first (default 500ms; none with --records)");
  flags.value("--rate", kCount, options.rate,
              "Records a second, timed from when each was due (default: full speed)");
  flags.value("--size", kSize, options.size_bytes, "Of each record: 16 to 64MiB (default 1KiB)");
  flags.toggle("--compressible", options.compressible,
               "Bodies of repeated words, not random bytes");
  flags.value("--cardinality", kCount, options.cardinality,
              "Distinct tags, or 0 for untagged records (default 100)");
  flags.value("--arrival", kArrival, options.arrival,
              "Tags at random (default), or the same one 1000 times in a row");
  flags.value("--selectivity", kPercent, options.selectivity_percent,
              "The share of the tags that the filter asks for, 1 to 100 (default: one tag)");
  flags.value("--producers", kCount, options.producers, "Threads that append (default 1)");
  flags.value("--consumers", kCount, options.consumers,
              "Live readers of every record (default 0, or 1 at a fixed rate)");
  flags.value("--batch", kCount, options.batch_records,
              "Records in each append (default: 1MiB, or 1ms of a fixed rate)");
  flags.value("--in-flight", kCount, options.batches_in_flight,
              "Unconfirmed batches of each producer (default: up to the write budget)");
  flags.toggle("--blocking", options.blocking, "Use the append that returns with its confirm")
      ->excludes("--in-flight");
  flags.value("--beside-replay", text_syntax("STREAM"), options.beside_replay,
              "While appending, replay this kept stream cold, over and over");
  flags.value("--seeks", kCount, options.seeks, "By offset, and as many by time (default 200)");
  flags.value("--partitions", kPartition, options.partitions, "Of the stream (default 1)");
  flags.value("--workers", kCount, options.workers, "Of the engine (default: one for each CPU)");
  flags.value("--durability", kDurability, options.config.durability, "As for create");
  flags.value("--compression", kCompression, options.config.compression, "As for create");
  flags.value("--segment-bytes", kSize, options.config.segment_bytes, "As for create");
  flags.value("--regroup", kSwitch, options.config.regroup, "As for create");
  flags.toggle("--json", options.json, "Print JSON");
  flags.value("--html", text_syntax("FILE"), options.html, "Also write a report with plots");
}

void declare(Flags& flags, ServeOptions& options) {
  flags
      .value("DIR", text_syntax(""), options.directory,
             "The directory that holds the streams; made if it is missing")
      ->required();
  flags.value("--port", kPort, options.port, "The port for clients (default 5552; 0 picks one)");
  flags.value("--bind", text_syntax("ADDR"), options.bind,
              "The IP address to listen on (default loopback; any other needs --users)");
  flags.value("--users", text_syntax("FILE"), options.users_file,
              "Who may log in, from sluice user (default: guest, with the password guest)");
  CLI::Option* certificate =
      flags.value("--tls-cert", text_syntax("FILE"), options.certificate_file,
                  "Speak only TLS, with this certificate chain in PEM");
  certificate->needs(
      flags
          .value("--tls-key", text_syntax("FILE"), options.key_file, "The certificate's key in PEM")
          ->needs(certificate));
  flags.value("--advertised-host", text_syntax("HOST"), options.advertised_host,
              "Where clients are told to connect (default: the address that they reached)");
  flags.value("--advertised-port", kPort, options.advertised_port, "Likewise, the port");
  flags.value("--metrics-port", kPort, options.metrics_port, "Serve /metrics and /health by HTTP");
  flags.value("--max-connections", kCount, options.max_connections,
              "Close connections beyond N (default 4096)");
  flags.value("--max-frame-bytes", kSize, options.max_frame_bytes,
              "The largest frame that a client may send, up to 64MiB (default 1MiB)");
}

void declare(Flags& flags, UserChange& options) {
  flags.value("FILE", text_syntax(""), options.file, "The users file; made if it is missing")
      ->required();
  flags
      .value("NAME", text_syntax(""), options.name,
             "The user, whose password is asked for or read from standard input")
      ->required();
  flags.toggle("--delete", options.remove, "Remove the user");
}

class CommandLine {
 public:
  CommandLine()
      : app_("Sluice keeps streams of records, and replays them by tag and time.", "sluice") {
    app_.set_version_flag("--version", fmt::format("sluice {}", version()));
    app_.require_subcommand(0, 1);
    app_.footer(
        "Example:\n"
        "  sluice append events cases.jsonl --tag region --time occurred_at\n"
        "  sluice read events --tag region:APAC --since 2026-11-01\n\n"
        "sluice COMMAND --help describes a command.");
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    app_.get_formatter()->label("Positionals", "Arguments");
    app_.get_formatter()->label("REQUIRED", "");
  }

  template <typename Options>
  void add(const char* name, const char* description, const char* example) {
    const auto options = std::make_shared<Options>();
    CLI::App* command = app_.add_subcommand(name, description)->group("Commands");
    command->footer(fmt::format("Example:\n  sluice {} {}", name, example));
    command->callback([this, options] { chosen_ = [options] { return run(*options); }; });
    Flags flags(*command);
    declare(flags, *options);
    names_.emplace_back(name);
  }

  Outcome<> parse_and_run(int argument_count, const char* const* arguments) {
    try {
      app_.parse(argument_count, arguments);
    } catch (const CLI::CallForVersion& version_text) {
      return print(fmt::format("{}\n", version_text.what()));
    } catch (const CLI::CallForHelp&) {
      return print(app_.help());
    } catch (const CLI::ParseError& error) {
      if (const auto commands = app_.get_subcommands(); !commands.empty()) {
        return wrong_call("{}; see sluice {} --help", error.what(), commands.front()->get_name());
      }
    }
    if (chosen_) return chosen_();
    return wrong_call(
        "{}; the commands are {}; see sluice --help",
        argument_count > 1 ? excerpt(arguments[1]) + " is not a command" : "no command was given",
        join(names_, ", "));
  }

 private:
  CLI::App app_;
  std::vector<std::string> names_;
  std::function<Outcome<>()> chosen_;
};

}  // namespace

Outcome<> run_command_line(int argument_count, const char* const* arguments) {
  CommandLine line;
  line.add<CreateOptions>("create", "Make an empty stream",
                          "events --partitions 4 --max-age 30d --compression zstd");
  line.add<AppendOptions>("append", "Append JSON records, making the stream if it is missing",
                          "events cases.jsonl --tag data.region --key case_id --time occurred_at");
  line.add<ReadOptions>("read", "Replay records", "events --tag data.region:APAC --since 7d");
  line.add<CopyRequest>("copy", "Copy records to another stream exactly once, routed anew by key",
                        "events apac --tag data.region:APAC --key data.owner");
  line.add<ConsumerChange>("consumer", "Reset or delete a named consumer",
                           "events audit --reset first");
  line.add<InfoOptions>("info", "Show a stream's settings, partitions, producers and consumers",
                        "events --json");
  line.add<VerifyOptions>("verify", "Check every stored byte, changing nothing", "events");
  line.add<ListOptions>("list", "Show the streams in a directory", "/var/lib/streams");
  line.add<AlterOptions>("alter", "Change a stream's settings, or the fields that it remembers",
                         "events --max-record-bytes 8MiB --tag data.region --tag event_type");
  line.add<TrimOptions>("trim", "Apply retention now, or remove the records before an offset",
                        "events --before 120000 --partition 0");
  line.add<CompactOptions>(
      "compact", "Regroup now; on a --compact stream, also drop superseded records", "events");
  line.add<DeleteOptions>("delete", "Delete a stream with all its records", "events");
  line.add<PerfOptions>("perf", "Measure rates, latencies and filtering on this machine",
                        "--directory /mnt/nvme --size 100 --rate 500000 --html report.html");
  line.add<ServeOptions>("serve", "Serve a directory of streams by the RabbitMQ Stream protocol",
                         "/var/lib/streams --metrics-port 9552");
  line.add<UserChange>("user", "Add a user of serve, change a password, or delete a user",
                       "/etc/sluice/users alice");
  return line.parse_and_run(argument_count, arguments);
}

}  // namespace sluice::cli
