#include "engine/format/record_format.h"

#include <gtest/gtest.h>

#include <string>

namespace sluice::engine {
namespace {

// A packed record whose headers are all false, and all share the first one's name of 255 bytes.
std::string with_headers(int count) {
  std::string attributes;
  io::append_counted<std::uint8_t>(attributes, std::string(limits::kMaxNameBytes, 'n'));
  attributes += '\0';
  for (int number = 1; number < count; ++number) {
    const auto distance = static_cast<std::uint16_t>(attributes.size());
    attributes.append({'\0', static_cast<char>(kNameIsRepeated)}) += io::bytes_of(distance);
  }
  const std::uint64_t header =
      PackedHeader::from({.attribute_bytes = static_cast<std::uint16_t>(attributes.size())});
  return std::string(io::bytes_of(header)) + attributes;
}

// A rewrite spells the names out, and has 16 bits for the size.
TEST(PackedRecord, IsRefusedIfItWouldBeOverTheLimitInFull) {
  constexpr int kMostThatFit = limits::kMaxAttributeBytes / (limits::kMaxNameBytes + 2);
  EXPECT_TRUE(StoredRecord::parse(with_headers(kMostThatFit), 0, RecordForm::kPacked));
  EXPECT_FALSE(StoredRecord::parse(with_headers(kMostThatFit + 1), 0, RecordForm::kPacked));
}

}  // namespace
}  // namespace sluice::engine
