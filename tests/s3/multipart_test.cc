// Puts in parts, and the ways in which they fail.
#include "tests/s3/helpers.h"

namespace sluice::test {
namespace {

using enum ErrorCode;

constexpr std::string_view kAbortLine = "DELETE /bucket/p/k?uploadId=u%2B1";

Scripted begun() {
  return http(200,
              "<InitiateMultipartUploadResult><UploadId>u+1</UploadId>"
              "</InitiateMultipartUploadResult>");
}

Scripted completed() {
  return http(200, "  \n <?xml version='1.0'?><CompleteMultipartUploadResult/>");
}

const std::string& two_parts() {
  static const std::string bytes = patterned(8 * kMebibyte + 1);
  return bytes;
}

TEST(S3Multipart, AsksTheSourceOnceForEachPieceDespiteRetries) {
  const Mock mock({begun(), s3_error(400, "XAmzContentSHA256Mismatch"), stored("a"), stored("b"),
                   s3_error(200, "InternalError"), http(200, "   "), completed()});
  std::uint64_t given_bytes = 0;
  const auto source = [&](std::uint64_t position, std::span<char> into) -> Result<> {
    EXPECT_EQ(position, given_bytes);
    EXPECT_LE(into.size(), kMebibyte / 4);
    given_bytes += two_parts().copy(into.data(), into.size(), position);
    return {};
  };
  ASSERT_THAT(store_of(mock)->put("k", two_parts().size(), source, {}), succeeds());
  const std::vector<Heard> heard = mock.heard();
  ASSERT_EQ(heard.size(), 7);
  EXPECT_EQ(heard[0].line, "POST /bucket/p/k?uploads=");
  EXPECT_EQ(heard[3].line, "PUT /bucket/p/k?partNumber=2&uploadId=u%2B1");
  EXPECT_TRUE(heard[2].body + heard[3].body == two_parts());
  EXPECT_THAT(heard[6].body, HasSubstr("<Part><PartNumber>2</PartNumber><ETag>\"b\"</ETag>"));
}

TEST(S3Multipart, PutsOnePartsWorthInOneRequest) {
  const Mock mock({stored()});
  EXPECT_THAT(put(store_of(mock), "k", two_parts().substr(1)), succeeds());
  EXPECT_THAT(mock.lines(), ElementsAre("PUT /bucket/p/k"));
}

TEST(S3Multipart, AbortsAfterAnErrorInsideASuccess) {
  const Mock mock({begun(), stored(), stored(), s3_error(200, "InternalError")});
  EXPECT_THAT(put(store_of(mock), "k", two_parts()), fails_with(kUnavailable, "InternalError"));
  EXPECT_EQ(mock.lines().back(), kAbortLine);
}

TEST(S3Multipart, SucceedsIfAnUnansweredCompletionWorked) {
  const Mock mock({begun(), stored(), stored(), hang_up(), s3_error(404, "NoSuchUpload"),
                   partial("8388608-8388608/8388609", "x")});
  EXPECT_THAT(put(store_of(mock), "k", two_parts()), succeeds());
  EXPECT_EQ(mock.lines().back(), "GET /bucket/p/k");
}

TEST(S3Multipart, FailsIfTheUploadIsGoneAndTheObjectIsNotThere) {
  for (const Scripted& object : {s3_error(404, "NoSuchKey"), s3_error(416, "InvalidRange"),
                                 partial("8388608-8388609/9000000", "xy")}) {
    const Mock mock({begun(), stored(), stored(), s3_error(404, "NoSuchUpload"), object});
    EXPECT_THAT(put(store_of(mock), "k", two_parts()), fails_with(kUnavailable, "NoSuchUpload"));
  }
}

TEST(S3Multipart, AbortsWhenTheSourceFails) {
  const Mock mock({begun(), http(204)});
  const auto source = [](std::uint64_t, std::span<char>) -> Result<> {
    return std::unexpected(Error{kDamaged, "bad block"});
  };
  EXPECT_THAT(store_of(mock)->put("k", 9 * kMebibyte, source, {}),
              fails_with(kDamaged, "bad block"));
  EXPECT_EQ(mock.lines().back(), kAbortLine);
}

TEST(S3Multipart, AStopEndsItThoughTheAbortIsNotAnswered) {
  const Mock mock({begun(), silence()});
  EXPECT_THAT(put(store_of(mock), "k", two_parts(), Stopper(mock, 2).token()),
              fails_with(kClosed, "stopped"));
}

TEST(S3Multipart, GrowsItsPartsToStayWithinTenThousand) {
  const Mock mock({begun(), s3_error(403, "AccessDenied")});
  const auto source = [](std::uint64_t, std::span<char> into) -> Result<> {
    std::ranges::fill(into, 'x');
    return {};
  };
  const Store store = store_of(mock);
  EXPECT_FALSE(store->put("k", kMebibyte * 8 * 10'000 + 1, source, {}));
  EXPECT_EQ(mock.heard().at(1).body.size(), 8 * kMebibyte + 1);
  EXPECT_THAT(store->put("k", (std::uint64_t{5} << 40) + 1, source, {}),
              fails_with(kLimitExceeded, "5 TiB"));
}

}  // namespace
}  // namespace sluice::test
