// The process-wide request to finish what is in hand and end.
// Threads: any, and signal handlers.
#pragma once

#include "common/outcome.h"

namespace sluice::cli {

// Makes SIGINT and SIGTERM request a stop, and turns SIGPIPE and SIGXFSZ into failed writes.
// Call it once, before any thread starts.
[[nodiscard]] Outcome<> install_signal_handlers();

void request_stop() noexcept;
bool stop_requested() noexcept;

// For poll: readable from the request on. Negative until the handlers are installed.
int stop_descriptor() noexcept;

}  // namespace sluice::cli
