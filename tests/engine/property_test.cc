// Every query and seek, on random streams, against a linear scan of the model, also after any
// mix of trims, retention, rewrites and changes of codec.
// SLUICE_PROPERTY_SEEDS sets how many seeds each shape gets, and SLUICE_PROPERTY_FIRST_SEED where
// they start. A seed fixes the records and the queries; how batches fall into runs is up to timing.
#include <poll.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <list>
#include <random>

#include "tests/engine/fixture.h"
#include "tests/engine/model.h"
#include "tests/engine/steered_engine.h"

namespace sluice::test {
namespace {

// Each shape makes sure of something that chance alone would seldom reach.
struct Shape {
  std::uint64_t max_partitions = 1;
  std::vector<std::uint64_t> segment_bytes = {std::uint64_t{256} << 20};
  std::uint64_t batches = 0;  // In each of the two spells of writing.
  std::uint64_t min_batch_records = 1;
  std::uint64_t max_batch_records = 1;
  std::uint64_t max_body_bytes = 200;
  std::uint64_t large_body_percent = 0;  // Of bodies from 8 to 48 KiB: a chunk is about 16.
  std::uint64_t max_tags = 4;
  bool run_per_batch = false;
  std::uintmax_t min_index_bytes = 0;  // A page is about 32 KiB.
  std::uint64_t upkeep_steps = 0;      // After each round of writing.
  std::uint64_t compacted_keys = 0;    // If not 0, the stream is compacted, and has so many keys.
};

class Trial {
 public:
  Trial(std::uint64_t seed, Shape shape) : random_(seed), shape_(std::move(shape)) {
    for (char& byte : noise_) byte = static_cast<char>(random_());
    model_.partitions.resize(1 + below(shape_.max_partitions));
    // The model cannot tell when the background drops a record, but regrouping it must not see.
    if (shape_.upkeep_steps > 0 && (shape_.compacted_keys > 0 || chance(60))) {
      background_ = Background::kOff;
    }
  }

  void run(IoBackend backend) {
    const Scratch scratch;
    const std::filesystem::path path = scratch / "stream";
    const bool sync = !shape_.run_per_batch && chance(50);
    {
      const Stream stream = ok(start(backend).create(
          path, {.partitions = partition_count(),
                 .durability = sync ? Durability::kSync : Durability::kWritten,
                 .segment_bytes = pick(shape_.segment_bytes),
                 .compression = shape_.upkeep_steps > 0 ? any_codec() : Compression::kNone,
                 .compact = shape_.compacted_keys > 0,
                 .tombstone_grace = kTickOfBatch * below(2 * shape_.batches / kRounds)}));
      write_and_query(stream);
    }
    {
      const Stream stream = ok(start(backend).open(path));
      query(stream, 4);
      write_and_query(stream);
      ok(stream.close());
    }
    const Stream stream = ok(start(backend).open(path, {.read_only = true}));
    query(stream, 16);
    Probe everything = probe(stream, {}, {});
    drain(everything);
    check_totals(stream);
  }

 private:
  struct Probe {
    Reader reader;
    Expectation expectation;
    std::string description;
    bool seeks_by_time = false;
  };

  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  bool chance(std::uint64_t percent) { return below(100) < percent; }
  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  std::uint32_t partition_count() const {
    return static_cast<std::uint32_t>(model_.partitions.size());
  }
  std::uint32_t any_partition() { return static_cast<std::uint32_t>(below(partition_count())); }
  std::string bytes(std::size_t count) {
    return noise_.substr(below(noise_.size() - count), count);
  }

  Compression any_codec() {
    return pick<Compression>({Compression::kNone, Compression::kLz4, Compression::kZstd});
  }

