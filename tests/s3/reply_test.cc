// Replies that claim success are checked before they are believed.
#include "tests/s3/helpers.h"

namespace sluice::test {
namespace {

using enum ErrorCode;

Scripted objects_page(const std::string& xml) {
  return http(200, "<ListBucketResult>" + xml + "</ListBucketResult>");
}

Scripted uploads_page(const std::string& xml) {
  return http(200, "<ListMultipartUploadsResult>" + xml + "</ListMultipartUploadsResult>");
}

TEST(S3Replies, ReadsRangesOverOneConnection) {
  const Mock mock(
      {partial("5-7/100", "abc"), partial("5-6/7", "ab"), s3_error(416, "InvalidRange")});
  const Store store = store_of(mock);
  EXPECT_EQ(must(get(store, "k", 5, 3)), "abc");
  EXPECT_EQ(must(get(store, "k", 5, 3)), "ab");
  EXPECT_EQ(must(get(store, "k", 5, 3)), "");
  EXPECT_EQ(mock.heard()[0].headers["range"], "bytes=5-7");
  EXPECT_EQ(mock.connections(), 1);
}

TEST(S3Replies, TakesNoOtherBytesThanThoseAskedFor) {
  for (const Scripted& reply :
       {partial("0-2/100", "abc"), partial("5-8/100", "abcd"), partial("5-6/100", "ab"),
        partial("5-6/*", "ab"), partial("5-7/100", "ab"), partial("5-7/100", "abcd"),
        partial("5-7/100", ""), http(206, "abc"), http(204), http(200, "<html>")}) {
    const Mock mock({reply});
    EXPECT_THAT(get(store_of(mock), "k", 5, 3), fails_with(kUnavailable, "the reply"))
        << reply.bytes;
  }
}

TEST(S3Replies, GivesNoWrongBytesWhenTheRangeIsIgnored) {
  const Mock mock({http(200, "abcdef", "ETag: \"e\"\r\n")});
  const Store store = store_of(mock);
  EXPECT_EQ(must(get(store, "k", 0, 3)), "abc");
  EXPECT_EQ(must(get(store, "k", 0, 9)), "abcdef");
  EXPECT_EQ(must(get(store, "k", 6, 3)), "");
  EXPECT_THAT(get(store, "k", 2, 3), fails_with(kUnsupported, "Range"));
}

TEST(S3Replies, DoesNotTakeAWebServerForAStore) {
  const Mock mock({http(200, "<html>Welcome</html>")});
  EXPECT_THAT(put(store_of(mock), "k", "abc"), fails_with(kUnavailable, "no ETag"));
  EXPECT_THAT(store_of(mock)->list("", {}), fails_with(kUnavailable, "no ListBucketResult"));
}

TEST(S3Replies, BoundsAReply) {
  const Mock mock({objects_page(std::string(17 * kMebibyte, ' '))});
  s3::Options options = mock.options();
  options.max_attempts = 1;
  EXPECT_THAT(must(s3::open_with("s3://bucket", options))->list("", {}),
              fails_with(kUnavailable, "over 16 MiB"));
}

TEST(S3Replies, ListsPagesWhetherTheyAreEncodedOrNot) {
  const Mock mock({objects_page("<EncodingType>url</EncodingType><IsTruncated>true</IsTruncated>"
                                "<NextContinuationToken>t+/=</NextContinuationToken>"
                                "<Contents><Key>a+%2B/</Key><Size>0</Size></Contents>"
                                "<Contents><Key>a+%2B/1</Key><Size>5000000000</Size></Contents>"),
                   objects_page("<Contents><Key>a +/2</Key><Size>2</Size></Contents>"
                                "<Contents><Key>other</Key><Size>3</Size></Contents>")});
  EXPECT_THAT(must(must(s3::open_with("s3://bucket/a +", mock.options()))->list("", {})),
              ElementsAre(ObjectStore::Object{"1", 5'000'000'000}, ObjectStore::Object{"2", 2}));
  EXPECT_EQ(mock.lines().at(1),
            "GET /bucket?continuation-token=t%2B%2F%3D&encoding-type=url&list-type=2&"
            "prefix=a%20%2B%2F");
}

TEST(S3Replies, RefusesAListThatWouldBeEndlessOrWrong) {
  Mock mock({objects_page("<IsTruncated>true</IsTruncated>")});
  EXPECT_THAT(store_of(mock)->list("", {}), fails_with(kUnavailable, "do not advance"));
  mock.script({objects_page("<Contents><Key>p/1</Key></Contents>")});
  EXPECT_THAT(store_of(mock)->list("", {}), fails_with(kUnavailable, "no size"));
  mock.script({http(200, "<ListBucketResult><Contents><Key>p/1</Key><Size>1</Size></Contents>")});
  EXPECT_THAT(store_of(mock)->list("", {}), fails_with(kUnavailable, "no ListBucketResult"));
}

TEST(S3Replies, DiscardsUploadsFromEachPage) {
  const Mock mock(
      {uploads_page(
           "<EncodingType>url</EncodingType><IsTruncated>true</IsTruncated>"
           "<NextKeyMarker>p%2Fa1</NextKeyMarker><NextUploadIdMarker>u1"
           "</NextUploadIdMarker><Upload><Key>p%2Fa1</Key><UploadId>u1</UploadId></Upload>"),
       uploads_page("<Upload><Key>p/a2</Key><UploadId>u2</UploadId></Upload>"
                    "<Upload><Key>p/a3</Key></Upload>"
                    "<Upload><Key>p/b</Key><UploadId>u4</UploadId></Upload>"),
       s3_error(403, "AccessDenied"), s3_error(404, "NoSuchUpload"), http(204)});
  EXPECT_THAT(store_of(mock)->discard_unfinished("a", {}), succeeds());
  EXPECT_THAT(mock.lines(),
              ElementsAre("GET /bucket?encoding-type=url&prefix=p%2Fa&uploads=",
                          "GET /bucket?encoding-type=url&key-marker=p%2Fa1&prefix=p%2Fa&"
                          "upload-id-marker=u1&uploads=",
                          "GET /bucket?encoding-type=url&uploads=",
                          "DELETE /bucket/p/a1?uploadId=u1", "DELETE /bucket/p/a2?uploadId=u2"));
}

}  // namespace
}  // namespace sluice::test
