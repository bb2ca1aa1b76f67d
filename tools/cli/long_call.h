#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "common/console.h"
#include "common/outcome.h"
#include "common/quantities.h"
#include "common/stop.h"
#include "sluice/stream.h"

namespace sluice::cli {

// Gives `call` an OnProgress that shows the bytes, followed by `what`, and stops it at a signal.
// `if_stopped` then says what state that leaves.
template <typename Call>
auto with_progress(std::string_view what, std::string_view if_stopped, Call call)
    -> Outcome<typename decltype(call(OnProgress()))::value_type> {
  Progress progress;
  auto result = call([&](std::uint64_t bytes) {
    if (progress.due()) progress.show(format_size(bytes) + " " + std::string(what));
    return !stop_requested();
  });
  if (!result && stop_requested()) return stopped("stopped by a signal" + std::string(if_stopped));
  return result;
}

}  // namespace sluice::cli
