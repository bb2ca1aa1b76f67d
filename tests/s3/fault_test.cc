// Retries, patience, stops and what messages say.
#include "tests/s3/helpers.h"

namespace sluice::test {
namespace {

using enum ErrorCode;
using namespace std::chrono_literals;

TEST(S3Faults, RetriesWhatMayPass) {
  Scripted cut = partial("0-2/3", "abc");
  cut.bytes.pop_back();
  cut.hangs_up = true;
  for (const Scripted& fault :
       {s3_error(503, "SlowDown"), s3_error(500, "InternalError"), s3_error(400, "RequestTimeout"),
        http(429), http(502, "<html>"), http(503, std::string(kMebibyte, 'x')), hang_up(), cut}) {
    const Mock mock({fault, fault, partial("0-2/3", "abc")});
    EXPECT_EQ(must(get(store_of(mock), "k", 0, 3)), "abc");
    EXPECT_EQ(mock.lines().size(), 3);
  }
}

TEST(S3Faults, ReportsALastingRefusalAtOnce) {
  const auto expect = [](const Scripted& reply, ErrorCode code, const char* words) {
    const Mock mock({reply});
    EXPECT_THAT(get(store_of(mock), "k", 0, 1), fails_with(code, words));
    EXPECT_EQ(mock.lines().size(), 1);
  };
  expect(s3_error(404, "NoSuchKey"), kNotFound, "cannot read s3://bucket/p/k at http://127.0.0.1:");
  expect(s3_error(404, "NoSuchBucket"), kInvalidArgument, "create the bucket");
  expect(http(404, "<html>Not here</html>"), kInvalidArgument, "S3 API");
  expect(s3_error(403, "AccessDenied"), kPermissionDenied, "s3:GetObject");
  expect(s3_error(400, "ExpiredToken"), kPermissionDenied, "renew");
  expect(s3_error(403, "InvalidObjectState"), kPermissionDenied, "restore");
  expect(s3_error(501, "NotImplemented"), kUnsupported, "NotImplemented");
  expect(s3_error(400, "Novel", "<Message>Why</Message>"), kIo, "HTTP 400 Novel (Why)");
  expect(s3_error(403, "RequestTimeTooSkewed", "", "Date: Sat, 01 Jan 2000 00:00:00 GMT\r\n"),
         kPermissionDenied, " s ahead of the store's");
}

TEST(S3Faults, MakesOneAttemptWhileTheStoreIsDown) {
  Mock mock({http(503)});
  const Store store = store_of(mock);
  EXPECT_THAT(store->remove("k", {}), fails_with(kUnavailable, "after 5 attempts"));
  EXPECT_EQ(mock.lines().size(), 5);
  EXPECT_THAT(store->remove("k", {}), fails_with(kUnavailable, "HTTP 503"));
  EXPECT_EQ(mock.lines().size(), 6);
  mock.script({http(204), http(503), http(204)});
  EXPECT_THAT(store->remove("k", {}), succeeds());
  EXPECT_THAT(store->remove("k", {}), succeeds());
  EXPECT_EQ(mock.lines().size(), 3);
}

TEST(S3Faults, PausesLongerEachTime) {
  const Mock mock({http(503)});
  s3::Options options = mock.options();
  options.first_backoff = 20ms;
  const auto start = std::chrono::steady_clock::now();
  EXPECT_FALSE(must(s3::open_with("s3://bucket", options))->remove("k", {}));
  EXPECT_GE(std::chrono::steady_clock::now() - start, (20ms + 40ms + 80ms + 160ms) / 2);
}

TEST(S3Faults, ReportsARefusedConnection) {
  Mock mock({stored()});
  mock.stop_listening();
  const Result<> outcome = put(store_of(mock), "k", "abc");
  ASSERT_THAT(outcome, fails_with(kUnavailable, "after 5 attempts"));
  EXPECT_EQ(outcome.error().system_error, ECONNREFUSED);
}

TEST(S3Faults, GivesUpOnASilentStoreWithAttemptsLeft) {
  const Mock mock({silence()});
  s3::Options options = mock.options();
  options.max_attempts = 1000;
  options.stall_timeout = 100ms;
  options.give_up_after = 200ms;
  EXPECT_THAT(get(must(s3::open_with("s3://bucket", options)), "k", 0, 1),
              fails_with(kUnavailable, "no byte moved"));
  EXPECT_LE(mock.lines().size(), 2);
}

TEST(S3Faults, AStopEndsATransfer) {
  const Mock mock({silence()});
  s3::Options options = mock.options();
  options.stall_timeout = options.give_up_after = 1h;
  EXPECT_THAT(get(must(s3::open_with("s3://bucket", options)), "k", 0, 1, Stopper(mock, 1).token()),
              fails_with(kClosed, "stopped"));
}

TEST(S3Faults, AStopEndsABackoff) {
  const Mock mock({http(503)});
  s3::Options options = mock.options();
  options.first_backoff = 5s;
  const Store store = must(s3::open_with("s3://bucket", options));
  const auto start = std::chrono::steady_clock::now();
  EXPECT_THAT(store->list("", Stopper(mock, 1).token()), fails_with(kClosed, "stopped"));
  EXPECT_LT(std::chrono::steady_clock::now() - start, 2500ms);  // The shortest such backoff.
}

TEST(S3Faults, ShowsNoSecretThatTheStoreEchoes) {
  Mock mock({stored()});
  s3::Options options = mock.options();
  const std::string token = "Token/" + patterned(900) + "+end";
  options.credentials.session_token = token;
  const auto& [key, secret, unused] = options.credentials;
  mock.script({s3_error(403, "Bad" + key,
                        "<Message>Saw\n\x1b " + secret + " and mock%2Fsecret%2Bkey%2F0123 and " +
                            token.substr(0, 50) + " then" + std::string(5000, '!') +
                            "</Message><Token-0>" + token + "</Token-0>")});
  const auto outcome = get(must(s3::open_with("s3://bucket", options)), "k", 0, 1);
  ASSERT_THAT(outcome,
              fails_with(kPermissionDenied,
                         "Bad[hidden] (Saw\\x0a\\x1b [hidden] and [hidden] and [hidden] then!"));
  EXPECT_LT(outcome.error().message.size(), 400);
  EXPECT_EQ(mock.heard()[0].headers["x-amz-security-token"], token);
}

TEST(S3Faults, RenewsCredentialsOnceForARequest) {
  const Mock mock({s3_error(400, "ExpiredToken")});
  s3::Options options = mock.options();
  int renewals = 0;
  options.renew_credentials = [&] {
    return s3::Credentials{"KEY" + std::to_string(++renewals), "secret"};
  };
  EXPECT_THAT(get(must(s3::open_with("s3://bucket", options)), "k", 0, 1),
              fails_with(kPermissionDenied, "ExpiredToken"));
  ASSERT_EQ(mock.lines().size(), 2);
  EXPECT_THAT(mock.heard()[1].headers["authorization"], HasSubstr("Credential=KEY1/"));
}

}  // namespace
}  // namespace sluice::test
