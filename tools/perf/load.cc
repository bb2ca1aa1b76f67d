#include "perf/load.h"

#include <pthread.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <iterator>
#include <limits>
#include <thread>

#include "common/console.h"
#include "common/stop.h"
#include "perf/hardware.h"
#include "perf/load_threads.h"
#include "sluice/metrics.h"

namespace sluice::cli::perf {
namespace {

// The confirms since a point in time.
struct Window {
  Nanoseconds since{};
  Histogram confirms;

  Sample close(Nanoseconds now) {
    const auto quantile_us = [&](double share) {
      return confirms.count() > 0 ? confirms.quantile_us(share)
                                  : std::numeric_limits<double>::quiet_NaN();
    };
    const Sample sample{
        .seconds = in_seconds(now),
        .records_per_second = static_cast<double>(confirms.count()) / in_seconds(now - since),
        .confirm_p50_us = quantile_us(0.5),
        .confirm_p99_us = quantile_us(0.99),
        .confirm_max_us = quantile_us(1)};
    since = now;
    confirms.clear();
    return sample;
  }
};

class LoadRun {
 public:
  LoadRun(const char* name, const Stream& stream, const Workload& workload, const LoadPlan& plan)
      : name_(name),
        stream_(stream),
        workload_(workload),
        plan_(plan),
        tags_(workload.cardinality),
        state_(plan),
        meter_(drive_under(stream.path())) {}
  LoadRun(const LoadRun&) = delete;
  LoadRun& operator=(const LoadRun&) = delete;
  ~LoadRun() {
    state_.halted = true;
    join_threads();
  }

  Outcome<LoadResult> run() {
    SLUICE_TRY(prepare(stream_));
    start_threads();
    watch_producers();
    replayed_bytes_at_end_ = replayed_bytes_;
    join_threads();
    cpu_ = process_cpu_time() - cpu_at_start_;
    usage_ = meter_.finish();
    if (state_.failure) return std::unexpected(*state_.failure);
    workload_.records = state_.next_sequence;
    const Tally appended = consumers_.empty() ? Tally{} : workload_.tally();
    for (const LoadConsumer& consumer : consumers_) {
      SLUICE_TRY(check_tally(consumer.tally(), appended, "a live reader"));
    }
    return summarize();
  }

 private:
  static constexpr std::chrono::milliseconds kTick{100};
  static constexpr int kTicksPerLine = 10;
  // A long run's samples grow longer, so that a day has a few thousand.
  static constexpr int kEvenSamples = 300;

  Outcome<> prepare(const Stream& stream) {
    const Compression compression = stream.config().compression;
    for (std::uint64_t number = 0; number < plan_.producers; ++number) {
      Producer producer = SLUICE_TRY(stream.producer());
      producers_.emplace_back(state_, number, RecordMaker(workload_, tags_, compression, number),
                              std::move(producer));
    }
    while (consumers_.size() < plan_.consumers) {
      Reader reader = SLUICE_TRY(stream.reader());
      consumers_.emplace_back(state_, std::move(reader));
    }
    return {};
  }

  void spawn(const char* thread_name, std::function<void()> work) {
    threads_.emplace_back([this, thread_name, work = std::move(work)] {
      ::pthread_setname_np(::pthread_self(), thread_name);
      {
        const std::scoped_lock started(state_.mutex);
      }
      work();
      meter_.note_this_thread();
    });
  }

