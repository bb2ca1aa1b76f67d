#include "engine/cluster/net/channel.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <new>
#include <system_error>

#include "io/support/try.h"

namespace sluice::cluster {
namespace {

constexpr std::size_t kMaxGatheredPieces = 128;

std::unexpected<std::string> socket_failure(int cause) {
  const bool has_gone = cause == 0 || cause == ECONNRESET || cause == EPIPE;
  return std::unexpected(has_gone ? "" : std::generic_category().message(cause));
}

Channel::Outcome<std::size_t> send_pieces(int socket, std::span<iovec> pieces) {
  const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  const ssize_t sent_bytes = ::sendmsg(socket, &message, MSG_NOSIGNAL);
  if (sent_bytes >= 0) return sent_bytes;
  if (errno == EAGAIN || errno == EINTR) return 0;
  return socket_failure(errno);
}

class PlainChannel final : public Channel {
 public:
  explicit PlainChannel(int socket) : socket_(socket) {}

  Outcome<std::size_t> read(std::span<char> into) override {
    const ssize_t read_bytes = ::recv(socket_, into.data(), into.size(), 0);
    if (read_bytes > 0) return read_bytes;
    if (read_bytes < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    return socket_failure(read_bytes == 0 ? 0 : errno);
  }

  Outcome<bool> write(FrameQueue& queue) override {
    if (queue.size_bytes() == 0) return true;
    std::array<iovec, kMaxGatheredPieces> pieces;
    const std::size_t sent_bytes = SLUICE_TRY(send_pieces(socket_, queue.gather(pieces)));
    queue.pop(sent_bytes);
    return queue.size_bytes() == 0;
  }

 private:
  int socket_;
};

// OpenSSL reads from the socket, but writes to memory. So many records go out in one call, which
// cannot raise SIGPIPE.
class TlsChannel final : public Channel {
 public:
  TlsChannel(int socket, SSL_CTX* context, bool has_dialled)
      : socket_(socket), tls_(SSL_new(context), SSL_free) {
    if (!tls_) throw std::bad_alloc();
    SSL_set_bio(tls_.get(), BIO_new_socket(socket, BIO_NOCLOSE), BIO_new(BIO_s_mem()));
    if (!SSL_get_rbio(tls_.get()) || !SSL_get_wbio(tls_.get())) throw std::bad_alloc();
    (has_dialled ? SSL_set_connect_state : SSL_set_accept_state)(tls_.get());
  }

  Outcome<bool> shake_hands() override {
    ERR_clear_error();
    const int result = SSL_do_handshake(tls_.get());
    if (result != 1) SLUICE_TRY(check(result));
    return result == 1;
  }

  bool may_be(std::string_view node) const override {
    return certificate_names(SSL_get0_peer_certificate(tls_.get()), node);
  }

  Outcome<std::size_t> read(std::span<char> into) override {
    ERR_clear_error();
    std::size_t read_bytes = 0;
    const int result = SSL_read_ex(tls_.get(), into.data(), into.size(), &read_bytes);
    if (result != 1) SLUICE_TRY(check(result));
    return read_bytes;
  }

  bool holds_input() const override { return SSL_has_pending(tls_.get()) == 1; }

  Outcome<bool> write(FrameQueue& queue) override {
    if (unsent_.empty()) SLUICE_TRY(seal(queue));
    SLUICE_TRY(send_sealed());
    return unsent_.empty() && queue.size_bytes() == 0 && sealed_bytes() == 0;
  }

 private:
  static constexpr std::size_t kMaxSealedBytes = 256 << 10;

  std::size_t sealed_bytes() const { return BIO_ctrl_pending(SSL_get_wbio(tls_.get())); }

  Outcome<> seal(FrameQueue& queue) {
    std::array<iovec, kMaxGatheredPieces> pieces;
    std::size_t taken_bytes = 0;
    ERR_clear_error();
    for (const iovec& piece : queue.gather(pieces)) {
      std::size_t bytes = std::min(piece.iov_len, kMaxSealedBytes - taken_bytes);
      if (bytes == 0) break;
      if (SSL_write_ex(tls_.get(), piece.iov_base, bytes, &bytes) != 1) {
        return std::unexpected("TLS: " + take_tls_complaint());
      }
      taken_bytes += bytes;
    }
    queue.pop(taken_bytes);
    return {};
  }

  Outcome<> send_sealed() {
    if (unsent_.empty()) {
      std::size_t bytes = sealed_bytes();
      if (bytes == 0) return {};
      if (output_.size() < bytes) output_.resize(bytes);
      BIO_read_ex(SSL_get_wbio(tls_.get()), output_.data(), bytes, &bytes);
      unsent_ = {output_.data(), bytes};
    }
    iovec piece{unsent_.data(), unsent_.size()};
    const std::size_t sent_bytes = SLUICE_TRY(send_pieces(socket_, {&piece, 1}));
    unsent_ = unsent_.subspan(sent_bytes);
    return {};
  }

  // Of a call that did not succeed. It passes if that only waits for input.
  Outcome<> check(int result) {
    const int cause = errno;
    const int kind = SSL_get_error(tls_.get(), result);
    if (kind == SSL_ERROR_WANT_READ) {
      if (sealed_bytes() <= 2 * kMaxSealedBytes) return {};
      return std::unexpected("TLS: it asks for answers, and does not read them");
    }
    if (kind == SSL_ERROR_ZERO_RETURN) return socket_failure(0);
    if (kind == SSL_ERROR_SYSCALL) return socket_failure(cause);
    std::string complaint = "TLS: " + take_tls_complaint();
    if (const long verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK) {
      complaint =
          std::string("its certificate is refused: ") + X509_verify_cert_error_string(verdict);
    }
    [[maybe_unused]] const Outcome<> alerted = send_sealed();  // So that it learns why.
    return std::unexpected(std::move(complaint));
  }

  int socket_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_;
  std::string output_;
  std::span<char> unsent_;  // Of output_.
};

}  // namespace

std::unique_ptr<Channel> Channel::make(int socket, const TlsContext& tls, bool has_dialled) {
  if (!tls) return std::make_unique<PlainChannel>(socket);
  return std::make_unique<TlsChannel>(socket, tls.get(), has_dialled);
}

}  // namespace sluice::cluster
