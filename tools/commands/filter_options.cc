#include "commands/filter_options.h"

#include <chrono>

#include "common/quantities.h"

namespace sluice::cli {
namespace {

Outcome<std::optional<Time>> parse_bound(std::string_view flag,
                                         const std::optional<std::string>& text,
                                         const TimeRules& rules, Time now) {
  if (!text) return std::nullopt;
  if (const auto ago = parse_duration(*text)) return now - *ago;
  const ParsedTime time = parse_time(*text, rules);
  if (!time) return wrong_call("{}: {} (or give a duration ago, such as 15m)", flag, time.error());
  return *time;
}

}  // namespace

Outcome<Filter> make_filter(const FilterOptions& options) {
  if (options.all_tags && options.tags.empty()) {
    return wrong_call("--all-tags needs the tags; add --tag FIELD:value for each");
  }
  Filter filter{.untagged = options.untagged};
  (options.all_tags ? filter.all_tags : filter.any_tag) = options.tags;
  const Time now = std::chrono::system_clock::now();
  CLI_ASSIGN(filter.since, parse_bound("--since", options.since, options.time_rules, now));
  CLI_ASSIGN(filter.until, parse_bound("--until", options.until, options.time_rules, now));
  if (filter.since && filter.until && *filter.since > *filter.until) {
    return wrong_call("--since {} is later than --until {}, so nothing can match; swap them",
                      *options.since, *options.until);
  }
  return filter;
}

}  // namespace sluice::cli
