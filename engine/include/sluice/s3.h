// The object store for s3:// URLs: Amazon S3, or any server that speaks its protocol. It is a
// library of its own, sluice::s3.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "sluice/error.h"
#include "sluice/object_store.h"

namespace sluice::s3 {

struct Credentials {
  std::string access_key_id;
  std::string secret_access_key;
  std::string session_token;  // Only for temporary credentials.
  friend bool operator==(const Credentials&, const Credentials&) = default;
};

// Where a request names its bucket.
enum class Addressing {
  kAuto,         // As kPath with an `endpoint`, or if the bucket's name has a dot or suits no host.
  kPath,         // https://HOST/BUCKET/KEY
  kVirtualHost,  // https://BUCKET.HOST/KEY, unless HOST is an IP address.
};

struct Options {
  // Such as "http://127.0.0.1:9000". If empty, that of Amazon S3 in `region`.
  std::string endpoint;
  std::string region = "us-east-1";
  Addressing addressing = Addressing::kAuto;
  // A PEM file of the authorities to trust. If empty, the system's.
  std::string ca_bundle;

  Credentials credentials;
  // Optional. Is called when the store refuses the credentials, by one thread at a time. If it
  // gives others, they replace them and the request is made again.
  std::function<Result<Credentials>()> renew_credentials;

  // For each request. After a call has failed with kUnavailable, 1 until the store answers again.
  std::uint32_t max_attempts = 5;
  // The longest pause before the second attempt. It doubles for each later one, up to 5 s.
  std::chrono::milliseconds first_backoff{200};
  std::chrono::milliseconds connect_timeout{5'000};
  // An attempt fails once no byte has moved for this long.
  std::chrono::milliseconds stall_timeout{15'000};
  // A request fails once its stalls and pauses add up to this, even with attempts left.
  std::chrono::milliseconds give_up_after{30'000};

  // A larger object is put in parts, of which one is in memory. From 5 MiB to 5 GiB. Parts are
  // larger where an object would need over 10,000.
  std::uint64_t part_bytes = std::uint64_t{8} << 20;
};

// Opens s3://BUCKET or s3://BUCKET/PREFIX, with the AWS CLI's variables and profile files. The
// prefix is taken as it is written, with no percent-decoding. Contacts nothing, and fails with
// kPermissionDenied if it finds no credentials that it can use. It serves as an OpenStore.
Result<std::shared_ptr<ObjectStore>> open(std::string_view url);

// Likewise, but takes no setting from the environment or from those files.
Result<std::shared_ptr<ObjectStore>> open_with(std::string_view url, Options options);

}  // namespace sluice::s3
