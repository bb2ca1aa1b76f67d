#include "cli/stream_access.h"

#include "common/console.h"

namespace sluice::cli {
namespace {

Outcome<OpenStream> open_stream(const std::string& directory, const OpenOptions& options) {
  CLI_ASSIGN(Engine engine, start_engine());
  CLI_ASSIGN(Stream stream, engine.open(directory, options));
  return OpenStream(std::move(engine), std::move(stream));
}

}  // namespace

Outcome<Engine> start_engine() {
  // Parsing is slower than the device, so a larger budget would only fill up while that stalls.
  constexpr std::size_t kWriteBudgetBytes = std::size_t{2} << 20;
  CLI_ASSIGN(Engine engine,
             blame_arguments(Engine::start({.write_budget_bytes = kWriteBudgetBytes})));
  for (const std::string& notice : engine.info().notices) say(notice);
  return engine;
}

Outcome<OpenStream> OpenStream::for_reading(const std::string& directory) {
  return open_stream(directory, {.read_only = true});
}

Outcome<OpenStream> OpenStream::for_writing(const std::string& directory) {
  return open_stream(directory, {});
}

OpenStream::OpenStream(Engine engine, Stream stream)
    : engine_(std::move(engine)), stream_(std::move(stream)) {
  print_new_notices();
}

void OpenStream::print_new_notices() {
  std::set<std::string> current;
  for (std::string& notice : stream_.notices()) {
    if (!printed_notices_.contains(notice) && !current.contains(notice)) say(notice);
    current.insert(std::move(notice));
  }
  printed_notices_ = std::move(current);
}

Outcome<> OpenStream::close() {
  const Result<> closed = stream_.close();
  print_new_notices();
  return closed;
}

StreamTotals add_up(const StreamInfo& info) {
  StreamTotals totals;
  for (const PartitionInfo& partition : info.partitions) {
    totals.records += partition.records;
    totals.bytes += partition.bytes;
  }
  return totals;
}

}  // namespace sluice::cli
