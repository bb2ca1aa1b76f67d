// The store against a real server, which checks signatures and hashes.
#include <atomic>
#include <cstring>
#include <optional>

#include "engine/s3/client.h"
#include "engine/s3/listing.h"
#include "tests/s3/helpers.h"
#include "tests/s3/servers.h"

namespace sluice::test {
namespace {

using enum ErrorCode;
using Object = ObjectStore::Object;

class S3Minio : public testing::Test {
 protected:
  void SetUp() override {
    SLUICE_SKIP_WITHOUT_MINIO();
    server.emplace(folder.path());
  }

  Store store_at(std::string_view prefix) const {
    return must(s3::open_with(Minio::url(prefix), server->options()));
  }

  // For requests that a store never leaves as they are.
  s3::Client client_at(std::string_view prefix) const {
    return {must(s3::parse_location(Minio::url(prefix))),
            must(s3::choose_endpoint("sluice", server->options())), server->options()};
  }

  Folder folder;
  std::optional<Minio> server;
};

TEST_F(S3Minio, KeepsObjectsAndReadsTheirRanges) {
  const Store store = store_at("");
  ASSERT_THAT(put(store, "a/b.seg", "0123456789"), succeeds());
  ASSERT_THAT(put(store, "empty", ""), succeeds());
  EXPECT_EQ(must(get(store, "a/b.seg", 0, 10)), "0123456789");
  EXPECT_EQ(must(get(store, "a/b.seg", 3, 4)), "3456");
  EXPECT_EQ(must(get(store, "a/b.seg", 8, 100)), "89");
  EXPECT_EQ(must(get(store, "a/b.seg", 10, 1)), "");
  EXPECT_EQ(must(get(store, "a/b.seg", UINT64_MAX, 9)), "");
  EXPECT_EQ(must(get(store, "a/b.seg", 0, 0)), "");
  EXPECT_EQ(must(get(store, "empty", 0, 9)), "");
  EXPECT_THAT(must(store->list("", {})), ElementsAre(Object{"a/b.seg", 10}, Object{"empty", 0}));
  EXPECT_THAT(store->remove("a/b.seg", {}), succeeds());
  EXPECT_THAT(store->remove("a/b.seg", {}), succeeds());
  EXPECT_THAT(get(store, "a/b.seg", 0, 0), fails_with(kNotFound, "s3://sluice/a/b.seg"));

  const std::string large = patterned(17 * kMebibyte);
  ASSERT_THAT(put(store, "large", large), succeeds());
  EXPECT_TRUE(must(get(store, "large", 1, large.size())) == large.substr(1));
}

TEST_F(S3Minio, TakesAwkwardPrefixes) {
  for (const char* prefix : {"a b", "a+b", "a%20b", "100%", "é/日本/🌊", "q?x=1&y#z", "<'\">",
                             " x ", "~!*()@:;,=$[]{}^`|", "..a/b..", "a"}) {
    const Store store = store_at(prefix);
    ASSERT_THAT(put(store, "d/k", prefix), succeeds());
    EXPECT_EQ(must(get(store, "d/k", 0, 99)), prefix);
    EXPECT_THAT(must(store->list("d/", {})), ElementsAre(Object{"d/k", std::strlen(prefix)}));
  }
}

TEST_F(S3Minio, ServesManyThreadsAndListsSeveralPages) {
  const Store store = store_at("many +");
  constexpr int kObjects = 1010;
  std::atomic<int> next = 0;
  std::vector<std::jthread> threads(32);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int number = next++; number < kObjects; number = next++) {
        const std::string key = std::to_string(number);
        EXPECT_THAT(put(store, key, key), succeeds());
        EXPECT_EQ(get(store, key, 0, 9).value_or("failed"), key);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(must(store->list("", {})).size(), kObjects);
  EXPECT_EQ(must(store->list("100", {})).size(), 11);
}

TEST_F(S3Minio, SaysWhichSettingIsWrong) {
  s3::Options options = server->options();
  EXPECT_THAT(get(must(s3::open_with("s3://missing", options)), "k", 0, 1),
              fails_with(kInvalidArgument, "NoSuchBucket"));
  options.region = "eu-west-1";
  EXPECT_THAT(get(must(s3::open_with("s3://sluice", options)), "k", 0, 1),
              fails_with(kInvalidArgument, "AWS_REGION to us-east-1"));
  options = server->options();
  options.credentials.secret_access_key = "wrong";
  EXPECT_THAT(put(must(s3::open_with("s3://sluice", options)), "k", patterned(2 * kMebibyte)),
              fails_with(kPermissionDenied, "SignatureDoesNotMatch"));

  const s3::Request harmed{.method = "PUT",
                           .payload = {"not what was hashed", std::string(64, 'a')}};
  options = server->options();
  options.max_attempts = 1;
  s3::Client client({"sluice"}, must(s3::choose_endpoint("sluice", options)), options);
  EXPECT_THAT(client.send({"write", "k"}, harmed, {}), fails_with(kUnavailable, "SHA256Mismatch"));
}

TEST_F(S3Minio, DiscardsOnlyItsOwnAbandonedUploads) {
  s3::Client client = client_at("");
  for (const char* key : {"a +%é/x/1", "a +%é/x/1", "a +%é/x/2", "a +%é/y", "a +%é2/x/1"}) {
    ASSERT_THAT(client.send({"begin", key}, {.method = "POST", .query = {{"uploads", ""}}}, {}),
                succeeds());
  }
  ASSERT_EQ(must(s3::list_uploads(client, "", {})).size(), 5);
  ASSERT_THAT(store_at("a +%é")->discard_unfinished("x/", {}), succeeds());
  const auto has_key = [](const char* key) {
    return testing::Field(&s3::UnfinishedUpload::key, testing::Eq(key));
  };
  EXPECT_THAT(must(s3::list_uploads(client, "", {})),
              testing::UnorderedElementsAre(has_key("a +%é/y"), has_key("a +%é2/x/1")));
}

TEST_F(S3Minio, CarriesOnAfterTheServerIsRestarted) {
  const Store store = store_at("p");
  ASSERT_THAT(put(store, "k", "abc"), succeeds());
  const std::uint16_t port = server->port();
  server.emplace(folder.path(), port);
  EXPECT_EQ(must(get(store, "k", 0, 3)), "abc");
}

TEST_F(S3Minio, TheProxyDelaysAndCountsRequests) {
  constexpr std::chrono::milliseconds kDelay(30);
  const DelayingProxy proxy(server->endpoint(), kDelay);
  s3::Options options = server->options();
  options.endpoint = proxy.endpoint();
  const Store store = must(s3::open_with(Minio::url("p"), options));
  const std::string bytes = patterned(9 * kMebibyte);
  ASSERT_THAT(put(store, "k", bytes), succeeds());
  EXPECT_TRUE(must(get(store, "k", 0, bytes.size())) == bytes);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(must(get(store, "k", 0, 1)), "0");
  EXPECT_GE(std::chrono::steady_clock::now() - start, kDelay);
  EXPECT_EQ(proxy.requests(), 6);
}

}  // namespace
}  // namespace sluice::test
