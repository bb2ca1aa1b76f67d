#include "engine/c/boundary.h"

#include <exception>

namespace sluice::c {
namespace {

constexpr bool same_code(int code, ErrorCode other) { return code == static_cast<int>(other); }
static_assert(same_code(SLUICE_INVALID_ARGUMENT, ErrorCode::kInvalidArgument) &&
              same_code(SLUICE_LIMIT_EXCEEDED, ErrorCode::kLimitExceeded) &&
              same_code(SLUICE_NOT_FOUND, ErrorCode::kNotFound) &&
              same_code(SLUICE_ALREADY_EXISTS, ErrorCode::kAlreadyExists) &&
              same_code(SLUICE_IN_USE, ErrorCode::kInUse) &&
              same_code(SLUICE_READ_ONLY, ErrorCode::kReadOnly) &&
              same_code(SLUICE_PERMISSION_DENIED, ErrorCode::kPermissionDenied) &&
              same_code(SLUICE_DISK_FULL, ErrorCode::kDiskFull) &&
              same_code(SLUICE_IO_ERROR, ErrorCode::kIo) &&
              same_code(SLUICE_DAMAGED, ErrorCode::kDamaged) &&
              same_code(SLUICE_UNSUPPORTED, ErrorCode::kUnsupported) &&
              same_code(SLUICE_WOULD_BLOCK, ErrorCode::kWouldBlock) &&
              same_code(SLUICE_TIMED_OUT, ErrorCode::kTimedOut) &&
              same_code(SLUICE_CLOSED, ErrorCode::kClosed) &&
              same_code(SLUICE_IN_CALLBACK, ErrorCode::kInCallback) &&
              same_code(SLUICE_PRODUCER_FAILED, ErrorCode::kProducerFailed) &&
              same_code(SLUICE_NO_RESOURCES, ErrorCode::kNoResources) &&
              same_code(SLUICE_ID_REFUSED, ErrorCode::kIdRefused) &&
              same_code(SLUICE_CONFLICT, ErrorCode::kConflict) &&
              same_code(SLUICE_UNAVAILABLE, ErrorCode::kUnavailable) &&
              same_code(SLUICE_NOT_LEADER, ErrorCode::kNotLeader));

// Far above any struct, and below most garbage in a struct_size that was never set.
constexpr std::size_t kMaxStructBytes = 4096;

// Needs no memory to report.
sluice_error out_of_memory{SLUICE_NO_RESOURCES, 0, "out of memory"};

struct Failure : std::exception {
  explicit Failure(Error the_error) : error(std::move(the_error)) {}
  Error error;
};

struct OwnedError : sluice_error {
  explicit OwnedError(Error error)
      : sluice_error{static_cast<std::int32_t>(error.code), error.system_error, nullptr},
        text(std::move(error.message)) {
    message = text.c_str();
    if (!error.conflict) return;
    condition = error.conflict->condition;
    actual_offset = error.conflict->actual_offset.value_or(SLUICE_NO_OFFSET);
  }
  std::string text;
};

std::size_t checked_struct_size(const void* given, std::size_t first_size_bytes,
                                std::string_view name) {
  const std::size_t size_bytes = *static_cast<const std::size_t*>(given);
  if (size_bytes < first_size_bytes || size_bytes > kMaxStructBytes ||
      size_bytes % alignof(std::size_t) != 0) {
    refuse(name, "has a struct_size of " + std::to_string(size_bytes) +
                     "; set that to the sizeof of the struct");
  }
  return size_bytes;
}

[[noreturn]] void throw_too_new(std::string_view name, const std::string& what) {
  throw_error(
      {ErrorCode::kUnsupported, std::string(name) + " has " + what +
                                    ", which Sluice " SLUICE_VERSION
                                    " does not know; leave it out, or use a later release"});
}

}  // namespace

void throw_error(Error error) { throw Failure(std::move(error)); }

void refuse(std::string_view name, std::string_view complaint) {
  throw_error({ErrorCode::kInvalidArgument, std::string(name).append(" ").append(complaint)});
}

sluice_error* current_error() noexcept {
  try {
    throw;
  } catch (Failure& failure) {
    sluice_error* const error = new (std::nothrow) OwnedError(std::move(failure.error));
    return error ? error : &out_of_memory;
  } catch (...) {  // The standard library throws only for want of memory.
    return &out_of_memory;
  }
}

std::vector<std::string> strings_of(const sluice_bytes* items, std::size_t count,
                                    std::string_view name) {
  std::vector<std::string> strings;
  for (const sluice_bytes item : span_of(items, count, name)) {
    strings.emplace_back(view_of(item, name));
  }
  return strings;
}

std::vector<const char*> pointers_to(const std::vector<std::string>& lines) {
  std::vector<const char*> pointers(lines.size());
  std::ranges::transform(lines, pointers.begin(), [](const auto& line) { return line.c_str(); });
  return pointers;
}

void check_flags(std::uint32_t flags, std::uint32_t known, std::string_view name) {
  if ((flags & ~known) != 0) throw_too_new(name, "the flags " + std::to_string(flags & ~known));
}

void refuse_unknown(std::string_view name, std::uint32_t number) {
  refuse(name, "is " + std::to_string(number) + ", which is none of its values in sluice/c.h");
}

void read_sized(const void* given, std::size_t first_size_bytes, std::span<std::byte> known,
                std::string_view name) {
  const std::span bytes(static_cast<const std::byte*>(given),
                        checked_struct_size(given, first_size_bytes, name));
  const std::size_t shared_bytes = std::min(bytes.size(), known.size());
  const auto is_set = [](std::byte byte) { return byte != std::byte(); };
  if (std::ranges::any_of(bytes.subspan(shared_bytes), is_set)) throw_too_new(name, "a field set");
  std::ranges::copy(bytes.first(shared_bytes), known.begin());
}

void write_sized(void* wanted, std::size_t first_size_bytes, std::span<const std::byte> known,
                 std::string_view name) {
  const std::span bytes(static_cast<std::byte*>(wanted),
                        checked_struct_size(wanted, first_size_bytes, name));
  for (std::size_t at = sizeof(std::size_t); at < bytes.size(); ++at) {
    bytes[at] = at < known.size() ? known[at] : std::byte();
  }
}

}  // namespace sluice::c

const char* sluice_version() { return SLUICE_VERSION; }

void sluice_error_free(sluice_error* error) {
  if (error != &sluice::c::out_of_memory) delete static_cast<sluice::c::OwnedError*>(error);
}

void sluice_texts_free(sluice_texts* texts) { delete static_cast<sluice::c::OwnedTexts*>(texts); }
