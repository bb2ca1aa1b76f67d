// One POST to etcd and its reply, with no retries.
#pragma once

#include <curl/curl.h>

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "sluice/cluster.h"

namespace sluice::cluster {

// The URL as scheme://host:port, if it is one that may be used. The error does not repeat it.
Result<std::string> etcd_origin(const std::string& url);

struct HttpPost {
  std::string url;
  std::string_view body;
  std::string token;  // Empty for none.
  // These return whether to go on. The first takes the reply's body as it comes. The second is
  // called about four times a second, with the time since a byte last came.
  std::function<bool(std::string_view bytes)> on_bytes;
  std::function<bool(std::chrono::milliseconds silence)> on_wait;
};

struct HttpOutcome {
  CURLcode code = CURLE_OK;  // CURLE_OPERATION_TIMEDOUT if on_wait ended it.
  std::string complaint;     // With a code.
  long status = 0;
  bool may_have_arrived = false;
};

// Keeps a socket to each server open between requests. Threads: one caller at a time.
class HttpClient {
 public:
  HttpClient();

  // It never sends the request twice.
  HttpOutcome post(const HttpPost& request, const TlsFiles& tls, const std::stop_token& stop);

 private:
  CURLcode drive(const HttpPost& request, const std::stop_token& stop);

  // Only the multi interface can be woken for a stop.
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{nullptr, curl_multi_cleanup};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{nullptr, curl_easy_cleanup};
};

}  // namespace sluice::cluster
