// Lays values end to end, and takes them back, for messages and files that have no other layout.
// Text and lists follow a 32-bit count, and an optional value follows a byte that says if it is
// there.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "io/support/bytes.h"

namespace sluice::engine {

// Specialized for each struct that is not copied as it lies in memory. Its static function `of`
// returns std::tie of the members.
template <typename T>
struct Fields {};

template <typename T>
concept HasFields = requires(T& value) { Fields<T>::of(value); };

class FieldWriter {
 public:
  template <typename... Values>
  FieldWriter& put(const Values&... values) {
    (put_one(values), ...);
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  template <typename T>
  void put_one(const T& value) {
    if constexpr (HasFields<T>) {
      std::apply([this](const auto&... members) { this->put(members...); }, Fields<T>::of(value));
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      io::append_counted<std::uint32_t>(bytes_, value);
    } else {
      bytes_ += io::bytes_of(value);
    }
  }
  template <typename T>
  void put_one(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <typename T>
  void put_one(const std::vector<T>& values) {
    put(static_cast<std::uint32_t>(values.size()));
    for (const T& value : values) put(value);
  }

  std::string bytes_;
};

// The bytes are not trusted. A std::string_view that it takes points into them.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes, std::uint32_t max_list_size = UINT32_MAX)
      : reader_(bytes), max_list_size_(max_list_size) {}

  // False once any is missing.
  template <typename... Values>
  bool take(Values&... values) {
    (take_one(values), ...);
    return reader_.ok() && !is_too_long_;
  }
  bool empty() const { return reader_.empty(); }

 private:
  template <typename T>
  void take_one(T& value) {
    if constexpr (HasFields<T>) {
      std::apply([this](auto&... members) { this->take(members...); }, Fields<T>::of(value));
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      value = reader_.take_counted<std::uint32_t>();
    } else if constexpr (std::same_as<T, bool>) {
      value = reader_.take<std::uint8_t>() != 0;
    } else {
      value = reader_.take<T>();
    }
  }
  template <typename T>
  void take_one(std::optional<T>& value) {
    value.reset();
    if (reader_.take<std::uint8_t>() != 0) take(value.emplace());
  }
  template <typename T>
  void take_one(std::vector<T>& values) {
    values.clear();
    auto left = reader_.take<std::uint32_t>();
    is_too_long_ |= left > max_list_size_;
    while (left-- > 0 && take(values.emplace_back())) {
    }
  }

  io::ByteReader reader_;
  const std::uint32_t max_list_size_;
  bool is_too_long_ = false;
};

}  // namespace sluice::engine
