#include "server/broker/inquiries.h"

#include <algorithm>
#include <utility>

#include "common/text.h"
#include "server/broker/shared_producer.h"
#include "sluice/positions.h"

namespace sluice::server {
namespace {

constexpr std::chrono::seconds kAnswerTime{1};
// Enough for a silent leader to be replaced. The two together are within the 10 s that clients wait
// for a reply.
constexpr std::chrono::seconds kLeaderSearchTime{4};
constexpr std::chrono::seconds kCatchUpTime{4};

using Marks = Result<std::vector<ProducerMark>>;

Result<Answer> read_offsets(const Stream& stream, std::uint32_t partition) {
  const Position first = SLUICE_TRY(find_position(stream, partition, From::first()));
  const Position next = SLUICE_TRY(find_position(stream, partition, From::next()));
  return Answer{.is_given = true, .first = first.offset, .next = next.offset};
}

Marks read_marks(const Stream& stream) {
  StreamInfo info = SLUICE_TRY(stream.info());
  return std::move(info.producers);
}

std::unexpected<Error> partition_unavailable(const ServedPartition& partition, const char* why) {
  return std::unexpected(
      Error{ErrorCode::kNotLeader, cli::excerpt(partition.name()) + " is not available: " + why});
}

}  // namespace

void Inquiries::find_sequence(const ServedPartition& partition, const std::string& name,
                              Then<std::uint64_t> then) {
  look_up(partition, {.topic = Question::Topic::kSequence, .name = name},
          [then = std::move(then)](const Result<Answer>& answer) mutable {
            then(answer ? Result<std::uint64_t>(answer->first) : std::unexpected(answer.error()));
          });
}

void Inquiries::find_offsets(const ServedPartition& partition, Then<OffsetRange> then) {
  look_up(partition, {.topic = Question::Topic::kOffsets},
          [then = std::move(then)](const Result<Answer>& answer) mutable {
            then(answer ? Result<OffsetRange>(OffsetRange{answer->first, answer->next})
                        : std::unexpected(answer.error()));
          });
}

void Inquiries::catch_up(const ServedPartition& partition, Then<void> then) {
  if (!partition.stream->replicated) {
    then({});
    return;
  }
  find_offsets(partition, [this, partition,
                           then = std::move(then)](const Result<OffsetRange>& offsets) mutable {
    if (offsets) {
      wait_for_offset(partition, offsets->next, Patience(kCatchUpTime), std::move(then));
    } else {
      then(std::unexpected(offsets.error()));
    }
  });
}

void Inquiries::wait_for_offset(const ServedPartition& partition, std::uint64_t next_offset,
                                Patience patience, Then<void> then) {
  look_up_here(partition, {.topic = Question::Topic::kOffsets},
               [=, this, then = std::move(then)](const Result<Answer>& here) mutable {
                 if (!here) {
                   then(std::unexpected(here.error()));
                 } else if (here->next >= next_offset) {
                   then({});
                 } else if (patience.has_run_out()) {
                   then(partition_unavailable(partition, "this replica is too far behind"));
                 } else {
                   run_later(loop_, patience.pause(), [=, this, then = std::move(then)]() mutable {
                     wait_for_offset(partition, next_offset, patience, std::move(then));
                   });
                 }
               });
}

void Inquiries::look_up(const ServedPartition& partition, const Question& question,
                        Then<Answer> then) {
  if (partition.stream->replicated) {
    ask_leader(partition, question, Patience(kLeaderSearchTime), std::move(then));
  } else {
    look_up_here(partition, question, std::move(then));
  }
}

void Inquiries::look_up_here(const ServedPartition& partition, const Question& question,
                             Then<Answer> then) {
  const Stream& stream = partition.stream->handle;
  const std::uint32_t number = partition.number;
  if (question.topic == Question::Topic::kOffsets) {
    loop_.offload(
        Lane::kLookups, [stream, number] { return read_offsets(stream, number); }, std::move(then));
    return;
  }
  auto pick = [number, name = question.name, then = std::move(then)](const Marks& marks) mutable {
    if (!marks) {
      then(std::unexpected(marks.error()));
      return;
    }
    const auto mark = std::ranges::find_if(*marks, [&](const ProducerMark& each) {
      return each.partition == number && each.name == name;
    });
    then(Answer{.is_given = true, .first = mark == marks->end() ? 0 : mark->publishing_id});
  };
  if (partition.stream->writable) {
    SharedProducer::find(loop_, partition.stream, question.name)->query_marks(std::move(pick));
  } else {
    loop_.offload(Lane::kLookups, [stream] { return read_marks(stream); }, std::move(pick));
  }
}

void Inquiries::ask_leader(const ServedPartition& partition, const Question& question,
                           Patience patience, Then<Answer> then) {
  auto conclude = [=, this, then = std::move(then)](const Answer& answer) mutable {
    if (answer.is_given) {
      then(answer);
    } else if (patience.has_run_out() || partition.stream->gone || peers_.has_left()) {
      then(partition_unavailable(partition, "no leader answers; see sluice cluster status"));
    } else {
      run_later(loop_, patience.pause(), [=, this, then = std::move(then)]() mutable {
        ask_leader(partition, question, patience, std::move(then));
      });
    }
  };
  if (const std::string& leader = partition.replicas().leader; leader.empty()) {
    conclude(Answer{});
  } else {
    ask(partition, question, {leader}, 1, std::move(conclude));
  }
}

void Inquiries::ask(const ServedPartition& partition, Question question,
                    std::vector<std::string> nodes, std::size_t wanted_answers, Answered then) {
  const std::uint64_t serial = question.serial = ++last_serial_;
  for (const std::string& node : nodes) {
    peers_.send(node, {partition.key(), partition.replicas().epoch, question});
  }
  Asked& asked = asked_[serial] = {std::move(nodes), wanted_answers, std::move(then),
                                   loop_.timer(kAnswerTime)};
  asked.deadline->arm([this, serial] { asked_.extract(serial).mapped().then(Answer{}); });
}

void Inquiries::take_answer(const std::string& node, const Answer& answer) {
  const auto found = asked_.find(answer.serial);
  if (found == asked_.end()) return;
  Asked& asked = found->second;
  if (std::erase(asked.silent, node) == 0) return;
  if (answer.is_given) --asked.wanted_answers;
  if (asked.wanted_answers == 0 || asked.wanted_answers > asked.silent.size()) {
    asked_.extract(found).mapped().then(answer);
  }
}

void Inquiries::take(const std::string& node, const PeerMessage& message) {
  if (const auto* answer = std::get_if<Answer>(&message.body)) {
    take_answer(node, *answer);
    return;
  }
  const auto& question = std::get<Question>(message.body);
  const auto reply = [this, node, key = message.partition, epoch = message.epoch,
                      serial = question.serial](Answer answer) {
    answer.serial = serial;
    peers_.send(node, {key, epoch, answer});
  };
  const std::optional<ServedPartition> partition = catalog_.partition(message.partition);
  if (partition && question.topic == Question::Topic::kAllegiance) {
    reply({.is_given = follows(*partition, node, message.epoch)});
  } else if (partition && partition->use().is_led) {
    answer_as_leader(*partition, question, reply);
  } else {
    reply({});
  }
}

// A leader that has been paused or cut off may not know yet that another has confirmed more.
void Inquiries::answer_as_leader(const ServedPartition& partition, const Question& question,
                                 Answered then) {
  std::vector<std::string> members = partition.replicas().members;
  const std::size_t majority = members.size() / 2 + 1;
  std::erase_if(members, [this](const std::string& node) { return !peers_.is_up(node); });
  ask(partition, {.topic = Question::Topic::kAllegiance}, std::move(members), majority,
      [=, this, then = std::move(then)](const Answer& allegiance) mutable {
        if (!allegiance.is_given) {
          then(allegiance);
          return;
        }
        look_up_here(partition, question,
                     [then = std::move(then)](const Result<Answer>& answer) mutable {
                       then(answer.value_or(Answer{}));
                     });
      });
}

// By what the cluster says now, which the catalog may have yet to hear.
bool Inquiries::follows(const ServedPartition& partition, const std::string& leader,
                        std::uint32_t epoch) const {
  const auto stream = peers_.cluster().stream(partition.stream->replicated->name);
  if (!stream || stream->id != partition.key().stream_id) return false;
  const ClusterPartition& replicas = stream->partitions[partition.number];
  return replicas.epoch == epoch && replicas.leader == leader && replicas.is_readable_here;
}

}  // namespace sluice::server
