// One test for each kind of damage that a closed or crashed stream's files can come to.
#include <gtest/gtest.h>

#include <filesystem>
#include <map>

#include "engine/format/run_format.h"
#include "engine/format/segment_header.h"
#include "io/checksum.h"
#include "tests/faults/numbered.h"
#include "tests/faults/stored_chunks.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kSectorBytes = 512;

void overwrite(const fs::path& file, std::size_t position, std::string_view with) {
  write_file(file, read_file(file).replace(position, with.size(), with));
}

// Both return the records that this costs.
Offsets zero(const fs::path& file, std::size_t begin, std::size_t end) {
  Offsets lost = records_within(chunks_in(file), begin, end);
  overwrite(file, begin, std::string(end - begin, '\0'));
  return lost;
}

Offsets cut(const fs::path& file, std::size_t size_bytes) {
  Offsets lost = records_within(chunks_in(file), size_bytes, SIZE_MAX);
  fs::resize_file(file, size_bytes);
  return lost;
}

// The chunk that holds this record.
StoredChunk chunk_of(const fs::path& file, std::uint64_t offset) {
  for (const StoredChunk& chunk : chunks_in(file)) {
    if (chunk.offsets.contains(offset)) return chunk;
  }
  throw std::runtime_error("the record is in another segment");
}

Offsets spoil(const fs::path& file, std::uint64_t offset) {
  const std::size_t begin = chunk_of(file, offset).begin;
  return zero(file, begin, begin + sizeof(engine::ChunkHeader::checksum));
}

fs::path index_of(fs::path segment) { return segment.replace_extension(".idx"); }

// Raises a field of the envelope that starts the file, and keeps its checksum right.
void make_later(const fs::path& file, std::size_t field_position) {
  std::string bytes = read_file(file);
  ++bytes[field_position];
  const auto payload_bytes = io::load<std::uint64_t>(bytes.data() + io::kEnvelopeBytes - 8);
  io::seal(bytes.data(), io::kEnvelopeBytes + payload_bytes, 0);
  write_file(file, bytes);
}

class Damage : public testing::Test {
 protected:
  // Four segments, each of several runs. Closing flushes them, which is quicker than sync mode.
  void SetUp() override {
    const Stream stream = ok(engine.create(
        path, {.durability = Durability::kWritten, .segment_bytes = 12 << 10, .regroup = false}));
    Producer producer = ok(stream.producer({.name = "relay"}));
    for (std::uint64_t offset = 0; offset < 50; offset += 2) {
      ok(producer.append(numbered_batch(offset, 2)));
    }
    written = read_all(stream);
    ok(stream.close());
    segments = files_in(path, ".log");
    ASSERT_EQ(segments.size(), 4U);
    ASSERT_GE(chunks_in(segments.back()).size(), 6U);
  }

  Stream writer() const { return ok(engine.open(path)); }
  Stream follower() const { return ok(engine.open(path, {.read_only = true})); }
  Error refusal(bool read_only) const { return error_of(engine.open(path, {read_only})); }

  std::map<fs::path, std::string> snapshot() const {
    std::map<fs::path, std::string> files;
    for (const fs::path& file : files_in(path)) files[file] = read_file(file);
    return files;
  }

  // Also turns sync mode on, in which each run proves the one before it flushed.
  void stop_rolling() const { ok(writer().alter({})); }

  void delete_indexes() const {
    for (const fs::path& index : files_in(path, ".idx")) fs::remove(index);
  }

  // A reader, then a writer, then a reader again all lose these records and no others; appends go
  // on at the old end. Returns the writer's notices.
  std::string expect_loses_only(const Offsets& lost) {
    const auto before = snapshot();
    check_loses_only(follower(), written, lost);
    EXPECT_TRUE(snapshot() == before) << "reading changed a file";

    const Stream stream = writer();
    check_loses_only(stream, written, lost);
    EXPECT_EQ(append(stream, {"new"}).partitions.at(0).first_offset, written.size());
    written.push_back(read_all(stream, {.from = From::offset(written.size())}).at(0));
    ok(stream.close());
    check_loses_only(follower(), written, lost);
    return joined(stream.notices());
  }

  void expect_refused(const fs::path& file, ErrorCode code) const {
    const auto before = snapshot();
    for (const Error& error : {refusal(true), refusal(false)}) {
      EXPECT_EQ(error.code, code) << error.message;
      EXPECT_TRUE(error.message.contains(file.native())) << error.message;
    }
    EXPECT_TRUE(snapshot() == before) << "a file was changed or deleted";
  }

