// Big-endian fields, as the stream protocol and AMQP 1.0 both have them.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

namespace sluice::server {

template <std::integral Number>
void store_number(char* to, Number number) {
  static_assert(std::endian::native == std::endian::little);
  number = std::byteswap(number);
  std::memcpy(to, &number, sizeof number);
}

template <std::integral Number>
void append_number(std::string& out, Number number) {
  number = std::byteswap(number);
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// Reading past the end fails the reader for good, and gives zeros and empty views from then on.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take_bytes(std::size_t size_bytes) {
    if (size_bytes > rest_.size()) {
      fail();
      return {};
    }
    const std::string_view bytes = rest_.substr(0, size_bytes);
    rest_.remove_prefix(size_bytes);
    return bytes;
  }

  template <std::integral Number>
  Number take() {
    Number number = 0;
    const std::string_view bytes = take_bytes(sizeof number);
    if (ok_) std::memcpy(&number, bytes.data(), bytes.size());
    return std::byteswap(number);
  }

  // Bytes that follow their count.
  template <std::unsigned_integral Count>
  std::string_view take_counted() {
    return take_bytes(take<Count>());
  }

  void fail() {
    ok_ = false;
    rest_ = {};
  }
  bool ok() const { return ok_; }
  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace sluice::server
