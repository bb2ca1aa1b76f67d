#include "server/net/tls.h"

#include <asio/ssl/context.hpp>
#include <asio/ssl/stream.hpp>

#include "server/net/socket.h"

namespace sluice::server {
namespace {

// Asio's calls return their error as well as setting it.
// NOLINTBEGIN(bugprone-unused-return-value)

// The handler of a read or a write holds the caller's `done`, which keeps this alive.
class TlsTransport final : public Transport {
 public:
  TlsTransport(PeerSocket accepted, std::shared_ptr<asio::ssl::context> context, Log& log)
      : context_(std::move(context)),
        stream_(std::make_shared<Secured>(std::move(accepted.socket), *context_)),
        peer_(std::move(accepted.peer)),
        log_(log) {}

  void read_some(std::span<char> into, Done done) override {
    const asio::mutable_buffer buffer(into.data(), into.size());
    if (phase_ == Phase::kEnded) {
      // What still comes is of no use, but a socket that is closed with unread input is reset.
      stream_->next_layer().async_read_some(buffer, Moved{std::move(done)});
      return;
    }
    auto on_read = [this, into, done = std::move(done)](const std::error_code& error,
                                                        std::size_t bytes = 0) mutable {
      if (phase_ == Phase::kNew && !error) phase_ = Phase::kSecured;
      if (error && phase_ != Phase::kEnded) {
        report(error);
        done(0);
      } else if (bytes == 0) {
        read_some(into, std::move(done));
      } else {
        done(bytes);
      }
    };
    if (phase_ == Phase::kNew) {
      stream_->async_handshake(Secured::server, std::move(on_read));
    } else {
      stream_->async_read_some(buffer, std::move(on_read));
    }
  }

  void write_some(std::string_view bytes, Done done) override {
    stream_->async_write_some(asio::const_buffer(bytes.data(), bytes.size()),
                              Moved{std::move(done)});
  }

  void end_sending() override {
    const auto end_tcp = [stream = stream_](std::error_code ignored) {
      stream->next_layer().shutdown(Socket::shutdown_send, ignored);
    };
    if (std::exchange(phase_, Phase::kEnded) == Phase::kNew) {
      end_tcp({});
      return;
    }
    // So that it sends its close_notify, and does not wait for the peer's.
    ::SSL_set_shutdown(stream_->native_handle(), SSL_RECEIVED_SHUTDOWN);
    stream_->async_shutdown(end_tcp);
  }

  void close() override {
    std::error_code ignored;
    stream_->next_layer().close(ignored);
  }

 private:
  using Secured = asio::ssl::stream<Socket>;
  enum class Phase { kNew, kSecured, kEnded };

  // The others are the socket's, or a peer that has just left.
  void report(const std::error_code& error) {
    if (error.category() != asio::error::get_ssl_category()) return;
    log_.warn(fmt::format("{}: TLS failed: {}", peer_, error.message()));
  }

  std::shared_ptr<asio::ssl::context> context_;  // A reload leaves it to its connections.
  std::shared_ptr<Secured> stream_;              // Shared with the shutdown, which has no `done`.
  std::string peer_;
  Log& log_;
  Phase phase_ = Phase::kNew;
};

// Asio has no text for an errno that comes through OpenSSL.
std::string describe_tls_error(const std::error_code& error) {
  const auto code = static_cast<unsigned>(error.value());
  return ERR_SYSTEM_ERROR(code) ? cli::describe_errno(ERR_GET_REASON(code)) : error.message();
}

}  // namespace

cli::Outcome<> Tls::load() {
  auto context = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  context->set_options(SSL_OP_NO_RENEGOTIATION);
  // Or OpenSSL would ask on the terminal for the key's passphrase.
  context->set_password_callback([](auto /*size*/, auto /*purpose*/) { return std::string(); });

  std::error_code error;
  context->use_certificate_chain_file(certificate_file_, error);
  if (error) {
    return cli::fail("cannot use {}: {}; --tls-cert takes a certificate chain in PEM",
                     certificate_file_, describe_tls_error(error));
  }
  context->use_private_key_file(key_file_, asio::ssl::context::pem, error);
  if (error || ::SSL_CTX_check_private_key(context->native_handle()) != 1) {
    return cli::fail(
        "cannot use {}: {}; --tls-key takes the certificate's key in PEM, without a passphrase",
        key_file_, error ? describe_tls_error(error) : "it is another certificate's");
  }
  context_ = std::move(context);
  return {};
}

// NOLINTEND(bugprone-unused-return-value)

std::unique_ptr<Transport> Tls::wrap(PeerSocket accepted, Log& log) const {
  return std::make_unique<TlsTransport>(std::move(accepted), context_, log);
}

}  // namespace sluice::server
