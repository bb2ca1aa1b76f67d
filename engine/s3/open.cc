// The library's entry points.
#include <algorithm>
#include <cstdlib>

#include "engine/s3/client.h"
#include "engine/s3/endpoint.h"
#include "engine/s3/location.h"
#include "engine/s3/settings.h"
#include "engine/s3/store.h"
#include "engine/s3/text.h"
#include "engine/s3/upload.h"
#include "io/support/try.h"
#include "sluice/c/s3.h"
#include "sluice/s3.h"

namespace sluice::s3 {
namespace {

std::string process_variable(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value ? value : "";
}

Result<> check_options(const Options& options) {
  if (!are_usable(options.credentials)) {
    return failure(ErrorCode::kPermissionDenied,
                   "the credentials lack a key, or have a control character; give an access key "
                   "and a secret key, each on one line");
  }
  if (options.part_bytes < kMinPartBytes || options.part_bytes > kMaxPartBytes) {
    return invalid("part_bytes is " + std::to_string(options.part_bytes) +
                   "; S3 needs from 5 MiB to 5 GiB");
  }
  const auto [shortest, longest] =
      std::minmax({options.connect_timeout, options.stall_timeout, options.give_up_after});
  if (shortest.count() <= 0 || longest > std::chrono::hours(24)) {
    return invalid("a timeout is out of range; set each to between 1 ms and 24 hours");
  }
  if (options.max_attempts == 0) return invalid("max_attempts is 0; set it to 1 or more");
  if (options.first_backoff.count() < 0) return invalid("first_backoff is negative; use 0 or more");
  return {};
}

Result<std::shared_ptr<ObjectStore>> checked_store(const Location& location,
                                                   Result<Options> given) {
  Options options = SLUICE_TRY(std::move(given));
  SLUICE_TRY(check_options(options));
  Endpoint endpoint = SLUICE_TRY(choose_endpoint(location.bucket, options));
  return make_store(location, std::move(endpoint), std::move(options));
}

Result<std::shared_ptr<ObjectStore>> store_at(const Location& location, Result<Options> options) {
  auto store = checked_store(location, std::move(options));
  if (!store) store.error().message.insert(0, "cannot open " + location.url_of("") + ": ");
  return store;
}

}  // namespace

Result<std::shared_ptr<ObjectStore>> open(std::string_view url) {
  const Location location = SLUICE_TRY(parse_location(url));
  return store_at(location, find_options(process_variable));
}

Result<std::shared_ptr<ObjectStore>> open_with(std::string_view url, Options options) {
  const Location location = SLUICE_TRY(parse_location(url));
  return store_at(location, std::move(options));
}

}  // namespace sluice::s3

const sluice_stores* sluice_s3_stores() {
  static const sluice_stores stores{sluice::s3::open};
  return &stores;
}
