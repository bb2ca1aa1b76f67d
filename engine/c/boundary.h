// How errors and arguments cross the C API. Inside, a failure is thrown; guarded() returns it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sluice/c.h"
#include "sluice/error.h"

namespace sluice::c {

[[noreturn]] void throw_error(Error error);
// With kInvalidArgument: "`name` `complaint`".
[[noreturn]] void refuse(std::string_view name, std::string_view complaint);

// The exception that is being handled, for the caller to free.
sluice_error* current_error() noexcept;

template <typename Body>
sluice_error* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

// For a call that returns a new object. `make` gives it as a std::unique_ptr.
template <typename T, typename Make>
sluice_error* guarded_new(T** made, const Make& make) noexcept {
  return guarded([&] {
    if (made == nullptr) refuse("the pointer for the result", "is NULL");
    *made = nullptr;
    *made = make().release();
  });
}

template <typename T>
T value_of(Result<T>&& result) {
  if (!result) throw_error(std::move(result).error());
  return std::move(result).value();
}

template <typename T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) refuse(name, "is NULL");
  return *pointer;
}

template <typename T>
std::span<T> span_of(T* items, std::size_t count, std::string_view name) {
  if (items == nullptr && count > 0) refuse(name, "is NULL, but its size is not 0");
  return {items, count};
}

inline std::string_view view_of(sluice_bytes bytes, std::string_view name) {
  if (span_of(bytes.data, bytes.size, name).empty()) return "";
  return {bytes.data, bytes.size};
}

inline std::string_view text_of(const char* text, std::string_view name) {
  return &required(text, name);
}

inline sluice_bytes bytes_of(std::string_view view) { return {view.data(), view.size()}; }

std::vector<std::string> strings_of(const sluice_bytes* items, std::size_t count,
                                    std::string_view name);
std::vector<const char*> pointers_to(const std::vector<std::string>& lines);

struct OwnedTexts : sluice_texts {
  explicit OwnedTexts(std::vector<std::string> the_lines)
      : sluice_texts(), lines(std::move(the_lines)), pointers(pointers_to(lines)) {
    texts = pointers.data();
    count = pointers.size();
  }
  const std::vector<std::string> lines;
  const std::vector<const char*> pointers;
};

// Refuses a bit that is not in `known`.
void check_flags(std::uint32_t flags, std::uint32_t known, std::string_view name);
[[noreturn]] void refuse_unknown(std::string_view name, std::uint32_t number);

// For an enum that C and C++ number alike, from 0 to `last`.
template <typename Enum>
Enum enum_of(std::uint32_t number, Enum last, std::string_view name) {
  if (number > static_cast<std::uint32_t>(last)) refuse_unknown(name, number);
  return static_cast<Enum>(number);
}

// A field that counts only with its flag. Dropping a value whose flag was forgotten would go
// unseen.
template <typename T>
std::optional<T> if_flagged(T value, std::uint32_t flag, std::string_view name) {
  if (flag != 0) return value;
  if (value != T()) refuse(name, "is set without its HAS_ flag");
  return std::nullopt;
}

// 0 leaves the default.
template <typename Option>
void set_unless_zero(Option& option, std::uint64_t given) {
  if (given != 0) option = static_cast<Option>(given);
}

// Likewise, and SLUICE_NONE gives 0.
template <typename Option>
void set_or_none(Option& option, std::int64_t given, std::string_view name) {
  if (given < SLUICE_NONE) refuse(name, "is below 0, and is not SLUICE_NONE");
  if (given != 0) option = static_cast<Option>(std::max<std::int64_t>(given, 0));
}

inline std::chrono::nanoseconds timeout_of(std::int64_t timeout_ns) {
  return timeout_ns < 0 ? std::chrono::nanoseconds::max() : std::chrono::nanoseconds(timeout_ns);
}

// The size that a growing struct had when it was first released: no program passes less.
template <typename Struct>
inline constexpr std::size_t kFirstSizeBytes = 0;

// `last` stays as it is when fields are added. Padding after it would hold garbage where the next
// field is to go, and would leave struct_size unable to tell the two releases apart.
#define SLUICE_GROWING_STRUCT(Struct, last)                                                    \
  template <>                                                                                  \
  inline constexpr std::size_t kFirstSizeBytes<Struct> =                                       \
      offsetof(Struct, last) + sizeof(decltype(Struct::last)); /* NOLINT(bugprone-sizeof-*) */ \
  static_assert(kFirstSizeBytes<Struct> % alignof(Struct) == 0)

SLUICE_GROWING_STRUCT(sluice_engine_options, compaction_memory_bytes);
SLUICE_GROWING_STRUCT(sluice_stream_config, metadata_count);
SLUICE_GROWING_STRUCT(sluice_record, token);
SLUICE_GROWING_STRUCT(sluice_producer_options, name);
SLUICE_GROWING_STRUCT(sluice_record_view, append_time_ns);
SLUICE_GROWING_STRUCT(sluice_reader_options, where);
SLUICE_GROWING_STRUCT(sluice_reader_stats, non_json_bodies);
SLUICE_GROWING_STRUCT(sluice_consumer_options, quarantine_directory);
SLUICE_GROWING_STRUCT(sluice_copy_options, context);
SLUICE_GROWING_STRUCT(sluice_backup_totals, damaged_records);
SLUICE_GROWING_STRUCT(sluice_arrow_options, field_count);

// Copies the caller's struct over `known`. A longer one is taken if it uses no later field.
void read_sized(const void* given, std::size_t first_size_bytes, std::span<std::byte> known,
                std::string_view name);
// Copies `known` to the caller's struct, but for its struct_size. Later fields become 0.
void write_sized(void* wanted, std::size_t first_size_bytes, std::span<const std::byte> known,
                 std::string_view name);

// The caller's struct as this release has it. What the caller does not give is as in `known`.
template <typename Struct>
Struct read_struct(const Struct* given, std::string_view name, Struct known = {}) {
  static_assert(kFirstSizeBytes<Struct> > 0);
  if (given == nullptr) return known;
  if (given->struct_size == sizeof(Struct)) return *given;
  read_sized(given, kFirstSizeBytes<Struct>, std::as_writable_bytes(std::span(&known, 1)), name);
  return known;
}

template <typename Struct>
void write_struct(Struct* wanted, std::string_view name, Struct known) {
  static_assert(kFirstSizeBytes<Struct> > 0);
  known.struct_size = sizeof(Struct);
  if (required(wanted, name).struct_size == sizeof(Struct)) {
    *wanted = known;
  } else {
    write_sized(wanted, kFirstSizeBytes<Struct>, std::as_bytes(std::span(&known, 1)), name);
  }
}

}  // namespace sluice::c
