// A record that owns its parts, for the tests and the fuzzer of expressions.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "filter/expression/record.h"

namespace sluice::filter {

struct RecordParts {
  std::string body = "{}";
  std::vector<std::pair<std::string_view, HeaderValue>> headers;
  std::optional<std::string_view> key;
  std::vector<std::string_view> tags;
  std::uint64_t offset = 0;
  std::int64_t time_ns = 0;
  std::int64_t append_time_ns = 0;
  bool tombstone = false;
};

class TestRecord final : public Record {
 public:
  // The padding is exact, so that a sanitizer sees a read beyond it, and looks like JSON, so that
  // an answer changes if it is parsed.
  explicit TestRecord(RecordParts parts)
      : parts_(std::move(parts)), padded_body_(exactly_padded(parts_.body)) {}

  std::optional<HeaderValue> header(std::string_view name) const noexcept override {
    for (const auto& [header_name, value] : parts_.headers)
      if (header_name == name) return value;
    return std::nullopt;
  }
  std::optional<std::string_view> key() const noexcept override { return parts_.key; }
  std::uint64_t offset() const noexcept override { return parts_.offset; }
  std::int64_t time_ns() const noexcept override { return parts_.time_ns; }
  std::int64_t append_time_ns() const noexcept override { return parts_.append_time_ns; }
  bool tombstone() const noexcept override { return parts_.tombstone; }
  std::span<const std::string_view> tags() const noexcept override { return parts_.tags; }
  std::string_view body() const noexcept override {
    return {padded_body_.data(), parts_.body.size()};
  }

 private:
  static std::vector<char> exactly_padded(const std::string& body) {
    const std::string padded = body + std::string(kBodyPaddingBytes, '7');
    return {padded.begin(), padded.end()};
  }

  RecordParts parts_;
  std::vector<char> padded_body_;
};

}  // namespace sluice::filter
