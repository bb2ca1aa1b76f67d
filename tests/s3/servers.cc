#include "tests/s3/servers.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <sstream>
#include <stdexcept>

namespace sluice::test {
namespace {

constexpr int kMaxSilenceMs = 60'000;

std::string read_to_end(const io::Descriptor& source) {
  std::string text;
  std::array<char, 4096> piece{};
  pollfd wanted{.fd = source.number(), .events = POLLIN};
  while (::poll(&wanted, 1, kMaxSilenceMs) > 0) {
    const ssize_t read_bytes = ::read(source.number(), piece.data(), piece.size());
    if (read_bytes <= 0) break;
    text.append(piece.data(), static_cast<std::size_t>(read_bytes));
  }
  return text;
}

std::vector<std::string> minio_command(const std::filesystem::path& directory, std::uint16_t port) {
  return {"minio", directory.string(), port == 0 ? "" : std::to_string(port)};
}

}  // namespace

ScriptedServer::ScriptedServer(std::vector<std::string> command) {
  command[0].insert(0, SLUICE_SOURCE_DIR "/tests/s3/");
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t at = 0; at < command.size(); ++at) arguments[at] = command[at].data();
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  const io::Descriptor output(ends[0]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  const int error =
      posix_spawn(&process_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  if (error != 0) throw std::runtime_error("cannot start " + command[0]);

  std::istringstream words(read_to_end(output));
  for (std::string keyword, setting; words >> keyword >> setting;) {
    const std::size_t equals = setting.find('=');
    variables_[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  if (variables_.empty()) {
    kill();
    throw std::runtime_error(command[0] + " did not get ready");
  }
}

std::uint16_t ScriptedServer::port() const {
  return static_cast<std::uint16_t>(std::stoi(endpoint().substr(endpoint().rfind(':') + 1)));
}

void ScriptedServer::kill() {
  if (process_ <= 0) return;
  ::kill(process_, SIGKILL);
  ::waitpid(process_, nullptr, 0);
  process_ = -1;
}

bool Minio::is_installed() {
  return ::access(SLUICE_SOURCE_DIR "/build/minio/bin/minio", X_OK) == 0;
}

Minio::Minio(const std::filesystem::path& directory, std::uint16_t same_port)
    : ScriptedServer(minio_command(directory, same_port)) {}

s3::Options Minio::options() const {
  return {.endpoint = endpoint(),
          .region = variables().at("AWS_REGION"),
          .credentials = {variables().at("AWS_ACCESS_KEY_ID"),
                          variables().at("AWS_SECRET_ACCESS_KEY")}};
}

DelayingProxy::DelayingProxy(const std::string& upstream, std::chrono::milliseconds delay)
    : ScriptedServer({"proxy.py", upstream, "--delay-ms", std::to_string(delay.count())}) {}

std::uint64_t DelayingProxy::requests() const {
  constexpr std::string_view kRequest = "GET /.requests HTTP/1.0\r\n\r\n";
  const io::Descriptor socket = connect_to_loopback(port());
  ::send(socket.number(), kRequest.data(), kRequest.size(), MSG_NOSIGNAL);
  const std::string reply = read_to_end(socket);
  return std::stoull(reply.substr(reply.find("\r\n\r\n")));
}

io::Descriptor connect_to_loopback(std::uint16_t port) {
  io::Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  if (::connect(socket.number(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) <
      0) {
    throw std::runtime_error("cannot connect to port " + std::to_string(port));
  }
  return socket;
}

}  // namespace sluice::test
