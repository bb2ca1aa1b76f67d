#pragma once

#include <stdexcept>
#include <utility>

#include "sluice/error.h"

namespace sluice::bench {

// A failure ends the program, so that no figure comes from work that was not done.
template <typename T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

}  // namespace sluice::bench