  Engine start(IoBackend backend) {
    const std::vector<std::size_t> budgets = {1, 100'000, std::size_t{32} << 20};
    const EngineOptions options{.cpus = workers(1 + below(3)),
                                .io_backend = backend,
                                .write_budget_bytes = chance(20) ? 100'000 : budgets.back(),
                                .read_budget_bytes = pick(budgets),
                                .cache_bytes = pick(budgets),
                                // At 30 bytes a key, the smaller one takes several passes.
                                .compaction_memory_bytes = pick<std::size_t>({1200, 1 << 20})};
    return shape_.upkeep_steps > 0 ? start_steered(append_clock_, background_, options)
                                   : ok(Engine::start(options));
  }

  std::string new_tag() {
    if (chance(2)) return bytes(below(3));  // Empty, or not text.
    return chance(shape_.max_tags > 4 ? 5 : 60) ? "few:" + std::to_string(below(5))
                                                : "many:" + std::to_string(below(1'000'000));
  }

  // Mostly rising, so that a range of times prunes. An extreme one makes its whole page match.
  std::optional<Time> new_time() {
    clock_ns_ += 10;
    if (chance(missing_time_percent_)) return std::nullopt;
    if (chance(extreme_time_percent_)) return extreme_time();
    return at_ns(clock_ns_ - static_cast<std::int64_t>(below(chance(5) ? 20'000 : 50)));
  }

  Time extreme_time() {
    constexpr std::chrono::nanoseconds kTick{1};
    return pick<Time>({Time::min(), Time::min() + kTick, Time(), Time::max() - kTick, Time::max()});
  }

  ModelHeader new_header() {
    ModelHeader header{.name = "h" + std::to_string(below(4)), .value = chance(50)};
    const std::uint64_t type = below(7);
    if (type == 1) header.value = static_cast<std::int64_t>(random_());
    if (type == 2) header.value = static_cast<double>(random_()) / -7;
    if (type == 3) header.value = bytes(below(300));
    if (type == 4) header.value = ModelHeader::Bytes{bytes(below(20))};
    if (type == 5) header.value = Unsigned{random_()};
    if (type == 6) header.value = std::monostate();
    return header;
  }

  ModelRecord new_record() {
    ModelRecord record{.given_time = new_time()};
    if (chance(shape_.large_body_percent)) {
      record.body = bytes(8192 + below(40'960));
    } else if (chance(95)) {
      record.body = bytes(below(shape_.max_body_bytes));
    }
    if (chance(50)) record.key = bytes(below(12));
    if (shape_.upkeep_steps > 0 && chance(60)) record.body.assign(record.body.size(), 'c');
    if (shape_.compacted_keys > 0) record.key = std::to_string(below(shape_.compacted_keys));
    record.tombstone = record.key && chance(10);
    if (chance(10)) record.encoding = Encoding::kAmqp10;
    if (!chance(untagged_percent_)) record.tags.resize(1 + below(shape_.max_tags));
    for (std::string& tag : record.tags) tag = new_tag();
    if (chance(20)) record.headers.resize(1 + below(4));
    for (ModelHeader& header : record.headers) header = new_header();
    return record;
  }

  // Adds the batch to the model, and returns the receipt that it must get.
  Receipt fill(Batch& batch, const Stream& stream) {
    std::vector<PartitionReceipt> shares(partition_count());
    untagged_percent_ = chance(15) ? 100 : 10;
    const std::uint64_t most = chance(30) ? shape_.min_batch_records : shape_.max_batch_records;
    for (std::uint64_t left = shape_.min_batch_records + below(most - shape_.min_batch_records + 1);
         left > 0; --left) {
      ModelRecord record = new_record();
      std::optional<std::uint32_t> named;
      if (chance(10) || (!record.key && partition_count() > 1)) named = any_partition();
      const std::uint32_t partition = named ? *named : ok(stream.route(record.key.value_or("")));
      record.add_to(batch, named);
      PartitionReceipt& share = shares[partition];
      if (share.stored++ == 0) share = {partition, model_.partitions[partition].next_offset, 1};
      model_.partitions[partition].append(std::move(record));
    }
    std::erase_if(shares, [](const PartitionReceipt& share) { return share.stored == 0; });
    return {shares};
  }

  static bool same(const Result<Receipt>& receipt, const Receipt& expected) {
    return receipt && std::ranges::equal(receipt->partitions, expected.partitions,
                                         [](const auto& left, const auto& right) {
                                           return left.partition == right.partition &&
                                                  left.first_offset == right.first_offset &&
                                                  left.stored == right.stored &&
                                                  left.duplicates.empty();
                                         });
  }

  void write(const Stream& stream, std::uint64_t batches) {
    std::atomic<std::uint64_t> right_receipts = 0;
    Producer producer = ok(stream.producer());
    const auto blocking_percent = shape_.run_per_batch ? 100 : pick<std::uint64_t>({0, 30, 100});
    missing_time_percent_ = pick<std::uint64_t>({0, 0, 0, 10, 100});
    extreme_time_percent_ = pick<std::uint64_t>({0, 0, 0, 2});
    for (std::uint64_t number = 0; number < batches; ++number) {
      append_clock_.advance(kTickOfBatch);
      Batch batch;
      auto count = [&right_receipts, expected = fill(batch, stream)](const Result<Receipt>& got) {
        right_receipts += same(got, expected) ? 1 : 0;
      };
      if (chance(blocking_percent)) {
        count(producer.append(std::move(batch)));
      } else {
        ok(producer.append(std::move(batch), std::move(count)));
      }
    }
    ok(producer.wait());
    if (right_receipts != batches) throw std::runtime_error("a receipt is wrong");
    model_.learn_append_times(stream);
  }

  void trim(const Stream& stream) {
    const std::uint32_t number = any_partition();
    ModelPartition& partition = model_.partitions[number];
    const std::uint64_t offset =
        chance(10) ? partition.next_offset : below(partition.next_offset + 1);
    ok(stream.trim(number, offset));
    partition.trim(offset);
  }

  // The limit is lifted again, so that later appends remove nothing behind the model's back.
  static void apply_once(const Stream& stream, const StreamConfig& limited) {
    const StreamConfig unlimited = stream.config();
    ok(stream.alter(limited));
    ok(stream.apply_retention());
    ok(stream.alter(unlimited));
  }

  void expire_by_age(const Stream& stream) {
    StreamConfig config = stream.config();
    config.max_age = kTickOfBatch * (1 + below(shape_.batches));
    append_clock_.advance(kTickOfBatch * below(3));
    apply_once(stream, config);
    const Time cutoff = append_clock_.now() - *config.max_age;
    for (const PartitionInfo& info : ok(stream.info()).partitions) {
      ModelPartition& partition = model_.partitions[info.partition];
      const auto kept = std::ranges::lower_bound(partition.records, std::optional(cutoff), {},
                                                 &ModelRecord::append_time);
      // Anywhere in the gap that compaction may have left before the first record that is kept.
      partition.trim(std::clamp(
          info.first_offset,
          kept == partition.records.begin() ? partition.first_offset : std::prev(kept)->offset + 1,
          kept == partition.records.end() ? partition.next_offset : kept->offset));
    }
  }

  // Where the cut falls is the engine's choice.
  void expire_by_size(const Stream& stream) {
    StreamConfig config = stream.config();
    config.max_bytes = limits::kMinRetainedBytes + below(100'000);
    apply_once(stream, config);
    for (const PartitionInfo& info : ok(stream.info()).partitions) {
      EXPECT_TRUE(info.bytes <= config.max_bytes || info.segments == 1)
          << info.bytes << " bytes in " << info.segments << " segments, over " << *config.max_bytes;
      model_.partitions[info.partition].trim(info.first_offset);
    }
  }

  void compact(const Stream& stream) {
    const Time cutoff = append_clock_.now() - stream.config().tombstone_grace;
    std::uint64_t dropped = 0;
    for (ModelPartition& partition : model_.partitions) {
      if (shape_.compacted_keys > 0) dropped += partition.compact(cutoff);
    }
    EXPECT_EQ(ok(stream.compact()), dropped);
  }

  void keep_up(const Stream& stream) {
    const std::uint64_t action = below(background_ == Background::kOn ? 6 : 8);
    if (action < 3) {
      compact(stream);
    } else if (action < 5) {
      trim(stream);
    } else if (action == 5) {
      StreamConfig config = stream.config();
      config.compression = any_codec();
      ok(stream.alter(config));
    } else if (action == 6) {
      expire_by_age(stream);
    } else {
      expire_by_size(stream);
    }
    check_counts(stream);
    query(stream, 2);
  }

  // Some readers are made first and live through the appends, part read or not at all.
  void write_and_query(const Stream& stream) {
    std::list<Probe> standing;
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      if (chance(70)) standing.push_back(random_probe(stream));
      write(stream, shape_.batches / kRounds);
      for (Probe& each : standing) drain(each, pick<std::uint64_t>({0, 1, 2, kAllSteps}));
      query(stream, 2);
      for (std::uint64_t count = 0; count < shape_.upkeep_steps; ++count) {
        // Where such a seek lands depends on whether it ran before the removal or after.
        standing.remove_if([](const Probe& each) { return each.seeks_by_time; });
        keep_up(stream);
      }
    }
    for (Probe& each : standing) drain(each);
  }

  // Queries are made from a real record where there is one, so that they match and hit the edges.
  const ModelRecord& sample() {
    const std::vector<ModelRecord>& records = model_.partitions[any_partition()].records;
    return records.empty() ? no_record_ : records[below(records.size())];
  }

  Time near(Time time) {
    if (chance(10) || time == Time::min() || time == Time::max()) return extreme_time();
    return time + std::chrono::nanoseconds(static_cast<std::int64_t>(below(3)) - 1);
  }

  std::string tag_of(const ModelRecord& record) {
    return record.tags.empty() || chance(10) ? new_tag() : pick(record.tags);
  }

  Filter random_filter() {
    Filter filter;
    if (chance(25)) return filter;
    const ModelRecord& record = sample();
    if (chance(55)) filter.any_tag.resize(1 + below(chance(15) ? 20 : 2));
    for (std::string& tag : filter.any_tag) tag = tag_of(chance(50) ? record : sample());
    if (chance(30)) filter.all_tags.resize(1 + below(2));
    for (std::string& tag : filter.all_tags) tag = tag_of(record);
    filter.untagged = chance(20);
    if (chance(30)) filter.since = near(sample().time());
    if (chance(30)) filter.until = near(sample().time());
    return filter;
  }

  Probe random_probe(const Stream& stream) {
    using enum Start::Kind;
    Start start{.kind = pick<Start::Kind>(
                    {kFirst, kFirst, kLast, kNext, kOffset, kOffset, kTime, kTime, kAppendTime})};
    start.offset = chance(80) ? sample().offset : model_.partitions[0].next_offset + below(20);
    if (chance(3)) start.offset = std::numeric_limits<std::uint64_t>::max();
    start.time = near(start.kind == kTime ? sample().time() : *sample().append_time);

    ReaderOptions options{.filter = random_filter(), .follow = chance(70)};
    if (chance(30)) options.partitions = {any_partition(), any_partition()};
    if (!positions_.empty() && chance(35)) {
      options.resume = {pick(positions_)};
      const Position other = pick(positions_);
      if (other.partition != options.resume[0].partition) options.resume.push_back(other);
    }
    return probe(stream, start, options);
  }

  Probe probe(const Stream& stream, const Start& start, ReaderOptions options) {
    options.from = start.from();
    return {ok(stream.reader(options)), Expectation(model_, start, options),
            "reader " + std::to_string(++readers_made_) + ", with a start of kind " +
                std::to_string(std::to_underlying(start.kind)),
            start.kind == Start::Kind::kTime || start.kind == Start::Kind::kAppendTime};
  }

  Slice step(Reader& reader) {
    const std::uint64_t way = below(3);
    if (way == 0) return ok(reader.next());
    if (way == 1) return ok(reader.next(std::chrono::microseconds(below(100))));
    Slice slice = ok(reader.try_next());
    for (; slice.kind() == Slice::Kind::kPending; slice = ok(reader.try_next())) {
      if (chance(10)) return ok(reader.next());
      pollfd ready{.fd = ok(reader.descriptor()), .events = POLLIN};
      if (::poll(&ready, 1, kPatienceMs) == 0) throw std::runtime_error("no wake-up came");
    }
    return slice;
  }

  void drain(Probe& probe, std::uint64_t max_steps = kAllSteps) try {
    for (bool caught_up = false; !caught_up && max_steps > 0; --max_steps) {
      const Slice slice = step(probe.reader);
      probe.expectation.check(slice);
      caught_up = slice.caught_up();
    }
    if (probe.reader.stats().records_matched != probe.expectation.records_seen()) {
      throw std::runtime_error("records_matched is wrong");
    }
    const std::vector<Position>& offered = probe.expectation.positions();
    if (!offered.empty()) positions_.push_back(pick(offered));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(probe.description + ": " + error.what());
  }

  void query(const Stream& stream, int count) {
    for (; count > 0; --count) {
      Probe each = random_probe(stream);
      drain(each);
    }
  }

  // Returns the number of records.
  std::uint64_t check_counts(const Stream& stream) const {
    std::uint64_t records = 0;
    for (const PartitionInfo& info : ok(stream.info()).partitions) {
      EXPECT_EQ(info.first_offset, model_.partitions[info.partition].first_offset);
      EXPECT_EQ(info.next_offset, model_.partitions[info.partition].next_offset);
      EXPECT_EQ(info.records, model_.partitions[info.partition].records.size());
      records += info.records;
    }
    return records;
  }

  void check_totals(const Stream& stream) const {
    const std::uint64_t records = check_counts(stream);
    const Verification verified = ok(stream.verify());
    EXPECT_EQ(verified.records, records);
    EXPECT_TRUE(verified.damage.empty());
    EXPECT_EQ(verified.warnings, Strings());
    std::uintmax_t index_bytes = 0;
    for (const auto& file : files_in(stream.path(), ".idx")) {
      index_bytes = std::max(index_bytes, std::filesystem::file_size(file));
    }
    EXPECT_GE(index_bytes, shape_.min_index_bytes);
  }

  static constexpr std::uint64_t kRounds = 3;
  static constexpr std::chrono::seconds kTickOfBatch{1};
  static constexpr std::uint64_t kAllSteps = std::numeric_limits<std::uint64_t>::max();

  std::mt19937_64 random_;
  const Shape shape_;
  std::string noise_ = std::string(65'536, '\0');
  const ModelRecord no_record_{.append_time = Time()};
  Model model_;
  SteeredClock append_clock_;
  Background background_ = Background::kOn;
  std::vector<Position> positions_;
  std::int64_t clock_ns_ = -2000;
  std::uint64_t untagged_percent_ = 0;
  std::uint64_t missing_time_percent_ = 0;
  std::uint64_t extreme_time_percent_ = 0;
  int readers_made_ = 0;
};

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text ? std::stoull(text) : otherwise;
}

class ReplayEqualsALinearScan : public OnEachBackend {
 protected:
  static void run(std::uint64_t default_seeds, const Shape& shape) {
    // Each back end gets seeds of its own, which doubles the variety.
    const std::uint64_t first =
        setting("SLUICE_PROPERTY_FIRST_SEED", GetParam() == IoBackend::kPosix ? 1'000'000 : 0);
    const std::uint64_t count = setting("SLUICE_PROPERTY_SEEDS", default_seeds);
    for (std::uint64_t seed = first; seed < first + count && !HasFailure(); ++seed) {
      SCOPED_TRACE("SLUICE_PROPERTY_SEEDS=1 SLUICE_PROPERTY_FIRST_SEED=" + std::to_string(seed));
      EXPECT_NO_THROW(Trial(seed, shape).run(GetParam()));
    }
  }
};

TEST_P(ReplayEqualsALinearScan, OverManyPartitionsAndSmallSegments) {
  run(4, {.max_partitions = 5,
          .segment_bytes = {4096, 30'000, 300'000},
          .batches = 9,
          .max_batch_records = 50,
          .large_body_percent = 2});
}

TEST_P(ReplayEqualsALinearScan, OverRunsOfManyChunks) {
  run(2, {.max_partitions = 2,
          .segment_bytes = {1 << 20, 1 << 28},
          .batches = 6,
          .max_batch_records = 700,
          .max_body_bytes = 1500,
          .large_body_percent = 1});
}

TEST_P(ReplayEqualsALinearScan, OverIndexPagesOfTinyRuns) {
  run(1,
      {.batches = 450, .max_batch_records = 2, .run_per_batch = true, .min_index_bytes = 70'000});
}

TEST_P(ReplayEqualsALinearScan, OverIndexPagesOfManyTags) {
  run(1, {.batches = 21,
          .min_batch_records = 50,
          .max_batch_records = 60,
          .max_tags = limits::kMaxTags,
          .min_index_bytes = 70'000});
}

TEST_P(ReplayEqualsALinearScan, AfterTrimsRetentionRegroupingAndChangesOfCodec) {
  run(2, {.max_partitions = 2,
          .segment_bytes = {4096, 60'000, 1 << 20},
          .batches = 12,
          .max_batch_records = 120,
          .large_body_percent = 1,
          .upkeep_steps = 2});
}

TEST_P(ReplayEqualsALinearScan, AfterCompactionByKeyAmongTheOtherUpkeep) {
  run(2, {.max_partitions = 2,
          .segment_bytes = {30'000, 1 << 20},
          .batches = 9,
          .max_batch_records = 100,
          .large_body_percent = 1,
          .upkeep_steps = 2,
          .compacted_keys = 150});
}

INSTANTIATE_TEST_SUITE_P(, ReplayEqualsALinearScan, OnEachBackend::backends(), OnEachBackend::name);

}  // namespace
}  // namespace sluice::test
