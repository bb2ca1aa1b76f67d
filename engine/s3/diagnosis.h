// What a request's failure means, and what can be done about it.
#pragma once

#include <pugixml.hpp>
#include <string>

#include "engine/s3/connection.h"
#include "sluice/error.h"
#include "sluice/s3.h"

namespace sluice::s3 {

struct Diagnosis {
  enum class Remedy { kNone, kRetry, kRenewCredentials };

  ErrorCode code = ErrorCode::kIo;
  Remedy remedy = Remedy::kNone;
  // These hold none of the credentials.
  std::string cause;
  std::string advice;
  std::string s3_code;  // Such as "NoSuchUpload", if the store gave one.
  int system_error = 0;
};

// For a reply with a flaw.
Diagnosis diagnose_flaw(const Reply& reply, const Credentials& used);
// For a reply that says that the request failed. `error` is its <Error>, if it has one.
Diagnosis diagnose_refusal(const Reply& reply, pugi::xml_node error, const Credentials& used,
                           const std::string& region);
// For a reply that claims success, but is not what S3 would send.
Diagnosis diagnose_nonsense(std::string cause);

}  // namespace sluice::s3
