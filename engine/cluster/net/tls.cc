#include "engine/cluster/net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <system_error>

#include "engine/cluster/net/text.h"
#include "io/support/try.h"

namespace sluice::cluster {
namespace {

std::unexpected<Error> unusable_file(std::string_view role, const std::filesystem::path& file) {
  return net_error(ErrorCode::kInvalidArgument,
                   "cannot use " + one_line(file.string()) + " as the " + std::string(role) +
                       " for peers: " + take_tls_complaint() +
                       "; give PEM files that belong together, with no passphrase");
}

}  // namespace

Result<TlsContext> load_peer_tls(const TlsFiles& files, std::string_view node) {
  if (files.certificate.empty() || files.key.empty() || files.authority.empty()) {
    return net_error(ErrorCode::kInvalidArgument,
                     "TLS between nodes needs a certificate, its key and an authority");
  }
  SLUICE_TRY(check_readable("the certificate for peers", files.certificate));
  SLUICE_TRY(check_readable("the key for peers", files.key));
  SLUICE_TRY(check_readable("the authority for peers", files.authority));

  ERR_clear_error();
  TlsContext owned(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* const context = owned.get();
  if (!context) return net_error(ErrorCode::kNoResources, "no TLS: " + take_tls_complaint());
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // Frames have sizes, so an end without TLS's farewell can hide nothing.
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, 128 << 10);
  // Or OpenSSL would ask for a passphrase at the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });

  if (SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) != 1) {
    return unusable_file("certificate", files.certificate);
  }
  if (SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return unusable_file("key", files.key);
  }
  if (SSL_CTX_load_verify_file(context, files.authority.c_str()) != 1) {
    return unusable_file("authority", files.authority);
  }
  if (!certificate_names(SSL_CTX_get0_certificate(context), node)) {
    return net_error(ErrorCode::kInvalidArgument,
                     "the certificate " + one_line(files.certificate.string()) +
                         " does not name the node " + std::string(node) +
                         "; give one with that as a DNS name or as its common name");
  }
  return owned;
}

bool certificate_names(X509* certificate, std::string_view node) {
  if (!certificate || node.empty()) return false;
  char* matched = nullptr;
  // OpenSSL ignores case, and takes a leading dot for any subdomain. Names of nodes do neither.
  const bool is_named =
      X509_check_host(certificate, node.data(), node.size(),
                      X509_CHECK_FLAG_ALWAYS_CHECK_SUBJECT | X509_CHECK_FLAG_NO_WILDCARDS,
                      &matched) == 1 &&
      matched != nullptr && node == matched;
  OPENSSL_free(matched);
  return is_named;
}

std::string take_tls_complaint() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* const reason = ERR_reason_error_string(code);
  return reason ? reason : "an unknown error";
}

}  // namespace sluice::cluster
