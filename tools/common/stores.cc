#include "common/stores.h"

#include <dlfcn.h>

#include <string>

#include "sluice/c/s3.h"

namespace sluice::cli {

Result<std::shared_ptr<ObjectStore>> open_store(std::string_view url) {
  if (!url.starts_with("s3://")) {
    return std::unexpected(Error{ErrorCode::kInvalidArgument,
                                 "an archive is either s3://BUCKET/PREFIX or file:///DIRECTORY"});
  }
  void* const library = ::dlopen("libsluice-s3.so.0", RTLD_NOW);
  void* const entry = library == nullptr ? nullptr : ::dlsym(library, "sluice_s3_stores");
  if (entry == nullptr) {
    const std::string cause = ::dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is per thread.
    return std::unexpected(Error{ErrorCode::kUnsupported, "cannot load the S3 library: " + cause});
  }
  return reinterpret_cast<decltype(&sluice_s3_stores)>(entry)()->open(url);
}

}  // namespace sluice::cli
