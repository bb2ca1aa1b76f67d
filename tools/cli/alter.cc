#include "cli/alter.h"

#include "cli/remembered_fields.h"
#include "cli/stream_access.h"
#include "common/console.h"

namespace sluice::cli {
namespace {

bool changes_fields(const AlterOptions& options) {
  return !options.fields.empty() || !options.fields.time_rules.empty() || options.forget_tags ||
         options.forget_key || options.forget_time || options.forget_headers;
}

Fields altered(Fields fields, const AlterOptions& options) {
  const Fields& given = options.fields;
  if (options.forget_tags || !given.tags.empty()) fields.tags = given.tags;
  if (options.forget_key || given.key) fields.key = given.key;
  if (options.forget_time || given.time) fields.time = given.time;
  if (options.forget_time || given.time || !given.time_rules.empty()) {
    fields.time_rules = given.time_rules;
  }
  if (options.forget_headers || !given.headers.empty()) fields.headers = given.headers;
  return fields;
}

}  // namespace

Outcome<> run(const AlterOptions& options) {
  if (options.config.empty() && !changes_fields(options)) {
    return wrong_call("alter was given nothing to change; see sluice alter --help");
  }
  CLI_TRY(check_fields(options.fields));
  CLI_ASSIGN(OpenStream stream, OpenStream::for_writing(options.stream));

  StreamConfig config = stream->config();
  const Fields before = remembered_fields(config);
  const Fields after = altered(before, options);
  CLI_TRY(check_time_rules_have_field(after));
  CLI_TRY(options.config.apply_to(config));
  CLI_TRY(remember_fields(*stream, after, config));
  CLI_TRY(blame_arguments(stream->alter(config)));
  CLI_TRY(stream.close());

  if (before.key && after.key != before.key && config.partitions > 1) {
    warn("with another key, records that belong together may now go to different partitions");
  }
  if (before.key && after.key != before.key && config.compact) {
    warn("with another key, new records no longer supersede the stored ones that they update");
  }
  if (!changes_fields(options)) {
    say(fmt::format("altered {}", options.stream));
  } else {
    say(fmt::format("altered {}: new records get {}, and stored ones stay as they are",
                    options.stream, after.empty() ? "no fields" : as_flags(after)));
  }
  return {};
}

}  // namespace sluice::cli