  // Leaves the files as a crash does after `batches` more batches of two records, in a last
  // segment with room for them: none is published or indexed yet, so only a later one is proof.
  void crash_after(int batches) {
    stop_rolling();
    const Stream stream = writer();
    append_numbered(stream, 1, 2);
    const std::uint64_t published = written.size() + 2;
    Reader reader = ok(follower().reader({.from = From::offset(published - 1)}));
    ASSERT_EQ(ok(reader.next(std::chrono::minutes(1))).size(), 1U);
    const std::string state = read_file(path / "state");
    const std::string index = read_file(index_of(segments.back()));
    append_numbered(stream, batches, 2);
    written = read_all(stream);
    ok(stream.close());
    write_file(path / "state", state);
    write_file(index_of(segments.back()), index);
  }

  // Appends a body that holds, at every alignment, the run that a copy of this stream has at the
  // offset after it; then a real record at that offset. Returns the offset of that body.
  std::uint64_t append_image_of_a_run() {
    stop_rolling();
    fs::copy(path, scratch / "twin", fs::copy_options::recursive);
    {
      const Stream twin = ok(engine.open(scratch / "twin"));
      append(twin, {"filler"});
      append(twin, {"forged"});
    }
    const fs::path twin_segment = files_in(scratch / "twin", ".log").back();
    const StoredChunk forged = chunks_in(twin_segment).back();
    const std::size_t begin = forged.begin - sizeof(engine::Frame);
    const std::string image = read_file(twin_segment).substr(begin, forged.end - begin);
    std::string body;
    for (std::size_t shift = 0; shift < engine::kRunAlignmentBytes; ++shift) body += image + ' ';

    const Stream stream = writer();
    append(stream, {body});
    append(stream, {"real"});
    written = read_all(stream);
    return written.size() - 2;
  }

  const Scratch scratch;
  const fs::path path = scratch / "stream";
  const Engine engine = ok(Engine::start());
  std::vector<OwnedRecord> written;
  std::vector<fs::path> segments;
};

TEST_F(Damage, TornTailIsCutAndReported) {
  crash_after(2);
  const StoredChunk last = chunks_in(segments.back()).back();
  written = without(written, zero(segments.back(), last.end - 100, last.end));

  const std::string notices = expect_loses_only({});
  EXPECT_TRUE(notices.contains("cut a torn tail")) << notices;
  EXPECT_TRUE(notices.contains(segments.back().native())) << notices;
  EXPECT_EQ(verify_clean(follower()), written.size());
}

TEST_F(Damage, RunThatALaterRunProvesFlushedIsNeverCut) {
  crash_after(2);
  const std::string notices = expect_loses_only(spoil(segments.back(), written.size() - 3));
  EXPECT_TRUE(notices.contains(segments.back().native() + " is damaged")) << notices;
}

TEST_F(Damage, LastRunThatTheStateFileProvesFlushedIsNeverCut) {
  delete_indexes();
  const std::size_t end = chunks_in(segments.back()).back().end;
  const Offsets lost = spoil(segments.back(), written.size() - 1);
  const std::string before = read_file(segments.back()).substr(0, end);
  expect_loses_only(lost);
  EXPECT_TRUE(read_file(segments.back()).starts_with(before));
}

TEST_F(Damage, LastRunThatTheIndexProvesFlushedIsNeverCut) {
  fs::remove(path / "state");
  expect_loses_only(spoil(segments.back(), written.size() - 1));
}

TEST_F(Damage, ZeroedSectorCostsTheChunksThatItTouches) {
  Offsets lost = zero(segments[1], 9 * kSectorBytes, 10 * kSectorBytes);
  lost.merge(zero(segments[3], 4 * kSectorBytes, 5 * kSectorBytes));
  check_loses_only(follower(), written, lost);
  delete_indexes();
  expect_loses_only(lost);
}

TEST_F(Damage, ZeroedFirstBlockHidesNoLaterRecord) {
  Offsets lost = zero(segments[1], 0, 4096);
  lost.merge(zero(segments[3], 0, 4096));
  const std::string notices = expect_loses_only(lost);
  EXPECT_TRUE(notices.contains(segments[3].native() + " has a damaged header")) << notices;
  EXPECT_EQ(ok(follower().info()).producers.at(0).publishing_id, 49U);
}

TEST_F(Damage, TruncatedSegmentLosesOnlyWhatWasCutOff) {
  Offsets lost = cut(segments[1], 5001);
  lost.merge(cut(segments[3], 3001));
  expect_loses_only(lost);
}

