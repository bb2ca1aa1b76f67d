#include "cli/filter_options.h"

#include <set>

#include "common/console.h"
#include "common/quantities.h"
#include "common/text.h"

namespace sluice::cli {

Outcome<std::optional<Time>> parse_time_flag(std::string_view flag,
                                             const std::optional<std::string>& text,
                                             const TimeRules& rules, Time now) {
  if (!text) return std::nullopt;
  if (const auto ago = parse_duration(*text)) return now - *ago;
  const ParsedTime time = parse_time(*text, rules);
  if (!time) return wrong_call("{}: {} (or give a duration ago, such as 15m)", flag, time.error());
  const std::optional<std::uint64_t> number = parse_count(*text);
  if (!rules.unit && number >= 1900U && number < 2200U) {
    warn(fmt::format("{} {} is that many seconds into 1970; for the year, write {}-01-01", flag,
                     *text, *number));
  }
  return *time;
}

Outcome<Filter> make_filter(const FilterOptions& options) {
  if (options.all_tags && options.tags.empty()) {
    return wrong_call("--all-tags needs the tags; add --tag FIELD:value for each");
  }
  Filter filter{.untagged = options.untagged};
  (options.all_tags ? filter.all_tags : filter.any_tag) = options.tags;
  const Time now = std::chrono::system_clock::now();
  CLI_ASSIGN(filter.since, parse_time_flag("--since", options.since, options.time_rules, now));
  CLI_ASSIGN(filter.until, parse_time_flag("--until", options.until, options.time_rules, now));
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
  if (options.where) flags.push_back("--where " + *options.where);
  if (options.since) flags.push_back("--since " + *options.since);
  if (options.until) flags.push_back("--until " + *options.until);
  const TimeRules& rules = options.time_rules;
  if (rules.unit) flags.push_back(fmt::format("--time-unit {}", to_string(*rules.unit)));
  if (!rules.format.empty()) flags.push_back("--time-format " + rules.format);
  return join(flags, " ");
}

}  // namespace sluice::cli
