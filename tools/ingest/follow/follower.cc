#include "ingest/follow/follower.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <list>
#include <map>
#include <set>
#include <utility>

#include "common/console.h"
#include "common/quantities.h"
#include "common/stop.h"
#include "common/text.h"
#include "ingest/follow/file_finder.h"
#include "ingest/follow/tail.h"
#include "ingest/input/decoding.h"

namespace sluice::cli {
namespace {

using namespace std::chrono_literals;
using WallClock = std::chrono::system_clock;

constexpr int kLookIntervalMs = 200;
// After so long without a change, a file's Tail ends. If it grows again, a new one reads up to
// there.
constexpr auto kRestAfter = 1h;
constexpr std::size_t kMaxTails = 64;
// How long a file that has lost its name may still be written to.
constexpr auto kRotatedGrace = 60s;
// A compressed file is read in one go, once it seems to be whole.
constexpr auto kCompressedGrace = 5s;
// With more, those at rest are closed.
constexpr std::size_t kMaxOpenFiles = 256;

struct WatchedFile {
  enum class Place { kNamed, kRotated, kGone };

  std::string path;
  FileState found;
  Place place = Place::kNamed;
  WallClock::time_point last_change;
  io::Descriptor descriptor{-1};
  std::optional<FileState> state_read;  // At its last turn.
  bool was_abandoned = false;           // So its last line may still be waiting for its end.
  FileProgress progress;
  std::unique_ptr<Tail> tail;
};
using Place = WatchedFile::Place;

// When the producer first ran, or the oldest file that it was given then was last written. The
// stream keeps it, so that a file which has been rotated unseen is not taken for one from before.
Outcome<WallClock::time_point> remember_start(const Stream& stream, const std::string& producer,
                                              std::span<const FoundFile> named) {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);  // The clock of files' times.
  WallClock::time_point start(std::chrono::seconds(now.tv_sec) +
                              std::chrono::nanoseconds(now.tv_nsec));
  for (const FoundFile& file : named) start = std::min(start, file.state.modified);
  for (;;) {
    const StreamConfig before = stream.config();
    StreamConfig after = before;
    const auto [entry, is_new] = after.metadata.emplace(
        "cli.first-run." + producer,
        std::to_string(std::max(start, WallClock::time_point()).time_since_epoch().count()));
    if (!is_new)
      return WallClock::time_point(WallClock::duration(parse_count(entry->second).value_or(0)));
    const Result<> altered = stream.alter(after, before);
    if (!altered && altered.error().code != ErrorCode::kConflict)
      return std::unexpected(altered.error());
  }
}

bool holds_compressed_data(int descriptor) {
  std::array<char, 4> start{};
  const ssize_t size = ::pread(descriptor, start.data(), start.size(), 0);
  return size > 0 && is_compressed({start.data(), static_cast<std::size_t>(size)});
}

class Follower {
 public:
  Follower(const Stream& stream, const LoadPlan& plan, const std::optional<std::string>& producer,
           const FileSet& files, LoadTotals& totals)
      : setting_{stream, plan, producer, totals,
                 [this](const std::string& name) { return abandon_tail_of(name); }},
        set_(files) {}

  Outcome<> run() {
    Outcome<> outcome = look();
    while (outcome && set_.follows && !stop_requested()) {
      pollfd stop{.fd = stop_descriptor(), .events = POLLIN};
      if (::poll(&stop, 1, kLookIntervalMs) == 0) outcome = look();
    }
    for (WatchedFile& file : files_) {
      if (Outcome<> ended = abandon(file); outcome) outcome = std::move(ended);
    }
    return outcome;
  }

 private:
  // Older files come first, so that a rotated file is finished before its successor is begun.
  Outcome<> look() {
    SLUICE_TRY(update_files());
    files_.sort([](const WatchedFile& one, const WatchedFile& other) {
      return one.found.modified < other.found.modified;
    });
    for (auto file = files_.begin(); file != files_.end() && !stop_requested();) {
      file = SLUICE_TRY(attend(*file)) ? std::next(file) : files_.erase(file);
    }
    if (stop_requested() && !set_.follows) return stopped("stopped by a signal before the end");
    return {};
  }

