#include "engine/cluster/net/text.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "sluice/limits.h"

namespace sluice::cluster {

std::unexpected<Error> net_error(ErrorCode code, std::string message, int system_error) {
  return std::unexpected(Error{code, std::move(message), system_error});
}

std::string one_line(std::string_view text) {
  constexpr std::size_t kMaxBytes = 300;
  std::string line(text.substr(0, std::min(text.find_last_not_of(" \r\n") + 1, kMaxBytes)));
  std::ranges::replace_if(line, [](unsigned char each) { return each < ' ' || each > '~'; }, '?');
  return line;
}

Result<> check_cluster_or_node_name(std::string_view kind, std::string_view name) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  const bool is_long = name.size() > limits::kMaxNodeNameBytes;
  if (!is_long && !name.empty() && name.find_first_not_of(kAllowed) == std::string_view::npos) {
    return {};
  }
  return net_error(is_long ? ErrorCode::kLimitExceeded : ErrorCode::kInvalidArgument,
                   "'" + one_line(name) + "' cannot name a " + std::string(kind) + "; use 1 to " +
                       std::to_string(limits::kMaxNodeNameBytes) +
                       " letters, digits, '.', '_' or '-'");
}

Result<> check_readable(std::string_view role, const std::filesystem::path& file) {
  if (file.empty() || ::eaccess(file.c_str(), R_OK) == 0) return {};
  const int cause = errno;
  return net_error(cause == EACCES ? ErrorCode::kPermissionDenied : ErrorCode::kInvalidArgument,
                   "cannot read " + std::string(role) + " " + one_line(file.string()) + ": " +
                       std::generic_category().message(cause),
                   cause);
}

bool is_loopback_host(std::string_view host) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const std::string text(host);
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, text.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, text.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return text == "localhost";
}

}  // namespace sluice::cluster
