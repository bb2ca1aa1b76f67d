// What an s3:// URL names.
#pragma once

#include <string>
#include <string_view>

#include "sluice/error.h"

namespace sluice::s3 {

struct Location {
  std::string bucket;
  std::string prefix;  // Empty, or ends with a slash.

  // For messages.
  std::string url_of(std::string_view key) const {
    return ("s3://" + bucket + "/" + prefix).append(key);
  }
};

// Its errors never quote the URL, which may hold a secret.
Result<Location> parse_location(std::string_view url);

}  // namespace sluice::s3
