// `sluice perf`: what it counts and checks, never how fast it goes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "perf/histogram.h"
#include "perf/sweep.h"
#include "perf/verdict.h"
#include "sluice/engine.h"
#include "tests/tools/process.h"

namespace sluice::cli::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Perf : public testing::Test {
 protected:
  static Finished perf(std::vector<std::string> words, int status = 0) {
    words.insert(words.begin(), "perf");
    Finished run = run_sluice(words);
    EXPECT_EQ(run.status, status) << run.err;
    return run;
  }

  // The number under the last key, each key being looked for after the one before.
  static double number(const std::string& json, std::initializer_list<std::string> keys) {
    std::size_t at = 0;
    for (const std::string& key : keys) {
      at = json.find('"' + key + "\":", at);
      if (at == std::string::npos) return -1;
      at += key.size() + 3;
    }
    return std::stod(json.substr(at));
  }

  Scratch scratch;
  std::string stream = scratch.path("stream");
};

TEST_F(Perf, CountsEveryPhaseAndKeepsANamedStream) {
  const std::string json =
      perf({stream, "--records", "1001", "--size", "100", "--partitions", "3", "--producers", "2",
            "--consumers", "2", "--batch", "70", "--cardinality", "4", "--seeks", "5", "--json"})
          .out;
  EXPECT_EQ(number(json, {"append", "records"}), 1001);
  EXPECT_EQ(number(json, {"append", "end_to_end_us", "count"}), 2002);
  EXPECT_GT(number(json, {"live", "confirm_us", "count"}), 0);
  EXPECT_EQ(number(json, {"replay", "records"}), 1001);
  EXPECT_GT(number(json, {"replay", "bytes_read"}), 100'100);
  EXPECT_EQ(number(json, {"seek", "by_time_us", "count"}), 5);
  EXPECT_EQ(number(json, {"seek", "first_by_offset_us", "count"}), 5);
  EXPECT_EQ(run_sluice({"read", stream, "--count"}).out, "1001\n");

  const std::string all = perf({stream, "--only", "filter", "--selectivity", "100", "--json"}).out;
  EXPECT_EQ(number(all, {"filter", "records"}), 1001);
  EXPECT_THAT(all, Not(HasSubstr("\"append\"")));
  EXPECT_THAT(perf({stream}, 1).err, HasSubstr("appends only to a new stream"));
  EXPECT_THAT(perf({stream, "--only", "seek", "--size", "200"}, 2).err,
              HasSubstr("another --size"));
}

TEST_F(Perf, FailsWhenAReadReturnsOtherRecordsThanWereAppended) {
  perf({stream, "--only", "append", "--records", "50", "--cardinality", "2"});
  {
    // As many records as before, of the same size, but the first is gone and another has come.
    const Stream opened = Engine::start()->open(stream).value();
    const std::string body(1024, 'x');
    Batch batch;
    ASSERT_TRUE(batch.add({.body = body}, {"value:0"}));
    ASSERT_TRUE(opened.producer()->append(std::move(batch)));
    ASSERT_TRUE(opened.trim(0, 1));
  }
  EXPECT_THAT(perf({stream, "--only", "replay"}, 1).err, HasSubstr("the wrong records"));
  EXPECT_THAT(perf({stream, "--only", "filter", "--selectivity", "100"}, 1).err,
              HasSubstr("the wrong records"));
}

TEST_F(Perf, BodiesCompressOnlyWhenAskedTo) {
  const auto stored_bytes = [&](std::vector<std::string> words) {
    words.insert(words.end(), {"--directory", scratch.path(""), "--only", "append", "--records",
                               "300", "--compression", "zstd", "--json"});
    return number(perf(words).out, {"stream_bytes"});
  };
  EXPECT_GT(stored_bytes({}), 300 * 1024);
  EXPECT_LT(stored_bytes({"--compressible"}), 150 * 1024);
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path("")));
}

TEST_F(Perf, ATimeWithoutConfirmsHasNoLatency) {
  const Finished run = perf({"--only", "append", "--records", "3", "--rate", "1", "--batch", "1",
                             "--json", "--html", scratch.path("report.html")});
  EXPECT_THAT(run.out, AllOf(HasSubstr(R"("confirm_p50_us":null)"),
                             Not(HasSubstr(R"("confirm_p50_us":0,)"))));
  EXPECT_THAT(scratch.read("report.html"), Not(HasSubstr(",nan")));
}

