// `read --consumer`, `--where`, `copy` and `consumer` in the real binary, and all of them killed at
// random. SLUICE_TEST_EVENTS sets the size of the killing tests, and SLUICE_TEST_SEED their seed.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <random>
#include <thread>

#include "sluice/sluice.h"
#include "tests/faults/confinement.h"
#include "tests/tools/process.h"

namespace sluice::cli::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

int setting(const char* name, int otherwise) {
  const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text ? std::stoi(text) : otherwise;
}

// Lines {"n":N,"key":K} for N from `first` up to `end`.
template <typename KeyOf>
std::string events(int first, int end, KeyOf key_of) {
  std::string text;
  for (int n = first; n < end; ++n) text += fmt::format("{{\"n\":{},\"key\":{}}}\n", n, key_of(n));
  return text;
}

std::string events(int first, int end) {
  return events(first, end, [](int n) { return n % 2; });
}

// Nine in ten have one key.
int skewed_key(int n) { return n % 10 == 0 ? n / 10 % 100 : 0; }

// The N of each whole event. One that a kill cut short is followed by the next on its line.
std::vector<int> numbers_in(std::string_view text) {
  std::vector<int> numbers;
  for (const std::string& line : lines_of(text)) {
    if (line.ends_with('}')) numbers.push_back(std::stoi(line.substr(line.rfind('{') + 5)));
  }
  return numbers;
}

Finished expect_status(int status, const Words& arguments, std::string_view input = {}) {
  Finished run = run_sluice(arguments, input);
  EXPECT_EQ(run.status, status) << run.err;
  return run;
}

class Consuming : public testing::Test {
 protected:
  std::string read(Words flags) const {
    flags.insert(flags.begin(), {"read", stream});
    return expect_status(0, flags).out;
  }
  void append(int first, int end) const {
    expect_status(0, {"append", stream, "--tag", "key", "--key", "key"}, events(first, end));
  }
  std::string info() const { return expect_status(0, {"info", stream, "--json"}).out; }

  Scratch scratch;
  std::string stream = scratch.path("events");
  std::string derived = scratch.path("derived");
};

TEST_F(Consuming, AProducerWithIdsIsRefusedAnotherKey) {
  const std::string ids = scratch.path("ids");
  expect_status(0, {"create", ids, "--partitions", "4"});
  expect_status(0, {"append", ids, "--producer", "p", "--id", "n"}, events(0, 20));
  const Finished rekeyed = expect_status(
      1, {"append", ids, "--producer", "p", "--id", "n", "--key", "n"}, events(0, 30));
  EXPECT_THAT(rekeyed.err, HasSubstr("another --key"));
  EXPECT_EQ(expect_status(0, {"read", ids, "--count"}).out, "20\n");
}

TEST_F(Consuming, AProducerThatRunsAgainAddsOnlyNewRejects) {
  const auto rejects_after = [&](const std::string& producer, std::string_view input) {
    expect_status(0,
                  {"append", scratch.path("loaded"), "--time", "at", "--producer", producer,
                   "--rejects", scratch.path("rejects")},
                  input);
    return scratch.read("rejects");
  };
  const std::string input = "{\"at\":1}\n{\"at\":\"bad\"}\n{\"at\":2}\n{broken\n";
  const std::string first = rejects_after("p", input);
  EXPECT_EQ(lines_of(first).size(), 4U);
  EXPECT_EQ(rejects_after("p", input), first);
  EXPECT_EQ(lines_of(rejects_after("p", input + "{\"at\":[1]}\n")).size(), 6U);
  // The same note over another text, and then the same records from another producer.
  EXPECT_THAT(rejects_after("p", input + "{\"at\":[2]}\n"), testing::EndsWith("{\"at\":[2]}\n"));
  EXPECT_EQ(lines_of(rejects_after("q", input)).size(), 12U);

  scratch.write("rejects", first.substr(0, first.size() - 3));  // As a kill may leave it.
  EXPECT_THAT(lines_of(rejects_after("p", input)),
              AllOf(testing::SizeIs(6), testing::Contains("{brok"), testing::Contains("{broken")));
}

