// An event store on Sluice and on SQLite, one after the other. Prints a table.
//
// Each holds so many aggregates, with three events of 200 bytes that were stored far apart. A
// command adds an event to one at random, provided that its version has not changed.
#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "bench/must.h"
#include "sluice/sluice.h"

namespace sluice::bench {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using Version = std::uint64_t;

constexpr int kCallers = 64;
constexpr std::size_t kFirstEvents = 3;
constexpr std::size_t kEventBytes = 200;
constexpr std::chrono::seconds kPhase{3};

std::string key_of(std::size_t aggregate) { return "account-" + std::to_string(aggregate); }
std::string event_of(std::size_t aggregate) {
  std::string event = key_of(aggregate);
  event.resize(kEventBytes, '.');
  return event;
}

struct History {
  void apply(std::size_t aggregate, Version its_version, std::string_view event) {
    if (!event.starts_with(key_of(aggregate) + '.')) throw std::runtime_error("a wrong event");
    version = its_version;
    ++events;
  }

  Version version = 0;
  std::size_t events = 0;
};

class SluiceStore {
 public:
  SluiceStore(const fs::path& directory, std::uint32_t partitions)
      : stream_(must(must(Engine::start())
                         .open(directory, {.create_if_missing = {{.partitions = partitions}}}))),
        producer_(must(stream_.producer())) {}

  void fill(std::span<const std::size_t> aggregates, std::vector<std::atomic<Version>>& versions) {
    Batch batch;
    for (const std::size_t each : aggregates)
      must(batch.add({.body = event_of(each), .key = key_of(each)}));
    std::vector<Version> next(stream_.config().partitions);
    for (const Receipt receipt = must(producer_.append(std::move(batch)));
         const PartitionReceipt& part : receipt.partitions) {
      next[part.partition] = part.first_offset;
    }
    for (const std::size_t each : aggregates)
      versions[each] = next[must(stream_.route(key_of(each)))]++;
  }

  History load(std::size_t aggregate) const {
    History history;
    Reader reader =
        must(stream_.reader({.filter = {.keys = {key_of(aggregate)}}, .follow = false}));
    for (Slice slice; !(slice = must(reader.next())).caught_up();) {
      for (const RecordView& event : slice) history.apply(aggregate, event.offset(), event.body());
    }
    return history;
  }

  std::optional<Version> append(std::size_t aggregate, Version version) {
    Batch batch;
    must(batch.expect_key_at(key_of(aggregate), version));
    must(batch.add({.body = event_of(aggregate), .key = key_of(aggregate)}));
    Result<Receipt> receipt = producer_.append(std::move(batch));
    if (!receipt && receipt.error().code == ErrorCode::kConflict) return std::nullopt;
    return must(std::move(receipt)).partitions.front().first_offset;
  }

 private:
  Stream stream_;
  Producer producer_;
};

// SQLite has one writer at a time. Callers that share a connection take turns faster than those
// that each have their own and poll for its lock.
class SqliteStore {
 public:
  SqliteStore(const fs::path& directory, std::uint32_t /*partitions*/) {
    fs::create_directories(directory);
    sqlite3* database = nullptr;
    sqlite3_open((directory / "events.db").c_str(), &database);
    database_.reset(database);
    execute(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -65536;"
        "CREATE TABLE IF NOT EXISTS events (position INTEGER PRIMARY KEY, aggregate TEXT,"
        " version INTEGER, body BLOB, UNIQUE (aggregate, version))");
    insert_ = prepare("INSERT INTO events (aggregate, version, body) VALUES (?, ?, ?)");
    select_ = prepare("SELECT version, body FROM events WHERE aggregate = ? ORDER BY version");
  }

  void fill(std::span<const std::size_t> aggregates, std::vector<std::atomic<Version>>& versions) {
    execute("BEGIN");
    for (const std::size_t each : aggregates) versions[each] = append(each, versions[each]).value();
    execute("COMMIT");
  }

  History load(std::size_t aggregate) {
    const std::string key = key_of(aggregate);
    const std::scoped_lock lock(mutex_);
    sqlite3_stmt* const select = select_.get();
    sqlite3_bind_text(select, 1, key.c_str(), -1, SQLITE_STATIC);
    History history;
    while (sqlite3_step(select) == SQLITE_ROW) {
      history.apply(aggregate, static_cast<Version>(sqlite3_column_int64(select, 0)),
                    {static_cast<const char*>(sqlite3_column_blob(select, 1)), kEventBytes});
    }
    check(sqlite3_reset(select));
    return history;
  }

  std::optional<Version> append(std::size_t aggregate, Version version) {
    const std::string key = key_of(aggregate);
    const std::string event = event_of(aggregate);
    const std::scoped_lock lock(mutex_);
    sqlite3_stmt* const insert = insert_.get();
    sqlite3_bind_text(insert, 1, key.c_str(), -1, SQLITE_STATIC);
    sqlite3_bind_int64(insert, 2, static_cast<sqlite3_int64>(version) + 1);
    sqlite3_bind_blob(insert, 3, event.data(), kEventBytes, SQLITE_STATIC);
    sqlite3_step(insert);
    const int status = sqlite3_reset(insert);
    if (status == SQLITE_CONSTRAINT) return std::nullopt;
    check(status);
    return version + 1;
  }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  void check(int status) const {
    if (status != SQLITE_OK) throw std::runtime_error(sqlite3_errmsg(database_.get()));
  }
  void execute(const char* sql) const {
    check(sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr));
  }
  Statement prepare(const char* sql) const {
    sqlite3_stmt* statement = nullptr;
    check(sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr));
    return {statement, sqlite3_finalize};
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_{nullptr, sqlite3_close};
  Statement insert_{nullptr, sqlite3_finalize};
  Statement select_{nullptr, sqlite3_finalize};
  std::mutex mutex_;
};

