#include "engine/base/errors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>

namespace sluice::engine {
namespace {

struct RemoteError {
  ErrorCode code;
  int number;  // Never EIO, which would be taken for damage.
};
constexpr std::array<RemoteError, 3> kRemoteErrors{{{ErrorCode::kUnavailable, EREMOTEIO},
                                                    {ErrorCode::kNotFound, ENOLINK},
                                                    {ErrorCode::kWouldBlock, EINPROGRESS}}};

// The bytes in the printable character that `text` starts with, or 0 if it starts with none.
std::size_t printable_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  const auto continues = [](char byte) { return (byte & 0xc0) == 0x80; };
  if (lead < 0xc2 || length > 4 || length > text.size() ||
      !std::ranges::all_of(text.substr(1, length - 1), continues)) {
    return 0;
  }
  const bool is_c1_control = lead == 0xc2 && static_cast<unsigned char>(text[1]) < 0xa0;
  return is_c1_control ? 0 : length;
}

std::pair<ErrorCode, std::string_view> code_and_advice(int error_number) {
  switch (error_number) {
    case ENOSPC:
    case EDQUOT:
      return {ErrorCode::kDiskFull, "free some space, then try again"};
    case EFBIG:
      return {ErrorCode::kDiskFull,
              "raise the file size limit (ulimit -f) or use smaller segments"};
    case EROFS:
      return {ErrorCode::kReadOnly, "mount the file system for writing, or open it read-only"};
    case EACCES:
    case EPERM:
      return {ErrorCode::kPermissionDenied, "check its owner and mode"};
    case ENOENT:
    case ENOTDIR:
      return {ErrorCode::kNotFound, "check the path"};
    case ENAMETOOLONG:
      return {ErrorCode::kLimitExceeded, "use a shorter path"};
    case EMFILE:
    case ENFILE:
      return {ErrorCode::kNoResources, "raise the limit on open files (ulimit -n)"};
    case ENOMEM:
    case EAGAIN:
      return {ErrorCode::kNoResources, "free some memory or raise the process's limits"};
    default:
      return {ErrorCode::kIo, "check the device and the kernel's log"};
  }
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string safe;
  while (!text.empty()) {
    const std::size_t length = printable_bytes(text);
    if (length > 0) {
      safe += text.substr(0, length);
    } else {
      const auto byte = static_cast<unsigned char>(text[0]);
      safe += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 0xf]};
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

std::unexpected<Error> fail(ErrorCode code, std::string_view message) {
  return std::unexpected(Error{code, printable(message)});
}

std::unexpected<Error> over_limit(std::string_view what, std::uint64_t size, std::uint64_t limit) {
  return fail(ErrorCode::kLimitExceeded, std::string(what) + " is " + std::to_string(size) +
                                             ", above the limit of " + std::to_string(limit));
}

std::unexpected<Error> too_new(std::string_view path) {
  return fail(ErrorCode::kUnsupported,
              std::string(path) + " needs a format version or feature that this build of Sluice " +
                  "does not have; open it with a later one");
}

std::unexpected<Error> closed_error(std::string_view stream_directory) {
  return fail(ErrorCode::kClosed,
              std::string(stream_directory) + " has been closed; open it again");
}

io::Error as_remote_error(const Error& error) {
  const auto* const known = std::ranges::find(kRemoteErrors, error.code, &RemoteError::code);
  return {known == kRemoteErrors.end() ? EREMOTEIO : known->number, error.message};
}

Error as_error(const io::Error& error) {
  if (const auto* const remote =
          std::ranges::find(kRemoteErrors, error.number, &RemoteError::number);
      remote != kRemoteErrors.end() && error.path.empty()) {
    return {remote->code, error.action};
  }
  const auto [code, advice] = code_and_advice(error.number);
  std::string message = "cannot " + error.action;
  if (!error.path.empty()) message.append(" ").append(error.path);
  message.append(": ").append(io::describe(error.number)).append("; ").append(advice);
  return {code, printable(message), error.number};
}

}  // namespace sluice::engine
