#include "engine/s3/endpoint.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <memory>

#include "engine/s3/text.h"
#include "io/support/try.h"

namespace sluice::s3 {
namespace {

struct UrlParts {
  std::string scheme;
  std::string host;
  std::string port;  // With its colon, or empty.
  std::string path;
};

Result<UrlParts> parse_endpoint(const std::string& text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    curl_url_get(url.get(), which, &value, 0);
    const std::unique_ptr<char, decltype(&curl_free)> owned(value, curl_free);
    return std::string(value ? value : "");
  };
  if (text.contains('@')) {
    return invalid(
        "the S3 endpoint has credentials in its URL; leave them out, and set AWS_ACCESS_KEY_ID and "
        "AWS_SECRET_ACCESS_KEY");
  }
  const bool parsed = url && curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  UrlParts parts{part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT),
                 part(CURLUPART_PATH)};
  if (!parsed || (parts.scheme != "http" && parts.scheme != "https") || text.contains('?') ||
      text.contains('#') || text.contains('\0')) {
    return invalid(
        "the S3 endpoint is not an http:// or https:// URL without a query; set AWS_ENDPOINT_URL "
        "to one such as http://127.0.0.1:9000");
  }
  if (!parts.port.empty()) parts.port.insert(0, ":");
  parts.path.erase(parts.path.find_last_not_of('/') + 1);
  return parts;
}

UrlParts amazon_endpoint(const std::string& region) {
  return {"https", "s3." + region + ".amazonaws.com" + (region.starts_with("cn-") ? ".cn" : "")};
}

bool is_ip_address(const std::string& host) {
  in_addr address{};
  return host.starts_with('[') || inet_pton(AF_INET, host.c_str(), &address) == 1;
}

bool suits_a_host_name(const std::string& bucket) {
  return bucket.size() <= 63 && lower_cased(bucket) == bucket && is_alphanumeric_or(bucket, "-.") &&
         is_alphanumeric_or(std::string{bucket.front(), bucket.back()}, "") &&
         !bucket.contains("..");
}

}  // namespace

std::string Endpoint::url_of(std::string_view full_key, const Query& query) const {
  std::string url = origin + path;
  if (!full_key.empty() || path.empty()) url += '/' + url_encoded_path(full_key);
  char separator = '?';
  for (const auto& [parameter, value] : query) {
    url += separator + parameter + '=' + url_encoded(value);
    separator = '&';
  }
  return url;
}

bool is_region(std::string_view text) {
  return !text.empty() && text.size() <= 63 && is_alphanumeric_or(text, "-_");
}

Result<Endpoint> choose_endpoint(const std::string& bucket, const Options& options) {
  if (!is_region(options.region)) {
    return invalid(
        "the S3 region is not 1 to 63 letters, digits, hyphens or underscores; set AWS_REGION to "
        "one such as us-east-1");
  }
  const bool is_named = !options.endpoint.empty();
  const UrlParts parts =
      is_named ? SLUICE_TRY(parse_endpoint(options.endpoint)) : amazon_endpoint(options.region);

  // Amazon's certificates cover only one label before their own name.
  bool in_host = !is_named && suits_a_host_name(bucket) && !bucket.contains('.');
  if (options.addressing != Addressing::kAuto) {
    in_host = options.addressing == Addressing::kVirtualHost && !is_ip_address(parts.host);
  }
  if (in_host && !suits_a_host_name(bucket)) {
    return invalid("the bucket " + bucket +
                   " cannot be a part of a host's name; set addressing_style to path");
  }
  const std::string scheme = parts.scheme + "://";
  const std::string host = parts.host + parts.port;
  return Endpoint{.name = scheme + host + parts.path,
                  .origin = scheme + (in_host ? bucket + '.' : "") + host,
                  .path = in_host ? parts.path : parts.path + '/' + bucket};
}

}  // namespace sluice::s3
