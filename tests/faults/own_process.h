#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "tests/faults/child.h"

namespace sluice::test {

inline bool in_own_process() {
  return std::getenv("SLUICE_TEST_OWN_PROCESS") != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

// For a test that changes its process for good: runs the current test again in a new one, behind
// `launcher` if there is one, and passes, fails or skips as that does.
inline void rerun_in_own_process(std::vector<std::string> launcher = {}) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  // The child must neither take a shard of its one test, nor write over this process's report.
  launcher.insert(launcher.end(),
                  {"env", "-u", "GTEST_TOTAL_SHARDS", "-u", "GTEST_SHARD_INDEX", "-u",
                   "GTEST_OUTPUT", "SLUICE_TEST_OWN_PROCESS=1",
                   std::filesystem::read_symlink("/proc/self/exe"), "--gtest_color=no",
                   std::string("--gtest_filter=") + test.test_suite_name() + '.' + test.name()});
  Child child(std::move(launcher));
  std::string output;
  while (const auto line = child.read_line()) {
    output += *line + '\n';
    if (line->starts_with("measured: ")) std::cout << *line << '\n';
  }
  ASSERT_EQ(child.wait(), 0) << output;
  if (output.contains("[  SKIPPED ]")) GTEST_SKIP() << output;
  EXPECT_TRUE(output.contains("[  PASSED  ] 1 test")) << output;
}

}  // namespace sluice::test
