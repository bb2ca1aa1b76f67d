#include "serve/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <vector>

#include "serve/openssl.h"

namespace sluice::serve {
namespace {

constexpr std::size_t kCipherReadBytes = std::size_t{32} << 10;
constexpr std::size_t kMaxPlainWriteBytes = std::size_t{64} << 10;
// Only a peer that provokes answers and reads none gets past this.
constexpr std::size_t kMaxUnsentCipherBytes = std::size_t{1} << 20;

// OpenSSL works between two buffers in memory, which this fills from and empties to the wire.
class TlsTransport final : public Transport {
 public:
  TlsTransport(SSL_CTX* context, EventLoop& loop, std::unique_ptr<Transport> wire,
               std::function<void(const std::string&)> on_failure)
      : state_(std::make_shared<State>(context, loop, std::move(wire), std::move(on_failure))) {}

  void read_some(std::span<char> into, Done done) override { state_->read(into, std::move(done)); }
  void write_some(std::string_view bytes, Done done) override {
    state_->write(bytes.substr(0, kMaxPlainWriteBytes), std::move(done));
  }
  void end_sending() override { state_->end_sending(); }
  void close() override { state_->close(); }

 private:
  // Shared, since the writes of a handshake have no caller to keep it alive.
  class State : public std::enable_shared_from_this<State> {
   public:
    State(SSL_CTX* context, EventLoop& loop, std::unique_ptr<Transport> wire,
          std::function<void(const std::string&)> on_failure)
        : loop_(loop),
          wire_(std::move(wire)),
          on_failure_(std::move(on_failure)),
          ssl_(SERVE_OPENSSL(SSL_new)(context), SERVE_OPENSSL(SSL_free)) {
      if (!ssl_) throw std::bad_alloc();
      incoming_ = make_buffer();
      outgoing_ = make_buffer();
      SERVE_OPENSSL(SSL_set_bio)(ssl_.get(), incoming_, outgoing_);
      SERVE_OPENSSL(SSL_set_accept_state)(ssl_.get());
    }

    void read(std::span<char> into, Done done) {
      std::size_t filled = 0;
      int status = 1;
      SERVE_OPENSSL(ERR_clear_error)();
      for (std::size_t bytes = 0; status == 1 && filled < into.size(); filled += bytes) {
        bytes = 0;
        status =
            SERVE_OPENSSL(SSL_read_ex)(ssl_.get(), &into[filled], into.size() - filled, &bytes);
      }
      const int error = SERVE_OPENSSL(SSL_get_error)(ssl_.get(), status);
      if (error == SSL_ERROR_SSL) on_failure_(openssl_failure());
      flush();
      if (filled > 0 || error != SSL_ERROR_WANT_READ || unsent_bytes() > kMaxUnsentCipherBytes) {
        finish(std::move(done), filled);
      } else {
        receive(into, std::move(done));
      }
    }

    void write(std::string_view bytes, Done done) {
      std::size_t written = 0;
      if (SERVE_OPENSSL(SSL_write_ex)(ssl_.get(), bytes.data(), bytes.size(), &written) != 1) {
        finish(std::move(done), 0);
        return;
      }
      on_flushed_ = [written, done = std::move(done)](bool sent) mutable {
        done(sent ? written : 0);
      };
      flush();
    }

    void end_sending() {
      SERVE_OPENSSL(SSL_shutdown)(ssl_.get());
      on_flushed_ = [this](bool /*sent*/) { wire_->end_sending(); };
      flush();
    }

    void close() { wire_->close(); }

   private:
    static BIO* make_buffer() {
      BIO* const buffer = SERVE_OPENSSL(BIO_new)(SERVE_OPENSSL(BIO_s_mem)());
      if (buffer == nullptr) throw std::bad_alloc();
      return buffer;
    }

    std::size_t unsent_bytes() const { return SERVE_OPENSSL(BIO_ctrl_pending)(outgoing_); }

