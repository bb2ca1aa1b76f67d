// The log store of a Raft follower. An entry's index is its offset, and its term is a header.
//
//   echo 'append 0 0  1 x=1  1 x=2' | raft_log log
//
// Standard input stands in for the leader, with a message on each line:
//
//   append PREVIOUS_INDEX PREVIOUS_TERM [TERM COMMAND]...
//   snapshot INDEX TERM
#include <sluice/sluice.h>

#include <algorithm>
#include <iostream>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <vector>

namespace {

struct Entry {
  std::int64_t term = 0;
  std::string command;
};

struct Point {
  std::uint64_t index = 0;
  std::int64_t term = 0;
};

std::int64_t term_of(const sluice::RecordView& entry) {
  return std::get<std::int64_t>(entry.header("term").value());
}

class RaftLog {
 public:
  RaftLog(const sluice::Engine& engine, const char* directory)
      : stream_(engine.open(directory, {.create_if_missing = {{.first_offset = 1}}}).value()),
        producer_(stream_.producer().value()) {
    std::istringstream(stream_.config().metadata["snapshot"]) >> snapshot_.index >> snapshot_.term;
    drop_what_the_snapshot_covers();  // A crash may have come before that.
  }

  // False if the log lacks the entry that these follow. They are on disk when it returns.
  bool append(Point previous, std::span<const Entry> entries) {
    if (!has(previous)) return false;
    std::uint64_t index = previous.index + 1;
    for (; !entries.empty() && has({index, entries.front().term}); ++index)
      entries = entries.subspan(1);
    if (entries.empty()) return true;

    if (index < next_index()) stream_.truncate(0, index).value();  // A deposed leader's.
    sluice::Batch batch;
    batch.expect_next_offset(index).value();
    for (const Entry& entry : entries)
      batch.add({.body = entry.command}, {}, {{"term", entry.term}}).value();
    producer_.append(std::move(batch)).value();
    return true;
  }

  // Call it once the snapshot itself is stored.
  void take_snapshot(Point last) {
    if (last.index <= snapshot_.index) return;
    if (!has(last) && last.index < next_index()) stream_.truncate(0, last.index).value();
    sluice::StreamConfig config = stream_.config();
    config.metadata["snapshot"] = std::to_string(last.index) + ' ' + std::to_string(last.term);
    stream_.alter(config).value();
    snapshot_ = last;
    drop_what_the_snapshot_covers();
  }

  void print() const {
    auto reader = stream_.reader().value();
    for (auto slice = reader.next().value(); !slice.caught_up(); slice = reader.next().value()) {
      for (const sluice::RecordView& entry : slice) {
        std::cout << entry.offset() << ' ' << term_of(entry) << ' ' << entry.body() << '\n';
      }
    }
  }

 private:
  std::uint64_t next_index() const { return stream_.offsets(0).value().next; }

  // What a snapshot covers was committed, so every leader agrees with it.
  bool has(Point point) const {
    if (point.index <= snapshot_.index) return true;
    const sluice::Slice found = stream_.get(0, point.index).value();
    return !found.empty() && term_of(*found.begin()) == point.term;
  }

  void drop_what_the_snapshot_covers() {
    const std::uint64_t first_index = snapshot_.index + 1;
    stream_.trim(0, std::min(first_index, next_index())).value();
    if (next_index() < first_index) stream_.start_at(0, first_index).value();
  }

  sluice::Stream stream_;
  sluice::Producer producer_;
  Point snapshot_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: raft_log STREAM <MESSAGES\n";
    return 2;
  }
  RaftLog log(sluice::Engine::start().value(), argv[1]);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream message(line);
    std::string kind;
    Point point;
    if (!(message >> kind >> point.index >> point.term) ||
        (kind != "append" && kind != "snapshot")) {
      std::cerr << "a message is append or snapshot, then an index and a term\n";
      return 1;
    }
    std::vector<Entry> entries;
    for (Entry entry; message >> entry.term >> entry.command;) entries.push_back(entry);
    if (kind == "snapshot") {
      log.take_snapshot(point);
    } else if (!log.append(point, entries)) {
      std::cout << "refused\n";
    }
  }
  log.print();
  return 0;
} catch (const std::bad_expected_access<sluice::Error>& failure) {  // From value().
  std::cerr << failure.error().message << '\n';
  return 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
