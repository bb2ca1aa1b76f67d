// Writes the seeds of the stored-bytes fuzzers, from real streams. Run it on tests/fuzz/corpus
// whenever the format changes, and keep the seeds of each released format under its number.
#include <array>
#include <exception>
#include <filesystem>
#include <initializer_list>
#include <iostream>
#include <string>

#include "engine/directory/state_file.h"
#include "tests/fuzz/stored_input.h"
#include "tests/support/records.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

struct Shape {
  const char* name;
  std::uint64_t segment_bytes;
  int batches;
  int records_per_batch;
  std::size_t body_bytes;
  Compression compression = Compression::kNone;
  bool compact = false;
};

constexpr std::array kShapes = {
    Shape{"small-runs", 1 << 20, 3, 4, 5},
    Shape{"later-segment", 4096, 5, 4, 200},  // Begins with producer marks.
    Shape{"grouped-run", 1 << 20, 1, 8, 2100},
    Shape{"lz4", 1 << 20, 2, 8, 2100, Compression::kLz4},
    Shape{"zstd", 1 << 20, 2, 8, 2100, Compression::kZstd},
    Shape{"compacted", 1 << 20, 3, 4, 5, Compression::kNone, true},
};
// Enough runs to fill a page of the index and begin another.
constexpr Shape kTwoPages{"two-pages", 1 << 20, 320, 1, 1};
// Large enough for an offset map.
constexpr Shape kMappedRun{"mapped-run", 1 << 20, 1, 600, 300};

void fill(const Stream& stream, const Shape& shape) {
  Producer producer = ok(stream.producer({.name = "relay"}));
  const std::string body(shape.body_bytes, 'x');
  std::uint64_t id = 0;
  for (int batches = 0; batches < shape.batches; ++batches) {
    Batch batch;
    for (int records = 0; records < shape.records_per_batch; ++records, ++id) {
      Record record{.body = body, .publishing_id = id};
      if (id % 3 != 0) record.time = Time(std::chrono::nanoseconds(id * 3));
      if (id % 4 == 3) {
        if (shape.compact) record.key = body;
        ok(batch.add(record));
        continue;
      }
      record.key = "key";
      ok(batch.add(record, {id % 2 == 0 ? "red" : "green", "all"},
                   {{"b", true},
                    {"i", std::int64_t{7}},
                    {"d", 0.5},
                    {"s", std::string_view("text")},
                    {"r", Binary{"\xff"}}}));
    }
    ok(producer.append(std::move(batch)));
  }
}

std::string joined(std::initializer_list<std::string_view> files) {
  std::string input;
  for (const std::string_view file : files) input.append(file).append(kFileSeparator);
  return input.substr(0, input.size() - kFileSeparator.size());
}

void write_seeds(const fs::path& corpus) {
  const Scratch scratch;
  const Engine engine = ok(Engine::start());
  const auto keep = [&](const char* fuzzer, const std::string& name, std::string_view bytes) {
    fs::create_directories(corpus / fuzzer);
    write_file(corpus / fuzzer / name, bytes);
  };
  const auto make = [&](const Shape& shape) {
    const Stream stream =
        ok(engine.create(scratch / shape.name, {.segment_bytes = shape.segment_bytes,
                                                .compression = shape.compression,
                                                .regroup = false,
                                                .compact = shape.compact}));
    fill(stream, shape);
    if (shape.compact) ok(stream.compact());
    ok(stream.close());
    if (shape.compact) {  // The empty segment after the rewritten one.
      for (const char* suffix : {".log", ".idx"})
        fs::remove(files_in(stream.path(), suffix).back());
    }
    keep("index", shape.name, read_file(files_in(scratch / shape.name, ".idx").back()));
    return scratch / shape.name;
  };

  make(kTwoPages);
  make(kMappedRun);
  for (const Shape& shape : kShapes) {
    const fs::path stream = make(shape);
    const std::string slot = read_file(stream / "state").substr(engine::StateFile::kHeaderBytes);
    const std::string index = read_file(files_in(stream, ".idx").back());
    std::string segment = read_file(files_in(stream, ".log").back());
    segment.resize(segment.find_last_not_of('\0') + 16);  // Mutating the padding finds little.
    const std::string name = shape.name;
    keep("segment", name, joined({slot, segment, index}));
    keep("segment", name + "-no-index", joined({slot, segment}));
    keep("metadata", name, segment.substr(0, segment.find("SLRN")));
    if (shape.name != kShapes[0].name) continue;
    keep("segment", name + "-torn", joined({"", segment.substr(0, segment.size() - 50)}));
  }

  ok(engine.create(scratch / "bound", {.binding_keys = {"a", "b", "c"},
                                       .max_age = std::chrono::hours(1),
                                       .max_bytes = 1 << 20,
                                       .metadata = {{"owner", "billing"}}}));
  keep("metadata", "config", read_file(scratch / "bound/config"));
  keep("metadata", "state", read_file(scratch / "bound/state"));
}

}  // namespace
}  // namespace sluice::test

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: write_fuzz_seeds CORPUS_DIRECTORY\n";
    return 2;
  }
  sluice::test::write_seeds(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
