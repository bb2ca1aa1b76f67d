#pragma once

#include <pthread.h>

#include <cerrno>
#include <csignal>
#include <new>
#include <system_error>
#include <thread>
#include <utility>

#include "io/result.h"

namespace sluice::io {

// Starts a thread that takes no signal, so that the host's handlers run only on its own threads.
// `name` has at most 15 bytes.
template <typename Body>
Result<std::thread> start_thread(const char* name, Body body) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  Result<std::thread> thread;
  try {
    thread = std::thread([name, body = std::move(body)]() mutable {
      ::pthread_setname_np(::pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    thread = fail(error.code().value(), "start a thread");
  } catch (const std::bad_alloc&) {
    thread = fail(ENOMEM, "start a thread");
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace sluice::io
