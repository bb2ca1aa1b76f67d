#include "engine/s3/location.h"

#include <algorithm>

#include "engine/s3/text.h"
#include "io/support/try.h"

namespace sluice::s3 {
namespace {

constexpr std::string_view kScheme = "s3://";
// S3 allows keys of 1,024 bytes. The engine's take up to 200, after a slash.
constexpr std::size_t kMaxPrefixBytes = 1024 - 200 - 1;

Result<> check_bucket(std::string_view bucket) {
  // A secret may have a slash, so that the '@' comes after what seems to be the bucket.
  if (bucket.contains('@') || bucket.contains(':')) {
    return invalid(
        "the s3:// URL has credentials or a port before its path; write s3://BUCKET/PREFIX, and "
        "set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL for the rest");
  }
  // The rules of the oldest buckets, which are the widest.
  if (bucket.size() < 3 || bucket.size() > 255 || !is_alphanumeric_or(bucket, "-._")) {
    return invalid(
        "the s3:// URL names no valid bucket; write s3://BUCKET/PREFIX, where BUCKET has 3 to 255 "
        "letters, digits, dots, hyphens or underscores");
  }
  return {};
}

// `prefix` ends with a slash.
Result<> check_prefix(const std::string& prefix) {
  if (prefix.size() - 1 > kMaxPrefixBytes) {
    return failure(ErrorCode::kLimitExceeded,
                   "the s3:// URL has a prefix of " + std::to_string(prefix.size() - 1) +
                       " bytes, which leaves too little of S3's 1,024 for a key; use at most " +
                       std::to_string(kMaxPrefixBytes));
  }
  if (printable(prefix) != prefix) {
    return invalid(
        "the s3:// URL's prefix has a control character, or is not UTF-8; choose another");
  }
  const std::string path = "/" + prefix;
  if (path.contains("//") || path.contains("/./") || path.contains("/../")) {
    return invalid(
        "the s3:// URL's prefix has an empty, \".\" or \"..\" segment, which stores treat in "
        "different ways; leave it out");
  }
  return {};
}

}  // namespace

Result<Location> parse_location(std::string_view url) {
  if (lower_cased(std::string(url.substr(0, kScheme.size()))) != kScheme) {
    return invalid("the URL does not begin with s3://; write s3://BUCKET or s3://BUCKET/PREFIX");
  }
  url.remove_prefix(kScheme.size());
  url = url.substr(0, url.find_last_not_of('/') + 1);
  const std::size_t slash = std::min(url.find('/'), url.size());
  Location location{.bucket = std::string(url.substr(0, slash))};
  SLUICE_TRY(check_bucket(location.bucket));
  if (slash < url.size()) {
    location.prefix = std::string(url.substr(slash + 1)) + '/';
    SLUICE_TRY(check_prefix(location.prefix));
  }
  return location;
}

}  // namespace sluice::s3