TEST_F(Consuming, ANewRejectUnderAKnownNoteIsWrittenBeforeThePipeEnds) {
  const Words append{"append", scratch.path("piped"), "--producer",           "p", "--id", "id",
                     "--acks", "--rejects",           scratch.path("rejects")};
  expect_status(0, append, "{\"id\":1}\n{\"x\":\"first\"}\n");
  Process again(append);
  again.write("{\"id\":2}\n{\"x\":\"second\"}\n{\"id\":3}\n");
  EXPECT_NE(again.read_line(), "");
  EXPECT_THAT(scratch.read("rejects"), HasSubstr("second"));
  EXPECT_EQ(again.finish().status, 0);
}

TEST_F(Consuming, APauseInsideAKnownRejectDoesNotAddItAgain) {
  for (const int id : {1, 2, 3}) {
    Process append({"append", scratch.path("piped"), "--producer", "p", "--id", "id", "--acks",
                    "--rejects", scratch.path("rejects")});
    append.write(fmt::format("{{\"id\":{}}}\n{{\"x\":\"{}", id, std::string(3'000'000, 'a')));
    EXPECT_NE(append.read_line(), "");  // A pause is what sends the first record on.
    append.write("\"}\n");
    EXPECT_EQ(append.finish().status, 0);
    EXPECT_EQ(lines_of(scratch.read("rejects")).size(), 2U);
  }
}

TEST_F(Consuming, ShortInputsOfManyProducersReachEveryPartition) {
  const std::string spread = scratch.path("spread");
  expect_status(0, {"create", spread, "--partitions", "2"});
  for (int n = 0; n < 8; ++n) {
    expect_status(0, {"append", spread, "--producer", fmt::format("day-{}", n)}, "{}\n");
  }
  for (const char* partition : {"0", "1"}) {
    EXPECT_NE(expect_status(0, {"read", spread, "--partition", partition}).out, "");
  }
}

TEST_F(Consuming, AnUnfinishedLineAndAYearForATimeAreRefused) {
  const Words append{"append", scratch.path("log"), "--format", "lines", "--producer", "p"};
  EXPECT_THAT(expect_status(0, append, "one\n").err, Not(HasSubstr("warning")));
  EXPECT_THAT(expect_status(1, append, "one\ntw").err, HasSubstr("line 2 has no line end"));
  EXPECT_THAT(expect_status(2, {"read", scratch.path("log"), "--since", "2030"}).err,
              HasSubstr("--time-format '%Y'"));
}

TEST_F(Consuming, ResumesAfterWhatWasPrintedAndShowsItsLag) {
  append(0, 3);
  EXPECT_EQ(read({"--consumer", "audit", "--limit", "2"}), events(0, 2));
  EXPECT_THAT(info(),
              HasSubstr(R"("consumers":[{"name":"audit","partition":0,"offset":1,"lag":1,)"));
  EXPECT_THAT(expect_status(0, {"info", stream}).out, HasSubstr("audit"));
  append(3, 5);
  EXPECT_EQ(read({"--consumer", "audit"}), events(2, 5));
  EXPECT_EQ(read({"--consumer", "audit"}), "");
  EXPECT_EQ(read({"--consumer", "audit", "--from", "4"}), events(4, 5));
  EXPECT_THAT(expect_status(2, {"read", stream, "--consumer", "audit", "--count"}).err,
              HasSubstr("--count"));
}

TEST_F(Consuming, ACopyKeepsTheWarningOfALateTag) {
  const std::string late = scratch.path("late");
  const std::string copied = scratch.path("late-copy");
  expect_status(0, {"append", late}, events(0, 4));
  expect_status(0, {"append", late, "--tag", "key"}, events(4, 8));
  expect_status(0, {"copy", late, copied});
  EXPECT_THAT(expect_status(0, {"read", copied, "--tag", "key:1"}).err,
              HasSubstr("did not always tag"));
}

