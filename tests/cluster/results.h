#pragma once

#include <gtest/gtest.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "sluice/error.h"

namespace sluice::test {

template <typename T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(result).value();
}

template <typename T>
std::string complaint_of(const Result<T>& result, ErrorCode code) {
  if (result) return "it succeeded";
  EXPECT_EQ(result.error().code, code) << result.error().message;
  return result.error().message;
}

}  // namespace sluice::test
