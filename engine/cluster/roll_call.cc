#include "engine/cluster/roll_call.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "io/support/try.h"

namespace sluice::cluster {
namespace {

constexpr std::string_view kRollAnswersPrefix = "roll/answers/";

// An answer to a later call is as good.
RollAnswers answers_since(Revision call, const Listing& listing) {
  RollAnswers answers;
  for (const Entry& entry : listing.entries) {
    std::optional<RollAnswer> answer = decode_record<RollAnswer>(entry.value.value_or(""));
    if (!answer || answer->call < call) continue;
    answers.emplace(entry.key.substr(kRollAnswersPrefix.size()), *std::move(answer));
  }
  return answers;
}

}  // namespace

std::string roll_answer_key(std::string_view node) {
  return std::string(kRollAnswersPrefix).append(node);
}

Transaction answer_roll_call(std::string_view node, RollAnswer answer) {
  answer.replicas.resize(std::min(answer.replicas.size(), RollAnswer::kMaxReplicas));
  return {.puts = {{roll_answer_key(node), encode_record(answer)}}};
}

Result<RollAnswers> call_roll(Etcd& etcd, const NodeNames& awaited) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kPatience{2};
  constexpr std::chrono::milliseconds kLongestPause{200};

  if (awaited.empty()) return RollAnswers{};
  const Transaction ask{.puts = {{std::string(kRollCallKey), "?"}}};
  const Revision call = SLUICE_TRY(etcd.transact(ask)).revision;
  const Clock::time_point deadline = Clock::now() + kPatience;
  for (std::chrono::milliseconds pause{5};; pause = std::min(2 * pause, kLongestPause)) {
    std::this_thread::sleep_for(pause);
    const bool is_last_look = Clock::now() >= deadline;
    RollAnswers answers = answers_since(call, SLUICE_TRY(etcd.list(kRollAnswersPrefix)));
    const auto has_answered = [&](const std::string& node) { return answers.contains(node); };
    if (is_last_look || std::ranges::all_of(awaited, has_answered)) return answers;
  }
}

}  // namespace sluice::cluster
