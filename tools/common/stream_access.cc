#include "common/stream_access.h"

#include "common/console.h"
#include "common/stores.h"
#include "sluice/replica.h"

namespace sluice::cli {
namespace {

Outcome<ReportingStream> open_stream(const std::string& directory, const OpenOptions& options,
                                     GuestRights guest_rights = GuestRights::kNone) {
  Engine engine = SLUICE_TRY(start_engine(guest_rights));
  Stream stream = SLUICE_TRY(engine.open(directory, options));
  return ReportingStream(std::move(engine), std::move(stream));
}

}  // namespace

Outcome<Engine> start_engine(GuestRights guest_rights) {
  // Enough for one of the largest runs to be encoded while the one before it is flushed. Parsing is
  // slower than the device, so more would only fill up while that stalls.
  constexpr std::size_t kWriteBudgetBytes = std::size_t{8} << 20;
  Engine engine = SLUICE_TRY(blame_arguments(Engine::start({.write_budget_bytes = kWriteBudgetBytes,
                                                            .guest_rights = guest_rights,
                                                            .open_store = open_store})));
  for (const std::string& notice : engine.info().notices) say(notice);
  return engine;
}

Outcome<ReportingStream> ReportingStream::for_reading(const std::string& directory,
                                                      GuestRights guest_rights) {
  return open_stream(directory, {.read_only = true}, guest_rights);
}

Outcome<ReportingStream> ReportingStream::for_changing(const std::string& directory,
                                                       GuestRights as_guest) {
  return open_stream(directory, {.hold_upkeep = true, .guest = as_guest});
}

ReportingStream::ReportingStream(Engine engine, Stream stream)
    : engine_(std::move(engine)), stream_(std::move(stream)) {
  print_new_notices();
}

void ReportingStream::print_new_notices() {
  std::set<std::string> current;
  for (std::string& notice : stream_.notices()) {
    if (!printed_notices_.contains(notice) && !current.contains(notice)) say(notice);
    current.insert(std::move(notice));
  }
  printed_notices_ = std::move(current);
}

Outcome<> ReportingStream::close() {
  const Result<> closed = stream_.close();
  print_new_notices();
  return closed;
}

Outcome<> refuse_replica(const Stream& stream, std::string_view instead) {
  if (!is_replicated(stream)) return {};
  return fail("{} is one replica of a cluster's stream, and cannot be changed alone; {}",
              stream.path().native(), instead);
}

StreamTotals add_up(const StreamInfo& info) {
  StreamTotals totals;
  for (const PartitionInfo& partition : info.partitions) {
    totals.records += partition.records;
    totals.bytes += partition.bytes;
    totals.local_bytes += partition.local_bytes;
    totals.archived_bytes += partition.archived_bytes;
    totals.next_offsets += partition.next_offset;
  }
  return totals;
}

Outcome<std::uint32_t> partition_of_offset(const Stream& stream,
                                           std::optional<std::uint32_t> given) {
  const std::uint32_t partitions = stream.config().partitions;
  if (given || partitions == 1) return given.value_or(0);
  return wrong_call("{} has {} partitions, each with offsets of its own; add --partition N",
                    stream.path().native(), partitions);
}

}  // namespace sluice::cli
