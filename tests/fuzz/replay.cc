// Takes the place of libFuzzer's main: runs a fuzzer once on each file of a directory.
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "tests/fuzz/stored_input.h"
#include "tests/support/scratch.h"

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " CORPUS_DIRECTORY\n";
    return 2;
  }
  const auto files = sluice::test::files_in(argv[1]);
  for (const auto& file : files) {
    std::cerr << file.native() << '\n';
    const std::string bytes = sluice::test::read_file(file);
    // With no byte to spare, so that a sanitizer sees a read past the end.
    const std::vector<std::uint8_t> input(bytes.begin(), bytes.end());
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
  return files.empty() ? 1 : 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