TEST_F(Consuming, StoresNothingThatCouldNotBePrinted) {
  append(0, 3);
  EXPECT_EQ(
      run_sluice({"read", stream, "--consumer", "a"}, {}, {.output_path = "/dev/full"}).status, 1);
  EXPECT_THAT(info(), HasSubstr(R"("offset":null,"lag":3,)"));
  EXPECT_EQ(read({"--consumer", "a"}), events(0, 3));
}

TEST_F(Consuming, StoresNothingThatHasNotReachedTheDiskOfItsFile) {
  append(0, 3);
  const Words consume{"read", stream, "--consumer", "a"};
  const std::string file = scratch.write("output", "");
  std::thread([&] {  // The refusal holds for this thread and what it starts.
    sluice::test::refuse_call_on(SYS_fdatasync, STDOUT_FILENO, EIO);
    const Finished run = run_sluice(consume, {}, {.output_path = file});
    EXPECT_EQ(run.status, 1);
    EXPECT_THAT(run.err, HasSubstr("cannot flush standard output"));
  })
      .join();
  EXPECT_THAT(info(), HasSubstr(R"("offset":null,"lag":3,)"));
  EXPECT_EQ(run_sluice(consume, {}, {.output_path = file}).status, 0);
  EXPECT_THAT(info(), HasSubstr(R"("offset":2,"lag":0,)"));
}

TEST_F(Consuming, StoresNothingThatNobodyTookFromThePipe) {
  append(0, 3);
  for (const std::string& taken : {std::string(), events(0, 1) + "{"}) {
    Process member({"read", stream, "--consumer", "a"});
    EXPECT_EQ(member.take_output(taken.size()), taken);
    member.close_output();
    EXPECT_EQ(member.wait().status, 0);
  }
  EXPECT_EQ(read({"--consumer", "a"}), events(1, 3));
}

TEST_F(Consuming, StoresNothingThatIsStillInThePipeWhenItIsStopped) {
  append(0, 3);
  Process member({"read", stream, "--consumer", "a", "--follow"});
  member.take_output(0);
  member.signal(SIGTERM);
  const Stream watched = Engine::start().value().open(stream, {.read_only = true}).value();
  for (const auto deadline = Clock::now() + 1min; consumers(watched).value().at(0).active;) {
    ASSERT_LT(Clock::now(), deadline);
    std::this_thread::sleep_for(10ms);
  }
  EXPECT_EQ(read({"--consumer", "a"}), events(0, 3));
}

TEST_F(Consuming, WaitsAtARecordThatIsOnlyTooNew) {
  const std::string old = "{\"at\":\"2020-01-01\"}\n";
  expect_status(0, {"append", stream, "--time", "at"}, old + events(0, 1) + old);
  for (int run = 0; run < 2; ++run) {
    EXPECT_EQ(read({"--consumer", "a", "--until", "1h"}), run == 0 ? old : "");
    EXPECT_THAT(info(), HasSubstr(R"("offset":0,"lag":2,)"));
  }
  // Under a fixed time, it will never be old enough.
  EXPECT_EQ(read({"--consumer", "b", "--until", "2021-01-01"}), old + old);
}

TEST_F(Consuming, RecordsArriveOnceTheyAreOldEnough) {
  expect_status(0, {"create", stream});
  expect_status(0, {"create", derived});
  Process member({"read", stream, "--consumer", "a", "--until", "300ms", "--follow"});
  Process copy({"copy", stream, derived, "--until", "300ms", "--follow"});
  Process copied({"read", derived, "--follow"});
  for (const int n : {0, 1}) {
    append(n, n + 1);
    ASSERT_EQ(member.read_line() + '\n', events(n, n + 1));
    ASSERT_EQ(copied.read_line() + '\n', events(n, n + 1));
  }
}

TEST_F(Consuming, ALaterCopyTakesWhatWasTooNew) {
  append(0, 3);
  const Words copy{"copy", stream, derived, "--until", "1s"};
  expect_status(0, copy);
  std::this_thread::sleep_for(1s);
  expect_status(0, copy);
  EXPECT_EQ(expect_status(0, {"read", derived}).out, events(0, 3));
}

