// The lists that S3 gives in pages. Prefixes and keys are relative to the client's location.
#pragma once

#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "engine/s3/client.h"
#include "sluice/error.h"
#include "sluice/object_store.h"

namespace sluice::s3 {

struct UnfinishedUpload {
  std::string key;
  std::string id;
};

Result<std::vector<ObjectStore::Object>> list_objects(Client& client, std::string_view prefix,
                                                      const std::stop_token& stop);
Result<std::vector<UnfinishedUpload>> list_uploads(Client& client, std::string_view prefix,
                                                   const std::stop_token& stop);

}  // namespace sluice::s3
