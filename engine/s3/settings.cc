#include "engine/s3/settings.h"

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <limits>

#include "engine/s3/profile_file.h"
#include "engine/s3/text.h"
#include "io/support/try.h"

namespace sluice::s3 {
namespace {

struct ProfileSource {
  std::string name;
  bool is_named = false;
  std::string credentials_path;
  std::string config_path;
};

struct Profile {
  Section in_credentials;
  Section in_config;
  Section services;  // The section that its `services` setting names.
};

std::string value_in(const Section& section, const std::string& name) {
  const auto found = section.find(name);
  return found == section.end() ? "" : found->second;
}

std::string first_set(std::initializer_list<std::string> values) {
  const auto* found = std::ranges::find_if(values, [](const auto& one) { return !one.empty(); });
  return found == values.end() ? "" : *found;
}

std::string setting_of(const Profile& profile, const std::string& name) {
  return first_set({value_in(profile.in_credentials, name), value_in(profile.in_config, name)});
}

// Absolute, so that it still holds after the host has changed its directory.
std::string full_path(std::string path, const Variables& variables) {
  if (path.starts_with("~/") && !variables("HOME").empty()) path.replace(0, 1, variables("HOME"));
  if (path.empty() || path.starts_with("~/")) return path;
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute.string();
}

ProfileSource profile_source(const Variables& variables) {
  const auto path = [&](const char* variable, const char* usual) {
    return full_path(first_set({variables(variable), usual}), variables);
  };
  return {.name = first_set({variables("AWS_PROFILE"), "default"}),
          .is_named = !variables("AWS_PROFILE").empty(),
          .credentials_path = path("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
          .config_path = path("AWS_CONFIG_FILE", "~/.aws/config")};
}

Result<Profile> load_profile(const ProfileSource& source) {
  ProfileFile credentials = SLUICE_TRY(read_profile_file(source.credentials_path));
  ProfileFile config = SLUICE_TRY(read_profile_file(source.config_path));
  std::string header = "profile " + source.name;
  if (source.name == "default" && !config.contains(header)) header = "default";
  if (source.is_named && source.name != "default" && !credentials.contains(source.name) &&
      !config.contains(header)) {
    return invalid("there is no [" + source.name + "] in " + source.credentials_path + " and no [" +
                   header + "] in " + source.config_path +
                   "; add that profile, or change AWS_PROFILE");
  }
  Profile profile{credentials[source.name], config[header]};
  if (const std::string services = setting_of(profile, "services"); !services.empty()) {
    // To go on would send the requests to an endpoint that was not meant.
    if (!config.contains("services " + services)) {
      return invalid("there is no [services " + services + "] in " + source.config_path +
                     "; add it, or remove `services` from the profile " + source.name);
    }
    profile.services = config["services " + services];
  }
  return profile;
}

Credentials credentials_in(const Section& section) {
  return {value_in(section, "aws_access_key_id"), value_in(section, "aws_secret_access_key"),
          value_in(section, "aws_session_token")};
}

bool has_a_key(const Credentials& credentials) {
  return !credentials.access_key_id.empty() || !credentials.secret_access_key.empty();
}

bool has_both_keys(const Credentials& credentials) {
  return !credentials.access_key_id.empty() && !credentials.secret_access_key.empty();
}

// In the AWS CLI's order, so that both act as the same user or this does not act at all.
Result<Credentials> credentials_of(const Profile& profile, const ProfileSource& source) {
  const auto unsupported = [&](const std::string& setting) {
    return failure(ErrorCode::kPermissionDenied,
                   "the AWS profile " + source.name + " gets its credentials through " + setting +
                       ", which Sluice does not do; set the variables that `aws configure "
                       "export-credentials --format env` prints, or use a profile with keys");
  };
  for (const char* setting : {"role_arn", "sso_session", "sso_start_url"}) {
    if (!setting_of(profile, setting).empty()) return unsupported(setting);
  }
  Credentials credentials = credentials_in(profile.in_credentials);
  if (!has_a_key(credentials)) {
    if (!setting_of(profile, "credential_process").empty()) {
      return unsupported("credential_process");
    }
    credentials = credentials_in(profile.in_config);
  }
  if (has_both_keys(credentials)) return credentials;
  return failure(ErrorCode::kPermissionDenied,
                 "there are no credentials for S3; set AWS_ACCESS_KEY_ID and "
                 "AWS_SECRET_ACCESS_KEY, or put both aws_access_key_id and aws_secret_access_key "
                 "under [" +
                     source.name + "] in " + source.credentials_path +
                     " (Sluice does not ask for the role of an instance or a container)");
}

Result<Addressing> addressing_named(const std::string& style) {
  if (style.empty() || style == "auto") return Addressing::kAuto;
  if (style == "path") return Addressing::kPath;
  if (style == "virtual") return Addressing::kVirtualHost;
  return invalid("the AWS profile has an unknown addressing_style; use auto, path or virtual");
}

Result<std::uint32_t> attempts_named(const std::string& text) {
  if (text.empty()) return Options().max_attempts;
  const std::uint64_t attempts = whole_number(text).value_or(0);
  if (attempts == 0 || attempts > std::numeric_limits<std::uint32_t>::max()) {
    return invalid(
        "AWS_MAX_ATTEMPTS, or the profile's max_attempts, is not a count; set it to 1 or more");
  }
  return static_cast<std::uint32_t>(attempts);
}

}  // namespace

Result<Options> find_options(const Variables& variables) {
  // A file of variables that was saved with CRLF leaves a CR in each.
  const Variables variable = [&](const char* name) {
    return std::string(trimmed(variables(name)));
  };
  const ProfileSource source = profile_source(variable);
  const Profile profile = SLUICE_TRY(load_profile(source));

  Options options;
  options.endpoint =
      first_set({variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"),
                 value_in(profile.services, "s3.endpoint_url"),
                 setting_of(profile, "s3.endpoint_url"), setting_of(profile, "endpoint_url")});
  options.region = first_set({variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"),
                              setting_of(profile, "region"), options.region});
  options.ca_bundle =
      full_path(first_set({variable("AWS_CA_BUNDLE"), setting_of(profile, "ca_bundle")}), variable);
  options.addressing = SLUICE_TRY(addressing_named(setting_of(profile, "s3.addressing_style")));
  options.max_attempts = SLUICE_TRY(attempts_named(
      first_set({variable("AWS_MAX_ATTEMPTS"), setting_of(profile, "max_attempts")})));

  options.credentials = {variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                         variable("AWS_SESSION_TOKEN")};
  if (has_both_keys(options.credentials)) return options;
  if (has_a_key(options.credentials)) {
    return failure(ErrorCode::kPermissionDenied,
                   "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set; set both, or "
                   "neither to use a profile");
  }
  options.credentials = SLUICE_TRY(credentials_of(profile, source));
  options.renew_credentials = [source]() -> Result<Credentials> {
    return credentials_of(SLUICE_TRY(load_profile(source)), source);
  };
  return options;
}

}  // namespace sluice::s3
