#pragma once

#include <chrono>
#include <cstddef>
#include <expected>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "engine/cluster/net/http.h"
#include "sluice/cluster.h"

namespace sluice::cluster {

// The members of an etcd: which one to ask, on which connection, and with which token. It stays
// with one member until that fails.
// Threads: any number of callers at once.
class Gateway {
 public:
  static constexpr std::size_t kMaxMembers = 16;
  // Of one reply, or one message of a watch.
  static constexpr std::size_t kMaxReplyBytes = std::size_t{64} << 20;

  struct Call {
    std::string_view path;
    std::string body;
    bool may_repeat = true;  // Even if it may have been carried out.
  };

  // The options are checked, and their URLs are origins.
  explicit Gateway(EtcdOptions options) : options_(std::move(options)) {}

  // The reply's body, from the first member that gives one.
  Result<std::string> call(const Call& request, const std::stop_token& stop);

  // For a reply that goes on and on. It returns why that ended, if neither callback did it.
  std::string stream(std::size_t member, const Call& request, HttpPost callbacks,
                     const std::stop_token& stop);

  std::size_t chosen_member() const;
  // Turns to the next member, unless another caller has done that.
  void give_up_on(std::size_t member);
  const std::string& url_of(std::size_t member) const { return options_.urls[member]; }

 private:
  struct Failure;
  using Answer = std::expected<std::string, Failure>;

  static Failure transport_failure(const HttpOutcome& outcome);
  static Failure refusal(long status, const std::string& complaint);

  Answer ask(std::size_t member, const Call& request, std::chrono::milliseconds patience,
             const std::stop_token& stop);
  Answer exchange(std::size_t member, const Call& request, const std::string& token,
                  std::chrono::milliseconds patience, const std::stop_token& stop);
  Answer token_from(std::size_t member, std::chrono::milliseconds patience,
                    const std::stop_token& stop);
  std::optional<std::string> known_token() const;

  const EtcdOptions options_;

  mutable std::mutex mutex_;
  std::size_t chosen_member_ = 0;
  std::vector<std::unique_ptr<HttpClient>> idle_clients_;
  std::optional<std::string> token_;  // An empty one if etcd asks for none.
};

}  // namespace sluice::cluster
