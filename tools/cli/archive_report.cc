#include "cli/archive_report.h"

#include <algorithm>
#include <charconv>
#include <chrono>

#include "cli/long_call.h"
#include "common/stream_access.h"
#include "common/text.h"

namespace sluice::cli {
namespace {

using Seconds = std::chrono::duration<double>;

std::optional<Time> oldest_unarchived(const Stream& stream, const PartitionInfo& partition) {
  Result<Reader> reader = stream.reader({.from = From::offset(partition.archived_offset),
                                         .partitions = {partition.partition},
                                         .follow = false});
  while (reader) {
    const Result<Slice> slice = reader->next();
    if (!slice || slice->caught_up()) break;
    if (!slice->empty()) return slice->begin()->append_time();
  }
  return std::nullopt;
}

std::string seconds_json(std::optional<std::chrono::nanoseconds> duration) {
  return duration ? fmt::format("{}", Seconds(*duration).count()) : "null";
}

}  // namespace

std::optional<std::uint64_t> parse_copy_id(std::string_view text) {
  constexpr std::size_t kDigits = 16;
  std::uint64_t id = 0;
  const char* const end = std::from_chars(text.begin(), text.end(), id, 16).ptr;
  return text.size() == kDigits && end == text.end() ? std::optional(id) : std::nullopt;
}

void catch_up_archive(const Stream& stream) {
  if (stream.config().archive.empty() || stream.is_guest() || stop_requested()) return;
  const auto uploaded = with_progress("uploaded", "", [&](const OnProgress& on_progress) {
    return stream.archive({.seal = false, .on_progress = on_progress});
  });
  if (!uploaded) {
    warn("the archive is behind, until the next writer or sluice archive brings it up to date: " +
         uploaded.error().message);
  }
}

ArchiveLag archive_lag(const Stream& stream, const StreamInfo& info) {
  ArchiveLag lag;
  const Time now = std::chrono::system_clock::now();
  for (const PartitionInfo& partition : info.partitions) {
    if (partition.archived_offset >= partition.next_offset) continue;
    lag.bytes += partition.bytes - partition.archived_bytes;
    const Time oldest = oldest_unarchived(stream, partition).value_or(now);
    lag.seconds = std::max(lag.seconds, Seconds(now - oldest).count());
  }
  return lag;
}

std::vector<std::vector<std::string>> archive_rows(const Stream& stream, const StreamInfo& info) {
  const StreamConfig config = stream.config();
  if (config.archive.empty()) return {};
  std::vector<std::string> limits;
  if (config.local_max_bytes)
    limits.push_back(format_size(*config.local_max_bytes) + " a partition");
  if (config.local_max_age) limits.push_back(format_duration(*config.local_max_age));
  const StreamTotals totals = add_up(info);
  const ArchiveLag lag = archive_lag(stream, info);
  return {{"archive", config.archive},
          {"archive delay", format_duration(config.archive_delay)},
          {"local limits", limits.empty() ? "none" : join(limits, ", ")},
          {"on the disk", format_size(totals.local_bytes)},
          {"in the archive", format_size(totals.archived_bytes)},
          {"upload lag", lag.bytes == 0 ? "none"
                                        : fmt::format("{}, the oldest from {:.0f} s ago",
                                                      format_size(lag.bytes), lag.seconds)}};
}

std::string archive_json(const Stream& stream, const StreamInfo& info) {
  const StreamConfig config = stream.config();
  if (config.archive.empty()) return "null";
  const StreamTotals totals = add_up(info);
  const ArchiveLag lag = archive_lag(stream, info);
  return fmt::format(
      R"({{"url":{},"delay_seconds":{},"local_max_bytes":{},"local_max_age_seconds":{},)"
      R"("local_bytes":{},"archived_bytes":{},"lag_bytes":{},"lag_seconds":{:.3f}}})",
      json_string(config.archive), seconds_json(config.archive_delay),
      config.local_max_bytes ? std::to_string(*config.local_max_bytes) : "null",
      seconds_json(config.local_max_age), totals.local_bytes, totals.archived_bytes, lag.bytes,
      lag.seconds);
}

}  // namespace sluice::cli
