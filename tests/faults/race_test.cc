// Conditional appends from many threads, in a process that is killed again and again.
#include <gtest/gtest.h>

#include <csignal>
#include <iostream>
#include <map>
#include <random>
#include <set>
#include <sstream>

#include "tests/faults/child.h"
#include "tests/faults/numbered.h"
#include "tests/support/scratch.h"

namespace sluice::test {
namespace {

struct Chain {
  std::int64_t last_offset = -1;
  std::string command;
  int records_left = 0;
};

TEST(RacingCommands, MakeOneChainForEachKeyThroughKills) {
  const Scratch scratch;
  const Engine engine = ok(Engine::start());
  ok(engine.create(scratch / "s", {.partitions = 2, .segment_bytes = 64 << 10}));
  std::mt19937 random(std::random_device{}());
  std::set<std::string> confirmed;
  std::size_t conflicts = 0;
  for (int life = 0; life < 30; ++life) {
    Child racer({SLUICE_ACTOR_PATH, "race", scratch / "s", life % 2 == 0 ? "0" : "1000000"});
    const std::size_t last_line = random() % 1000;
    for (std::size_t number = 0; const auto line = racer.read_line(); ++number) {
      conflicts += *line == "conflict" ? 1 : 0;
      confirmed.insert(*line);
      if (number == last_line) racer.kill();
    }
    ASSERT_EQ(racer.wait(), 128 + SIGKILL);
  }
  confirmed.erase("conflict");
  std::cout << "measured: " << confirmed.size() << " commands confirmed, " << conflicts
            << " conflicts\n";
  EXPECT_GT(conflicts, 0U);

  const Stream stream = ok(engine.open(scratch / "s"));
  std::map<std::string, Chain> chains;
  for (const OwnedRecord& record : read_all(stream)) {
    Chain& chain = chains[*record.key];
    Chain link{.last_offset = static_cast<std::int64_t>(record.offset)};
    std::int64_t after = 0;
    std::istringstream(record.body) >> link.command >> link.records_left >> after;
    if (chain.records_left == 0) {
      ASSERT_EQ(after, chain.last_offset) << "the history forks at " << record;
    } else {
      ASSERT_TRUE(link.command == chain.command && link.records_left == chain.records_left - 1)
          << "a command is half stored before " << record;
    }
    confirmed.erase(link.command);
    chain = link;
  }
  EXPECT_EQ(chains.size(), 100U);
  for (const auto& [key, chain] : chains) EXPECT_EQ(chain.records_left, 0) << key;
  EXPECT_EQ(confirmed, std::set<std::string>()) << "confirmed commands are missing";
  verify_clean(stream);
}

}  // namespace
}  // namespace sluice::test
