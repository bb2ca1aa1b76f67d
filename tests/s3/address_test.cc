// Which URLs are taken, and where their requests go.
#include "engine/s3/endpoint.h"
#include "engine/s3/location.h"
#include "tests/s3/helpers.h"

namespace sluice::test {
namespace {

using enum ErrorCode;

std::string address_of(const std::string& bucket, const s3::Options& options) {
  return must(s3::choose_endpoint(bucket, options)).url_of("k", {});
}

TEST(S3Address, TakesAPrefixAsItIsWritten) {
  EXPECT_EQ(must(s3::parse_location("s3://bucket")).prefix, "");
  EXPECT_EQ(must(s3::parse_location("s3://bucket///")).prefix, "");
  EXPECT_EQ(must(s3::parse_location("S3://bucket/a%20b/é @:?#//")).prefix, "a%20b/é @:?#/");
  EXPECT_THAT(s3::parse_location("s3://bucket/" + std::string(823, 'p')), succeeds());
}

TEST(S3Address, RefusesWhatStoresWouldTakeInDifferentWays) {
  for (const std::string prefix : {"/a", "a//b", ".", "a/..", "../a", "a/./b"}) {
    EXPECT_THAT(s3::parse_location("s3://bucket/" + prefix),
                fails_with(kInvalidArgument, "segment"));
  }
  for (const std::string prefix : {"a\nb", "caf\xe9", "\xed\xa0\x80"}) {
    EXPECT_THAT(s3::parse_location("s3://bucket/" + prefix), fails_with(kInvalidArgument, "UTF-8"));
  }
  for (const char* url : {"s3://", "s3:///p", "s3://ab", "s3://a b c/p", "s3://bucket?x=1"}) {
    EXPECT_THAT(s3::parse_location(url), fails_with(kInvalidArgument, "no valid bucket"));
  }
  EXPECT_THAT(s3::parse_location("bucket/p"), fails_with(kInvalidArgument, "begin with s3://"));
  EXPECT_THAT(s3::parse_location("s3://bucket/" + std::string(824, 'p')),
              fails_with(kLimitExceeded, "at most 823"));
}

TEST(S3Address, RefusesCredentialsInAUrlWithoutShowingThem) {
  for (const char* url : {"s3://hush:hush@bucket/p", "s3://hush:hush/hush@bucket", "s3://hush@b"}) {
    const auto location = s3::parse_location(url);
    ASSERT_THAT(location, fails_with(kInvalidArgument, "credentials"));
    EXPECT_THAT(location.error().message, Not(HasSubstr("hush")));
  }
  const auto endpoint = s3::choose_endpoint("bucket", {.endpoint = "http://hush:hush@127.0.0.1"});
  ASSERT_THAT(endpoint, fails_with(kInvalidArgument, "credentials"));
  EXPECT_THAT(endpoint.error().message, Not(HasSubstr("hush")));
}

TEST(S3Address, PutsTheBucketInTheHostOnlyWhereThatWorks) {
  using enum s3::Addressing;
  EXPECT_EQ(address_of("logs", {}), "https://logs.s3.us-east-1.amazonaws.com/k");
  EXPECT_EQ(address_of("logs", {.region = "cn-north-1"}),
            "https://logs.s3.cn-north-1.amazonaws.com.cn/k");
  EXPECT_EQ(address_of("a.b", {}), "https://s3.us-east-1.amazonaws.com/a.b/k");
  EXPECT_EQ(address_of("Old_Name", {}), "https://s3.us-east-1.amazonaws.com/Old_Name/k");
  EXPECT_EQ(address_of("logs", {.addressing = kPath}), "https://s3.us-east-1.amazonaws.com/logs/k");
  EXPECT_EQ(address_of("logs", {.endpoint = "HTTP://localhost:9/base/"}),
            "http://localhost:9/base/logs/k");
  EXPECT_EQ(address_of("logs", {.endpoint = "http://[::1]:9", .addressing = kVirtualHost}),
            "http://[::1]:9/logs/k");
  EXPECT_THAT(s3::choose_endpoint("Old_Name", {.addressing = kVirtualHost}),
              fails_with(kInvalidArgument, "addressing_style"));
}

TEST(S3Address, RefusesOtherSchemesAndRegionsThatWouldChangeTheHost) {
  for (const char* endpoint : {"file:///tmp", "ftp://localhost", "localhost:9", "http://h/?q"}) {
    EXPECT_THAT(s3::choose_endpoint("logs", {.endpoint = endpoint}),
                fails_with(kInvalidArgument, "http://"));
  }
  EXPECT_THAT(s3::choose_endpoint("logs", {.region = "x.localhost/"}),
              fails_with(kInvalidArgument, "AWS_REGION"));
}

// libcurl takes names under .localhost for loopback, and asks no resolver.
TEST(S3Address, SendsToAVirtualHost) {
  Mock mock({stored(), http(200, "<ListBucketResult/>")});
  s3::Options options = mock.options();
  options.endpoint = "http://localhost:" + std::to_string(mock.port());
  options.addressing = s3::Addressing::kVirtualHost;
  const Store store = must(s3::open_with("s3://bucket/a b+", options));
  ASSERT_THAT(put(store, "k", "abc"), succeeds());
  ASSERT_THAT(store->list("", {}), succeeds());
  EXPECT_THAT(mock.lines(), ElementsAre("PUT /a%20b%2B/k",
                                        "GET /?encoding-type=url&list-type=2&prefix=a%20b%2B%2F"));
  EXPECT_EQ(mock.heard()[0].headers["host"], "bucket.localhost:" + std::to_string(mock.port()));
  EXPECT_EQ(mock.heard()[0].headers["x-amz-content-sha256"],
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(S3Address, FollowsNoRedirect) {
  const Mock other({stored()});
  const Mock mock({http(307, "", "Location: " + other.endpoint() + "/bucket/p/k\r\n")});
  EXPECT_THAT(put(store_of(mock), "k", "abc"), fails_with(kInvalidArgument, "no redirect"));
  EXPECT_EQ(other.connections(), 0);
}

TEST(S3Address, NamesTheRightRegion) {
  const Mock mock({s3_error(301, "PermanentRedirect", "", "x-amz-bucket-region: eu-west-2\r\n"),
                   s3_error(400, "AuthorizationHeaderMalformed", "<Region>ap-south-1</Region>")});
  const Store store = store_of(mock);
  EXPECT_THAT(get(store, "k", 0, 1), fails_with(kInvalidArgument, "AWS_REGION to eu-west-2"));
  EXPECT_THAT(get(store, "k", 0, 1), fails_with(kInvalidArgument, "AWS_REGION to ap-south-1"));
}

TEST(S3Address, UsesNoProxyFromTheEnvironment) {
  const Mock proxy({stored()});
  const Mock mock({stored()});
  const Environment environment(
      {"http_proxy=" + proxy.endpoint(), "ALL_PROXY=" + proxy.endpoint()});
  EXPECT_THAT(put(store_of(mock), "k", "abc"), succeeds());
  EXPECT_EQ(proxy.connections(), 0);
}

TEST(S3Address, NeverTakesAnEmptyKeyForTheBucket) {
  const Mock mock({http(204)});
  const Store store = must(s3::open_with("s3://bucket", mock.options()));
  EXPECT_THAT(store->remove("", {}), fails_with(kInvalidArgument, "key is empty"));
  EXPECT_EQ(mock.connections(), 0);
}

}  // namespace
}  // namespace sluice::test
