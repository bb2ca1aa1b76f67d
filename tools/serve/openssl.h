// OpenSSL is loaded when TLS or a users file first needs it. Linked, it would add 2 MiB and a
// millisecond to every other command.
#pragma once

#include <string>

#include "common/outcome.h"

namespace sluice::serve {

// Must have succeeded before SERVE_OPENSSL is used.
[[nodiscard]] cli::Outcome<> load_openssl();

void* openssl_symbol(const char* name);

// The reason for this thread's latest failure.
std::string openssl_failure();

}  // namespace sluice::serve

// The function of that name, with the type that OpenSSL's header gives it.
#define SERVE_OPENSSL(name)                                              \
  ([] {                                                                  \
    static void* const address = ::sluice::serve::openssl_symbol(#name); \
    return reinterpret_cast<decltype(&(name))>(address);                 \
  }())
