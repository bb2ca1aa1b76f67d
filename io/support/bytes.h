// Alignment, and moving plain structs to and from stored bytes.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace sluice::io {

static_assert(std::endian::native == std::endian::little,
              "fields are stored as they lie in memory");

// `alignment` is a power of two.
template <std::unsigned_integral T>
constexpr T align_down(T value, std::size_t alignment) {
  return value & ~static_cast<T>(alignment - 1);
}

template <std::unsigned_integral T>
constexpr T align_up(T value, std::size_t alignment) {
  return align_down(static_cast<T>(value + alignment - 1), alignment);
}

// A type with no padding, which would carry stray memory to the disk.
template <typename T>
concept Storable = std::has_unique_object_representations_v<T> || std::same_as<T, double>;

template <Storable T>
T load(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Returns the end of what it wrote.
template <Storable T>
char* store(char* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
  return to + sizeof value;
}

inline char* store_bytes(char* to, std::string_view bytes) {
  if (!bytes.empty()) std::memcpy(to, bytes.data(), bytes.size());
  return to + bytes.size();
}

template <Storable T>
std::string_view bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

template <Storable T>
std::string_view bytes_of(const T& value) {
  return bytes_of(std::span<const T>(&value, 1));
}

inline bool all_zero(std::string_view bytes) {
  return bytes.empty() ||
         (bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

// Takes fields off the front of bytes that are not trusted. Once one is missing, ok() is false and
// all later ones are zero or empty, so a parser checks once, at its end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take_bytes(std::size_t count) {
    if (!ok_ || count > rest_.size()) {
      ok_ = false;
      rest_ = {};
      return {};
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <Storable T>
  T take() {
    const std::string_view bytes = take_bytes(sizeof(T));
    return ok_ ? load<T>(&bytes.front()) : T{};
  }

  // Bytes that follow their count.
  template <std::unsigned_integral Count>
  std::string_view take_counted() {
    return take_bytes(take<Count>());
  }

  bool ok() const { return ok_; }
  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

// The counterpart of ByteReader::take_counted.
template <std::unsigned_integral Count>
void append_counted(std::string& to, std::string_view bytes) {
  to += bytes_of(static_cast<Count>(bytes.size()));
  to += bytes;
}

}  // namespace sluice::io
