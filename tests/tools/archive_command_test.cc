// The real binary with an archive, on a real S3 server where there is one.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>

#include "tests/s3/servers.h"
#include "tests/tools/stream_commands.h"

namespace sluice::cli::test {
namespace {

using sluice::test::Minio;
using testing::HasSubstr;
using testing::Not;

std::string events(int first, int count) {
  std::string text;
  for (int n = first; n < first + count; ++n) {
    text += fmt::format(R"({{"n":{},"id":"c{}","kind":"k{}","pad":"{:x<200}"}})"
                        "\n",
                        n, n, n % 10, "");
  }
  return text;
}

class FileArchive : public StreamCommands {
 protected:
  std::string url = "file://" + scratch.path("bucket");
};

TEST_F(FileArchive, AnAppendLeavesNoFullSegmentWaiting) {
  call({"create", "--archive", url, "--local-max-bytes", "1MiB"});
  call({"append", "--tag", "kind"}, events(0, 30'000));
  EXPECT_THAT(call({"info"}).out, testing::ContainsRegex("in the archive +[5-7].[0-9]+ MiB"));
  EXPECT_THAT(call({"archive"}).err, HasSubstr("archived"));
  EXPECT_THAT(call({"info"}).out, testing::ContainsRegex("upload lag +none"));
  call({"append"}, events(30'000, 1));
  EXPECT_THAT(call({"info", "--json"}).out, testing::ContainsRegex(R"("lag_bytes":[1-9])"));
  EXPECT_EQ(call({"read"}).out, events(0, 30'001));
}

TEST_F(FileArchive, ItIsArchivedBesideItsWriter) {
  call({"create", "--archive", url});
  Process writer({"append", stream, "--acks"});
  writer.write(events(0, 1));
  ASSERT_NE(writer.read_line(), "");
  call({"archive"});
  EXPECT_THAT(call({"archive", "--copies"}).out, HasSubstr("(this one)"));
  EXPECT_THAT(run_sluice({"restore", url, scratch.path("copy")}).err, HasSubstr("--drop-copy"));
  EXPECT_EQ(run_sluice({"read", scratch.path("copy")}).out, events(0, 1));
}

TEST_F(FileArchive, ADrillCannotDropAStreamThatIsPlainlyThere) {
  call({"create", "--archive", url});
  call({"append"}, events(0, 1));
  call({"archive"});
  const std::string id = lines_of(call({"archive", "--copies"}).out).at(1).substr(0, 16);
  const std::string drill = scratch.path("drill");
  ASSERT_EQ(run_sluice({"restore", url, drill}).status, 0);
  EXPECT_THAT(run_sluice({"archive", drill, "--drop-copy", id}).err, HasSubstr("is not gone"));
  EXPECT_THAT(run_sluice({"delete", drill}).err, HasSubstr("keeps what the copy " + id));
  EXPECT_EQ(call({"read"}).out, events(0, 1));
}

TEST_F(FileArchive, WrongFlagsAreExplained) {
  EXPECT_THAT(call({"create", "--local-max-age", "1d"}, {}, 2).err, HasSubstr("need an --archive"));
  EXPECT_THAT(call({"create", "--archive", "gs://b"}, {}, 2).err, HasSubstr("s3://BUCKET"));
  EXPECT_THAT(call({"create", "--compact", "--archive", url}, {}, 2).err, HasSubstr("compacted"));
  call({"create"});
  EXPECT_THAT(call({"archive"}, {}, 2).err, HasSubstr("alter --archive"));
  call({"alter", "--archive", url, "--local-max-age", "1d"});
  call({"alter", "--no-archive"});
  EXPECT_THAT(call({"info", "--json"}).out, HasSubstr(R"("archive":null)"));
  EXPECT_THAT(run_sluice({"restore", url, scratch.path("copy")}).err, HasSubstr("holds no stream"));
}

class S3Archive : public testing::Test {
 protected:
  void SetUp() override {
    SLUICE_SKIP_WITHOUT_MINIO();
    minio.emplace(scratch.path("minio"));
    // Nothing of whoever runs the tests counts.
    options.environment = {"AWS_CONFIG_FILE=/dev/null",
                           "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
                           "AWS_ENDPOINT_URL_S3=" + minio->endpoint(),
                           "AWS_PROFILE=",
                           "AWS_SESSION_TOKEN=",
                           "AWS_MAX_ATTEMPTS=2"};
    for (const auto& [name, value] : minio->variables()) {
      options.environment.push_back(fmt::format("{}={}", name, value));
    }
  }

  Finished run(std::vector<std::string> words, std::string_view input = {}, int status = 0) const {
    Finished finished = run_sluice(std::move(words), input, options);
    EXPECT_EQ(finished.status, status) << finished.err;
    return finished;
  }

  Scratch scratch;
  std::string stream = scratch.path("stream");
  std::string url = Minio::url("team a/events");
  std::optional<Minio> minio;
  SpawnOptions options;
};

TEST_F(S3Archive, AStreamComesBackFromTheBucketAlone) {
  run({"create", stream, "--archive", url, "--local-max-bytes", "40MiB"});
  const std::string all = events(0, 130'000);
  run({"append", stream, "--tag", "kind", "--key", "id"}, all);
  run({"read", stream, "--consumer", "billing", "--limit", "5"});
  run({"archive", stream});
  EXPECT_TRUE(run({"read", stream}).out == all);
  const std::string secret = minio->variables().at("AWS_SECRET_ACCESS_KEY");
  for (const auto& entry : std::filesystem::recursive_directory_iterator(stream)) {
    if (!entry.is_regular_file()) continue;
    std::ifstream file(entry.path());
    EXPECT_FALSE(std::string(std::istreambuf_iterator(file), {}).contains(secret)) << entry;
  }

  std::filesystem::remove_all(stream);
  run({"restore", url, stream});
  EXPECT_TRUE(run({"read", stream}).out == all);
  EXPECT_EQ(run({"read", stream, "--consumer", "billing", "--limit", "1"}).out, events(5, 1));
  const Finished by_key = run({"read", stream, "--key", "c77", "--stats"});
  EXPECT_EQ(by_key.out, events(77, 1));
  EXPECT_THAT(by_key.err,
              testing::ContainsRegex(R"("remote_requests":[1-9],"remote_bytes":[1-9])"));
  run({"verify", stream});

  const std::vector<std::string> rows = lines_of(run({"archive", stream, "--copies"}).out);
  ASSERT_EQ(rows.size(), 3U);
  run({"archive", stream, "--drop-copy",
       rows[rows[1].contains("(this one)") ? 2 : 1].substr(0, 16)});
  run({"delete", stream});
  EXPECT_THAT(s3::open_with(url, minio->options()).value()->list("", {}).value(),
              testing::IsEmpty());
}

TEST_F(S3Archive, AppendsGoOnWhileTheServerIsDown) {
  run({"create", stream, "--archive", url, "--segment-bytes", "1MiB", "--local-max-age", "1ms"});
  run({"append", stream}, events(0, 100));
  run({"archive", stream});
  run({"archive", stream});
  const std::uint16_t port = minio->port();
  minio->kill();

  EXPECT_THAT(run({"append", stream}, events(100, 20'000)).err, HasSubstr("the archive is behind"));
  EXPECT_EQ(run({"read", stream, "--from", "100"}).out, events(100, 20'000));
  EXPECT_THAT(run({"info", stream}).out, Not(testing::ContainsRegex("upload lag +none")));
  EXPECT_THAT(run({"read", stream, "--consumer", "c"}, {}, 1).err,
              HasSubstr("cannot read the archived records from offset 0"));

  minio.emplace(scratch.path("minio"), port);
  EXPECT_EQ(run({"read", stream, "--consumer", "c"}).out, events(0, 20'100));
  run({"archive", stream});
  minio->kill();
  EXPECT_THAT(run({"delete", stream}, {}, 1).err, HasSubstr("deleted again"));
  minio.emplace(scratch.path("minio"), port);
  run({"delete", stream});
  EXPECT_THAT(s3::open_with(url, minio->options()).value()->list("", {}).value(),
              testing::IsEmpty());
}

}  // namespace
}  // namespace sluice::cli::test