  void start_threads() {
    // Holds them back, so that starting them is not timed.
    const std::scoped_lock lock(state_.mutex);
    for (LoadConsumer& consumer : consumers_) {
      spawn("perf-consumer", [this, &consumer] { state_.note(consumer.run()); });
    }
    if (plan_.replayed_beside) {
      spawn("perf-replay", [this] {
        state_.note(plan_.replayed_beside->replay_until(state_.all_confirmed, replayed_bytes_));
      });
    }
    for (LoadProducer& producer : producers_) {
      spawn("perf-producer", [this, &producer] {
        state_.note(producer.run());
        const std::scoped_lock ended(state_.mutex);
        ++state_.producers_ended;
        state_.thread_ended.notify_one();
      });
    }
    meter_.restart();
    cpu_at_start_ = process_cpu_time();
    state_.start = Clock::now();
    state_.measured_from = state_.start + plan_.warmup;
    state_.end = plan_.duration ? state_.measured_from + *plan_.duration : Clock::time_point::max();
  }

  void join_threads() {
    state_.all_confirmed = true;
    for (std::thread& thread : threads_) thread.join();
    threads_.clear();
  }

  bool producers_end_by(Clock::time_point deadline) {
    std::unique_lock lock(state_.mutex);
    return state_.thread_ended.wait_until(
        lock, deadline, [&] { return state_.producers_ended == producers_.size(); });
  }

  void watch_producers() {
    bool warming_up = plan_.warmup > Nanoseconds(0);
    Window for_line;
    Window for_sample;
    Histogram recent;
    for (std::int64_t tick = 1;; ++tick) {
      const Clock::time_point tick_end = state_.start + tick * kTick;
      if (warming_up && state_.measured_from <= tick_end) {
        producers_end_by(state_.measured_from);
        meter_.restart();
        upkeep_before_ = upkeep_so_far();
        cpu_at_start_ = process_cpu_time();
        replayed_bytes_ = 0;
        warming_up = false;
      }
      const bool ended = producers_end_by(tick_end);
      for (LoadProducer& producer : producers_) {
        producer.swap_recent(recent);
        for_line.confirms.add(recent);
        for_sample.confirms.add(recent);
        recent.clear();
      }
      const Nanoseconds now = Clock::now() - state_.start;
      // A sliver of time, at the end or after this thread was held up, would plot as a wild rate.
      if (now - for_sample.since >= std::max<Nanoseconds>(kTick / 2, now / kEvenSamples) ||
          (ended && timeline_.empty())) {
        Sample& sample = timeline_.emplace_back(for_sample.close(now));
        const Upkeep before = std::exchange(upkeep_, upkeep_so_far());
        sample.rolls = upkeep_.rolls - before.rolls;
        sample.rewritten_bytes = upkeep_.rewritten_bytes - before.rewritten_bytes;
      }
      if (ended) return;
      if (tick % kTicksPerLine == 0) print_line(for_line.close(now));
    }
  }

  Upkeep upkeep_so_far() const {
    const Result<std::vector<PartitionMetrics>> partitions = metrics(stream_);
    if (!partitions) return upkeep_;
    Upkeep total;
    for (const PartitionMetrics& partition : *partitions) {
      total.rolls += std::max<std::uint64_t>(partition.segments_begun, 1) - 1;
      total.rewritten_bytes += partition.rewritten_bytes;
    }
    return total;
  }

  void print_line(const Sample& sample) const {
    const double mb_per_second =
        sample.records_per_second * static_cast<double>(workload_.size_bytes) / 1e6;
    print_error_line(
        fmt::format("{} {:3.0f} s: {:>10} records/s {:>6} MB/s, confirm p50 {}, p99 {}, max {} µs",
                    name_, sample.seconds, readable(sample.records_per_second),
                    readable(mb_per_second), readable(sample.confirm_p50_us),
                    readable(sample.confirm_p99_us), readable(sample.confirm_max_us)));
  }