TEST_F(Perf, TheReportShowsAPathAsText) {
  perf({scratch.path("<b>&\x1b"), "--only", "append", "--records", "9", "--html",
        scratch.path("report.html")});
  EXPECT_THAT(scratch.read("report.html"),
              AllOf(HasSubstr("&#60;b&#62;&#38;\\x1b"), HasSubstr("<polyline"),
                    Not(HasSubstr("<b>")), Not(HasSubstr("nan,")), Not(HasSubstr(",inf"))));
}

TEST_F(Perf, ASignalEndsItWithAReportAndNothingLeftBehind) {
  Process process(
      {"perf", "--directory", scratch.path(""), "--rate", "100", "--duration", "1h", "--json"});
  for (int tries = 0; tries < 12'000 && std::filesystem::is_empty(scratch.path("")); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  process.signal(SIGINT);
  const Finished run = process.wait();
  EXPECT_EQ(run.status, 1) << run.err;
  EXPECT_THAT(run.out, HasSubstr(R"("complete":false)"));
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path("")));
}

TEST_F(Perf, RefusesWhatItCannotDoBeforeMakingAnything) {
  EXPECT_THAT(perf({stream, "--size", "15"}, 2).err, HasSubstr("--size takes 16 to"));
  EXPECT_THAT(perf({stream, "--rate", "0"}, 2).err, HasSubstr("--rate takes 1 to"));
  EXPECT_THAT(perf({stream, "--cardinality", "0", "--only", "append", "--only", "filter"}, 2).err,
              HasSubstr("cannot be filtered"));
  EXPECT_THAT(perf({stream, "--html", scratch.path("no/such")}, 1).err, HasSubstr("cannot write"));
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path("")));
}

