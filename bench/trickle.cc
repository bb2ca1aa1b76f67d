// Appends the lines of sluice-records as live traffic would: each small batch after the confirm of
// the one before, tagged as by `sluice append --tag value`.
#include <cstddef>
#include <exception>
#include <iostream>
#include <string>
#include <utility>

#include "bench/must.h"
#include "sluice/sluice.h"

namespace sluice::bench {
namespace {

void trickle(const char* path, std::size_t batch_records) {
  constexpr std::size_t kValueAt = std::string_view(R"({"value":")").size();
  const Stream stream = must(must(Engine::start()).open(path));
  Producer producer = must(stream.producer());
  Batch batch;
  for (std::string line; std::getline(std::cin, line);) {
    const std::string tag = "value:" + line.substr(kValueAt, line.find('"', kValueAt) - kValueAt);
    must(batch.add({.body = line}, {tag}));
    if (batch.size() >= batch_records) must(producer.append(std::exchange(batch, {})));
  }
  if (!batch.empty()) must(producer.append(std::move(batch)));
  must(stream.close());
}

}  // namespace
}  // namespace sluice::bench

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: sluice-records ... | sluice-trickle STREAM BATCH_RECORDS\n";
    return 2;
  }
  std::ios::sync_with_stdio(false);
  sluice::bench::trickle(argv[1], std::stoull(argv[2]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "sluice-trickle: " << error.what() << '\n';
  return 1;
}
