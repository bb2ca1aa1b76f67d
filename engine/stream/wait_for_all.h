#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <utility>
#include <vector>

#include "io/runtime.h"
#include "sluice/error.h"

namespace sluice::engine {

// Calls `begin(i, on_done)` for each i below `count`, and waits until each `on_done` has been given
// its result. Returns the first error.
template <typename Begin>
Result<> wait_for_all(io::Runtime& runtime, std::size_t count, Begin begin) {
  if (count == 0) return {};
  std::vector<Result<>> results(count);
  std::atomic<std::size_t> left = count;
  io::Latch all_done;
  for (std::size_t number = 0; number < count; ++number) {
    begin(number, [&, number](Result<> result) {
      results[number] = std::move(result);
      if (--left == 0) all_done.open();
    });
  }
  runtime.wait(all_done, io::kNever);
  const auto failed = std::ranges::find(results, false, &Result<>::has_value);
  return failed == results.end() ? Result<>() : *failed;
}

}  // namespace sluice::engine
