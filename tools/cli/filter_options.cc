#include "cli/filter_options.h"

#include <set>

#include "common/quantities.h"
#include "common/text.h"

namespace sluice::cli {
namespace {

constexpr Syntax<TimeUnit> kTimeUnitSyntax{"s|ms|us|ns", "s, ms, us or ns", parse_time_unit};
constexpr Syntax<std::string> kTimeFormatSyntax{
    "PATTERN", "a pattern of %Y %y %m %b %d %j %a %H %I %p %M %S and a last %z, such as '%d/%m/%Y'",
    parse_time_format};

}  // namespace

void declare_flags(Flags& flags, TimeRules& rules) {
  flags.value("--time-unit", kTimeUnitSyntax, rules.unit,
              "The unit of epoch numbers (default: by their size)");
  flags.value("--time-format", kTimeFormatSyntax, rules.format,
              "How times are written, such as '%d/%m/%Y %H:%M'");
}

void declare_flags(Flags& flags, FilterOptions& filter) {
  flags.value("--since", text_syntax("TIME"), filter.since,
              "Records at or after a date, a time, an epoch number, or a duration ago (15m)");
  flags.value("--until", text_syntax("TIME"), filter.until, "Records before that time");
  declare_flags(flags, filter.time_rules);
  flags.repeated("--tag", text_syntax("FIELD:VALUE"), filter.tags,
                 "Records with any of these tags. Repeats");
  flags.toggle("--all-tags", filter.all_tags, "Records with all of the tags instead");
  flags.toggle("--untagged", filter.untagged, "Also records with no tag; alone, only those");
  flags.value("--where", text_syntax("EXPR"), filter.where,
              "A SQL condition on headers and JSON fields: \"region = 'APAC' AND data.n > 100\"");
}

void declare_key_filter(Flags& flags, FilterOptions& filter) {
  flags.repeated("--key", any_text_syntax("KEY"), filter.keys,
                 "Records with any of these keys. Repeats");
}

Outcome<std::optional<Time>> parse_time_flag(std::string_view flag,
                                             const std::optional<std::string>& text,
                                             const TimeRules& rules, Time now) {
  if (!text) return std::nullopt;
  if (const auto ago = parse_duration(*text)) return now - *ago;
  const ParsedTime time = parse_time(*text, rules);
  if (!time) return wrong_call("{}: {} (or give a duration ago, such as 15m)", flag, time.error());
  return *time;
}

Outcome<Filter> make_filter(const FilterOptions& options) {
  if (options.all_tags && options.tags.empty()) {
    return wrong_call("--all-tags needs the tags; add --tag FIELD:value for each");
  }
  Filter filter{.untagged = options.untagged, .keys = options.keys};
  (options.all_tags ? filter.all_tags : filter.any_tag) = options.tags;
  const Time now = std::chrono::system_clock::now();
  filter.since = SLUICE_TRY(parse_time_flag("--since", options.since, options.time_rules, now));
  filter.until = SLUICE_TRY(parse_time_flag("--until", options.until, options.time_rules, now));
  if (filter.since && filter.until && *filter.since > *filter.until) {
    return wrong_call("--since {} is later than --until {}, so nothing can match; swap them",
                      *options.since, *options.until);
  }
  if (options.where) {
    const Result<Expression> where = Expression::compile(*options.where);
    if (!where) return wrong_call("--where: {}", where.error().message);
    filter.where = *where;
  }
  return filter;
}

std::string as_flags(const FilterOptions& options) {
  std::vector<std::string> flags;
  for (const std::string& tag : std::set(options.tags.begin(), options.tags.end())) {
    flags.push_back("--tag " + tag);
  }
  if (options.all_tags) flags.emplace_back("--all-tags");
  if (options.untagged) flags.emplace_back("--untagged");
  for (const std::string& key : std::set(options.keys.begin(), options.keys.end())) {
    flags.push_back("--key " + shell_word(key));
  }
  if (options.where) flags.push_back("--where " + *options.where);
  if (options.since) flags.push_back("--since " + *options.since);
  if (options.until) flags.push_back("--until " + *options.until);
  const TimeRules& rules = options.time_rules;
  if (rules.unit) flags.push_back(fmt::format("--time-unit {}", to_string(*rules.unit)));
  if (!rules.format.empty()) flags.push_back("--time-format " + rules.format);
  return join(flags, " ");
}

}  // namespace sluice::cli