TEST_F(Consuming, AStartPastTheEndIsRefused) {
  append(0, 4);
  for (const Words& command : {Words{"read", stream, "--consumer", "c", "--from", "10"},
                               Words{"copy", stream, derived, "--from", "10"}}) {
    EXPECT_THAT(expect_status(2, command).err, HasSubstr("would skip its next 6 records"));
  }
  EXPECT_THAT(info(), HasSubstr(R"("consumers":[])"));
  EXPECT_FALSE(std::filesystem::exists(derived));
}

TEST_F(Consuming, PassesWhatItsFilterLeavesOutAndRefusesAnother) {
  append(0, 4);
  const Words filtered{"--consumer", "a", "--tag", "key:0", "--since", "1h"};
  EXPECT_EQ(read(filtered), events(0, 1) + events(2, 3));
  EXPECT_THAT(info(), HasSubstr(R"("offset":3,"lag":0,)"));
  EXPECT_EQ(read(filtered), "");
  EXPECT_THAT(expect_status(2, {"read", stream, "--consumer", "a", "--where", "n > 0"}).err,
              AllOf(HasSubstr("--tag key:0 --since 1h"), HasSubstr("--from")));
  EXPECT_EQ(read({"--consumer", "a", "--where", "n > 0", "--from", "first"}), events(1, 4));
}

TEST_F(Consuming, DeleteRefusesAStreamWithARunningConsumer) {
  const std::string used = scratch.path("used");
  expect_status(0, {"append", used}, events(0, 1));
  Process member({"read", used, "--consumer", "c", "--follow"});
  member.read_line();
  EXPECT_THAT(expect_status(1, {"delete", used}).err, HasSubstr("in use by consumer 'c'"));
}

TEST_F(Consuming, IsResetAndDeletedOnlyWhileNotRunning) {
  append(0, 3);
  Process reader({"read", stream, "--consumer", "a", "--follow", "--from", "last"});
  EXPECT_EQ(reader.read_line() + '\n', events(2, 3));
  EXPECT_THAT(expect_status(1, {"consumer", stream, "a", "--delete"}).err, HasSubstr("running"));
  EXPECT_THAT(expect_status(1, {"read", stream, "--consumer", "a", "--from", "first"}).err,
              HasSubstr("leave out --from"));
  EXPECT_THAT(expect_status(0, {"read", stream, "--consumer", "a"}).err,
              HasSubstr("other processes"));
  reader.signal(SIGTERM);
  EXPECT_EQ(reader.wait().status, 0);

  EXPECT_THAT(expect_status(2, {"consumer", stream, "a", "--reset", "5"}).err,
              HasSubstr("would skip its next 2 records"));
  expect_status(0, {"consumer", stream, "a", "--reset", "1"});
  EXPECT_EQ(read({"--consumer", "a"}), events(1, 3));
  expect_status(0, {"consumer", stream, "a", "--reset-to-time", "1h"});
  EXPECT_EQ(read({"--consumer", "a"}), events(0, 3));
  expect_status(2, {"consumer", stream, "a"});
  expect_status(0, {"consumer", stream, "a", "--delete"});
  EXPECT_THAT(info(), HasSubstr(R"("consumers":[])"));
  EXPECT_THAT(expect_status(1, {"consumer", stream, "a", "--delete"}).err,
              HasSubstr("no consumer"));
}

TEST_F(Consuming, ADamagedPositionIsReportedEverywhere) {
  append(0, 3);
  read({"--consumer", "a"});
  for (const auto& entry : std::filesystem::directory_iterator(stream + "/consumers")) {
    if (entry.path().extension() == ".pos") std::filesystem::resize_file(entry.path(), 1024);
  }
  EXPECT_THAT(expect_status(1, {"read", stream, "--consumer", "a"}).err, HasSubstr("damaged"));
  EXPECT_THAT(expect_status(0, {"verify", stream}).err, HasSubstr("'a' in partition 0 is damaged"));
  EXPECT_THAT(info(), AllOf(HasSubstr(R"("lag":null)"), HasSubstr(R"("damaged":true)")));
  EXPECT_EQ(read({"--consumer", "a", "--from", "first"}), events(0, 3));
}