TEST_F(Damage, TruncatedSegmentIsNoticedWithoutItsIndex) {
  delete_indexes();
  // Right after a run, so that what is left looks whole.
  Offsets lost = cut(segments[1], chunks_in(segments[1]).at(3).end);
  lost.merge(cut(segments[3], chunks_in(segments[3]).at(3).end));
  expect_loses_only(lost);
}

TEST_F(Damage, EmptiedLastSegmentIsReportedAndItsOffsetsAreNotReused) {
  expect_loses_only(cut(segments.back(), 0));
}

class MissingSegment : public Damage {
 protected:
  Offsets remove(const fs::path& segment) {
    Offsets lost = cut(segment, 0);
    fs::remove(segment);
    std::erase(segments, fs::path(segment));
    return lost;
  }
};

TEST_F(MissingSegment, FirstIsDamageAndNotExpiry) { expect_loses_only(remove(segments[0])); }

TEST_F(MissingSegment, InTheMiddleCostsOnlyItsRecords) { expect_loses_only(remove(segments[2])); }

TEST_F(MissingSegment, LastIsReportedAndItsOffsetsAreNotReused) {
  expect_loses_only(remove(segments[3]));
}

TEST_F(MissingSegment, AllAreReportedAndTheirOffsetsAreNotReused) {
  Offsets lost;
  while (!segments.empty()) lost.merge(remove(segments.back()));
  fs::remove_all(path / "partition-0");
  expect_loses_only(lost);
}

TEST_F(Damage, SegmentThatIsRestoredFromABackupIsReadInFullAgain) {
  const std::string backup = read_file(segments[1]);
  delete_indexes();
  expect_loses_only(spoil(segments[1], 20));

  write_file(segments[1], backup);
  expect_loses_only({});
}

TEST_F(Damage, LostProducerMarkFallsBackToTheOneBeforeAndIsReported) {
  delete_indexes();
  const StoredChunk marks = chunks_in(segments.back()).back();
  ASSERT_TRUE(zero(segments.back(), marks.begin, marks.end).empty());
  const std::string notices = expect_loses_only({});

  // The mark is one batch behind, so a retry of that batch is stored twice: the host must be told.
  EXPECT_EQ(ok(follower().info()).producers.at(0).publishing_id, 47U);
  EXPECT_TRUE(notices.contains("producer mark")) << notices;
}

TEST_F(Damage, SegmentOfAnotherStreamIsRefusedByName) {
  append_numbered(ok(engine.create(scratch / "other")), 1, 2);
  write_file(segments[0], read_file(files_in(scratch / "other", ".log").at(0)));

  const Replayed replayed = replay(follower());
  EXPECT_TRUE(replayed.records.empty());
  EXPECT_EQ(replayed.error.value().code, ErrorCode::kDamaged);
  EXPECT_TRUE(replayed.error->message.contains(segments[0].native()));
}

class BadIndex : public Damage {
 protected:
  void expect_rebuilt(const fs::path& segment) {
    EXPECT_TRUE(joined(ok(follower().verify()).warnings).contains(index_of(segment).native()));
    const std::string notices = expect_loses_only({});
    EXPECT_TRUE(notices.contains("the index of " + segment.native())) << notices;
    EXPECT_EQ(verify_clean(follower()), written.size());
  }
};

TEST_F(BadIndex, MissingOnesAreRebuiltAsTheyWere) {
  const std::string original = read_file(index_of(segments[1]));
  delete_indexes();
  expect_rebuilt(segments[1]);
  EXPECT_TRUE(read_file(index_of(segments[1])) == original);
}

TEST_F(BadIndex, StaleOneHidesNoRecord) {
  stop_rolling();
  const std::string stale = read_file(index_of(segments.back()));
  append_numbered(writer(), 3, 2);
  written = read_all(follower());
  write_file(index_of(segments.back()), stale);
  expect_rebuilt(segments.back());
}

TEST_F(BadIndex, OneOfAnotherStreamIsNotBelieved) {
  {
    const Stream other = ok(engine.create(scratch / "other"));
    append(other, {"untagged", "and short"});
  }
  write_file(index_of(segments[0]), read_file(files_in(scratch / "other", ".idx").at(0)));
  expect_rebuilt(segments[0]);
}

TEST_F(BadIndex, OneOfAnotherSegmentIsNotBelieved) {
  write_file(index_of(segments[1]), read_file(index_of(segments[2])));
  expect_rebuilt(segments[1]);
}

