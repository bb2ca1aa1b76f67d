#include "server/etcd_flags.h"

#include <array>
#include <cerrno>
#include <fstream>

namespace sluice::server {
namespace {

constexpr std::size_t kMaxEtcdPasswordBytes = 1024;

cli::Outcome<std::string> read_etcd_password(const std::string& path) {
  std::ifstream file(path);
  if (!file) return cli::fail("cannot read {}: {}", path, cli::describe_errno(errno));
  std::array<char, kMaxEtcdPasswordBytes + 1> line{};
  file.getline(line.data(), line.size());
  std::string password = line.data();
  if (password.ends_with('\r')) password.pop_back();
  if (file && !password.empty()) return password;
  return cli::fail("the first line of {} must be the password, of 1 to {} bytes", path,
                   kMaxEtcdPasswordBytes);
}

}  // namespace

cli::Outcome<EtcdOptions> etcd_options_for(const EtcdFlags& flags) {
  EtcdOptions options{.cluster = flags.cluster,
                      .urls = flags.urls,
                      .tls = {flags.certificate_file, flags.key_file, flags.authority_file},
                      .user = flags.user};
  if (!flags.password_file.empty()) {
    options.password = SLUICE_TRY(read_etcd_password(flags.password_file));
  }
  return options;
}

}  // namespace sluice::server