TEST_F(Consuming, WhereFiltersHintsAndCountsBodiesThatAreNotJson) {
  expect_status(0, {"append", stream, "--format", "lines"},
                "{\"region\":\"APAC\"}\nplain\n{\"region\":\"EMEA\"}\n");
  const Finished quoted =
      expect_status(0, {"read", stream, "--where", R"(region = "APAC")", "--stats"});
  EXPECT_EQ(quoted.out, "{\"region\":\"APAC\"}\n");
  EXPECT_THAT(quoted.err, AllOf(HasSubstr(R"("non_json_bodies":1,)"), Not(HasSubstr("warning"))));
  for (const Words& command : {Words{"read", stream}, Words{"read", stream, "--consumer", "a"},
                               Words{"copy", stream, derived}}) {
    Words bare = command;
    bare.insert(bare.end(), {"--where", "region = APAC"});
    EXPECT_THAT(expect_status(0, bare).err, HasSubstr("write 'APAC'"));
    bare.back() = "region > 1";
    if (bare[2] == "--consumer") bare[3] = "b";
    EXPECT_THAT(expect_status(0, bare).err,
                AllOf(HasSubstr("warning: --where"), HasSubstr("string")));
    bare.back() = "region = ";
    EXPECT_THAT(expect_status(2, bare).err, AllOf(HasSubstr("--where"), HasSubstr("expected")));
  }
}

TEST_F(Consuming, ARecordCannotSteerATerminal) {
  const std::string line = "a\tb\x1b]0;title\x07\n";
  expect_status(0, {"append", stream, "--format", "lines"}, line);
  Terminal terminal;
  EXPECT_EQ(run_sluice({"read", stream}, {}, {.output_path = terminal.path()}).status, 0);
  EXPECT_EQ(terminal.await("\n"), "a\tb\\x1b]0;title\\x07\r\n");
  EXPECT_EQ(read({}), line);
}

TEST_F(Consuming, CopyDerivesAFilteredStreamAndResumes) {
  append(0, 4);
  const Words copy{"copy", stream, derived, "--where", "n > 1", "--json"};
  EXPECT_EQ(expect_status(0, copy).out, "{\"copied\":2,\"duplicates\":0}\n");
  append(4, 6);
  EXPECT_EQ(expect_status(0, copy).out, "{\"copied\":2,\"duplicates\":0}\n");
  EXPECT_THAT(expect_status(2, {"copy", stream, derived}).err, HasSubstr("--where n > 1"));
  const Finished odd = expect_status(0, {"read", derived, "--tag", "key:1"});
  EXPECT_EQ(odd.out, events(3, 4) + events(5, 6));
  EXPECT_THAT(odd.err, Not(HasSubstr("warning")));
  expect_status(2, {"copy", stream, stream});
  expect_status(1, {"copy", scratch.path("missing"), scratch.path("never")});
  EXPECT_FALSE(std::filesystem::exists(scratch.path("never")));
}

TEST_F(Consuming, CopyRoutesByANewKeyAndRefusesRecordsThatCannotHaveOne) {
  append(0, 2);
  expect_status(0, {"create", derived, "--binding-keys", "1,0"});
  expect_status(0, {"copy", stream, derived, "--key", "n"});
  EXPECT_EQ(expect_status(0, {"read", derived, "--partition", "0"}).out, events(1, 2));
  EXPECT_THAT(expect_status(2, {"copy", stream, derived, "--key", "key"}).err,
              HasSubstr("remembers --key n"));
  expect_status(0, {"append", stream, "--format", "lines"}, "plain\n");
  EXPECT_THAT(expect_status(1, {"copy", stream, derived}).err,
              AllOf(HasSubstr("offset 2"), HasSubstr("needs JSON")));
}

