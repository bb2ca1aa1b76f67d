// What the fuzzers of stored bytes and the writer of their seeds agree on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer fixes the name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace sluice::test {

// Parts an input that holds several files. Unlike a length, it survives insertions and deletions.
inline constexpr std::string_view kFileSeparator = "\n-next-\n";

// Takes the first file off `input`.
inline std::string_view take_file(std::string_view& input) {
  const std::string_view file = input.substr(0, input.find(kFileSeparator));
  input.remove_prefix(file.size());
  if (!input.empty()) input.remove_prefix(kFileSeparator.size());
  return file;
}

inline void require(bool holds) {
  if (!holds) std::abort();
}

}  // namespace sluice::test
