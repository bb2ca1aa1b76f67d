// Makes a stream of the input, then reads it, verifies it, recovers it and appends to it.
// The input is a partition's slot in the state file, a segment, and the segment's index.
#include <filesystem>
#include <string>
#include <string_view>

#include "engine/directory/state_file.h"
#include "engine/format/config_format.h"
#include "engine/format/segment_header.h"
#include "tests/fuzz/stored_input.h"
#include "tests/support/records.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

void lay_out(const engine::Layout& layout, std::string_view slot, std::string_view segment,
             std::string_view index) {
  const auto parsed = engine::parse_segment_header(segment);
  const engine::SegmentHeader header = parsed ? parsed->header : engine::SegmentHeader{};
  std::filesystem::remove_all(layout.directory());
  std::filesystem::create_directories(layout.partition(0));
  write_file(
      layout.file(engine::Layout::kConfig),
      engine::encode_config(header.stream_id,
                            {.regroup = false, .compact = header.rewritten_end_offset != 0}));
  write_file(layout.file(engine::Layout::kState),
             engine::StateFile::initial_bytes(header.stream_id, {}, {}).append(slot));
  write_file(layout.segment(0, {header.base_offset}, engine::Layout::kLogSuffix), segment);
  if (index.empty()) return;
  write_file(layout.segment(0, {header.base_offset}, engine::Layout::kIndexSuffix), index);
}

// Copies every part of the record, so that a view that strays is seen.
void copy_out(const RecordView& record) {
  OwnedRecord owned = own(0, record);
  for (const Header& header : record.headers()) {
    owned.body = header.name;
    if (const auto* text = std::get_if<std::string_view>(&header.value)) owned.body = *text;
    if (const auto* binary = std::get_if<Binary>(&header.value)) owned.body = binary->bytes;
    require(record.header(header.name).has_value());
  }
}

// A forged index can misstate the order of chunks, so order is checked only without one.
void read(const Stream& stream, const ReaderOptions& options, bool in_order) {
  Result<Reader> reader = stream.reader(options);
  if (!reader) return;
  std::uint64_t offset = 0;
  for (auto slice = reader->next(); slice && !slice->caught_up(); slice = reader->next()) {
    for (const RecordView& record : *slice) {
      require(std::exchange(offset, record.offset()) <= record.offset() || !in_order);
      copy_out(record);
    }
  }
}

void check_stream(std::string_view input) {
  static const Scratch scratch;
  static const Engine engine = ok(Engine::start({.io_backend = IoBackend::kPosix}));
  const engine::Layout layout(scratch / "stream");
  const std::string_view slot = take_file(input);
  const std::string_view segment = take_file(input);
  const bool in_order = input.empty();
  lay_out(layout, slot, segment, input);

  const Time time(std::chrono::nanoseconds(10));
  const Stream follower = ok(engine.open(layout.directory(), {.read_only = true}));
  read(follower, {.skip_damaged = true}, in_order);
  read(follower, {.filter = {.any_tag = {"red"}, .since = time}}, in_order);
  read(follower, {.from = From::time(time), .skip_damaged = true}, in_order);
  read(follower, {.from = From::last()}, in_order);
  std::ignore = follower.info();
  std::ignore = follower.verify();

  const Result<Stream> writer = engine.open(layout.directory());
  if (!writer) return;
  std::ignore = ok(writer->producer()).append(batch_of({"appended"}));
  read(*writer, {.resume = {{.stream_id = writer->id(), .offset = 2}}, .skip_damaged = true},
       /*in_order=*/false);
  std::ignore = writer->trim(0, 1);
  std::ignore = writer->compact();
}

}  // namespace
}  // namespace sluice::test

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sluice::test::check_stream({reinterpret_cast<const char*>(data), size});
  return 0;
}