TEST_F(Consuming, CopyFollowsUntilItIsStopped) {
  append(0, 1);
  expect_status(0, {"create", derived});
  Process copy({"copy", stream, derived, "--follow"});
  Process reader({"read", derived, "--follow"});
  EXPECT_EQ(reader.read_line() + '\n', events(0, 1));
  append(1, 2);
  EXPECT_EQ(reader.read_line() + '\n', events(1, 2));
  copy.signal(SIGINT);
  EXPECT_EQ(copy.wait().status, 0);
}

class Killing : public Consuming {
 protected:
  Killing() { RecordProperty("seed", std::to_string(seed)); }

  void pause_up_to(Clock::duration longest) {
    std::this_thread::sleep_for(
        Clock::duration(std::uniform_int_distribution<Clock::rep>(0, longest.count())(random)));
  }

  // Each run may live longer than the last, so that kills fall all through the work.
  void kill_until_done(const Words& command) {
    for (Clock::duration longest = 10ms;; longest += longest / 4) {
      Process process(command);
      pause_up_to(longest);
      process.signal(SIGKILL);
      const Finished run = process.wait();
      if (run.status == 0) return;
      ASSERT_EQ(run.status, 128 + SIGKILL) << run.err;
    }
  }

  void expect_each_once(const std::string& directory, bool in_key_order) const {
    std::vector<int> numbers = numbers_in(expect_status(0, {"read", directory}).out);
    std::vector<int> last_of_key(100, -1);
    for (const int n : numbers) {
      ASSERT_TRUE(!in_key_order || std::exchange(last_of_key[skewed_key(n)], n) < n) << n;
    }
    std::ranges::sort(numbers);
    ASSERT_EQ(std::ssize(numbers), count) << "seed " << seed;
    for (int n = 0; n < count; ++n) ASSERT_EQ(numbers[n], n) << "seed " << seed;
  }

  const int count = setting("SLUICE_TEST_EVENTS", 40'000);
  const int seed = setting("SLUICE_TEST_SEED", static_cast<int>(std::random_device()() >> 1));
  std::mt19937 random{static_cast<unsigned>(seed)};
};

TEST_F(Killing, ASkewedAppendStoresEveryLineOnceWithKeysOrWithout) {
  const std::string input = scratch.write("input", events(0, count, skewed_key));
  for (const bool keyed : {true, false}) {
    const std::string directory = keyed ? stream : derived;
    expect_status(0, {"create", directory, "--partitions", "4", "--segment-bytes", "256KiB"});
    Words command{"append", directory, input, "--producer", "loader"};
    if (keyed) command.insert(command.end(), {"--key", "key"});
    kill_until_done(command);
    expect_each_once(directory, keyed);
  }
}

TEST_F(Killing, ACopyStoresEveryRecordOnceWithKeysOrWithout) {
  const std::string input = scratch.write("input", events(0, count, skewed_key));
  for (const bool keyed : {true, false}) {
    const std::string source = stream + std::to_string(static_cast<int>(keyed));
    const std::string destination = source + "-copy";
    expect_status(0, {"create", source, "--partitions", "3"});
    expect_status(0, {"create", destination, "--partitions", "5", "--segment-bytes", "256KiB"});
    Words command{"append", source, input};
    if (keyed) command.insert(command.end(), {"--key", "key"});
    expect_status(0, command);
    command = {"copy", source, destination};
    if (!keyed) command.emplace_back("--spread-keyless");
    kill_until_done(command);
    expect_each_once(destination, keyed);
  }
}

TEST_F(Killing, AFilteredCopyOfACompactedStreamEndsWithTheRightKeys) {
  constexpr int kKeys = 500;
  std::vector<int> key_of(count);
  std::map<int, int> newest;
  for (int n = 0; n < count; ++n) newest[key_of[n] = static_cast<int>(random() % kKeys)] = n;
  std::vector<int> expected;
  for (const auto& [key, n] : newest) {
    if (n % 3 != 0) expected.push_back(n);
  }
  expect_status(0, {"create", stream, "--compact", "--partitions", "3"});
  expect_status(0, {"append", stream, "--key", "key"},
                events(0, count, [&](int n) { return key_of[n]; }));
  expect_status(0,
                {"create", derived, "--compact", "--partitions", "2", "--segment-bytes", "256KiB"});
  kill_until_done({"copy", stream, derived, "--where", "n % 3 <> 0"});
  expect_status(0, {"compact", derived});
  EXPECT_THAT(numbers_in(expect_status(0, {"read", derived}).out),
              testing::UnorderedElementsAreArray(expected))
      << "seed " << seed;
}

class KillingMembers : public Killing, public testing::WithParamInterface<int> {
 protected:
  static constexpr std::size_t kPartitions = 4;

