#include "tests/tools/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <system_error>

namespace sluice::cli::test {
namespace {

constexpr int kPatienceMs = 60'000;

// GoogleTest reports an exception as a failure of the running test.
void check(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    check(::pipe2(ends.data(), O_CLOEXEC) == 0, "pipe2");
    read_end = io::Descriptor(ends[0]);
    write_end = io::Descriptor(ends[1]);
  }
  io::Descriptor read_end;
  io::Descriptor write_end;
};

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (std::size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].data();
  return pointers;
}

void await_input(const io::Descriptor& from) {
  pollfd watched{.fd = from.number(), .events = POLLIN};
  if (::poll(&watched, 1, kPatienceMs) != 1) throw std::runtime_error("sluice printed nothing");
}

void collect(io::Descriptor& from, std::string& into) {
  std::array<char, 65536> bytes;
  const ssize_t size = ::read(from.number(), bytes.data(), bytes.size());
  if (size > 0) {
    into.append(bytes.data(), size);
  } else {
    from = io::Descriptor();
  }
}

}  // namespace

Scratch::Scratch() {
  std::string pattern = std::filesystem::temp_directory_path() / "sluice-test-XXXXXX";
  check(::mkdtemp(pattern.data()) != nullptr, "mkdtemp");
  root_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

std::string Scratch::write(std::string_view name, std::string_view bytes) const {
  std::ofstream file(path(name), std::ios::binary);
  check(static_cast<bool>(file << bytes << std::flush), "write");
  return path(name);
}

std::string Scratch::read(std::string_view name) const {
  std::string bytes(std::filesystem::file_size(path(name)), '\0');
  std::ifstream file(path(name), std::ios::binary);
  check(static_cast<bool>(file.read(bytes.data(), std::ssize(bytes))), "read");
  return bytes;
}

Terminal::Terminal() : master_(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) {
  std::array<char, 64> name{};
  check(master_.valid() && ::unlockpt(master_.number()) == 0 &&
            ::ptsname_r(master_.number(), name.data(), name.size()) == 0,
        "posix_openpt");
  path_ = name.data();
  slave_ = io::Descriptor(::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
  check(slave_.valid(), "open");
}

void Terminal::type(std::string_view text) const {
  check(::write(master_.number(), text.data(), text.size()) == std::ssize(text), "write");
}

std::string Terminal::await(std::string_view text) {
  while (!shown_.contains(text)) {
    await_input(master_);
    collect(master_, shown_);
  }
  return shown_;
}

Process::Process(std::vector<std::string> arguments, SpawnOptions options) {
  check(std::signal(SIGPIPE, SIG_IGN) != SIG_ERR, "signal");
  Pipe in;
  Pipe out;
  Pipe err;
  if (!options.output_path.empty()) {
    const int flags =
        O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | (options.append ? O_APPEND : O_TRUNC);
    out.write_end = io::Descriptor(::open(options.output_path.c_str(), flags, 0666));
    check(out.write_end.valid(), "open");
  }
  arguments.insert(arguments.begin(), SLUICE_COMMAND_PATH);
  for (char** entry = environ; *entry; ++entry) options.environment.emplace_back(*entry);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, in.read_end.number(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, out.write_end.number(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, err.write_end.number(), STDERR_FILENO);
  if (!options.terminal_path.empty()) {
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, options.terminal_path.c_str(),
                                       O_RDWR | O_NOCTTY, 0);
    ::posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDERR_FILENO);
  }
  // As a shell would start it, although this process ignores SIGPIPE.
  posix_spawnattr_t attributes;
  sigset_t every_signal;
  ::sigfillset(&every_signal);
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &every_signal);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  const int error =
      ::posix_spawn(&pid_, SLUICE_COMMAND_PATH, &actions, &attributes,
                    pointers_to(arguments).data(), pointers_to(options.environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "posix_spawn");

  in_ = std::move(in.write_end);
  out_ = std::move(out.read_end);
  err_ = std::move(err.read_end);
  ::fcntl(in_.number(), F_SETFL, O_NONBLOCK);
}

Process::~Process() {
  if (pid_ < 0) return;
  signal(SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Process::write(std::string_view bytes) {
  unwritten_ = bytes;
  pump([this] { return unwritten_.empty(); });
  unwritten_ = {};
}

std::string Process::take_output(std::size_t max_bytes) {
  await_input(out_);
  std::string bytes(max_bytes, '\0');
  const ssize_t size = ::read(out_.number(), bytes.data(), bytes.size());
  check(size >= 0, "read");
  return bytes.substr(0, size);
}

std::string Process::read_line() {
  pump([this] { return result_.out.contains('\n'); });
  std::string line = result_.out.substr(0, result_.out.find('\n'));
  result_.out.erase(0, line.size() + 1);
  return line;
}

void Process::signal(int number) const {
  if (pid_ > 0) ::kill(pid_, number);
}

Finished Process::wait() {
  pump([] { return false; });
  int status = 0;
  check(pid_ > 0 && ::waitpid(pid_, &status, 0) == pid_, "waitpid");
  pid_ = -1;
  result_.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return result_;
}

Finished Process::finish() {
  in_ = io::Descriptor();
  return wait();
}

void Process::pump(const std::function<bool()>& done) {
  while (!done() && (out_.valid() || err_.valid())) {
    std::array<pollfd, 3> watched{
        {{.fd = unwritten_.empty() ? -1 : in_.number(), .events = POLLOUT},
         {.fd = out_.number(), .events = POLLIN},
         {.fd = err_.number(), .events = POLLIN}}};
    if (::poll(watched.data(), watched.size(), kPatienceMs) == 0) {
      throw std::runtime_error("sluice hangs; it has said: " + result_.err);
    }
    if (watched[0].revents != 0) {
      const ssize_t size = ::write(in_.number(), unwritten_.data(), unwritten_.size());
      if (size >= 0) unwritten_.remove_prefix(size);
      if (size < 0 && errno != EAGAIN) unwritten_ = {};
    }
    if (watched[1].revents != 0) collect(out_, result_.out);
    if (watched[2].revents != 0) collect(err_, result_.err);
  }
}

Finished run_sluice(std::vector<std::string> arguments, std::string_view input,
                    SpawnOptions options) {
  Process process(std::move(arguments), std::move(options));
  process.write(input);
  return process.finish();
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  for (std::size_t begin = 0; begin < text.size(); begin += lines.back().size() + 1) {
    lines.emplace_back(text.substr(begin, text.find('\n', begin) - begin));
  }
  return lines;
}

}  // namespace sluice::cli::test
