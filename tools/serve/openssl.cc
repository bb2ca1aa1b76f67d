#include "serve/openssl.h"

#include <dlfcn.h>
#include <openssl/err.h>
#include <openssl/opensslv.h>

namespace sluice::serve {
namespace {

// It brings libcrypto with it.
void* openssl_library() {
  static void* const library =
      ::dlopen(fmt::format("libssl.so.{}", OPENSSL_SHLIB_VERSION).c_str(), RTLD_NOW);
  return library;
}

}  // namespace

cli::Outcome<> load_openssl() {
  if (openssl_library() != nullptr) return {};
  return cli::fail("cannot load libssl.so.{0}; install OpenSSL {0}", OPENSSL_SHLIB_VERSION);
}

void* openssl_symbol(const char* name) { return ::dlsym(openssl_library(), name); }

std::string openssl_failure() {
  const auto error = SERVE_OPENSSL(ERR_get_error)();
  SERVE_OPENSSL(ERR_clear_error)();
  if (ERR_SYSTEM_ERROR(error)) return cli::describe_errno(ERR_GET_REASON(error));
  const char* const reason = SERVE_OPENSSL(ERR_reason_error_string)(error);
  return reason ? reason : "OpenSSL gives no reason";
}

}  // namespace sluice::serve