  LoadResult summarize() {
    StagedHistogram confirms;
    Nanoseconds elapsed{};
    for (const LoadProducer& producer : producers_) {
      confirms.add(producer.confirms());
      elapsed = std::max(elapsed, producer.last_confirm() - state_.measured_from);
    }
    const std::uint64_t records = confirms.times().count();
    LoadResult result{.section = {.key = name_}, .appended_records = workload_.records};
    if (records == 0) return result;
    result.records_per_second = static_cast<double>(records) / in_seconds(elapsed);
    result.measured_records = records;
    result.usage = usage_;
    const Upkeep upkeep = upkeep_so_far();
    result.upkeep = {upkeep.rolls - upkeep_before_.rolls,
                     upkeep.rewritten_bytes - upkeep_before_.rewritten_bytes};

    Section& section = result.section;
    section.figures = rate_figures(records, records * workload_.size_bytes, elapsed, cpu_);
    section.latencies = {{"confirm_us", "confirm", confirms.times()}};
    section.stages = {{"typical", "typical", confirms.mean_between(0.25, 0.75)},
                      {"slowest_1_percent", "slowest 1%", confirms.mean_between(0.99, 1)},
                      {"slowest_0_1_percent", "slowest 0.1%", confirms.mean_between(0.999, 1)}};
    section.timeline = std::move(timeline_);
    if (!consumers_.empty()) add_deliveries(section);
    if (plan_.replayed_beside) {
      section.figures.push_back(
          Figure::number("replayed_mb_per_second", "MB/s replayed beside it",
                         static_cast<double>(replayed_bytes_at_end_) / 1e6 / in_seconds(elapsed)));
    }
    std::ranges::move(usage_.write_figures(records * workload_.size_bytes),
                      std::back_inserter(section.figures));
    section.figures.push_back(usage_.contention_figure());
    section.figures.push_back(Figure::count("rolls", "rolls", result.upkeep.rolls));
    section.figures.push_back(
        Figure::size("rewritten_bytes", "rewritten", result.upkeep.rewritten_bytes));
    add_plan(section.figures);
    return result;
  }

  void add_deliveries(Section& section) const {
    Histogram deliveries;
    Nanoseconds elapsed{};
    for (const LoadConsumer& consumer : consumers_) {
      deliveries.add(consumer.deliveries());
      elapsed = std::max(elapsed, consumer.last_delivery() - state_.measured_from);
    }
    section.figures.push_back(
        Figure::number("delivered_per_second", "delivered/s",
                       static_cast<double>(deliveries.count()) / in_seconds(elapsed)));
    section.latencies.push_back({"end_to_end_us", "end to end", std::move(deliveries)});
  }

  void add_plan(std::vector<Figure>& figures) const {
    figures.push_back(Figure::limit("rate", "rate asked for", plan_.rate));
    figures.push_back(Figure::count("producers", "producers", plan_.producers));
    figures.push_back(Figure::count("consumers", "consumers", plan_.consumers));
    figures.push_back(Figure::count("batch", "batch", plan_.batch_records));
    figures.push_back(Figure::limit("in_flight", "in flight", plan_.batches_in_flight));
    figures.push_back(Figure::flag("blocking", "blocking", plan_.blocking));
    figures.push_back(Figure::number("warmup_seconds", "warm-up s", in_seconds(plan_.warmup)));
  }

  const char* name_;
  const Stream& stream_;
  Workload workload_;
  const LoadPlan& plan_;
  TagTable tags_;
  LoadState state_;
  UsageMeter meter_;
  std::deque<LoadProducer> producers_;
  std::deque<LoadConsumer> consumers_;
  std::vector<std::thread> threads_;

  std::atomic<std::uint64_t> replayed_bytes_ = 0;
  std::uint64_t replayed_bytes_at_end_ = 0;
  Nanoseconds cpu_at_start_{};
  Nanoseconds cpu_{};
  Usage usage_;
  Upkeep upkeep_before_;  // Of the warm-up.
  Upkeep upkeep_;         // As of the last sample.
  std::vector<Sample> timeline_;
};

}  // namespace

Outcome<LoadResult> run_load(const char* name, const Stream& stream, const Workload& workload,
                             const LoadPlan& plan) {
  return LoadRun(name, stream, workload, plan).run();
}

}  // namespace sluice::cli::perf
