// Several directories that use one archive.
#include <algorithm>

#include "tests/engine/archived.h"

namespace sluice::test {
namespace {

using testing::HasSubstr;

std::uint64_t copy_id_of(const Stream& stream, bool is_this_one) {
  const std::vector<ArchiveCopy> copies = ok(stream.archive_copies());
  const auto found = std::ranges::find(copies, is_this_one, &ArchiveCopy::is_this_one);
  require(found != copies.end(), "there is no such copy");
  return found->id;
}

TEST_F(Archived, ARestoredCopyAndItsOriginalKeepOutOfEachOthersWay) {
  const Stream original = archived_stream(1000);
  const Stream copy = restored("copy");
  fill(original, 1000, 500, 'o');
  fill(copy, 1000, 500, 'c');
  ok(copy.archive());
  ok(original.trim(0, 1000));
  ok(original.archive());
  ok(copy.archive());
  EXPECT_EQ(read_bodies(original), bodies(1000, 500, 'o'));
  EXPECT_EQ(read_bodies(copy, {.to = 1000}), bodies(0, 1000));

  const Error ambiguous = error_of(engine.restore_archive(url, scratch / "third"));
  EXPECT_EQ(ambiguous.code, ErrorCode::kConflict);
  EXPECT_THAT(ambiguous.message, HasSubstr(path.native()));
  EXPECT_EQ(read_all(restored("third", copy_id_of(copy, true))), read_all(copy));
  ok(engine.remove(scratch / "third"));

  ok(copy.close());
  ok(engine.remove(scratch / "copy"));
  ok(original.archive());
  EXPECT_EQ(objects().size(), files_in(path, ".stub").size());
  EXPECT_EQ(ok(original.verify()).records, 500U);
  ok(original.close());
  ok(engine.remove(path));
  EXPECT_THAT(files_in(bucket), testing::IsEmpty());
}

TEST_F(Archived, ADrillThatIsTrimmedIsNotRestoredUnasked) {
  const Stream original = archived_stream(1000);
  const Stream drill = restored("drill");
  ok(drill.trim(0, 900));
  ok(drill.archive());
  EXPECT_EQ(error_of(engine.restore_archive(url, scratch / "copy")).code, ErrorCode::kConflict);
}

TEST_F(Archived, ACopyThatIsGoneHoldsUpErasureUntilItIsDropped) {
  ok(archived_stream(1000).close());
  std::filesystem::remove_all(path);
  const Stream stream = restored("stream");
  fill(stream, 1000, 100);
  ok(stream.archive());
  EXPECT_EQ(read_bodies(restored("drill")), bodies(0, 1100));
  ok(engine.remove(scratch / "drill"));

  const Error error = error_of(stream.erase({.keys = {"key 5"}}));
  EXPECT_EQ(error.code, ErrorCode::kInUse);
  EXPECT_THAT(error.message, HasSubstr("drop the copy"));
  EXPECT_EQ(objects().size(), files_in(path, ".stub").size() + 1);
  EXPECT_THAT(error_of(stream.archive({.drop_copy = copy_id_of(stream, true)})).message,
              HasSubstr("itself"));
  EXPECT_EQ(error_of(stream.archive({.drop_copy = 7})).code, ErrorCode::kNotFound);
  ok(stream.archive({.drop_copy = copy_id_of(stream, false)}));
  EXPECT_EQ(objects().size(), files_in(path, ".stub").size());
  EXPECT_EQ(ok(stream.verify()).records, 1099U);
}

TEST_F(Archived, ACopiedDirectoryCannotDeleteWhatItsOriginalNeeds) {
  ok(archived_stream(1000).close());
  for (const char* name : {"deleted", "trimmed"}) {
    std::filesystem::copy(path, scratch / name, std::filesystem::copy_options::recursive);
  }
  ok(engine.remove(scratch / "deleted"));
  const Stream trimmed = ok(engine.open(scratch / "trimmed"));
  ok(trimmed.trim(0, 1000));
  ok(trimmed.archive());
  EXPECT_THAT(trimmed.notices(), testing::Contains(HasSubstr("is now the copy")));
  EXPECT_EQ(read_bodies(ok(engine.open(path))), bodies(0, 1000));
}

// As a disk's snapshot would, this keeps the lock file that tells a directory from its copy.
TEST_F(Archived, ADirectoryThatIsRolledBackCannotDeleteLaterUploads) {
  ok(archived_stream(500).close());
  std::filesystem::copy(path, scratch / "snapshot", std::filesystem::copy_options::recursive);
  std::uint64_t later_copy = 0;
  {
    const Stream stream = ok(engine.open(path));
    fill(stream, 500, 500);
    ok(stream.archive());
    later_copy = copy_id_of(stream, true);
  }
  std::filesystem::rename(path / "lock", scratch / "snapshot/lock");
  const Stream rolled_back = ok(engine.open(scratch / "snapshot"));
  fill(rolled_back, 500, 100, 'r');
  ok(rolled_back.archive());
  EXPECT_NE(copy_id_of(rolled_back, true), later_copy);
  EXPECT_EQ(read_bodies(restored("later", later_copy)), bodies(0, 1000));
}

TEST_F(Archived, ARestoredStreamStoresTheResendOfWhatWasNotUploaded) {
  ok(archived_stream(1000).close());
  const Stream stream = ok(engine.open(path));
  // The segment after the archived ones is rewritten, and so begins with later marks.
  fill(stream, 1000, 30, 'x', 5);
  ok(stream.compact());
  ok(stream.trim(0, 1));
  ok(stream.archive({.seal = false}));
  const Stream copy = restored("copy");
  ASSERT_EQ(ok(copy.offsets(0)), (OffsetRange{1, 1000}));
  EXPECT_EQ(ok(copy.info()).producers.at(0).publishing_id, 1000U);
  fill(copy, 900, 130);
  EXPECT_EQ(read_bodies(copy), bodies(1, 1029));
}

TEST_F(Archived, AStreamFromALocalOnlyBackupOutlivesItsOriginal) {
  ok(archived_stream(1000).backup(scratch / "backup", {.local_only = true}));
  ok(engine.restore(scratch / "backup", scratch / "copy"));
  ok(engine.remove(path));
  EXPECT_EQ(read_bodies(ok(engine.open(scratch / "copy"))), bodies(0, 1000));
}

TEST_F(Archived, StreamsCanShareAPrefix) {
  const Stream first = archived_stream(200);
  const Stream second = ok(engine.create(scratch / "second", evicting()));
  fill(second, 0, 100, 's');
  ok(second.archive());
  EXPECT_EQ(error_of(engine.restore_archive(url, scratch / "copy")).code, ErrorCode::kConflict);
  EXPECT_EQ(read_bodies(restored("copy", copy_id_of(second, true))), bodies(0, 100, 's'));
  ok(second.close());
  ok(engine.remove(scratch / "second"));
  EXPECT_EQ(read_bodies(first), bodies(0, 200));
}

}  // namespace
}  // namespace sluice::test
