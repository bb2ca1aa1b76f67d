// The AWS CLI's variables and files.
#include "engine/s3/settings.h"

#include <dlfcn.h>

#include "sluice/c/s3.h"
#include "tests/s3/helpers.h"

namespace sluice::test {
namespace {

using enum ErrorCode;

class S3Settings : public testing::Test {
 protected:
  Result<s3::Options> found() {
    return s3::find_options([this](const char* name) { return variables[name]; });
  }
  void write_credentials(const std::string& text) const { home.write(".aws/credentials", text); }
  void write_config(const std::string& text) const { home.write(".aws/config", text); }
  static std::string keys(const std::string& key) {
    return "aws_access_key_id = " + key + "\naws_secret_access_key = hush\n";
  }

  Folder home;
  std::map<std::string, std::string> variables{{"HOME", home.path()}};
};

TEST_F(S3Settings, PrefersVariablesToFilesAndTheNarrowToTheWide) {
  const auto chosen = [&] {
    const s3::Options options = must(found());
    return options.credentials.access_key_id + ' ' + options.region + ' ' + options.endpoint + ' ' +
           options.ca_bundle + ' ' + std::to_string(options.max_attempts);
  };
  write_config("[default]\n" + keys("config"));
  EXPECT_EQ(chosen(), "config us-east-1   5");
  write_credentials("[default]\n" + keys("file"));
  write_config("[default]\nregion = r1\nendpoint_url = e1\nca_bundle = /c1\nmax_attempts = 2\n" +
               keys("config"));
  EXPECT_EQ(chosen(), "file r1 e1 /c1 2");
  variables["AWS_DEFAULT_REGION"] = "r2";
  variables["AWS_ENDPOINT_URL"] = "e2";
  variables["AWS_CA_BUNDLE"] = "/c2";
  variables["AWS_MAX_ATTEMPTS"] = "3";
  EXPECT_EQ(chosen(), "file r2 e2 /c2 3");
  variables["AWS_REGION"] = "r3";
  variables["AWS_ENDPOINT_URL_S3"] = "e3";
  variables["AWS_ACCESS_KEY_ID"] = "variable\r";
  variables["AWS_SECRET_ACCESS_KEY"] = "hush";
  EXPECT_EQ(chosen(), "variable r3 e3 /c2 3");
}

TEST_F(S3Settings, ReadsFilesAsPeopleSaveThem) {
  const std::string name = "AdministratorAccess-123456789012-" + std::string(30, 'x');
  const std::string token = patterned(3000) + "==";
  variables["AWS_PROFILE"] = name;
  variables["AWS_SHARED_CREDENTIALS_FILE"] = "~/keys";
  home.write("keys", "\xef\xbb\xbf[" + name + "] ; mine\r\n  AWS_ACCESS_KEY_ID=key\r\n\r\n# " +
                         token + "\r\n  aws_secret_access_key: a/b+c#d\r\n  aws_session_token = " +
                         token + "\r\n[" + name + "2]\r\n" + keys("other"));
  variables["AWS_CONFIG_FILE"] = home.write(
      "settings", "[profile other]\ncredential_process = a\n  b\n[ profile  \"" + name +
                      "\" ]\ns3 =\n\taddressing_style = virtual\n\tregion = nested\n"
                      "services = local\nendpoint_url = wide\nregion = eu-west-1 # Ireland\n"
                      "[services local]\ns3 =\n  endpoint_url = http://127.0.0.1:9\n"
                      "sqs =\n  endpoint_url = other");
  const s3::Options options = must(found());
  EXPECT_EQ(options.credentials, (s3::Credentials{"key", "a/b+c#d", token}));
  EXPECT_EQ(options.region, "eu-west-1");
  EXPECT_EQ(options.addressing, s3::Addressing::kVirtualHost);
  EXPECT_EQ(options.endpoint, "http://127.0.0.1:9");
}

TEST_F(S3Settings, SaysWhyThereAreNoCredentials) {
  EXPECT_THAT(found(), fails_with(kPermissionDenied, home.path() + "/.aws/credentials"));
  for (const std::string setting : {"role_arn", "sso_session", "credential_process"}) {
    write_config("[default]\n" + setting + " = x\n" + keys("config"));
    EXPECT_THAT(found(), fails_with(kPermissionDenied, "through " + setting));
  }
  variables["AWS_ACCESS_KEY_ID"] = "key";
  EXPECT_THAT(found(), fails_with(kPermissionDenied, "only one of"));
  variables["AWS_SECRET_ACCESS_KEY"] = "hush";
  EXPECT_THAT(found(), succeeds());
  variables["AWS_PROFILE"] = "typo";
  EXPECT_THAT(found(), fails_with(kInvalidArgument, "no [profile typo]"));
}

TEST_F(S3Settings, RefusesBadSettingsWithoutQuotingALine) {
  write_credentials("[default]\naws_secret_access_key hush\n");
  ASSERT_THAT(found(), fails_with(kInvalidArgument, "line 2 of"));
  EXPECT_THAT(found().error().message, Not(HasSubstr("hush")));
  write_credentials(std::string("\xff\xfe[\0", 4));
  EXPECT_THAT(found(), fails_with(kInvalidArgument, "UTF-8"));
  write_credentials("[default]\n" + keys("file"));
  write_config("[default]\ns3 =\n addressing_style = sideways\n");
  EXPECT_THAT(found(), fails_with(kInvalidArgument, "addressing_style"));
  write_config("[default]\nservices = typo\n");
  EXPECT_THAT(found(), fails_with(kInvalidArgument, "[services typo]"));
  write_config("[default]\nmax_attempts = 0\n");
  EXPECT_THAT(found(), fails_with(kInvalidArgument, "max_attempts"));
  variables["AWS_CONFIG_FILE"] = home.path();
  EXPECT_THAT(found(), fails_with(kInvalidArgument, "Is a directory"));
}

TEST_F(S3Settings, RefusesOptionsThatCannotWork) {
  const auto opened = [](auto change) {
    s3::Options options{.endpoint = "http://127.0.0.1:9", .credentials = {"key", "hush"}};
    change(options);
    return s3::open_with("s3://bucket/p", options);
  };
  EXPECT_THAT(opened([](auto& options) { options.part_bytes = kMebibyte; }),
              fails_with(kInvalidArgument, "cannot open s3://bucket/p/: part_bytes"));
  EXPECT_THAT(opened([](auto& options) { options.stall_timeout = {}; }),
              fails_with(kInvalidArgument, "timeout"));
  EXPECT_THAT(opened([](auto& options) { options.credentials.session_token = "a\r\nb: c"; }),
              fails_with(kPermissionDenied, "control character"));
}

TEST_F(S3Settings, TheSharedLibraryPicksUpRotatedCredentials) {
  void* const library = ::dlopen(SLUICE_S3_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(library, nullptr);
  auto* const stores =
      reinterpret_cast<decltype(&sluice_s3_stores)>(::dlsym(library, "sluice_s3_stores"));
  ASSERT_NE(stores, nullptr);

  const Mock mock({s3_error(403, "InvalidAccessKeyId"), http(204)});
  write_credentials("[default]\n" + keys("OLD"));
  const Environment environment({"HOME=" + home.path(), "AWS_ENDPOINT_URL=" + mock.endpoint()});
  const Store store = must(stores()->open("s3://bucket"));
  // A call that is stopped beforehand sends nothing, and shows where it would have gone.
  const std::stop_source stopped;
  stopped.request_stop();
  ASSERT_THAT(store->remove("k", stopped.get_token()), fails_with(kClosed, mock.endpoint()));

  write_credentials("[default]\n" + keys("NEW"));
  ASSERT_THAT(store->remove("k", {}), succeeds());
  ASSERT_THAT(store->remove("k", {}), succeeds());
  EXPECT_THAT(mock.heard().at(0).headers["authorization"], HasSubstr("Credential=OLD/"));
  EXPECT_THAT(mock.heard().at(2).headers["authorization"], HasSubstr("Credential=NEW/"));
}

}  // namespace
}  // namespace sluice::test
