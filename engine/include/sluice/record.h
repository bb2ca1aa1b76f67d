// What a record is made of, and the view through which a reader sees one.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string_view>
#include <variant>

namespace sluice {

// Nanoseconds since the Unix epoch: the years 1678 to 2261.
using Time = std::chrono::sys_time<std::chrono::nanoseconds>;

// A mark that travels with the body. The engine never looks inside a body.
enum class Encoding { kRaw = 0, kAmqp10 = 1 };

// A header value that is not text.
struct Binary {
  std::string_view bytes;
  friend bool operator==(const Binary&, const Binary&) = default;
};

// A header value that may be too large for std::int64_t, such as a 64-bit id. It has a type of its
// own so that a smaller unsigned number still converts to std::int64_t alone.
struct Unsigned {
  std::uint64_t value = 0;
  friend bool operator==(const Unsigned&, const Unsigned&) = default;
};

// std::monostate is a null: the header is there, and has no value.
using HeaderValue =
    std::variant<bool, std::int64_t, double, std::string_view, Binary, Unsigned, std::monostate>;

struct Header {
  std::string_view name;
  HeaderValue value;
  friend bool operator==(const Header&, const Header&) = default;
};

namespace detail {

struct Access;

// Decode the item that starts at `stored`, and return where the next one starts.
const char* unpack(const char* stored, std::string_view& tag) noexcept;
const char* unpack(const char* stored, Header& header) noexcept;

}  // namespace detail

// The tags or headers of a record, in the order they were added, decoded as they are visited.
template <typename Item>
class Items {
 public:
  class Iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using iterator_concept = std::forward_iterator_tag;
    using value_type = Item;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Item operator*() const noexcept {
      Item item;
      detail::unpack(stored_, item);
      return item;
    }
    Iterator& operator++() noexcept {
      Item skipped;
      stored_ = detail::unpack(stored_, skipped);
      return *this;
    }
    Iterator operator++(int) noexcept {
      const Iterator before = *this;
      ++*this;
      return before;
    }
    friend bool operator==(Iterator, Iterator) = default;

   private:
    friend class Items;
    explicit Iterator(const char* stored) : stored_(stored) {}
    const char* stored_ = nullptr;
  };

  Iterator begin() const noexcept { return Iterator(begin_); }
  Iterator end() const noexcept { return Iterator(end_); }
  bool empty() const noexcept { return begin_ == end_; }

 private:
  friend class RecordView;
  explicit Items(std::string_view stored) : begin_(stored.data()), end_(begin_ + stored.size()) {}
  const char* begin_;
  const char* end_;
};

// One stored record. It points into the buffer that the device filled: it, and every view that it
// returns, is valid for as long as the Slice that it came from.
class RecordView {
 public:
  std::uint64_t offset() const noexcept { return offset_; }
  std::string_view body() const noexcept { return {body_, body_bytes_}; }
  // The producer's time if it gave one, else the append time.
  Time time() const noexcept;
  // From the engine's clock. Within a partition it goes back only after the clock was ahead.
  Time append_time() const noexcept { return Time(std::chrono::nanoseconds(append_time_ns_)); }
  std::optional<std::string_view> key() const noexcept;
  Items<std::string_view> tags() const noexcept;
  Items<Header> headers() const noexcept;
  // The value of the first header with this name.
  std::optional<HeaderValue> header(std::string_view name) const noexcept;
  Encoding encoding() const noexcept;
  bool tombstone() const noexcept;

 private:
  friend struct detail::Access;
  const char* body_;
  std::uint32_t body_bytes_;
  std::uint32_t locator_;  // Tells where the rest of the stored record is.
  std::uint64_t offset_;
  std::int64_t append_time_ns_;
};

}  // namespace sluice