  std::unique_ptr<Process> start_member() const {
    return std::make_unique<Process>(
        Words{"read", stream, "--consumer", "group", "--follow"},
        SpawnOptions{.output_path = scratch.path("out"), .append = true});
  }

  // So that a kill tends to fall between a member's printing and its storing.
  void await_output(Clock::duration longest) const {
    const auto printed_bytes = [&] { return std::filesystem::file_size(scratch.path("out")); };
    const auto before = printed_bytes();
    const auto deadline = Clock::now() + longest;
    while (printed_bytes() == before && Clock::now() < deadline) std::this_thread::sleep_for(20us);
  }

  template <typename Holds>
  static void await_all_partitions(const Stream& watched, Holds holds) {
    for (const auto deadline = Clock::now() + 1min;; std::this_thread::sleep_for(2ms)) {
      const std::vector<ConsumerInfo> infos = consumers(watched).value();
      if (infos.size() == kPartitions && std::ranges::all_of(infos, holds)) return;
      ASSERT_LT(Clock::now(), deadline) << "the group is stuck";
    }
  }
};

TEST_P(KillingMembers, SkipsNoEventAndKeepsEachKeyInOrder) {
  const int keys = count / 100;
  const int rounds = std::max(6, count / 20'000);
  expect_status(0, {"create", stream, "--partitions", std::to_string(kPartitions)});
  const Stream watched = Engine::start().value().open(stream, {.read_only = true}).value();
  Process writer({"append", stream, "--key", "key"});
  std::vector<std::unique_ptr<Process>> members(GetParam());
  for (auto& member : members) member = start_member();

  Clock::duration slowest_hand_over{};
  for (int round = 0; round < rounds; ++round) {
    const auto bound = [&](int part) {
      return static_cast<int>(std::int64_t{count} * part / rounds);
    };
    writer.write(events(bound(round), bound(round + 1), [&](int n) { return n % keys; }));
    await_output(std::chrono::milliseconds(random() % 100));
    auto& victim = members[random() % members.size()];
    const auto killed_at = Clock::now();
    victim->signal(SIGKILL);
    const Finished killed = victim->wait();
    ASSERT_EQ(killed.status, 128 + SIGKILL) << killed.err;
    victim = start_member();
    // The other rounds kill in the middle of a hand-over.
    if (round % 2 == 0) continue;
    await_all_partitions(watched, &ConsumerInfo::active);
    slowest_hand_over = std::max(slowest_hand_over, Clock::now() - killed_at);
  }
  ASSERT_EQ(writer.finish().status, 0);
  await_all_partitions(watched, [](const ConsumerInfo& each) { return each.lag.records == 0; });
  members.clear();

  // All write to one file, so it has the order of delivery. An event may come again, never early.
  const std::vector<int> delivered = numbers_in(scratch.read("out"));
  std::vector<int> seen_of_key(keys);
  int distinct = 0;
  for (const int n : delivered) {
    int& seen = seen_of_key[n % keys];
    ASSERT_LE(n / keys, seen) << "event " << n << " came early; seed " << seed;
    if (n / keys < seen) continue;
    ++seen;
    ++distinct;
  }
  EXPECT_EQ(distinct, count);
  fmt::print("{} events, {} members, {} kills: {} repeated, slowest hand-over {} ms\n", count,
             GetParam(), rounds, std::ssize(delivered) - distinct, slowest_hand_over / 1ms);
}

INSTANTIATE_TEST_SUITE_P(Group, KillingMembers, testing::Values(1, 2, 4, 8));

}  // namespace
}  // namespace sluice::cli::test
