// One flipped bit, anywhere, costs the records of the chunk that it is in and no others.
// Some sweeps only sample padding and the insides of bodies, unless SLUICE_TEST_THOROUGH is set.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <functional>

#include "io/support/descriptor.h"
#include "tests/faults/numbered.h"
#include "tests/faults/stored_chunks.h"
#include "tests/support/sanitized.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

constexpr char kFiller = '.';

// Flipping again undoes it.
void flip(const fs::path& file, std::size_t position) {
  const io::Descriptor descriptor(::open(file.c_str(), O_RDWR | O_CLOEXEC));
  const auto at = static_cast<off_t>(position);
  unsigned char byte = 0;
  ASSERT_EQ(::pread(descriptor.number(), &byte, 1, at), 1);
  byte ^= static_cast<unsigned char>(1U << ((position + position / 8) % 8));
  ASSERT_EQ(::pwrite(descriptor.number(), &byte, 1, at), 1);
}

// Deep inside padding or a body, where one byte is like the next.
bool is_monotonous(std::string_view bytes, std::size_t position) {
  constexpr std::size_t kMargin = 8;
  if (position < kMargin || position + kMargin >= bytes.size()) return false;
  if (bytes[position] == kFiller) {
    return bytes[position - kMargin] == kFiller && bytes[position + kMargin] == kFiller;
  }
  // As much as a frame and a chunk header after the end, which a scan looks at.
  return position > bytes.find_last_not_of('\0') + 128;
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs yet.
// A sweep opens the stream many thousands of times, and a device would only add waiting.
Scratch scratch_in_memory() {
  const char* const old = std::getenv("TMPDIR");
  struct Restore {
    std::string directory;
    ~Restore() { ::setenv("TMPDIR", directory.c_str(), 1); }
  } const restore{old == nullptr ? "/tmp" : old};
  if (::access("/dev/shm", W_OK) == 0) ::setenv("TMPDIR", "/dev/shm", 1);
  return {};
}

bool thorough() { return std::getenv("SLUICE_TEST_THOROUGH") != nullptr; }
// NOLINTEND(concurrency-mt-unsafe)

class Flips : public testing::Test {
 protected:
  struct BatchShape {
    int records;
    std::size_t body_bytes;
  };
  using Check = std::function<void(const Offsets& lost)>;

  void write(std::initializer_list<BatchShape> batches) {
    const Stream stream = ok(engine.create(path, {.segment_bytes = 4096, .regroup = false}));
    Producer producer = ok(stream.producer({.name = "relay"}));
    std::uint64_t id = 0;
    for (const BatchShape& shape : batches) {
      Batch batch;
      for (int number = 0; number < shape.records; ++number, ++id) {
        const std::string body = std::to_string(id) + std::string(shape.body_bytes, kFiller);
        ok(batch.add({.body = body, .key = "key", .publishing_id = id},
                     {id % 2 == 0 ? "even" : "odd"}));
      }
      ok(producer.append(std::move(batch)));
    }
    written = read_all(stream);
  }

  void write_three_segments() {
    write({{2, 4}, {1, 4}, {2, 1000}, {2, 1000}, {1, 4}, {2, 1000}, {2, 4}});
    ASSERT_EQ(files_in(path, ".log").size(), 3U);
  }

  // The last run, so that only the state file and the index prove it flushed.
  void write_grouped_run() {
    write({{6, 3000}});
    const std::vector<StoredChunk> chunks = chunks_in(files_in(path, ".log").at(0));
    ASSERT_EQ(chunks.size(), 3U);
    ASSERT_EQ(chunks[0].offsets, (Offsets{0, 2, 4}));
  }

  void delete_indexes() const {
    for (const fs::path& index : files_in(path, ".idx")) fs::remove(index);
  }

  // Flips one in `stride` bytes, but only one in `monotonous_stride` of the monotonous ones.
  void sweep(std::size_t stride, std::size_t monotonous_stride, const Check& check) const {
    const std::size_t thinning = kSanitized ? 13 : 1;
    int failures = 0;
    for (const fs::path& file : files_in(path)) {
      const std::string bytes = read_file(file);
      const std::vector<StoredChunk> chunks = chunks_in(file);
      for (std::size_t at = 0; at < bytes.size() && failures < 10; ++at) {
        if (!thorough() &&
            at % (thinning * (is_monotonous(bytes, at) ? monotonous_stride : stride)) != 0) {
          continue;
        }
        flip(file, at);
        try {
          check(records_within(chunks, at, at + 1));
        } catch (const std::exception& error) {
          ++failures;
          ADD_FAILURE() << "byte " << at << " of " << file << ": " << error.what();
        }
        flip(file, at);
      }
      EXPECT_EQ(read_file(file), bytes);
    }
  }

  Stream follower() const { return ok(engine.open(path, {.read_only = true})); }

  Check read() const {
    return [this](const Offsets& lost) { check_loses_only(follower(), written, lost); };
  }

  Check read_and_notice() const {
    return [this](const Offsets& lost) {
      const Verification found = check_loses_only(follower(), written, lost);
      if (lost.empty() && found.warnings.empty()) throw std::runtime_error("verify sees nothing");
    };
  }

  Check go_on_writing() const {
    return [this](const Offsets& lost) {
      const fs::path copy = scratch / "copy";
      fs::remove_all(copy);
      fs::copy(path, copy, fs::copy_options::recursive);
      const Stream stream = ok(engine.open(copy));
      const std::uint64_t offset = append(stream, {"new"}).partitions.at(0).first_offset;
      if (offset != written.size()) throw std::runtime_error("an offset is reused or skipped");
      std::vector<OwnedRecord> all = written;
      all.push_back(read_all(stream, {.from = From::offset(offset)}).at(0));
      check_loses_only(stream, all, lost);
      ok(stream.close());
      check_loses_only(ok(engine.open(copy, {.read_only = true})), all, lost);
    };
  }

  const Scratch scratch = scratch_in_memory();
  const fs::path path = scratch / "stream";
  const Engine engine = ok(Engine::start({.io_backend = IoBackend::kPosix}));
  std::vector<OwnedRecord> written;
};

TEST_F(Flips, InEveryByteOfEveryFileCostOnlyTheirChunkAndAreReported) {
  write_three_segments();
  sweep(1, 1, read_and_notice());
}

TEST_F(Flips, CostOnlyTheirChunkWithoutIndexes) {
  write_three_segments();
  delete_indexes();
  sweep(1, 61, read());
}

TEST_F(Flips, CostOnlyTheirChunkOfAGroupedRun) {
  write_grouped_run();
  sweep(1, 251, read_and_notice());
}

TEST_F(Flips, CostOnlyTheirChunkOfAGroupedRunWithoutIndexes) {
  write_grouped_run();
  delete_indexes();
  sweep(1, 251, read());
}

TEST_F(Flips, NeitherStopAppendsNorCauseAnOffsetToBeReused) {
  write_three_segments();
  sweep(37, 997, go_on_writing());
  delete_indexes();
  sweep(37, 997, go_on_writing());
}

}  // namespace
}  // namespace sluice::test