  Outcome<> update_files() {
    const std::vector<FoundFile> named = SLUICE_TRY(find_files(set_.patterns));
    std::map<FileState::Identity, WatchedFile*> known;
    for (WatchedFile& file : files_) known.emplace(file.found.identity, &file);
    const auto is_new = [&](const FoundFile& file) { return !known.contains(file.state.identity); };
    // Without a producer, nothing could tell what is stored of them.
    if (setting_.producer &&
        (WallClock::now() >= next_search_ || std::ranges::any_of(named, is_new))) {
      SLUICE_TRY(search_for_rotated_files(named));
    }

    std::map<FileState::Identity, std::pair<const FoundFile*, Place>> found;
    for (const FoundFile& file : rotated_) found[file.state.identity] = {&file, Place::kRotated};
    for (const FoundFile& file : named) found[file.state.identity] = {&file, Place::kNamed};
    for (const std::vector<FoundFile>* list : {&std::as_const(rotated_), &named}) {
      for (const FoundFile& file : *list) {
        if (!is_new(file) || is_rejects_file(file)) continue;
        const Place place = found.at(file.state.identity).second;
        known[file.state.identity] = &files_.emplace_back(
            WatchedFile{.found = file.state,
                        .place = place,
                        .last_change = std::min(file.state.modified, WallClock::now())});
      }
    }
    for (WatchedFile& file : files_) {
      const auto now = found.find(file.found.identity);
      const Place place = now == found.end() ? Place::kGone : now->second.second;
      if (file.place == Place::kNamed && place != Place::kNamed)
        file.last_change = WallClock::now();
      file.place = place;
      if (place == Place::kGone) continue;
      file.path = now->second.first->path;
      file.found = now->second.first->state;
    }
    return {};
  }

  Outcome<> search_for_rotated_files(std::span<const FoundFile> named) {
    const bool is_first = !start_;
    if (is_first) start_ = SLUICE_TRY(remember_start(setting_.stream, *setting_.producer, named));
    const auto begin = WallClock::now();
    rotated_ = SLUICE_TRY(find_rotated_files(set_.patterns));
    const std::size_t old_count = std::erase_if(
        rotated_, [&](const FoundFile& file) { return file.state.modified < start_; });
    if (old_count > 0 && is_first) {
      say(fmt::format("left out {} from before the producer's first run; name them to append them",
                      counted(old_count, "rotated file")));
    }
    for (const FoundFile& file : rotated_) {
      if (!file.is_unreadable || !unreadable_.insert(file.state.identity).second) continue;
      warn(
          fmt::format("{} may hold lines that are not stored, but only gzip and zstd are read; "
                      "unpack it where it is",
                      file.path));
    }
    std::erase_if(rotated_, std::mem_fn(&FoundFile::is_unreadable));
    // In a large directory it takes long, and then gets a twentieth of the time.
    next_search_ = begin + std::max<WallClock::duration>(1s, 20 * (WallClock::now() - begin));
    return {};
  }

  bool is_rejects_file(const FoundFile& file) const {
    const RejectsFile* const rejects = setting_.plan.ingest.rejects;
    const auto state = rejects ? FileState::of(rejects->descriptor()) : std::nullopt;
    return state && state->identity == file.state.identity;
  }

  // Reads what is new. False if the file is to be forgotten.
  Outcome<bool> attend(WatchedFile& file) {
    const std::optional<FileState> state = SLUICE_TRY(examine(file));
    if (!state) {
      next_search_ = {};
      return false;
    }
    const auto now = WallClock::now();
    if (file.state_read && state != file.state_read) file.last_change = now;
    const bool is_idle =
        now - file.last_change >= (file.place == Place::kNamed ? kRestAfter : kRotatedGrace);
    if (is_idle && file.place != Place::kNamed && std::exchange(file.was_abandoned, false)) {
      file.state_read.reset();
      return true;  // The next look opens it again.
    }
    if (file.tail || state != file.state_read) SLUICE_TRY(read(file, *state, is_idle));
    if (!file.tail && files_.size() > kMaxOpenFiles) file.descriptor = io::Descriptor();
    return file.place != Place::kGone || !is_idle || state != file.state_read;
  }

