#include "engine/segment/listing.h"

#include <algorithm>
#include <cerrno>
#include <functional>
#include <iterator>
#include <tuple>

#include "engine/segment/segment_file.h"

namespace sluice::engine {
namespace {

// The segments that begin from this one's base up to the result are replaced by it.
Result<std::uint64_t> replaces_up_to(const SegmentContext& context, const SegmentName& name,
                                     const SegmentListing& listing) {
  std::uint64_t end_offset = name.end_offset;
  if (std::ranges::count(listing.merge_marks, name) > 0) {
    const SegmentFile merged = SLUICE_TRY(SegmentFile::open(context, name));
    if (merged.header) end_offset = merged.header->rewritten_end_offset;
  }
  return std::max(end_offset, name.base_offset + 1);
}

}  // namespace

std::span<const SegmentName> SegmentListing::untrimmed(std::uint64_t first_offset) const {
  const auto after = std::ranges::upper_bound(logs, first_offset, {}, &SegmentName::base_offset);
  return {after == logs.begin() ? after : std::prev(after), logs.end()};
}

PartitionState SegmentListing::with_cut(PartitionState published) const {
  if (logs.empty() || !logs.back().is_cut || logs.back().revision <= published.revision) {
    return published;
  }
  published.cut_to(logs.back());
  return published;
}

std::vector<std::string> SegmentListing::unused_files(std::uint64_t first_offset) const {
  const std::span<const SegmentName> live = untrimmed(first_offset);
  std::vector<std::string> files;
  const auto add_unless_live = [&](std::span<const SegmentName> names, std::string_view suffix) {
    for (const SegmentName& name : names) {
      if (!std::ranges::binary_search(live, name)) files.push_back(name.file_name(suffix));
    }
  };
  add_unless_live(replaced_logs, Layout::kLogSuffix);
  add_unless_live(logs, Layout::kLogSuffix);
  add_unless_live(indexes, Layout::kIndexSuffix);
  add_unless_live(stubs, Layout::kStubSuffix);
  for (const SegmentName& name : indexes) {
    if (is_evicted(name)) files.push_back(name.file_name(Layout::kIndexSuffix));
  }
  for (const SegmentName& name : merge_marks) files.push_back(name.file_name(Layout::kMergeSuffix));
  std::ranges::stable_partition(files, std::not_fn(hides_other_files));
  return files;
}

bool hides_other_files(std::string_view file) {
  const std::optional<SegmentName> name = SegmentName::parse(
      file, file.ends_with(Layout::kStubSuffix) ? Layout::kStubSuffix : Layout::kLogSuffix);
  return name ? name->is_cut : file.ends_with(Layout::kMergeSuffix);
}

Result<SegmentListing> list_segments(const SegmentContext& context,
                                     std::optional<std::uint32_t> live_revision) {
  SegmentListing listing;
  auto listed = context.stream->disk.list(context.directory());
  if (!listed && listed.error().number == ENOENT) return listing;
  const std::vector<std::string> files = SLUICE_TRY(std::move(listed));
  std::vector<SegmentName> logs;
  for (const std::string& file : files) {
    if (const auto log = SegmentName::parse(file, Layout::kLogSuffix)) {
      if (log->is_cut && live_revision && log->revision > *live_revision) continue;
      logs.push_back(*log);
    } else if (const auto stub = SegmentName::parse(file, Layout::kStubSuffix)) {
      listing.stubs.push_back(*stub);
    } else if (const auto index = SegmentName::parse(file, Layout::kIndexSuffix)) {
      listing.indexes.push_back(*index);
    } else if (const auto mark = SegmentName::parse(file, Layout::kMergeSuffix)) {
      listing.merge_marks.push_back(*mark);
    }
    listing.has_unfinished_files |= Layout::is_temporary(file);
  }
  std::ranges::sort(listing.indexes);
  std::ranges::sort(listing.stubs);
  std::ranges::sort(logs);
  std::ranges::set_difference(listing.stubs, logs, std::back_inserter(listing.evicted));
  logs.insert(logs.end(), listing.evicted.begin(), listing.evicted.end());
  std::vector<SegmentName> cuts;
  std::ranges::copy_if(logs, std::back_inserter(cuts), &SegmentName::is_cut);
  // Of those with one base, the highest revision first.
  std::ranges::sort(logs, [](const SegmentName& left, const SegmentName& right) {
    return std::tie(left.base_offset, right.revision) < std::tie(right.base_offset, left.revision);
  });
  std::uint64_t replaced_up_to = 0;
  for (const SegmentName& name : logs) {
    const auto cuts_it_off = [&](const SegmentName& cut) {
      return name.base_offset >= cut.base_offset && name.revision < cut.revision;
    };
    if (name.base_offset < replaced_up_to || std::ranges::any_of(cuts, cuts_it_off)) {
      listing.replaced_logs.push_back(name);
    } else {
      listing.logs.push_back(name);
      replaced_up_to = SLUICE_TRY(replaces_up_to(context, name, listing));
    }
  }
  return listing;
}

}  // namespace sluice::engine