TEST_F(Perf, SetsEachPhaseBesideTheDriveUnlessToldNotTo) {
  const std::vector<std::string> words = {stream, "--records",  "3000",  "--segment-bytes",
                                          "1MiB", "--duration", "100ms", "--seeks",
                                          "5",    "--json"};
  const std::string json = perf(words).out;
  for (const char* phase : {"append", "replay"}) {
    EXPECT_GT(number(json, {phase, "drive_mb_per_second"}), 0) << phase;
  }
  EXPECT_GT(number(json, {"seek", "drive_us", "p50"}), 0);
  // Without a duration, which a busy machine could spend on one batch.
  const std::string all_records = perf({scratch.path("all"), "--records", "3000", "--segment-bytes",
                                        "1MiB", "--only", "append", "--skip-drive", "--json"})
                                      .out;
  EXPECT_GE(number(all_records, {"append", "rolls"}), 2);
  EXPECT_THAT(json, AllOf(HasSubstr(R"("limited_by":")"), HasSubstr("--segment-bytes 1MiB")));
  EXPECT_THAT(perf({stream, "--only", "replay", "--skip-drive", "--json"}).out,
              AllOf(Not(HasSubstr("limited_by")), Not(HasSubstr("drive_mb_per_second"))));
}

TEST_F(Perf, ComparesTwoReportsHoweverTheyWereSaved) {
  const auto report = [&](const std::string& size) {
    return perf({"--only", "append", "--records", "100", "--size", size, "--skip-drive", "--json"})
        .out;
  };
  const std::string first = scratch.write("<a>.json", report("111"));
  const std::string second = scratch.write("b.json", "\xEF\xBB\xBF" + report("222") + "\r\n");
  EXPECT_THAT(perf({"--compare", first, second, "--html", scratch.path("both.html")}).out,
              testing::ContainsRegex("111 +222"));
  EXPECT_THAT(scratch.read("both.html"),
              AllOf(HasSubstr("&#60;a&#62;.json"), HasSubstr("<polyline")));

  EXPECT_THAT(perf({"--compare", first}, 2).err, HasSubstr("two files"));
  for (const char* text : {"", "{}", "[1", "append: 5 MB/s"}) {
    EXPECT_THAT(perf({"--compare", first, scratch.write("other", text)}, 1).err,
                HasSubstr("other is not a report of sluice perf"));
  }
}

TEST_F(Perf, ASweepPlotsItsSteps) {
  const std::string json =
      perf({"--sweep", "--rate", "2000", "--duration", "50ms", "--warmup", "0s", "--directory",
            scratch.path(""), "--json", "--html", scratch.path("sweep.html")})
          .out;
  EXPECT_EQ(number(json, {"sweep", "steps", "rate"}), 100);
  EXPECT_THAT(scratch.read("sweep.html"), HasSubstr("Confirm latency by rate"));
}

TEST(PerfSweep, StopsAfterTheFirstRateThatIsTooMuch) {
  std::vector<std::uint64_t> rates;
  const auto section = perf::sweep(1000, [&](std::uint64_t rate) -> Outcome<perf::LoadResult> {
    rates.push_back(rate);
    perf::LoadResult result;
    result.records_per_second = std::min(static_cast<double>(rate), 320.0);
    result.section.latencies.emplace_back().times.add(std::chrono::microseconds(200));
    return result;
  });
  EXPECT_THAT(rates, testing::ElementsAre(50, 100, 200, 300, 400));
  EXPECT_THAT(section.value().verdict.value().text, HasSubstr("keeps up with 300 records/s"));
}

TEST(PerfVerdict, NamesWhatLimitsARate) {
  perf::Usage contended;
  contended.contention_share = 0.4;
  EXPECT_EQ(perf::judge_write_rate(90e6, 0, 100e6, contended).limit, "drive");
  EXPECT_EQ(perf::judge_write_rate(50e6, 0, 100e6, contended).limit, "contention");
  EXPECT_EQ(perf::judge_write_rate(50e6, 0, 100e6, {}).limit, "waiting");
  EXPECT_THAT(perf::judge_write_rate(90e6, 45e6, 100e6, {}).text, HasSubstr("Rewrites were 50%"));
  EXPECT_EQ(perf::judge_read_rate(90e6, 100e6, 1, {}).limit, "drive");
  EXPECT_EQ(perf::judge_read_rate(50e6, 100e6, 1, {}).limit, "cpu");
}

TEST(PerfVerdict, BlamesTheDriveOnlyForATailThatItHasAlone) {
  const auto times = [](int tail_us) {
    perf::Histogram histogram;
    histogram.add(std::chrono::microseconds(100), 950);
    histogram.add(std::chrono::microseconds(tail_us), 50);
    return histogram;
  };
  const perf::StagesUs queued = {0, 4000, 0, 100};
  EXPECT_EQ(perf::judge_confirm_times(times(5000), times(4000), queued, {}, {}).limit, "drive");
  EXPECT_THAT(
      perf::judge_confirm_times(times(5000), times(200), queued, {.rolls = 3}, {}).text,
      AllOf(HasSubstr("but not the tail"), HasSubstr("a new segment"), HasSubstr("3 rolls")));
}

TEST(PerfHistogram, QuantilesAreNeverLowAndWithinOnePercent) {
  perf::Histogram times;
  for (std::int64_t n = 1; n <= 10'000; ++n) times.add(std::chrono::nanoseconds(n * n * n));
  for (const int rank : {1, 5, 7, 700, 5000, 9900, 9999}) {
    const double exact_us = 1e-3 * rank * rank * rank;
    EXPECT_GE(times.quantile_us(rank / 1e4), exact_us * (1 - 1e-12)) << rank;
    EXPECT_LE(times.quantile_us(rank / 1e4), exact_us * 1.01) << rank;
  }
  EXPECT_DOUBLE_EQ(times.quantile_us(1), 1e9);
}

TEST(PerfHistogram, AQuantileNeedsEnoughMeasuredTimes) {
  perf::Histogram times;
  for (int batch = 0; batch < 100; ++batch) times.add(std::chrono::microseconds(batch), 1000);
  EXPECT_TRUE(times.resolves(0.99));
  EXPECT_FALSE(times.resolves(0.999));
}

TEST_F(Perf, ARunThatFailsLeavesNothingBehind) {
  const Finished run =
      run_sluice({"perf", scratch.path("kept"), "--only", "append", "--rate", "1", "--duration",
                  "1ms", "--warmup", "0s", "--html", scratch.path("page")});
  EXPECT_EQ(run.status, 2) << run.err;
  EXPECT_FALSE(std::filesystem::exists(scratch.path("kept")));
  EXPECT_FALSE(std::filesystem::exists(scratch.path("page")));
}

TEST(PerfHistogram, StagesAreAveragedOverTheRanksAskedFor) {
  perf::StagedHistogram confirms;
  confirms.add(std::chrono::microseconds(100), {0, 0, 0, 100}, 995);
  confirms.add(std::chrono::microseconds(900), {0, 800, 0, 100}, 5);
  EXPECT_NEAR(confirms.mean_between(0.25, 0.75)[1], 0, 1e-6);
  EXPECT_NEAR(confirms.mean_between(0.99, 1)[1], 400, 1e-6);
  EXPECT_NEAR(confirms.mean_between(0.999, 1)[1], 800, 1e-6);
  EXPECT_NEAR(confirms.mean_between(0.99, 1)[3], 100, 1e-6);
}

}  // namespace
}  // namespace sluice::cli::test
