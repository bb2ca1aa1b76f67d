#include <string>

#include "cli/commands.h"
#include "cli/config_flags.h"
#include "cli/filter_options.h"
#include "common/config_changes.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/stream_access.h"
#include "common/text.h"
#include "ingest/input/fields.h"
#include "ingest/input/remembered_fields.h"

namespace sluice::cli {
namespace {

struct AlterOptions {
  std::string stream;
  ConfigChanges config;
  Fields fields;  // Each kind that is given replaces what was remembered of that kind.
  bool forget_tags = false;
  bool forget_key = false;
  bool forget_time = false;
  bool forget_headers = false;
  bool rekey = false;
  bool yes = false;
};

void declare_flags(Flags& flags, AlterOptions& options) {
  flags.stream(options.stream);
  declare_flags(flags, options.config);
  declare_removal_flags(flags, options.config);
  declare_flags(flags, options.fields);
  flags.toggle("--no-tag", options.forget_tags, "Forget the tag fields").excludes("--tag");
  flags.toggle("--no-key", options.forget_key, "Forget the key field").excludes("--key");
  flags.toggle("--no-time", options.forget_time, "Forget the time field").excludes("--time");
  flags.toggle("--no-header", options.forget_headers, "Forget the header fields")
      .excludes("--header");
  flags.toggle("--rekey", options.rekey,
               "Change the key although stored records were placed or compacted by the old one");
  flags.toggle("--yes", options.yes, "Do not ask before a limit that removes records");
}

bool changes_fields(const AlterOptions& options) {
  return !options.fields.empty() || !options.fields.time_rules.empty() || options.forget_tags ||
         options.forget_key || options.forget_time || options.forget_headers;
}

Fields altered(Fields fields, const AlterOptions& options) {
  const Fields& given = options.fields;
  if (options.forget_tags || !given.tags.empty()) fields.tags = given.tags;
  if (options.forget_key || given.key) fields.key = given.key;
  if (options.forget_time || given.time) fields.time = given.time;
  if (options.forget_time || given.time) fields.time_rules = {};
  if (given.time_rules.unit) fields.time_rules.unit = given.time_rules.unit;
  if (!given.time_rules.format.empty()) fields.time_rules.format = given.time_rules.format;
  if (options.forget_headers || !given.headers.empty()) fields.headers = given.headers;
  return fields;
}

Outcome<> check_key_may_change(const AlterOptions& options, const Stream& stream) {
  const StreamConfig config = stream.config();
  if (options.rekey || (config.partitions == 1 && !config.compact)) return {};
  const StreamInfo info = SLUICE_TRY(stream.info());
  if (add_up(info).records == 0) return {};
  return wrong_call(
      "with another key, new records would {}; append to a new stream, or add --rekey if the keys "
      "stay the same, as when a field is renamed",
      config.compact ? "no longer supersede the stored ones that they update"
                     : "go to other partitions than the stored ones that they follow");
}

// Says what the limits in `config` will remove, and asks first if there is somebody to ask.
Outcome<> announce_removal(const AlterOptions& options, const Stream& stream,
                           const StreamConfig& config) {
  if (!options.config.max_age && !options.config.max_bytes) return {};
  const std::uint64_t doomed = SLUICE_TRY(blame_arguments(stream.would_remove(config)));
  if (doomed == 0) return {};
  const StreamInfo info = SLUICE_TRY(stream.info());
  say(fmt::format("the new limit will remove {} of the {} in {}", counted(doomed, "record"),
                  add_up(info).records, options.stream));
  if (options.yes || !can_ask() || ask("go on?")) return {};
  return fail("{} was not altered", options.stream);
}

Outcome<> run(const AlterOptions& options) {
  if (options.config.empty() && !changes_fields(options)) {
    return wrong_call("alter was given nothing to change; see sluice alter --help");
  }
  SLUICE_TRY(check_fields(options.fields));
  ReportingStream stream = SLUICE_TRY(ReportingStream::for_changing(options.stream));
  SLUICE_TRY(refuse_replica(*stream, "use sluice cluster alter"));

  StreamConfig config = stream->config();
  const Fields before = remembered_fields(config);
  const Fields after = altered(before, options);
  SLUICE_TRY(check_time_rules_have_field(after));
  SLUICE_TRY(options.config.apply_to(config));
  SLUICE_TRY(remember_fields(*stream, after, config));
  if (before.key && after.key != before.key) SLUICE_TRY(check_key_may_change(options, *stream));
  SLUICE_TRY(announce_removal(options, *stream, config));
  SLUICE_TRY(blame_arguments(stream->alter(config)));
  SLUICE_TRY(stream.close());

  if (!changes_fields(options)) {
    say(fmt::format("altered {}", options.stream));
  } else {
    say(fmt::format("altered {}: new records get {}, and stored ones stay as they are",
                    options.stream, after.empty() ? "no fields" : as_flags(after)));
    if (stream->is_guest())
      say("an append or copy that is running keeps its fields until it is started again");
  }
  return {};
}

}  // namespace

Command alter_command() {
  return make_command<AlterOptions>(
      "alter", "Change a stream's settings, or the fields that it remembers",
      "events --max-record-bytes 8MiB --tag data.region --tag event_type", declare_flags, run);
}

}  // namespace sluice::cli
