#include "io/support/short_bytes.h"

#include <gtest/gtest.h>

#include <string>

namespace sluice::io {
namespace {

constexpr std::string_view kLetters = "abcdefghijklmnopqrst";

TEST(ShortBytes, ADifferenceIsFoundWhereverItIs) {
  for (std::size_t size = 0; size <= kLetters.size(); ++size) {
    const std::string text(kLetters.substr(0, size));
    EXPECT_TRUE(same_short_bytes(text, kLetters.substr(0, size)));
    EXPECT_FALSE(same_short_bytes(text, text + '\0'));
    for (std::size_t at = 0; at < size; ++at) {
      std::string other = text;
      other[at] = '!';
      EXPECT_FALSE(same_short_bytes(text, other)) << other;
    }
  }
}

TEST(ShortBytes, ACopyTouchesNothingAroundIt) {
  for (std::size_t size = 0; size <= kLetters.size(); ++size) {
    std::string copy(size + 2, '.');
    EXPECT_EQ(store_short_bytes(&copy[1], kLetters.substr(0, size)), &copy.back());
    EXPECT_EQ(copy, "." + std::string(kLetters.substr(0, size)) + ".");
  }
}

}  // namespace
}  // namespace sluice::io
