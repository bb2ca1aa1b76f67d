// The real engine on a simulated disk. SLUICE_SCHEDULES sets how many schedules run, and
// SLUICE_FIRST_SEED where they start.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "tests/simulation/cluster_schedule.h"
#include "tests/simulation/edit_schedule.h"
#include "tests/simulation/schedule.h"
#include "tests/support/sanitized.h"

namespace sluice::test {
namespace {

constexpr std::uint64_t kShards = 4;

std::uint64_t setting(const char* name, std::uint64_t fallback) {
  const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text == nullptr ? fallback : std::stoull(text);
}

// Made before each schedule, so that a crash can print it too.
std::string replay_hint;

void print_replay_hint(int signal_number) {
  std::ignore = ::write(STDERR_FILENO, replay_hint.data(), replay_hint.size());
  std::ignore = std::signal(signal_number, SIG_DFL);
  std::ignore = std::raise(signal_number);
}

// The first broken promise, or nothing.
template <typename Seen>
std::string failure_of(std::uint64_t seed, Cheat cheat, Seen& coverage) {
  replay_hint =
      "replay it with SLUICE_FIRST_SEED=" + std::to_string(seed) + " SLUICE_SCHEDULES=1\n";
  for (const int signal_number : {SIGABRT, SIGSEGV}) {
    std::ignore = std::signal(signal_number, print_replay_hint);
  }
  try {
    if constexpr (std::is_same_v<Seen, EditCounts>) {
      run_edit_schedule(seed, cheat, coverage);
    } else if constexpr (std::is_same_v<Seen, ArchiveCounts>) {
      run_archive_schedule(seed, cheat, coverage);
    } else if constexpr (std::is_same_v<Seen, ClusterCounts>) {
      run_cluster_schedule(seed, coverage);
    } else {
      run_schedule(seed, cheat, coverage);
    }
    return {};
  } catch (const std::runtime_error& error) {
    return std::string(error.what()) + "; " + replay_hint;
  }
}

// Runs one shard of the schedules, and returns how many there are in all.
template <typename Seen>
std::uint64_t run_shard(std::uint64_t shard, std::uint64_t usual_count, Seen& seen) {
  const std::uint64_t first = setting("SLUICE_FIRST_SEED", 1);
  const std::uint64_t count =
      setting("SLUICE_SCHEDULES", kSanitized ? usual_count / 25 : usual_count);
  int failures = 0;
  for (std::uint64_t seed = first + shard; seed < first + count && failures < 5; seed += kShards) {
    const std::string failure = failure_of(seed, Cheat::kNone, seen);
    EXPECT_EQ(failure, "");
    failures += failure.empty() ? 0 : 1;
  }
  return count;
}

class Clusters : public testing::TestWithParam<std::uint64_t> {};

TEST_P(Clusters, KeepWhatTheyConfirmOrShow) {
  constexpr std::uint64_t kEnoughToMeetAll = 4000;
  ClusterCounts seen;
  const std::uint64_t count = run_shard(GetParam(), kEnoughToMeetAll, seen);
  const auto met = std::to_array<std::pair<const char*, std::uint64_t>>(
      {{"confirmed records", seen.confirmed_records},
       {"epochs", seen.epochs},
       {"lost messages", seen.network.lost},
       {"late or repeated messages", seen.network.late_or_repeated},
       {"unanswered swaps that happened", seen.network.unanswered_swaps},
       {"bases", seen.network.bases},
       {"power cuts", seen.power_cuts},
       {"pauses", seen.pauses},
       {"cut links", seen.cut_links},
       {"wiped disks", seen.wiped_disks},
       {"changes of members", seen.member_changes},
       {"mended segments", seen.mended_segments},
       {"replicas that damage made start anew", seen.network.new_starts},
       {"recoveries", seen.recoveries},
       {"reads of an archive", seen.network.store.gets}});
  for (const auto& [what, times] : met) {
    std::cout << times << ' ' << what << '\n';
    EXPECT_TRUE(times > 0 || count < kEnoughToMeetAll) << what;
  }
}

INSTANTIATE_TEST_SUITE_P(Shards, Clusters, testing::Range<std::uint64_t>(0, kShards));

class Crashes : public testing::TestWithParam<std::uint64_t> {};

TEST_P(Crashes, LoseNothingConfirmedAndInventNothing) {
  Coverage seen;
  const std::uint64_t count = run_shard(GetParam(), 2000, seen);
  std::cout << seen.power_cuts << " power cuts, " << seen.kills << " kills ("
            << seen.stops_while_opening << " while opening), " << seen.torn_tails << " torn tails, "
            << seen.overlapping_writes << " overlapping writes, " << seen.confirms << " confirms, "
            << seen.failed_appends << " failed appends, " << seen.duplicates << " duplicates, "
            << seen.refusals << " refused ids, " << seen.clock_steps << " clock steps, "
            << seen.missed_deletions << " missed deletions, " << seen.rewinds << " rewinds, "
            << seen.segments << " segments, " << seen.trims << " trims, " << seen.compactions
            << " compactions (" << seen.records_dropped << " records dropped), "
            << seen.stops_in_upkeep << " stops in upkeep\n";
  if (count < 2000) return;
  // The rule on sharing a block is put to the test only by these.
  EXPECT_GT(seen.overlapping_writes, count / 50);
  EXPECT_GT(std::min({seen.power_cuts, seen.kills, seen.stops_while_opening, seen.torn_tails,
                      seen.confirms, seen.failed_appends, seen.duplicates, seen.refusals,
                      seen.clock_steps, seen.missed_deletions, seen.rewinds, seen.trims,
                      seen.records_dropped, seen.stops_in_upkeep}),
            0U);
}

TEST_P(Crashes, LeaveEachEditWholeOrNotMade) {
  EditCounts seen;
  const std::uint64_t count = run_shard(GetParam(), 1000, seen);
  std::cout << seen.conditions_met << " conditions met, " << seen.conflicts << " conflicts, "
            << seen.truncations << " truncations (" << seen.refused_truncations << " refused), "
            << seen.starts << " starts, " << seen.records_erased << " records erased, "
            << seen.ordered_reads << " ordered reads, " << seen.rewinds << " rewinds, "
            << seen.backups << " backups, " << seen.restores << " restores, " << seen.repeats
            << " changes repeated\n";
  if (count < 1000) return;
  EXPECT_GT(std::min({seen.conditions_met, seen.conflicts, seen.truncations,
                      seen.refused_truncations, seen.starts, seen.records_erased,
                      seen.ordered_reads, seen.rewinds, seen.backups, seen.restores, seen.repeats}),
            0U);
}

TEST_P(Crashes, LoseNoArchivedRecordAndLeakNoObject) {
  ArchiveCounts seen;
  const std::uint64_t count = run_shard(GetParam(), 600, seen);
  const StoreCounts& store = seen.store;
  std::cout << store.puts << " puts, " << store.gets << " gets, " << store.removals << " removals, "
            << store.failures << " failed calls (" << store.stalled_calls << " stalled), "
            << store.late_changes << " late changes, " << store.abandoned_uploads
            << " abandoned uploads, " << seen.crashes_after_evictions
            << " crashes after evictions, " << seen.archive_restores << " restores after crashes, "
            << seen.truncations << " truncations, " << seen.records_erased << " records erased\n";
  if (count < 600) return;
  EXPECT_GT(std::min({store.puts, store.gets, store.removals, store.stalled_calls,
                      store.late_changes, store.abandoned_uploads, seen.crashes_after_evictions,
                      seen.archive_restores, seen.truncations, seen.records_erased}),
            0U);
}

INSTANTIATE_TEST_SUITE_P(Simulation, Crashes, testing::Range<std::uint64_t>(0, kShards));

TEST(Simulation, ASeedReplaysExactly) {
  Coverage ignored;
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    EXPECT_EQ(run_schedule(seed, Cheat::kNone, ignored), run_schedule(seed, Cheat::kNone, ignored));
  }
}

TEST(Simulation, NoticesFlushesThatDoNotHappen) {
  for (const Cheat cheat : {Cheat::kIgnoresFileFlushes, Cheat::kIgnoresDirectoryFlushes}) {
    Coverage ignored;
    EditCounts ignored_edits;
    int failures = 0;
    int failed_edits = 0;
    for (std::uint64_t seed = 1; seed <= 20; ++seed) {
      failures += failure_of(seed, cheat, ignored).empty() ? 0 : 1;
      failed_edits += failure_of(seed, cheat, ignored_edits).empty() ? 0 : 1;
    }
    EXPECT_GE(failures, 10);
    EXPECT_GE(failed_edits, 10);
  }
}

}  // namespace
}  // namespace sluice::test
