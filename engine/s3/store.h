// The ObjectStore that a Client stands behind.
#pragma once

#include <memory>

#include "engine/s3/endpoint.h"
#include "engine/s3/location.h"
#include "sluice/object_store.h"
#include "sluice/s3.h"

namespace sluice::s3 {

// `options` have been checked.
std::shared_ptr<ObjectStore> make_store(Location location, Endpoint endpoint, Options options);

}  // namespace sluice::s3
