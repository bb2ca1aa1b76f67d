// Parses the input as each small file in turn: a config, a state file, the start of a segment, and
// a producers file. What is accepted must be within the limits, and come back the same when it is
// written again.
#include <memory>
#include <string>
#include <string_view>

#include "engine/directory/state_file.h"
#include "engine/format/config_format.h"
#include "engine/format/segment_header.h"
#include "io/linux_disk.h"
#include "io/thread_runtime.h"
#include "sluice/limits.h"
#include "tests/fuzz/stored_input.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

void check_config(std::string_view bytes) {
  const auto stored = engine::parse_config(bytes);
  if (!stored) return;
  require(stored->config.partitions >= 1 && stored->config.partitions <= limits::kMaxPartitions);
  const auto again = engine::parse_config(engine::encode_config(stored->stream_id, stored->config));
  require(again && again->stream_id == stored->stream_id && again->config == stored->config);
}

void check_state(std::string_view bytes) {
  constexpr std::uint32_t kPartitions = 3;
  static const Scratch scratch;
  static const auto runtime =
      io::ThreadRuntime::start(std::make_unique<io::LinuxDisk>(), io::Backend::kPosix, {}).value();
  io::ByteReader header(bytes);
  header.take_bytes(io::kEnvelopeBytes);
  engine::StateFile file(*runtime, engine::Layout(scratch.path()), header.take<std::uint64_t>(),
                         kPartitions);
  write_file(file.path(), bytes);

  const bool writable = file.read_header() && file.begin_writing() && file.write_header({});
  require(file.read_header().value_or(engine::StateFile::Header{}).both_intact == writable);
  for (std::uint32_t partition = 0; partition < kPartitions; ++partition) {
    const auto state = file.read(partition).value();
    require(state ? state->flushed_offset <= state->confirmed_offset
                  : !file.both_copies_intact(partition).value());
    if (!state || !writable) continue;
    require(file.write(partition, *state) && file.read(partition).value() == state);
    require(file.both_copies_intact(partition).value());
  }
}

// The marks in their stored form, if the header and they are accepted.
std::optional<std::string> parse_segment_start(std::string_view bytes,
                                               engine::SegmentHeader& header,
                                               engine::ProducerTable& producers) {
  const auto parsed = engine::parse_segment_header(bytes);
  if (!parsed) return std::nullopt;
  header = parsed->header;
  require(header.start().position >= engine::kSegmentHeadersBytes);
  bytes.remove_prefix(std::min(bytes.size(), engine::kSegmentHeadersBytes));
  const auto marks =
      engine::unwrap_segment_marks(header, bytes.substr(0, 2 * header.marks_copy_bytes));
  if (!marks) return std::nullopt;
  engine::apply_marks(marks->payload, header.base_offset, producers);
  return engine::encode_marks(producers);
}

void check_segment_start(std::string_view bytes) {
  engine::SegmentHeader header;
  engine::ProducerTable producers;
  const auto marks = parse_segment_start(bytes, header, producers);
  if (!marks) return;
  const std::string written = engine::encode_segment_start(header, producers);
  engine::SegmentHeader again;
  producers.clear();
  require(parse_segment_start(written, again, producers) == marks);
  require(io::bytes_of(again) == io::bytes_of(header) && again.start().position == written.size());
}

void check_producers_file(std::string_view bytes) {
  io::ByteReader reader(bytes);
  reader.take_bytes(io::kEnvelopeBytes);
  const auto seed = reader.take<std::uint64_t>();
  const auto table = engine::parse_producers_file(seed, bytes);
  if (!table) return;
  const auto again = engine::parse_producers_file(
      seed, engine::encode_producers_file(seed, table->offset, table->producers));
  require(again &&
          engine::encode_marks(again->producers) == engine::encode_marks(table->producers));
}

}  // namespace
}  // namespace sluice::test

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  sluice::test::check_config(bytes);
  sluice::test::check_state(bytes);
  sluice::test::check_segment_start(bytes);
  sluice::test::check_producers_file(bytes);
  return 0;
}
