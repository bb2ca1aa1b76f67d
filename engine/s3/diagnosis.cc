#include "engine/s3/diagnosis.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>
#include <string_view>
#include <system_error>

#include "engine/s3/endpoint.h"
#include "engine/s3/text.h"

namespace sluice::s3 {
namespace {

using Remedy = Diagnosis::Remedy;

struct Meaning {
  ErrorCode code;
  Remedy remedy;
  std::string_view advice;
};

constexpr Meaning kPassing{ErrorCode::kUnavailable, Remedy::kRetry,
                           "check the store's health, or try again later"};
constexpr Meaning kBadKeys{ErrorCode::kPermissionDenied, Remedy::kRenewCredentials,
                           "check the access key, the secret key and the session token"};
constexpr Meaning kExpired{ErrorCode::kPermissionDenied, Remedy::kRenewCredentials,
                           "renew the credentials"};
constexpr Meaning kNoBucket{ErrorCode::kInvalidArgument, Remedy::kNone,
                            "create the bucket, or check its name and the endpoint"};
constexpr Meaning kNotS3{ErrorCode::kInvalidArgument, Remedy::kNone,
                         "check that the endpoint is that of an S3 API"};

constexpr auto kMeanings = std::to_array<std::pair<std::string_view, Meaning>>({
    {"NoSuchKey",
     {ErrorCode::kNotFound, Remedy::kNone, "check the URL, and the bucket's lifecycle rules"}},
    {"NoSuchBucket", kNoBucket},
    {"InvalidBucketName", kNoBucket},
    {"NoSuchUpload",
     {ErrorCode::kUnavailable, Remedy::kNone, "something aborted the upload, so try again"}},
    {"InvalidObjectState",
     {ErrorCode::kPermissionDenied, Remedy::kNone,
      "restore the object to a storage class that can be read at once"}},
    {"KeyTooLongError", {ErrorCode::kLimitExceeded, Remedy::kNone, "use a shorter prefix"}},
    {"XMinioInvalidObjectName",
     {ErrorCode::kInvalidArgument, Remedy::kNone, "use a plainer or shorter prefix"}},
    {"EntityTooLarge", {ErrorCode::kLimitExceeded, Remedy::kNone, "use smaller parts or objects"}},
    {"AccessDenied",
     {ErrorCode::kPermissionDenied, Remedy::kRenewCredentials,
      "allow these credentials s3:GetObject, s3:PutObject, s3:DeleteObject, s3:ListBucket, "
      "s3:ListBucketMultipartUploads and s3:AbortMultipartUpload"}},
    {"InvalidAccessKeyId", kBadKeys},
    {"InvalidToken", kBadKeys},
    {"InvalidTokenId", kBadKeys},
    {"SignatureDoesNotMatch", kBadKeys},
    {"ExpiredToken", kExpired},
    {"TokenRefreshRequired", kExpired},
    {"InternalError", kPassing},
    {"OperationAborted", kPassing},
    {"RequestTimeout", kPassing},
    {"ServiceUnavailable", kPassing},
    {"SlowDown", kPassing},
    // The body was harmed on its way.
    {"BadDigest", kPassing},
    {"IncompleteBody", kPassing},
    {"XAmzContentSHA256Mismatch", kPassing},
});

Meaning meaning_of(std::string_view s3_code, long status) {
  for (const auto& [name, meaning] : kMeanings) {
    if (name == s3_code) return meaning;
  }
  if (status == 501) {
    return {ErrorCode::kUnsupported, Remedy::kNone, "use a store that has this part of S3's API"};
  }
  // An error after a 200 arose while the store was at work on a request that it had accepted.
  if (status >= 500 || status == 408 || status == 429 || status == 200) return kPassing;
  if (status == 401 || status == 403) {
    return {ErrorCode::kPermissionDenied, Remedy::kRenewCredentials,
            "check the credentials and the bucket's policy"};
  }
  if (status / 100 == 3) {
    return {ErrorCode::kInvalidArgument, Remedy::kNone,
            "no redirect is followed, so name the bucket's own region or endpoint"};
  }
  if (s3_code.empty()) return kNotS3;
  return {ErrorCode::kIo, Remedy::kNone, "check the bucket's settings and the store's log"};
}

// The store's time cannot be used to sign: libcurl 7.88 sends a date that it is given twice, and
// the signature covers only one.
std::string advice_on_clock(const std::string& date) {
  const std::time_t theirs = curl_getdate(date.c_str(), nullptr);
  if (theirs < 0) return "this machine's clock and the store's differ, so set them right";
  const std::time_t ahead_seconds = std::time(nullptr) - theirs;
  return "this machine's clock is " + std::to_string(std::abs(ahead_seconds)) +
         (ahead_seconds > 0 ? " s ahead of" : " s behind") + " the store's, so set them right";
}

}  // namespace

Diagnosis diagnose_flaw(const Reply& reply, const Credentials& used) {
  if (reply.flaw == Reply::Flaw::kMalformed) return diagnose_nonsense(reply.complaint);
  if (reply.flaw == Reply::Flaw::kRangeIgnored) {
    return {ErrorCode::kUnsupported, Remedy::kNone, "the server ignored the Range header",
            "use a store, or a gateway to it, that serves ranges"};
  }
  Diagnosis diagnosis{.code = ErrorCode::kUnavailable,
                      .cause = quotable(reply.complaint, used),
                      .system_error = reply.system_error};
  if (reply.system_error != 0) {
    diagnosis.cause += " (" + std::generic_category().message(reply.system_error) + ")";
  }
  switch (reply.curl_code) {
    case CURLE_OUT_OF_MEMORY:
    case CURLE_WRITE_ERROR:
      diagnosis.code = ErrorCode::kNoResources;
      diagnosis.advice = "free some memory or raise the process's limits";
      break;
    case CURLE_SSL_CACERT_BADFILE:
      diagnosis.code = ErrorCode::kInvalidArgument;
      diagnosis.advice = "set AWS_CA_BUNDLE to a PEM file that can be read";
      break;
    case CURLE_PEER_FAILED_VERIFICATION:
      diagnosis.advice = "check the endpoint, or set AWS_CA_BUNDLE to its authority's certificate";
      break;
    default:
      diagnosis.remedy = Remedy::kRetry;
      diagnosis.advice = "check the endpoint and the network, then try again";
  }
  return diagnosis;
}

Diagnosis diagnose_refusal(const Reply& reply, pugi::xml_node error, const Credentials& used,
                           const std::string& region) {
  const std::string s3_code = error.child_value("Code");
  const Meaning meaning = meaning_of(s3_code, reply.status);
  Diagnosis diagnosis{meaning.code, meaning.remedy, "HTTP " + std::to_string(reply.status),
                      std::string(meaning.advice), s3_code};
  // Other elements echo the access key, the token and the signed headers.
  if (!s3_code.empty()) diagnosis.cause += ' ' + quotable(s3_code, used);
  if (const std::string message = quotable(error.child_value("Message"), used); !message.empty()) {
    diagnosis.cause += " (" + message + ")";
  }

  const std::string right_region =
      reply.bucket_region.empty() ? error.child_value("Region") : reply.bucket_region;
  const bool may_be_misplaced = reply.status / 100 == 3 ||
                                s3_code == "AuthorizationHeaderMalformed" ||
                                s3_code == "IllegalLocationConstraintException";
  if (may_be_misplaced && is_region(right_region) && right_region != region) {
    diagnosis.code = ErrorCode::kInvalidArgument;
    diagnosis.advice =
        "the bucket is not in " + region + ", so set AWS_REGION to " + quotable(right_region, used);
  } else if (s3_code == "RequestTimeTooSkewed") {
    diagnosis.remedy = Remedy::kNone;
    diagnosis.advice = advice_on_clock(reply.date);
  }
  return diagnosis;
}

Diagnosis diagnose_nonsense(std::string cause) {
  return {ErrorCode::kUnavailable, Remedy::kRetry, std::move(cause), std::string(kNotS3.advice)};
}

}  // namespace sluice::s3
