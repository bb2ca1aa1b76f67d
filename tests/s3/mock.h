// An HTTP server on loopback that gives the replies that a test has written for it.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "io/support/descriptor.h"
#include "sluice/s3.h"

namespace sluice::test {

struct Heard {
  std::string line;                            // Such as "GET /bucket/key".
  std::map<std::string, std::string> headers;  // Names are in lower case.
  std::string body;
};

struct Scripted {
  std::string bytes;  // With none, and no hang-up, the client hears nothing.
  bool hangs_up = false;
};

// Each of `headers` ends with CRLF.
Scripted http(int status, const std::string& body = "", const std::string& headers = "");
Scripted s3_error(int status, const std::string& code, const std::string& more_xml = "",
                  const std::string& headers = "");
Scripted stored(const std::string& etag = "e");
Scripted partial(const std::string& range, const std::string& body);
inline Scripted silence() { return {}; }
inline Scripted hang_up() { return {"", true}; }

class Mock {
 public:
  // Gives the replies in turn, and then the last one again and again.
  explicit Mock(const std::vector<Scripted>& replies);
  Mock(const Mock&) = delete;
  Mock& operator=(const Mock&) = delete;
  ~Mock();

  void script(const std::vector<Scripted>& replies);
  std::uint16_t port() const { return port_; }
  std::string endpoint() const { return "http://127.0.0.1:" + std::to_string(port_); }
  // With next to no backoff.
  s3::Options options() const;
  std::vector<Heard> heard() const;
  std::vector<std::string> lines() const;
  std::size_t connections() const;
  // From now on, the port refuses connections. It is still held, so no other server can take it.
  void stop_listening();

 private:
  void accept_all();
  void serve(int socket);
  Scripted reply_to(Heard request);

  io::Descriptor listener_;
  std::uint16_t port_ = 0;
  mutable std::mutex mutex_;
  std::deque<Scripted> replies_;
  std::vector<Heard> heard_;
  std::list<io::Descriptor> sockets_;
  std::vector<std::jthread> servers_;
  std::jthread acceptor_;
};

}  // namespace sluice::test
