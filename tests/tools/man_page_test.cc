// The man page against the help, which is what the parser really takes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

#include "tests/tools/process.h"

namespace sluice::cli::test {
namespace {

// The first word of each entry under `heading`.
std::vector<std::string> help_entries(const std::string& help, const std::string& heading) {
  std::vector<std::string> names;
  for (const std::string& line : lines_of(help.substr(help.find(heading) + heading.size()))) {
    if (line.empty()) break;
    if (line.find_first_not_of(' ') == 2) std::istringstream(line) >> names.emplace_back();
  }
  return names;
}

TEST(ManPage, HasEveryFlagOfEveryCommand) {
  const Finished man = run_sluice({"--man"});
  ASSERT_EQ(man.status, 0);
  EXPECT_THAT(man.out, testing::StartsWith(".TH SLUICE 1"));
  std::string page = man.out;
  std::erase(page, '\\');
  const auto commands = help_entries(run_sluice({"--help"}).out, "Commands:\n");
  EXPECT_THAT(commands, testing::IsSupersetOf({"append", "read", "serve"}));
  for (const std::string& command : commands) {
    const std::size_t start = page.find(".SS " + command + '\n');
    ASSERT_NE(start, std::string::npos) << command;
    const std::string section = page.substr(start, page.find("\n.S", start) - start);
    for (const std::string& flag : help_entries(run_sluice({command, "-h"}).out, "Options:\n")) {
      if (flag == "-h,--help") continue;
      EXPECT_THAT(section, testing::HasSubstr(".TP\nfB" + flag + "fR")) << command;
    }
  }
}

}  // namespace
}  // namespace sluice::cli::test
