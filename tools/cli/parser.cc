// The only file that includes CLI11, which is slow to compile.
#include "cli/parser.h"

#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cerrno>
#include <filesystem>

#include "cli/man_page.h"
#include "common/output.h"
#include "common/stop.h"
#include "common/text.h"
#include "sluice/engine.h"

namespace sluice::cli {
namespace {

void add_flag(CLI::App& app, const Flag& flag) {
  if (flag.kind == Flag::Kind::kToggle) {
    app.add_flag_callback(flag.name, [&flag] { flag.take(""); }, flag.help);
    return;
  }
  const auto take_each = [&flag](const CLI::results_t& texts) {
    for (const std::string& text : texts) {
      if (flag.take(text)) continue;
      throw CLI::ValidationError(
          fmt::format("{} takes {}, not {}", flag.name, flag.expectation, excerpt(text)));
    }
    return true;
  };
  CLI::Option* option = app.add_option(flag.name, take_each, flag.help);
  option->type_name(flag.placeholder)->required(flag.is_required);
  if (flag.kind != Flag::Kind::kRepeated) return;
  option->take_all();
  if (flag.is_argument()) option->expected(0, -1)->allow_extra_args();
  if (flag.has_several_values) option->allow_extra_args();
}

CLI::App& add_command(CLI::App& program, const Command& command) {
  CLI::App& app = *program.add_subcommand(command.name, command.summary)->group("Commands");
  app.footer(fmt::format("Example:\n  sluice {} {}", command.name, command.example));
  for (const Flag& flag : command.flags.all()) add_flag(app, flag);
  for (const Flag& flag : command.flags.all()) {
    CLI::Option* option = app.get_option(flag.name);
    for (const std::string& other : flag.excluded) option->excludes(app.get_option(other));
    for (const std::string& other : flag.needed) option->needs(app.get_option(other));
  }
  return app;
}

// The process keeps its id, so whoever started it can still signal it and wait for it.
Outcome<> hand_over(const std::string& executable, const char* const* arguments) {
  std::error_code error;
  const std::filesystem::path path =
      std::filesystem::read_symlink("/proc/self/exe", error).replace_filename(executable);
  if (error) return fail("cannot find {}: /proc/self/exe: {}", executable, error.message());
  if (stop_requested()) return stopped("stopped by a signal");
  ::execv(path.c_str(), const_cast<char* const*>(arguments));
  return fail("cannot run {}: {}; it belongs beside sluice", path.native(), describe_errno(errno));
}

}  // namespace

Outcome<> parse_and_run(const Program& program, int argument_count, const char* const* arguments) {
  CLI::App app(program.summary, "sluice");
  app.set_version_flag("--version", fmt::format("sluice {}", version()));
  bool wants_man_page = false;
  app.add_flag_callback("--man", [&] { wants_man_page = true; }, "Print the man page, in roff");
  app.require_subcommand(0, 1);
  app.footer(fmt::format("Example:\n  {}\n\nsluice COMMAND --help describes a command.",
                         join(program.examples, "\n  ")));
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("Positionals", "Arguments");
  app.get_formatter()->label("REQUIRED", "");

  const Command* chosen = nullptr;
  std::vector<std::string> names;
  for (const Command& command : program.commands) {
    add_command(app, command).callback([&chosen, &command] { chosen = &command; });
    names.push_back(command.name);
  }

  try {
    app.parse(argument_count, arguments);
  } catch (const CLI::CallForVersion& version_text) {
    return print(fmt::format("{}\n", version_text.what()));
  } catch (const CLI::CallForHelp&) {
    return print(app.help());
  } catch (const CLI::ParseError& error) {
    if (const auto commands = app.get_subcommands(); !commands.empty()) {
      return wrong_call("{}; see sluice {} --help", error.what(), commands.front()->get_name());
    }
  }
  if (wants_man_page) return print(man_page(program, version()));
  if (chosen != nullptr) {
    return chosen->executable.empty() ? chosen->run() : hand_over(chosen->executable, arguments);
  }
  return wrong_call(
      "{}; the commands are {}; see sluice --help",
      argument_count > 1 ? excerpt(arguments[1]) + " is not a command" : "no command was given",
      join(names, ", "));
}

}  // namespace sluice::cli