    void finish(Done done, std::size_t bytes) {
      loop_.post([done = std::move(done), bytes]() mutable { done(bytes); });
    }

    void receive(std::span<char> into, Done done) {
      wire_->read_some(received_, [self = shared_from_this(), into,
                                   done = std::move(done)](std::size_t bytes) mutable {
        const int size = static_cast<int>(bytes);
        if (size > 0 &&
            SERVE_OPENSSL(BIO_write)(self->incoming_, self->received_.data(), size) == size) {
          self->read(into, std::move(done));
        } else {
          done(0);
        }
      });
    }

    void flush() {
      if (writing_) return;
      if (sending_.empty() && unsent_bytes() > 0) {
        sending_.resize(unsent_bytes());
        SERVE_OPENSSL(BIO_read)(outgoing_, sending_.data(), static_cast<int>(sending_.size()));
      }
      if (sending_.empty()) {
        if (on_flushed_) std::exchange(on_flushed_, nullptr)(true);
        return;
      }
      writing_ = true;
      wire_->write_some(sending_, [self = shared_from_this()](std::size_t bytes) {
        self->writing_ = false;
        self->sending_.erase(0, bytes);
        if (bytes > 0) {
          self->flush();
        } else if (self->on_flushed_) {
          std::exchange(self->on_flushed_, nullptr)(false);
        }
      });
    }

    EventLoop& loop_;
    std::unique_ptr<Transport> wire_;
    std::function<void(const std::string&)> on_failure_;
    std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
    BIO* incoming_ = nullptr;  // `ssl_` owns both.
    BIO* outgoing_ = nullptr;
    std::vector<char> received_ = std::vector<char>(kCipherReadBytes);
    std::string sending_;
    bool writing_ = false;
    std::move_only_function<void(bool)> on_flushed_;
  };

  std::shared_ptr<State> state_;
};

}  // namespace

cli::Outcome<Tls> Tls::load(const std::string& certificate_file, const std::string& key_file) {
  SLUICE_TRY(load_openssl());
  SSL_CTX* const context = SERVE_OPENSSL(SSL_CTX_new)(SERVE_OPENSSL(TLS_server_method)());
  if (context == nullptr) return cli::fail("cannot set up TLS: {}", openssl_failure());
  Tls tls;
  tls.context_.reset(context, SERVE_OPENSSL(SSL_CTX_free));
  SERVE_OPENSSL(SSL_CTX_ctrl)(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, nullptr);
  SERVE_OPENSSL(SSL_CTX_ctrl)(context, SSL_CTRL_MODE, SSL_MODE_RELEASE_BUFFERS, nullptr);
  SERVE_OPENSSL(SSL_CTX_set_options)(context, SSL_OP_NO_RENEGOTIATION);
  // Or OpenSSL would ask on the terminal for the key's passphrase.
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  SERVE_OPENSSL(SSL_CTX_set_default_passwd_cb)(context, no_passphrase);

  if (SERVE_OPENSSL(SSL_CTX_use_certificate_chain_file)(context, certificate_file.c_str()) != 1) {
    return cli::fail("cannot use {}: {}; --tls-cert takes a certificate chain in PEM",
                     certificate_file, openssl_failure());
  }
  const auto use_key = SERVE_OPENSSL(SSL_CTX_use_PrivateKey_file);
  if (use_key(context, key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SERVE_OPENSSL(SSL_CTX_check_private_key)(context) != 1) {
    return cli::fail(
        "cannot use {}: {}; --tls-key takes the certificate's key in PEM, without a passphrase",
        key_file, openssl_failure());
  }
  return tls;
}

std::unique_ptr<Transport> Tls::wrap(EventLoop& loop, std::unique_ptr<Transport> plain,
                                     std::function<void(const std::string&)> on_failure) const {
  return std::make_unique<TlsTransport>(context_.get(), loop, std::move(plain),
                                        std::move(on_failure));
}

}  // namespace sluice::serve
