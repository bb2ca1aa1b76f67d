#include "serve/catalog.h"

#include <algorithm>

#include "common/console.h"
#include "common/text.h"

namespace sluice::serve {

namespace fs = std::filesystem;

Catalog::Catalog(EventLoop& loop, Log& log, Engine engine, fs::path directory,
                 std::size_t max_streams, std::function<void(const ServedStream&)> on_gone)
    : loop_(loop),
      log_(log),
      engine_(std::move(engine)),
      directory_(std::move(directory)),
      max_streams_(max_streams),
      on_gone_(std::move(on_gone)) {}

cli::Outcome<> Catalog::open_all() {
  std::error_code error;
  fs::create_directories(directory_, error);
  if (error) return cli::fail("cannot serve {}: {}", directory_.native(), error.message());
  if (engine_.open(directory_, {.read_only = true})) {
    return cli::wrong_call("{} is itself a stream; name the directory that holds it",
                           directory_.native());
  }
  const std::vector<Found> found = SLUICE_TRY(survey({}));
  adopt(found);
  return {};
}

cli::Outcome<> Catalog::close_all() {
  std::size_t failures = 0;
  for (const auto& [name, stream] : streams_) {
    if (const Result<> closed = stream->handle.close(); !closed) {
      cli::warn(closed.error().message);
      ++failures;
    }
  }
  if (failures == 0) return {};
  return cli::fail("{} could not be closed cleanly", cli::counted(failures, "stream"));
}

Catalog::Found Catalog::open(const std::string& directory) const {
  Found found{directory, engine_.open(directory_ / directory, {.read_only = true})};
  if (!found.stream || !found.stream->config().metadata.contains(kArgumentsEntry)) return found;
  found.made_by_client = true;
  // If that fails, it can still be read, and the first publisher hears why.
  if (Result<Stream> writer = engine_.open(directory_ / directory)) {
    found.stream = std::move(writer);
    found.writable = true;
  }
  return found;
}

Catalog::Survey Catalog::survey(const std::set<std::string>& known) const {
  std::set<std::string> directories;
  std::error_code error;
  for (fs::directory_iterator entry(directory_, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    std::error_code dangling_link;
    const std::string name = entry->path().filename();
    if (!known.contains(name) && name != kFileSystemsOwnDirectory &&
        entry->is_directory(dangling_link)) {
      directories.insert(name);
    }
  }
  if (error) {
    return std::unexpected(
        Error{ErrorCode::kIo, "cannot list " + directory_.native() + ": " + error.message()});
  }
  std::vector<Found> found;
  found.reserve(directories.size());
  for (const std::string& directory : directories) found.push_back(open(directory));
  return found;
}

// The order of directories must not settle a clash: a restart could then give a name, and the
// messages confirmed under it, to another stream. Only a stream that a client created outranks one.
Catalog::Clashes Catalog::find_clashes(const std::vector<Found>& found) const {
  Clashes clashes;
  std::map<std::string, const Found*> stream_claims;
  std::map<std::string, const Found*> place_claims;
  const auto claim = [&](auto& claims, const std::string& name, const Found& claimant) {
    const auto [first, is_new] = claims.emplace(name, &claimant);
    if (is_new) return;
    const Found& holder = *first->second;
    clashes.emplace(claimant.directory, clash(name, holder.directory));
    if (holder.made_by_client == claimant.made_by_client) {
      clashes.emplace(holder.directory, clash(name, claimant.directory));
    }
  };
  for (const bool made_by_client : {true, false}) {
    for (const Found& each : found) {
      if (!each.stream || each.made_by_client != made_by_client) continue;
      const std::string name = name_of_directory(each.directory);
      claim(stream_claims, name, each);
      const Naming naming = naming_of(name, each.stream->config());
      for (const std::string& place : naming.partitions) claim(place_claims, place, each);
    }
  }
  return clashes;
}

Error Catalog::clash(const std::string& name, const std::string& other_directory) const {
  return {ErrorCode::kAlreadyExists,
          fmt::format("the directory {} claims the name {} too; move one of the two out of {}",
                      cli::excerpt(other_directory), cli::excerpt(name), directory_.native())};
}

void Catalog::adopt(const std::vector<Found>& found) {
  const std::set<std::string> warned = std::exchange(unavailable_, {});
  const Clashes clashes = find_clashes(found);
  for (const Found& each : found) {
    const std::string name = name_of_directory(each.directory);
    const Result<> adopted = adopt_one(name, each, clashes);
    if (adopted || adopted.error().code == ErrorCode::kNotFound) continue;
    unavailable_.insert(name);
    if (each.stream) {
      const Naming naming = naming_of(name, each.stream->config());
      unavailable_.insert(naming.partitions.begin(), naming.partitions.end());
    }
    if (warned.contains(name)) continue;
    log_.warn(cli::excerpt(name) + " is not served: " + adopted.error().message);
  }
}

Result<> Catalog::adopt_one(const std::string& name, const Found& found, const Clashes& clashes) {
  const Stream handle = SLUICE_TRY(found.stream);
  const auto taken_by = [&](const std::string& wanted, const ServedStream& holder) {
    return std::unexpected(clash(wanted, holder.handle.path().filename()));
  };
  if (const auto same = streams_.find(name); same != streams_.end()) {
    if (same->second->handle.path() != handle.path()) return taken_by(name, *same->second);
    if (found.writable) take_over(*same->second, handle);
    return {};
  }
  const Naming naming = naming_of(name, handle.config());
  for (const std::string& place : naming.partitions) {
    if (const auto held = places_.find(place); held != places_.end()) {
      return taken_by(place, *held->second.stream);
    }
  }
  if (const auto clashed = clashes.find(found.directory); clashed != clashes.end()) {
    return std::unexpected(clashed->second);
  }
  add(name, handle, found.writable);
  return {};
}

void Catalog::add(const std::string& name, Stream handle, bool writable) {
  for (const std::string& notice : handle.notices()) log_.warn(notice);
  const StreamConfig config = handle.config();
  const auto stream = std::make_shared<ServedStream>(
      ServedStream{.name = name,
                   .handle = std::move(handle),
                   .writable = writable,
                   .naming = naming_of(name, config),
                   .max_record_bytes = config.max_record_bytes,
                   .compacted = config.compact,
                   .newest_offsets = std::vector<std::uint64_t>(config.partitions)});
  streams_[name] = stream;
  for (std::uint32_t partition = 0; partition < config.partitions; ++partition) {
    places_[stream->naming.partitions[partition]] = {stream, partition};
  }
}

void Catalog::forget(const std::shared_ptr<ServedStream>& stream) {
  if (std::exchange(stream->gone, true)) return;
  for (const std::string& name : stream->naming.partitions) places_.erase(name);
  streams_.erase(stream->name);
  on_gone_(*stream);
}

void Catalog::refresh(const std::set<std::shared_ptr<ServedStream>>& doubted, Task then) {
  std::set<std::string> known;
  for (const auto& [name, stream] : streams_) {
    if (stream->writable || !doubted.contains(stream))
      known.insert(stream->handle.path().filename());
  }
  const auto take_in = [this, doubted](const Survey& found) {
    if (!found) {
      log_.warn(found.error().message);
      return;
    }
    for (const auto& stream : doubted) {
      const auto is_still_there = [&](const Found& each) {
        if (stream->handle.path().filename() != each.directory) return false;
        return each.stream ? each.stream->id() == stream->handle.id()
                           : each.stream.error().code != ErrorCode::kNotFound;
      };
      if (!stream->writable && std::ranges::none_of(*found, is_still_there)) forget(stream);
    }
    adopt(*found);
  };
  loop_.offload(
      Lane::kCatalog, [this, known = std::move(known)] { return survey(known); },
      [take_in, then = std::move(then)](const Survey& found) mutable {
        take_in(found);
        then();
      });
}

void Catalog::look_for(std::span<const std::string> names, Task then) {
  // Nobody else can delete or replace a stream that has a writer.
  std::set<std::shared_ptr<ServedStream>> doubted;
  bool all_known = !names.empty();
  for (const std::string& name : names) {
    const auto as_place = places_.find(name);
    const auto as_stream = streams_.find(name);
    std::shared_ptr<ServedStream> stream;
    if (as_stream != streams_.end()) stream = as_stream->second;
    if (as_place != places_.end()) stream = as_place->second.stream;
    if (stream && !stream->writable) doubted.insert(stream);
    all_known &= stream && stream->writable;
  }
  if (all_known) {
    then();
    return;
  }
  take_turn([this, doubted = std::move(doubted), then = std::move(then)]() mutable {
    refresh(doubted, [this, then = std::move(then)]() mutable {
      end_turn();
      then();
    });
  });
}

Code Catalog::why_missing(const std::string& name) const {
  return unavailable_.contains(name) ? Code::kStreamNotAvailable : Code::kNoSuchStream;
}

std::expected<Place, Code> Catalog::place(const std::string& name) const {
  const auto found = places_.find(name);
  if (found == places_.end()) return std::unexpected(why_missing(name));
  return found->second;
}

std::expected<std::shared_ptr<ServedStream>, Code> Catalog::super_stream(
    const std::string& name) const {
  const auto found = streams_.find(name);
  if (found != streams_.end() && found->second->naming.is_super_stream) return found->second;
  return std::unexpected(why_missing(name));
}

Code Catalog::code_for(const Error& error) {
  log_.warn(error.message);
  switch (error.code) {
    case ErrorCode::kNotFound:
      return Code::kNoSuchStream;
    case ErrorCode::kInUse:
      return Code::kStreamNotAvailable;
    case ErrorCode::kReadOnly:
    case ErrorCode::kPermissionDenied:
      return Code::kAccessRefused;
    case ErrorCode::kInvalidArgument:
    case ErrorCode::kLimitExceeded:
    case ErrorCode::kAlreadyExists:
      return Code::kPreconditionFailed;
    default:
      return Code::kInternalError;
  }
}

// Readers that were made before go on with the handle that they have.
Code Catalog::take_over(ServedStream& stream, const Stream& writer) {
  if (writer.id() != stream.handle.id()) return Code::kStreamNotAvailable;
  for (const std::string& notice : writer.notices()) log_.warn(notice);
  stream.max_record_bytes = writer.config().max_record_bytes;
  stream.handle = writer;
  stream.writable = true;
  return Code::kOk;
}

void Catalog::make_writable(std::shared_ptr<ServedStream> stream, Done done) {
  if (stream->writable) {
    done(Code::kOk);
    return;
  }
  take_turn([this, stream = std::move(stream), done = std::move(done)]() mutable {
    if (stream->gone || stream->writable) {
      end_turn();
      done(stream->gone ? Code::kNoSuchStream : Code::kOk);
      return;
    }
    loop_.offload(
        Lane::kCatalog, [this, path = stream->handle.path()] { return engine_.open(path); },
        [this, stream, done = std::move(done)](const Result<Stream>& writer) mutable {
          const Code code = writer ? take_over(*stream, *writer) : code_for(writer.error());
          end_turn();
          done(code);
        });
  });
}

Code Catalog::check_new(const std::string& name, const StreamConfig& config) {
  const Naming naming = naming_of(name, config);
  if (const auto existing = place(name); existing && !naming.is_super_stream) {
    const auto metadata = existing->stream->handle.config().metadata;
    const auto arguments = metadata.find(kArgumentsEntry);
    const bool differs =
        arguments != metadata.end() && arguments->second != config.metadata.at(kArgumentsEntry);
    return differs ? Code::kPreconditionFailed : Code::kStreamExists;
  }
  const auto is_taken = [&](const std::string& each) { return places_.contains(each); };
  if (super_stream(name) && naming.is_super_stream) return Code::kStreamExists;
  if (std::ranges::any_of(naming.partitions, is_taken)) return Code::kStreamExists;
  const auto is_withheld = [&](const std::string& each) { return unavailable_.contains(each); };
  if (std::ranges::any_of(naming.partitions, is_withheld)) return Code::kStreamNotAvailable;
  if (streams_.contains(name)) {
    log_.warn(cli::excerpt(name) + " cannot name both a stream and a super stream");
    return Code::kPreconditionFailed;
  }
  if (streams_.size() < max_streams_) return Code::kOk;
  log_.warn(fmt::format("{} is not created: there are {} streams; raise ulimit -n",
                        cli::excerpt(name), streams_.size()));
  return Code::kPreconditionFailed;
}

void Catalog::create(std::string name, StreamConfig config, Done done) {
  take_turn([this, name = std::move(name), config = std::move(config),
             done = std::move(done)]() mutable {
    if (const Code code = check_new(name, config); code != Code::kOk) {
      end_turn();
      done(code);
      return;
    }
    loop_.offload(
        Lane::kCatalog,
        [this, name, config] { return engine_.create(directory_ / directory_for(name), config); },
        [this, name, done = std::move(done)](const Result<Stream>& created) mutable {
          if (created) add(name, *created, true);
          end_turn();
          done(created ? Code::kOk : code_for(created.error()));
        });
  });
}

void Catalog::remove(std::shared_ptr<ServedStream> stream, Done done) {
  take_turn([this, stream = std::move(stream), done = std::move(done)]() mutable {
    if (stream->gone) {
      end_turn();
      done(Code::kNoSuchStream);
      return;
    }
    // One that has another writer is refused, so its readers must not be disturbed yet.
    if (stream->writable) forget(stream);
    const auto close_and_remove = [this, handle = stream->handle] {
      std::ignore = handle.close();
      return engine_.remove(handle.path());
    };
    auto finish = [this, stream, done = std::move(done)](const Result<>& removed) mutable {
      if (removed) forget(stream);
      end_turn();
      done(removed ? Code::kOk : code_for(removed.error()));
    };
    // First the offsets on their way, or one could make a file in what is being deleted.
    loop_.offload(
        Lane::kOffsets, [] { return true; },
        [this, close_and_remove, finish = std::move(finish)](bool) mutable {
          loop_.offload(Lane::kCatalog, close_and_remove, std::move(finish));
        });
  });
}

void Catalog::take_turn(Task change) {
  changes_.push_back(std::move(change));
  if (changes_.size() == 1) std::exchange(changes_.front(), nullptr)();
}

// The next one starts later, so that the caller hears of this one first.
void Catalog::end_turn() {
  loop_.post([this] {
    changes_.pop_front();
    if (!changes_.empty()) std::exchange(changes_.front(), nullptr)();
  });
}

}  // namespace sluice::serve
