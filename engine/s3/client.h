// Requests to one bucket, with their retries, connections and credentials.
#pragma once

#include <atomic>
#include <chrono>
#include <expected>
#include <memory>
#include <mutex>
#include <optional>
#include <pugixml.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "engine/s3/connection.h"
#include "engine/s3/diagnosis.h"
#include "engine/s3/endpoint.h"
#include "engine/s3/location.h"
#include "sluice/error.h"
#include "sluice/s3.h"

namespace sluice::s3 {

// What a call does, for its messages.
struct Task {
  std::string_view verb;
  std::string_view key;  // Relative to the location.
};

struct Request {
  std::string_view method = "GET";
  // Whether it goes to the bucket, and not to the task's object.
  bool to_bucket = false;
  Query query;
  Payload payload;
  std::optional<Range> range;
  // The root element that a good reply has, if it is XML.
  std::string_view root;
};

struct Answer {
  std::size_t range_bytes = 0;
  std::string etag;
  pugi::xml_document document;
};

// Passes for an Error, for callers that need no more.
struct Refusal : Error {
  std::string s3_code;
};

// Whether they are whole, and can stand in a header.
bool are_usable(const Credentials& credentials);

// Threads: any number of callers at once.
class Client {
 public:
  Client(Location location, Endpoint endpoint, Options options);

  const Location& location() const { return location_; }
  const Options& options() const { return options_; }

  std::expected<Answer, Refusal> send(const Task& task, const Request& request,
                                      const std::stop_token& stop);
  // Makes one attempt, whose outcome does not matter.
  void send_and_forget(const Task& task, const Request& request, std::chrono::milliseconds timeout,
                       const std::stop_token& stop);
  // Returns how much it read.
  Result<std::size_t> read(const Task& task, Range range, const std::stop_token& stop);

  Error error(const Task& task, const Diagnosis& diagnosis) const;
  Error stopped(const Task& task) const;

 private:
  std::string url_of(const Task& task, const Request& request) const;
  Reply perform(const Attempt& attempt, const std::stop_token& stop);
  std::expected<Answer, Diagnosis> judge(const Request& request, Reply& reply,
                                         const Credentials& used) const;
  std::shared_ptr<const Credentials> credentials();
  // Returns whether there are now others than `refused`.
  bool renew(const Credentials& refused);

  const Location location_;
  const Endpoint endpoint_;
  const Options options_;
  // The last request that ended found the store unavailable.
  std::atomic<bool> is_down_ = false;

  std::mutex renewal_mutex_;  // Taken first. Other requests go on while the files are read.
  std::mutex mutex_;
  std::shared_ptr<const Credentials> credentials_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace sluice::s3
