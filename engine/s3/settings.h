// Finds the options as the AWS CLI does: in variables first, and then in a profile.
#pragma once

#include <functional>
#include <string>

#include "sluice/error.h"
#include "sluice/s3.h"

namespace sluice::s3 {

// Gives a variable's value, which is empty if it is not set.
using Variables = std::function<std::string(const char* name)>;

// Credentials that came from a profile are renewed from the same files. `variables` is not kept.
Result<Options> find_options(const Variables& variables);

}  // namespace sluice::s3