void read_into_page_cache(const fs::path& directory) {
  for (const auto& entry : fs::recursive_directory_iterator(directory)) {
    std::ifstream(entry.path()).ignore(std::numeric_limits<std::streamsize>::max());
  }
}

void drop_from_page_cache(const fs::path& directory) {
  for (const auto& entry : fs::recursive_directory_iterator(directory)) {
    const int file = ::open(entry.path().c_str(), O_RDONLY | O_CLOEXEC);
    ::fdatasync(file);
    ::posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    ::close(file);
  }
}

// `command` is given an aggregate, and says whether it was stored.
double commands_per_second(std::size_t aggregates, const auto& command) {
  std::atomic<std::uint64_t> stored = 0;
  const Clock::time_point start = Clock::now();
  std::vector<std::jthread> callers(kCallers);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      std::mt19937_64 random(std::random_device{}());
      while (Clock::now() < start + kPhase) stored += command(random() % aggregates) ? 1 : 0;
    });
  }
  callers.clear();
  return static_cast<double>(stored) / std::chrono::duration<double>(Clock::now() - start).count();
}

double median_load_us(auto& store, std::size_t aggregates, std::size_t count) {
  std::mt19937_64 random(std::random_device{}());
  std::vector<double> times_us(count);
  for (double& time_us : times_us) {
    const Clock::time_point start = Clock::now();
    if (store.load(random() % aggregates).events < kFirstEvents)
      throw std::runtime_error("events are missing");
    time_us = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  std::ranges::sort(times_us);
  return times_us[count / 2];
}

struct Figure {
  const char* name;
  double value;
};

template <typename Store>
std::vector<Figure> measure(const fs::path& directory, std::size_t aggregates,
                            std::uint32_t partitions) {
  constexpr std::size_t kFillStep = 50'000;
  std::optional<Store> store(std::in_place, directory, partitions);
  std::vector<std::atomic<Version>> versions(aggregates);
  std::vector<std::size_t> order(aggregates);
  std::ranges::generate(order, [next = std::size_t{0}]() mutable { return next++; });
  for (std::size_t round = 0; round < kFirstEvents; ++round) {
    std::ranges::shuffle(order, std::mt19937_64(round));
    for (std::size_t done = 0; done < aggregates; done += kFillStep) {
      store->fill(std::span(order).subspan(done, std::min(kFillStep, aggregates - done)), versions);
    }
  }
  const auto with_known_version = [&](std::size_t aggregate) {
    const std::optional<Version> version = store->append(aggregate, versions[aggregate]);
    if (version) versions[aggregate] = *version;
    return version.has_value();
  };
  const auto after_loading = [&](std::size_t aggregate) {
    return store->append(aggregate, store->load(aggregate).version).has_value();
  };

  std::vector<Figure> figures;
  store.emplace(directory, partitions);
  figures.push_back(
      {"commands a second, just opened", commands_per_second(aggregates, with_known_version)});
  figures.push_back({"commands a second", commands_per_second(aggregates, with_known_version)});
  figures.push_back(
      {"commands a second that load first", commands_per_second(aggregates, after_loading)});
  read_into_page_cache(directory);
  figures.push_back({"µs to load, warm", median_load_us(*store, aggregates, 5000)});
  store.reset();
  drop_from_page_cache(directory);
  store.emplace(directory, partitions);
  figures.push_back({"µs to load, cold", median_load_us(*store, aggregates, 200)});
  store.reset();
  fs::remove_all(directory);
  return figures;
}

void compare(const fs::path& directory, std::size_t aggregates, std::uint32_t partitions) {
  if (!fs::create_directory(directory)) throw std::runtime_error("the directory must be new");
  const std::vector<Figure> ours =
      measure<SluiceStore>(directory / "sluice", aggregates, partitions);
  const std::vector<Figure> theirs =
      measure<SqliteStore>(directory / "sqlite", aggregates, partitions);
  fs::remove(directory);
  std::cout << "| | Sluice | SQLite " << sqlite3_libversion()
            << " | ratio |\n| --- | --- | --- | --- |\n"
            << std::fixed;
  for (std::size_t row = 0; row < ours.size(); ++row) {
    std::cout << "| " << ours[row].name << " | " << std::setprecision(0) << ours[row].value << " | "
              << theirs[row].value << " | " << std::setprecision(2)
              << ours[row].value / theirs[row].value << " |\n";
  }
}

}  // namespace
}  // namespace sluice::bench

int main(int argc, char** argv) try {
  if (argc != 4 || std::stol(argv[2]) < 1) {
    std::cerr << "usage: sluice-event-store NEW_DIRECTORY AGGREGATES PARTITIONS\n";
    return 2;
  }
  sluice::bench::compare(argv[1], std::stoul(argv[2]),
                         static_cast<std::uint32_t>(std::stoul(argv[3])));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "sluice-event-store: " << error.what() << '\n';
  return 1;
}
