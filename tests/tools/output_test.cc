// Fields, CSV, commands and printed records, in the real binary.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>

#include "sluice/sluice.h"
#include "tests/tools/stream_commands.h"

namespace sluice::cli::test {
namespace {

using testing::HasSubstr;
using Outputs = StreamCommands;

TEST_F(Outputs, PathsEnterArraysEverywhere) {
  call({"append", "--tag", "items[1].sku", "--key", "grid[1][0]"},
       R"({"items":[{"sku":"a"},{"sku":"b","n":1.50}],"grid":[[1],[2]]}
{"items":[{"sku":"b"}]}
{"items":[0,{"sku":"a"}],"items[1].sku":"c"}
)");
  EXPECT_EQ(
      call({"read", "--where", "items[1].sku = 'b'", "--fields", "items[1], items[1].n,@key,@tags"})
          .out,
      R"({"items[1]":{"sku":"b","n":1.50},"items[1].n":1.50,"key":"2","tags":["items[1].sku:b"]})"
      "\n");
  EXPECT_EQ(call({"read", "--tag", "items[1].sku:c", "--fields", "@offset,items[1].sku"}).out,
            "{\"offset\":2,\"items[1].sku\":\"c\"}\n");
  EXPECT_THAT(call({"read", "--fields", "offset"}).err, HasSubstr("the record's own is @offset"));
}

TEST_F(Outputs, TextNeverBecomesAFormula) {
  call({"append"}, R"json({"=a":"=1+1","n":-5}
{"=a":"-5","n":"@SUM(A1)"}
{"=a":" +x","n":"\t=1"}
{"=a":"a;=b","n":"x\n=y \"z\""}
{"=a":"a-b"}
)json");
  EXPECT_EQ(
      call({"read", "--format", "csv", "--fields", "=a,n"}).out,
      "'=a,n\n'=1+1,-5\n'-5,'@SUM(A1)\n\" '+x\",\"\t'=1\"\n\"a;'=b\",\"x\n'=y \"\"z\"\"\"\na-b,\n");
}

TEST_F(Outputs, PrintedRecordsCanBeAppendedAgain) {
  {
    const Stream source = Engine::start().value().create(stream).value();
    Batch batch;
    const Time time(std::chrono::nanoseconds(1'700'000'000'123'456'789));
    for (const std::string_view body :
         {"text", "\"text\"", "12", "null", "", "{\"a\": 1e2}", "\xFF", "a\nb", " [1]\n"}) {
      batch
          .add({.body = body, .key = "k\xFF", .time = time}, {"a:1", "b\"c"},
               {{"h", 1.0},
                {"h", Unsigned{~0ULL}},
                {"b", Binary{"\1"}},
                {"n", std::monostate()},
                {"t", std::string_view("7")},
                {"i", -std::numeric_limits<double>::infinity()}})
          .value();
    }
    batch.add({.key = "k", .encoding = Encoding::kAmqp10, .tombstone = true}).value();
    source.producer().value().append(std::move(batch)).value();
  }
  const std::string printed = call({"read", "--format", "json"}).out;
  const std::string bodies = call({"read"}).out;
  stream = scratch.path("again");
  for (int run = 0; run < 2; ++run)
    call({"append", "--format", "records", "--producer", "p"}, printed);
  EXPECT_EQ(call({"read", "--format", "json"}).out, printed);
  EXPECT_EQ(call({"read"}).out, bodies);
  EXPECT_THAT(call({"append", "--format", "records"}, "{\"a\":1}\n", 1).err, HasSubstr("'a'"));
  EXPECT_THAT(call({"append"}, printed).err, HasSubstr("--format records"));
}

TEST_F(Outputs, APositionIsStoredOnlyWhenTheCommandSucceeds) {
  call({"append", "--key", "k"}, "{\"k\":\"$(a)\"}\n{\"k\":\"bad\"}\n{\"k\":\"c\"}\n");
  std::vector<std::string> read{"read", "--consumer", "c", "--exec",
                                R"(grep -qv bad && echo "$SLUICE_OFFSET $SLUICE_KEY")"};
  EXPECT_EQ(call(read, {}, 1).out, "0 $(a)\n");
  const Finished again = call(read, {}, 1);
  EXPECT_EQ(again.out, "");
  EXPECT_THAT(again.err, HasSubstr("offset 1: the command ended with status 1"));

  read.insert(read.end(), {"--quarantine", scratch.path("bad"), "--max-tries", "2"});
  EXPECT_EQ(call(read).out, "2 c\n");
  EXPECT_EQ(call(read).out, "");
  EXPECT_EQ(run_sluice({"read", scratch.path("bad"), "--where", "sluice.tries = 2"}).out,
            "{\"k\":\"bad\"}\n");
}

TEST_F(Outputs, ACommandThatCannotRunQuarantinesNothing) {
  call({"append"}, "1\n2\n");
  const std::string quarantine = scratch.path("bad");
  call({"read", "--consumer", "c", "--exec", "./missing", "--quarantine", quarantine}, {}, 1);
  EXPECT_EQ(call({"read", "--consumer", "c"}).out, "1\n2\n");
}

TEST_F(Outputs, GrepFindsTextThatJsonHasEscaped) {
  call({"append"}, R"("caf\u00e9 \"\ud83d\ude00"
"café \"😀"
"cafe"
)");
  EXPECT_EQ(call({"read", "--grep", "é \"😀", "--count"}).out, "2\n");
}

TEST_F(Outputs, AConsumerThatIsKilledDuringItsCommandRunsItAgain) {
  call({"append"}, "1\n2\n");
  call({"read", "--consumer", "c", "--exec", "grep -q 1 || kill -KILL $PPID"}, {}, 128 + 9);
  EXPECT_EQ(call({"read", "--consumer", "c", "--exec", "cat"}).out, "2\n");
}

}  // namespace
}  // namespace sluice::cli::test
