#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "tests/tools/process.h"

namespace sluice::cli::test {

// A fixture that runs commands on one stream.
class StreamCommands : public testing::Test {
 protected:
  // The stream goes after the first word.
  Finished call(std::vector<std::string> words, std::string_view input = {}, int status = 0) const {
    words.insert(words.begin() + 1, stream);
    Finished run = run_sluice(words, input);
    EXPECT_EQ(run.status, status) << run.err;
    return run;
  }

  Scratch scratch;
  std::string stream = scratch.path("stream");
};

}  // namespace sluice::cli::test
