// One signed HTTP request and its reply, with no retries.
#pragma once

#include <curl/curl.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "sluice/s3.h"

namespace sluice::s3 {

// Bytes of an object, and where they are to go.
struct Range {
  std::uint64_t position = 0;
  std::span<char> into;  // Not empty.
};

struct Payload {
  std::string_view bytes;
  // In hexadecimal. The store refuses a body that does not match it.
  std::string sha256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
  const char* type = "application/octet-stream";
};

struct Attempt {
  std::string_view method;
  const std::string& url;
  const Payload& payload;
  std::optional<Range> range;
  const Credentials& credentials;
  std::chrono::milliseconds stall_timeout;
  std::chrono::milliseconds total_timeout;  // 0 for none.
};

struct Reply {
  enum class Flaw {
    kNone,
    kStopped,
    kTransport,     // See `curl_code`.
    kMalformed,     // Too large, or not the bytes that were asked for.
    kRangeIgnored,  // The whole object came for a range that is not at its start.
  };

  Flaw flaw = Flaw::kNone;
  CURLcode curl_code = CURLE_OK;
  int system_error = 0;
  std::string complaint;  // What the flaw is.
  // How long no byte had moved when the attempt ended.
  std::chrono::milliseconds silence{0};

  long status = 0;
  std::string body;             // Unless it went into the range.
  std::size_t range_bytes = 0;  // How much did.
  std::string etag;
  std::string date;
  std::string bucket_region;
};

// Keeps its socket open between requests. Threads: one caller at a time.
class Connection {
 public:
  Connection();

  Reply perform(const Attempt& attempt, const Options& options, const std::stop_token& stop);

 private:
  void drive(Reply& reply, std::chrono::milliseconds stall_timeout, const std::stop_token& stop);

  // Only the multi interface can be woken for a stop.
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{nullptr, curl_multi_cleanup};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{nullptr, curl_easy_cleanup};
};

}  // namespace sluice::s3
