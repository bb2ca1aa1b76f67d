// The protocol's waits. Safety rests on none of them.
#pragma once

#include <chrono>

namespace sluice::cluster::timing {

using std::chrono::milliseconds;
using std::chrono::seconds;

inline constexpr milliseconds kHeartbeat{250};
// A peer counts as down after this, unless its connection closes first.
inline constexpr seconds kSilence{2};
// Until a question that has had no answer is asked again.
inline constexpr milliseconds kRepeat{250};
inline constexpr milliseconds kRepeatPoll{100};
// Until something that failed on the disk or in etcd is tried again.
inline constexpr seconds kAfterFailure{1};

// Between two members' turns to run an election.
inline constexpr milliseconds kTurn{400};
// Once it has enough votes, an election waits this long for the other members that are up.
inline constexpr milliseconds kForAllVotes{150};
// And at least this long for enough that have not cut a torn tail.
inline constexpr seconds kForCertainVotes{1};

// A follower that owes an answer is asked for it after this.
inline constexpr seconds kFollowerStall{1};
// A leader steps down after this long without a majority, or with runs that get nowhere.
inline constexpr seconds kWithoutMajority{3};
inline constexpr seconds kWithoutProgress{10};
// A leader that hands over waits this long for its last runs to be committed.
inline constexpr seconds kDrain{1};
// A follower that has lost its leader takes no readers after this.
inline constexpr seconds kStale{5};

// Replicas that are all damaged pass the lead back and forth no faster than this.
inline constexpr seconds kBetweenDamagedLeads{30};

// How often a partition in which nothing is under way is looked at.
inline constexpr seconds kIdleReview{1};

}  // namespace sluice::cluster::timing
