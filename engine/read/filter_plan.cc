#include "engine/read/filter_plan.h"

#include <algorithm>
#include <span>

#include "engine/base/access.h"
#include "engine/base/errors.h"
#include "engine/read/condition.h"
#include "filter/tag_query.h"

namespace sluice::engine {
namespace {

using filter::Predicate;
using Partitions = std::optional<std::set<std::uint32_t>>;

std::string listed(std::string_view what, std::span<const std::string> values,
                   std::string_view joint) {
  std::string text;
  for (const std::string& value : values) {
    text.append(text.empty() ? "" : joint).append(what).append(value);
  }
  return text;
}

std::string describe_tags(const Filter& filter) {
  std::string text = listed("tag ", filter.any_tag, " or ");
  if (!text.empty() && !filter.all_tags.empty()) text = "(" + text + ") and ";
  text += listed("tag ", filter.all_tags, " and ");
  if (filter.untagged) text += text.empty() ? "untagged" : ", or untagged";
  return text;
}

// Exact for a Filter's own times. Those of an expression only help a reader past early segments.
void tighten(index::Query& query, const Predicate& predicate) {
  index::TimeBounds& times = query.times;
  const auto as_offset = [](__int128 offset) {
    return static_cast<std::uint64_t>(std::clamp<__int128>(offset, 0, UINT64_MAX));
  };
  const auto clamped = [](__int128 time_ns) {
    return static_cast<std::int64_t>(
        std::clamp<__int128>(time_ns, index::kEarliestNs, index::kLatestNs));
  };
  if (predicate.kind == Predicate::Kind::kAll) {
    for (const Predicate& operand : predicate.operands) tighten(query, operand);
  } else if (predicate.kind == Predicate::Kind::kOffset) {
    query.from_offset = std::max(query.from_offset, as_offset(predicate.first));
    query.end_offset =
        std::min(query.end_offset, as_offset(std::min<__int128>(predicate.last, UINT64_MAX) + 1));
  } else if (predicate.kind == Predicate::Kind::kAppendTimeNs) {
    times.min_append_time_ns = std::max(times.min_append_time_ns, clamped(predicate.first));
  } else if (predicate.kind == Predicate::Kind::kTimeNs) {
    const bool before_all = predicate.last < index::kEarliestNs;
    times.min_time_ns =
        before_all ? index::kLatestNs : std::max(times.min_time_ns, clamped(predicate.first));
    times.max_time_ns = std::min(times.max_time_ns, clamped(predicate.last));
  }
}

Partitions partitions_for(const Predicate& predicate, const KeyRoutes& routes) {
  Partitions found;
  if (predicate.kind == Predicate::Kind::kKey || predicate.kind == Predicate::Kind::kAny) {
    found.emplace();
  }
  if (predicate.kind == Predicate::Kind::kKey) {
    for (const std::string& key : predicate.values) {
      if (const auto partition = routes.partition_of(key)) found->insert(*partition);
    }
  }
  for (const Predicate& operand : predicate.operands) {
    Partitions its = partitions_for(operand, routes);
    if (predicate.kind == Predicate::Kind::kAny) {
      if (!its) return std::nullopt;
      found->merge(*its);
    } else if (its) {
      if (found) std::erase_if(*its, [&](std::uint32_t each) { return !found->contains(each); });
      found = std::move(its);
    }
  }
  return found;
}

}  // namespace

Result<std::vector<FilterPart>> parts_of(const Filter& filter) {
  const std::size_t tag_count = filter.any_tag.size() + filter.all_tags.size();
  if (tag_count > limits::kMaxFilterTags) {
    return over_limit("a filter's tag count", tag_count, limits::kMaxFilterTags);
  }
  if (filter.keys.size() > limits::kMaxFilterTags) {
    return over_limit("a filter's key count", filter.keys.size(), limits::kMaxFilterTags);
  }
  std::vector<FilterPart> parts;
  if (tag_count > 0 || filter.untagged) {
    parts.push_back({describe_tags(filter),
                     filter::TagQuery(filter.any_tag, filter.all_tags, filter.untagged).implied()});
  }
  if (!filter.keys.empty()) {
    parts.push_back({listed("key ", filter.keys, " or "),
                     {.kind = Predicate::Kind::kKey, .values = filter.keys}});
  }
  if (filter.since) {
    parts.push_back({"since",
                     {.kind = Predicate::Kind::kTimeNs,
                      .first = filter.since->time_since_epoch().count(),
                      .last = index::kLatestNs}});
  }
  if (filter.until) {
    parts.push_back({"until",
                     {.kind = Predicate::Kind::kTimeNs,
                      .first = index::kEarliestNs,
                      .last = __int128{filter.until->time_since_epoch().count()} - 1}});
  }
  if (filter.where) {
    for (filter::Expression::Part& part : detail::Access::state(*filter.where)->compiled.parts()) {
      parts.push_back({std::string(part.text), std::move(part.implied)});
    }
  }
  return parts;
}

FilterPlan::FilterPlan(const std::vector<FilterPart>& parts, const KeyRoutes& routes) {
  Predicate all;
  for (const FilterPart& part : parts) all.operands.push_back(part.implied);
  tighten(query, all);
  query.pruner = index::Pruner(all);
  if (routes.partition_count() > 1) key_partitions = partitions_for(all, routes);
}

}  // namespace sluice::engine
