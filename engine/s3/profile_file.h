// Reads one of the AWS CLI's two files of profiles.
#pragma once

#include <map>
#include <string>

#include "sluice/error.h"

namespace sluice::s3 {

// Names are in lower case. One that is indented under another, such as `s3 =`, is "s3.NAME".
using Section = std::map<std::string, std::string>;
// By header, where `[ profile  "a b" ]` is "profile a b".
using ProfileFile = std::map<std::string, Section>;

// A file that is missing is empty. Errors never quote a line.
Result<ProfileFile> read_profile_file(const std::string& path);

}  // namespace sluice::s3