  // Opens it if it has changed. Empty if it cannot be had any more.
  static Outcome<std::optional<FileState>> examine(WatchedFile& file) {
    if (!file.descriptor.valid()) {
      const std::optional<FileState> state = FileState::of(file.path);
      if (state && state == file.state_read) return state;
      file.descriptor =
          io::Descriptor(::open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
      if (!file.descriptor.valid() && errno != ENOENT) {
        return fail("cannot read {}: {}", file.path, describe_errno(errno));
      }
    }
    const std::optional<FileState> state = FileState::of(file.descriptor.number());
    if (state && state->identity == file.found.identity) return state;
    file.descriptor = io::Descriptor();  // Its path has just been given to another.
    return std::nullopt;
  }

  Outcome<> read(WatchedFile& file, const FileState& state, bool is_idle) {
    const int descriptor = file.descriptor.number();
    if (!file.progress.mark.holds_in(descriptor)) return start_again(file);
    const auto age = WallClock::now() - state.modified;
    const bool is_packed = !file.tail && holds_compressed_data(descriptor);
    if (is_packed && set_.follows && age >= 0s && age < kCompressedGrace) return {};
    if (!file.tail) SLUICE_TRY(begin_tail(file));

    Turn turn{.size_bytes = state.size_bytes, .is_quiet = age >= 1s};
    std::optional<PartialLine> partial_line;
    if (is_idle || is_packed || !set_.follows) {
      turn.at_end = Turn::AtEnd::kEnd;
      const bool is_finished = is_packed || (is_idle && file.place != Place::kNamed);
      partial_line = setting_.plan.ingest.partial_line.value_or(is_finished ? PartialLine::kKeep
                                                                            : PartialLine::kSkip);
    }
    const Outcome<> taken = file.tail->take_turn(turn, partial_line);
    file.state_read = state;
    if (file.tail->is_done()) file.tail.reset();
    if (!set_.follows) return taken;
    if (!taken && taken.error().kind == Failure::Kind::kStopped) file.state_read.reset();
    return unless_stopped(taken);
  }

  // What was written last before a truncation may be only in the copy that was made for it.
  Outcome<> start_again(WatchedFile& file) {
    say(fmt::format("{} has been truncated, so it is read from its start", file.path));
    SLUICE_TRY(abandon(file));
    file.progress = {};
    file.state_read.reset();
    next_search_ = {};
    return {};
  }

  Outcome<> begin_tail(WatchedFile& file) {
    std::vector<WatchedFile*> tailed;
    for (WatchedFile& other : files_) {
      if (other.tail) tailed.push_back(&other);
    }
    if (tailed.size() >= kMaxTails) {
      SLUICE_TRY(abandon(**std::ranges::min_element(tailed, {}, &WatchedFile::last_change)));
    }
    file.tail =
        std::make_unique<Tail>(setting_, file.path, file.descriptor.number(), file.progress);
    file.was_abandoned = false;
    return {};
  }

  Outcome<> abandon_tail_of(const std::string& producer) {
    for (WatchedFile& file : files_) {
      if (file.tail && file.tail->producer_name() == producer) return abandon(file);
    }
    return {};
  }

  static Outcome<> abandon(WatchedFile& file) {
    if (!file.tail) return {};
    const Outcome<> ended = file.tail->take_turn({.at_end = Turn::AtEnd::kAbandon});
    file.tail.reset();
    file.was_abandoned = true;
    return unless_stopped(ended);
  }

  static Outcome<> unless_stopped(const Outcome<>& outcome) {
    return outcome || outcome.error().kind == Failure::Kind::kStopped ? Outcome<>() : outcome;
  }

  const Tail::Setting setting_;
  const FileSet& set_;
  std::list<WatchedFile> files_;
  std::vector<FoundFile> rotated_;  // At the last search.
  WallClock::time_point next_search_;
  std::optional<WallClock::time_point> start_;
  std::set<FileState::Identity> unreadable_;  // That have been reported.
};

}  // namespace

Outcome<> check_file_set(const FileSet& files) {
  for (const std::string& pattern : files.patterns) {
    std::error_code error;
    if (pattern == "-" || (std::filesystem::exists(pattern, error) && !FileState::of(pattern))) {
      return wrong_call(
          "{} is not a regular file, which --follow and --each-file need; name "
          "files, or a pattern in quotes",
          pattern);
    }
    if (!SLUICE_TRY(find_files({&pattern, 1})).empty()) continue;
    if (!files.follows && !SLUICE_TRY(find_rotated_files({&pattern, 1})).empty()) continue;
    if (!files.follows) return fail("cannot read {}: no file has this name or matches it", pattern);
    warn(fmt::format("{}: no file has this name or matches it yet", pattern));
  }
  return {};
}

Outcome<> load_each_file(const Stream& stream, const LoadPlan& plan,
                         const std::optional<std::string>& producer, const FileSet& files,
                         LoadTotals& totals) {
  return Follower(stream, plan, producer, files, totals).run();
}

Outcome<> check_producer_kind(const Stream& stream, const std::string& producer,
                              bool file_by_file) {
  const auto is_of_other_kind = [&](const ProducerMark& mark) {
    if (file_by_file) return mark.name == producer;
    const std::size_t hash_end =
        mark.name.find_first_not_of("0123456789abcdef", producer.size() + 1);
    return mark.name.starts_with(producer + '/') &&
           std::min(hash_end, mark.name.size()) == producer.size() + 1 + 16;
  };
  if (std::ranges::none_of(SLUICE_TRY(stream.info()).producers, is_of_other_kind)) return {};
  return fail(
      "producer '{}' stored its records {} --follow or --each-file, and would now store them "
      "again; "
      "do as before, or use a new name for records that are new",
      producer, file_by_file ? "without" : "with");
}

}  // namespace sluice::cli
