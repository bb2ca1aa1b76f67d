#include "engine/directory/layout.h"

#include <system_error>

#include "engine/base/errors.h"

namespace sluice::engine {

Result<Layout> layout_of(const std::filesystem::path& directory) {
  if (directory.empty() || directory.native().contains('\0')) {
    return fail(ErrorCode::kInvalidArgument, "a stream's path cannot be empty or hold a NUL byte");
  }
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(directory, error);
  if (error) return std::unexpected(as_error(io::Error{error.value(), "find", directory}));
  std::filesystem::path tidy;
  for (const std::filesystem::path& part : absolute) {
    if (!part.empty() && part != ".") tidy /= part;
  }
  return Layout(tidy);
}

}  // namespace sluice::engine
