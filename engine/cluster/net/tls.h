#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>

#include "sluice/cluster.h"

namespace sluice::cluster {

using TlsContext = std::shared_ptr<SSL_CTX>;

// For TLS 1.3 between nodes, in either role. The other side must have a certificate from the
// authority, and the node's own must name it.
Result<TlsContext> load_peer_tls(const TlsFiles& files, std::string_view node);

// As its common name or one of its DNS names, letter for letter.
bool certificate_names(X509* certificate, std::string_view node);

// Why this thread's last call of OpenSSL failed.
std::string take_tls_complaint();

}  // namespace sluice::cluster
