// Appends one 1 KiB record at a time for some seconds, and prints how many microseconds each took
// to be confirmed, one a line.
#include <chrono>
#include <exception>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "bench/must.h"
#include "sluice/s3.h"
#include "sluice/sluice.h"

namespace sluice::bench {
namespace {

void print_confirm_times(const char* path, std::chrono::seconds duration) {
  using Clock = std::chrono::steady_clock;
  const Stream stream = must(must(Engine::start({.open_store = s3::open})).open(path));
  Producer producer = must(stream.producer());
  const std::string body(1024, 'x');
  std::vector<std::chrono::duration<double, std::micro>> times;
  for (const auto end = Clock::now() + duration; Clock::now() < end;) {
    Batch batch;
    must(batch.add({.body = body}));
    const auto start = Clock::now();
    must(producer.append(std::move(batch)));
    times.emplace_back(Clock::now() - start);
  }
  must(stream.close());
  for (const auto time : times) std::cout << std::fixed << time.count() << '\n';
}

}  // namespace
}  // namespace sluice::bench

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: sluice-confirm-times STREAM SECONDS\n";
    return 2;
  }
  sluice::bench::print_confirm_times(argv[1], std::chrono::seconds(std::stoi(argv[2])));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "sluice-confirm-times: " << error.what() << '\n';
  return 1;
}
