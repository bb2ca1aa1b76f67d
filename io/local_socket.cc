#include "io/local_socket.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include "io/support/bytes.h"

namespace sluice::io {
namespace {

// A socket's path has room for 107 bytes, so it goes through a descriptor of its directory.
class SocketPlace {
 public:
  SocketPlace(const std::string& directory, std::string_view name)
      : directory_(::open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)),
        name_(name),
        path_(directory + '/' + name_) {
    const std::string path = "/proc/self/fd/" + std::to_string(directory_.number()) + '/' + name_;
    path.copy(address_.sun_path, sizeof address_.sun_path - 1);
  }

  bool exists() const { return directory_.valid(); }
  int directory() const { return directory_.number(); }
  const char* name() const { return name_.c_str(); }
  const std::string& path() const { return path_; }
  const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&address_); }

 private:
  Descriptor directory_;
  std::string name_;
  std::string path_;
  sockaddr_un address_{.sun_family = AF_UNIX};
};

// With an access control list, the mode's bits for the group are only a mask for its entries.
bool give_access_list_of(const std::string& path, const std::string& model) {
  constexpr const char* kName = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size_bytes = ::getxattr(model.c_str(), kName, list.data(), list.size());
  if (size_bytes > 0) {
    return ::lsetxattr(path.c_str(), kName, list.data(), static_cast<std::size_t>(size_bytes), 0) ==
           0;
  }
  const auto there_is_none = [] { return errno == ENODATA || errno == ENOTSUP; };
  return there_is_none() && (::lremovexattr(path.c_str(), kName) == 0 || there_is_none());
}

// To connect takes permission to write the socket.
bool give_access_of(const SocketPlace& place, const std::string& model) {
  struct stat status{};
  if (::stat(model.c_str(), &status) != 0 || !give_access_list_of(place.path(), model))
    return false;
  const auto give_to = [&](uid_t owner) {
    return ::fchownat(place.directory(), place.name(), owner, status.st_gid, AT_SYMLINK_NOFOLLOW) ==
           0;
  };
  const bool has_group = give_to(status.st_uid) || give_to(static_cast<uid_t>(-1));
  const mode_t mode = (status.st_mode & (has_group ? 0666 : 0606)) | 0600;
  return ::fchmodat(place.directory(), place.name(), mode, AT_SYMLINK_NOFOLLOW) == 0;
}

}  // namespace

Result<LocalSocket> LocalSocket::connect(const std::string& directory, std::string_view name) {
  const SocketPlace place(directory, name);
  Descriptor socket(place.exists() ? ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1);
  while (socket.valid()) {
    if (::connect(socket.number(), place.address(), sizeof(sockaddr_un)) == 0) {
      return LocalSocket(std::move(socket));
    }
    if (errno != EINTR) break;
  }
  return fail(errno, "connect to", place.path());
}

Result<> LocalSocket::send(std::string_view message) const {
  if (message.size() > kMaxMessageBytes) return fail(EMSGSIZE, "send a message");
  SLUICE_TRY(send_bytes(bytes_of(static_cast<std::uint32_t>(message.size()))));
  return send_bytes(message);
}

Result<std::string> LocalSocket::receive() const {
  std::array<char, sizeof(std::uint32_t)> size{};
  SLUICE_TRY(receive_bytes(size.data(), size.size()));
  const auto size_bytes = load<std::uint32_t>(size.data());
  if (size_bytes > kMaxMessageBytes) return fail(EMSGSIZE, "receive a message");
  // It takes memory only as its bytes come.
  constexpr std::size_t kStepBytes = std::size_t{1} << 20;
  std::string message;
  for (std::size_t done_bytes = 0; done_bytes < size_bytes; done_bytes = message.size()) {
    message.resize(std::min<std::size_t>(size_bytes, done_bytes + kStepBytes));
    SLUICE_TRY(receive_bytes(message.data() + done_bytes, message.size() - done_bytes));
  }
  return message;
}

bool LocalSocket::await_input(std::chrono::milliseconds timeout) const {
  pollfd wanted{.fd = descriptor_.number(), .events = POLLIN};
  return ::poll(&wanted, 1, static_cast<int>(timeout.count())) > 0;
}

void LocalSocket::stop_sending() const { ::shutdown(descriptor_.number(), SHUT_WR); }

void LocalSocket::stop_receiving() const { ::shutdown(descriptor_.number(), SHUT_RD); }

void LocalSocket::hang_up() const { ::shutdown(descriptor_.number(), SHUT_RDWR); }

Result<> LocalSocket::send_bytes(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(descriptor_.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return fail(errno, "send a message");
    if (sent > 0) bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
  return {};
}

Result<> LocalSocket::receive_bytes(char* into, std::size_t size_bytes) const {
  for (std::size_t done_bytes = 0; done_bytes < size_bytes;) {
    const ssize_t got = ::recv(descriptor_.number(), into + done_bytes, size_bytes - done_bytes, 0);
    if (got > 0) {
      done_bytes += static_cast<std::size_t>(got);
    } else if (got == 0 || errno != EINTR) {
      return fail(got == 0 ? ECONNRESET : errno, "receive a message");
    }
  }
  return {};
}

Result<Descriptor> listen_locally(const std::string& directory, std::string_view name,
                                  std::string_view model) {
  const SocketPlace place(directory, name);
  if (!place.exists()) return fail(errno, "listen on", place.path());
  ::unlinkat(place.directory(), place.name(), 0);
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // Nobody can connect before listen().
  if (socket.valid() && ::bind(socket.number(), place.address(), sizeof(sockaddr_un)) == 0 &&
      give_access_of(place, directory + '/' + std::string(model)) &&
      ::listen(socket.number(), SOMAXCONN) == 0) {
    return socket;
  }
  return fail(errno, "listen on", place.path());
}

}  // namespace sluice::io