TEST_F(BadIndex, DamagedOneIsRebuilt) {
  zero(index_of(segments[1]), 200, 400);
  cut(index_of(segments[2]), 300);
  expect_rebuilt(segments[1]);
}

TEST_F(Damage, MissingStateFileIsRebuilt) {
  fs::remove(path / "state");
  EXPECT_TRUE(expect_loses_only({}).contains((path / "state").native()));
  EXPECT_EQ(verify_clean(follower()), written.size());
}

TEST_F(Damage, GarbledStateFileIsRebuilt) {
  write_file(path / "state", std::string(fs::file_size(path / "state"), '?'));
  EXPECT_TRUE(expect_loses_only({}).contains((path / "state").native()));
  EXPECT_EQ(verify_clean(follower()), written.size());
}

TEST_F(Damage, OldStateFileHidesNoRecord) {
  const std::string old = read_file(path / "state");
  append_numbered(writer(), 10, 2);
  written = read_all(follower());
  write_file(path / "state", old);
  expect_loses_only({});
}

TEST_F(Damage, ConfigWithOneBadCopyIsMended) {
  const std::string original = read_file(path / "config");
  zero(path / "config", 0, original.size() / 2);
  EXPECT_TRUE(expect_loses_only({}).contains((path / "config").native()));
  EXPECT_TRUE(read_file(path / "config") == original);
}

TEST_F(Damage, LostConfigIsRefusedByNameAndNothingIsDeleted) {
  const fs::path config = path / "config";
  const std::string original = read_file(config);
  const auto expect_safe = [&] {
    expect_refused(config, ErrorCode::kDamaged);
    EXPECT_EQ(error_of(engine.create(path)).code, ErrorCode::kAlreadyExists);
  };
  cut(config, 50);
  expect_safe();
  write_file(config, std::string(original.size(), '\0'));
  expect_safe();
  fs::remove(config);
  expect_safe();

  write_file(config, original);
  expect_loses_only({});
}

TEST_F(Damage, ConfigOrStateOfAnotherStreamIsRefusedByName) {
  ok(engine.create(scratch / "other"));
  for (const char* name : {"config", "state"}) {
    const std::string original = read_file(path / name);
    write_file(path / name, read_file(scratch / "other" / name));
    expect_refused(path / "state", ErrorCode::kDamaged);
    write_file(path / name, original);
  }
}

TEST_F(Damage, ImageOfARunInABodyIsNotTakenForARunWhenItsFrameIsLost) {
  const StoredChunk carrier = chunk_of(segments.back(), append_image_of_a_run());
  delete_indexes();
  zero(segments.back(), carrier.begin - sizeof(engine::Frame), carrier.begin);
  expect_loses_only({});
}

TEST_F(Damage, ImageOfARunInABodyIsNotTakenForARunWhenItsChunkIsDamaged) {
  const std::uint64_t carrier = append_image_of_a_run();
  delete_indexes();
  expect_loses_only(spoil(segments.back(), carrier));
}

constexpr std::size_t kVersionPosition = 16;
constexpr std::size_t kRequiredFeaturesPosition = 20;

TEST_F(Damage, ConfigOrStateOfALaterVersionIsRefusedAndLeftAlone) {
  for (const fs::path& file : {path / "config", path / "state"}) {
    const std::string original = read_file(file);
    for (const std::size_t field : {kVersionPosition, kRequiredFeaturesPosition}) {
      make_later(file, field);
      expect_refused(file, ErrorCode::kUnsupported);
      write_file(file, original);
    }
  }
}

TEST_F(Damage, SegmentOfALaterVersionIsNeitherSkippedNorWrittenTo) {
  make_later(segments.back(), kVersionPosition);
  const auto before = snapshot();
  {
    const Stream stream = writer();
    for (const Error& error :
         {replay(stream, {.skip_damaged = true}).error.value(), error_of(stream.verify()),
          error_of(ok(stream.producer()).append(batch_of({"new"})))}) {
      EXPECT_EQ(error.code, ErrorCode::kUnsupported);
      EXPECT_TRUE(error.message.contains(segments.back().native())) << error.message;
    }
  }
  EXPECT_TRUE(snapshot() == before);
}

TEST_F(BadIndex, OneOfALaterVersionIsDoneWithout) {
  make_later(index_of(segments[1]), kVersionPosition);
  std::string bytes = read_file(index_of(segments[1]));
  bytes.replace(bytes.rfind("SLUICEd2"), 8, "SLUICEd3");
  write_file(index_of(segments[1]), bytes);
  expect_rebuilt(segments[1]);
}

}  // namespace
}  // namespace sluice::test
