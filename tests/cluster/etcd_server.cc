#include "tests/cluster/etcd_server.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <stdexcept>
#include <utility>

#include "tests/support/patience.h"

namespace sluice::test {
namespace {

using Command = std::vector<std::string>;

// With no ETCD_ variable and no proxy in its environment.
pid_t spawn_logged(Command command, const std::filesystem::path& log) {
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t at = 0; at < command.size(); ++at) arguments[at] = command[at].data();
  std::vector<char*> environment;
  for (char** each = environ; *each; ++each) {
    if (std::string_view(*each).starts_with("PATH=")) environment.push_back(*each);
  }
  environment.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  write_file(log, "");
  pid_t process = -1;
  const int error =
      posix_spawnp(&process, arguments[0], &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot start " + command[0]);
  return process;
}

std::string output_of(const Command& command, const Scratch& directory) {
  int status = -1;
  ::waitpid(spawn_logged(command, directory / "output"), &status, 0);
  std::string output = read_file(directory / "output");
  if (status != 0) throw std::runtime_error(command[0] + " failed: " + output);
  return output;
}

Command certificate_command(const TlsFiles& files, const std::string& subject) {
  return {"openssl", "req",   "-x509", "-newkey", "ec",      "-pkeyopt", "ec_paramgen_curve:P-256",
          "-nodes",  "-subj", subject, "-keyout", files.key, "-out",     files.certificate};
}

}  // namespace

ReservedPort::ReservedPort() : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size_bytes = sizeof address;
  const int on = 1;
  if (::bind(socket(), reinterpret_cast<sockaddr*>(&address), size_bytes) != 0 ||
      ::setsockopt(socket(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::getsockname(socket(), reinterpret_cast<sockaddr*>(&address), &size_bytes) != 0) {
    throw std::runtime_error("cannot reserve a port");
  }
  number_ = ntohs(address.sin_port);
}

CertificateAuthority::CertificateAuthority() {
  output_of(certificate_command({directory_ / "ca.pem", directory_ / "ca.key"},
                                "/CN=" + directory_.path().filename().string()),
            directory_);
}

TlsFiles CertificateAuthority::issue(const std::string& subject, const std::string& other_names) {
  const std::string stem = std::to_string(++issued_);
  TlsFiles files{directory_ / (stem + ".pem"), directory_ / (stem + ".key"), directory_ / "ca.pem"};
  Command command = certificate_command(files, subject);
  command.insert(command.end(),
                 {"-CA", files.authority, "-CAkey", directory_ / "ca.key", "-addext",
                  "basicConstraints=CA:false", "-addext", "subjectAltName=" + other_names});
  output_of(command, directory_);
  return files;
}

EtcdServer::EtcdServer(TlsFiles tls) : tls_(std::move(tls)) { start(); }

std::string EtcdServer::url() const {
  return (tls_.key.empty() ? "http://" : "https://") + client_port_.address();
}

void EtcdServer::start() {
  const std::string peer_url = "http://" + peer_port_.address();
  Command command = {"setpriv",
                     "--pdeathsig=KILL",
                     "etcd",
                     "--data-dir=" + (directory_ / "data").string(),
                     "--listen-client-urls=" + url(),
                     "--advertise-client-urls=" + url(),
                     "--listen-peer-urls=" + peer_url,
                     "--initial-advertise-peer-urls=" + peer_url,
                     "--initial-cluster=default=" + peer_url,
                     "--heartbeat-interval=10",
                     "--election-timeout=100",
                     "--bcrypt-cost=4"};
  if (!tls_.key.empty()) {
    command.insert(command.end(), {"--client-cert-auth", "--cert-file", tls_.certificate,
                                   "--key-file", tls_.key, "--trusted-ca-file", tls_.authority});
  }
  process_ = spawn_logged(command, directory_ / "log");
  const auto serves = [&] {
    return read_file(directory_ / "log").contains("client requests on " + client_port_.address());
  };
  const auto is_settled = [&] {
    if (::waitpid(process_, nullptr, WNOHANG) != 0) process_ = -1;
    return process_ < 0 || serves();
  };
  if (eventually(is_settled) && process_ > 0) return;
  kill();
  throw std::runtime_error("etcd, of the package etcd-server, did not start: " +
                           read_file(directory_ / "log"));
}

void EtcdServer::kill() {
  if (process_ <= 0) return;
  signal(SIGKILL);
  ::waitpid(std::exchange(process_, -1), nullptr, 0);
}

void EtcdServer::wipe() { std::filesystem::remove_all(directory_ / "data"); }

void EtcdServer::signal(int number) const {
  if (process_ <= 0) return;
  ::kill(process_, number);
  if (number == SIGSTOP) ::waitpid(process_, nullptr, WUNTRACED);
}

std::string EtcdServer::post(const std::string& path, const std::string& body,
                             const std::string& token) const {
  Command command = {"curl", "-q", "-sS", "--fail-with-body", url() + path, "--data-raw", body};
  if (!token.empty()) command.insert(command.end(), {"--header", "Authorization: " + token});
  if (!tls_.key.empty()) {
    command.insert(command.end(),
                   {"--cert", tls_.certificate, "--key", tls_.key, "--cacert", tls_.authority});
  }
  return output_of(command, directory_);
}

}  // namespace sluice::test
