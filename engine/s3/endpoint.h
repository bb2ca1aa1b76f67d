// The HTTP URLs of a bucket and its objects.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "sluice/error.h"
#include "sluice/s3.h"

namespace sluice::s3 {

// Not yet encoded. It is sorted, as a signature needs.
using Query = std::map<std::string, std::string>;

struct Endpoint {
  std::string name;    // For messages: the URL without the bucket.
  std::string origin;  // Scheme, host and port.
  std::string path;    // Of the bucket, encoded, with no slash at its end.

  // In canonical form, since libcurl 7.88 signs a URL as it stands. An empty key is the bucket.
  std::string url_of(std::string_view full_key, const Query& query) const;
};

bool is_region(std::string_view text);

// Its errors never quote options.endpoint, which may hold a secret.
Result<Endpoint> choose_endpoint(const std::string& bucket, const Options& options);

}  // namespace sluice::s3
