#include <fcntl.h>
#include <unistd.h>

#include <exception>

#include "cli/commands.h"
#include "cli/parser.h"
#include "common/console.h"
#include "common/stop.h"

namespace sluice::cli {
namespace {

// A closed standard descriptor would go to the next file opened, which could be a stream's. Each
// stand-in is opened the wrong way round, so that using it still fails.
void occupy_standard_descriptors() {
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(number, F_GETFD) >= 0) continue;
    ::open("/dev/null", number == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

Outcome<> run_process(int argument_count, const char* const* arguments) {
  occupy_standard_descriptors();
  try {
    SLUICE_TRY(install_signal_handlers());
    return parse_and_run(sluice_program(), argument_count, arguments);
  } catch (const std::exception& error) {
    return std::unexpected(Failure(
        Failure::Kind::kFailed,
        std::string(error.what()) + "; check the limits on memory and threads (ulimit -a)"));
  }
}

int report(const Failure& failure) {
  const bool quiet = failure.kind == Failure::Kind::kOutputClosed;
  if (!quiet) say(failure.message);
  if (!failure.last_line.empty()) print_error_line(failure.last_line);
  if (quiet) return 0;
  return failure.kind == Failure::Kind::kWrongCall ? 2 : 1;
}

}  // namespace
}  // namespace sluice::cli

int main(int argc, char** argv) {
  const auto outcome = sluice::cli::run_process(argc, argv);
  return outcome ? 0 : sluice::cli::report(outcome.error());
}
