#include "cli/man_page.h"

#include <fmt/core.h>

namespace sluice::cli {
namespace {

constexpr std::string_view kClosingSections = R"(.SH VALUES
A SIZE is written 4096, 500MB (powers of 1000) or 2GiB (powers of 1024).
A DURATION is written 250ms, 90s, 15m, 12h, 7d, 2w or 1h30m.
A FIELD is a dotted path into a JSON record, such as data.region.
.SH EXIT STATUS
0 for success, 2 for a wrong call, and 1 for any other failure.
.SH ENVIRONMENT
.TP
.B SLUICE_IO
io_uring or posix forces an I/O back end.
)";

// On one line, and with nothing that roff would obey or typeset as another character.
std::string roff_text(std::string_view text) {
  std::string escaped = text.starts_with('.') ? R"(\&)" : "";
  for (const char each : text) {
    switch (each) {
      case '\\':
        escaped += R"(\e)";
        break;
      case '-':
        escaped += R"(\-)";
        break;
      case '\'':
        escaped += R"(\(aq)";
        break;
      case '"':
        escaped += R"(\(dq)";
        break;
      default:
        escaped += each == '\n' ? ' ' : each;
    }
  }
  return escaped;
}

std::string roff_usage(const Command& command) {
  std::string usage = fmt::format(R"(\fBsluice {}\fR)", roff_text(command.name));
  bool has_options = false;
  for (const Flag& flag : command.flags.all()) {
    has_options = has_options || !flag.is_argument();
    if (!flag.is_argument()) continue;
    const std::string name = fmt::format(R"(\fI{}\fR{})", roff_text(flag.name),
                                         flag.kind == Flag::Kind::kRepeated ? "..." : "");
    usage += flag.is_required ? " " + name : " [" + name + "]";
  }
  return usage + (has_options ? R"( [\fIOPTION\fR...])" : "");
}

std::string roff_flag(const Flag& flag) {
  std::string entry =
      fmt::format(".TP\n\\f{}{}\\fR", flag.is_argument() ? 'I' : 'B', roff_text(flag.name));
  if (!flag.placeholder.empty()) entry += fmt::format(R"( \fI{}\fR)", roff_text(flag.placeholder));
  entry += fmt::format("\n{}.\n", roff_text(flag.help));
  for (const std::string& other : flag.needed) entry += "Needs " + roff_text(other) + ".\n";
  for (const std::string& other : flag.excluded) entry += "Not with " + roff_text(other) + ".\n";
  return entry;
}

std::string roff_example(std::string_view command_line) {
  return fmt::format(".PP\n.EX\n{}\n.EE\n", roff_text(command_line));
}

}  // namespace

std::string man_page(const Program& program, std::string_view version) {
  std::string page = fmt::format(
      ".TH SLUICE 1 \"\" \"sluice {}\" \"User Commands\"\n.nh\n.ad l\n"
      ".SH NAME\nsluice \\- store and replay streams of records\n.SH SYNOPSIS\n",
      version);
  for (const Command& command : program.commands) page += roff_usage(command) + "\n.br\n";
  page += "\\fBsluice\\fR [\\fICOMMAND\\fR] \\fB\\-\\-help\\fR\n.br\n.B sluice \\-\\-version\n";
  page += fmt::format(".SH DESCRIPTION\n{}\n", roff_text(program.summary));
  for (const std::string& example : program.examples) page += roff_example(example);
  page += ".SH COMMANDS\n";
  for (const Command& command : program.commands) {
    page += fmt::format(".SS {}\n{}.\n", roff_text(command.name), roff_text(command.summary));
    page += roff_example(fmt::format("sluice {} {}", command.name, command.example));
    for (const Flag& flag : command.flags.all()) page += roff_flag(flag);
  }
  return page.append(kClosingSections);
}

}  // namespace sluice::cli
