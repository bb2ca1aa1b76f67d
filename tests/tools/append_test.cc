// `sluice append` on inputs as they really come, and run again on them.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zstd.h>

#include <algorithm>
#include <csignal>

#include "sluice/engine.h"
#include "tests/tools/process.h"

namespace sluice::cli::test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Append : public testing::Test {
 protected:
  using Call = std::vector<std::string>;

  Finished call(int status, Call arguments, std::string_view input = {}) const {
    arguments.insert(arguments.begin() + 1, stream);
    Finished run = run_sluice(arguments, input);
    EXPECT_EQ(run.status, status) << run.err;
    return run;
  }

  int count_where(const std::string& condition) const {
    return std::stoi(call(0, {"read", "--count", "--where", condition}).out);
  }

  static std::string tally(int appended, int duplicates, int rejected) {
    return fmt::format("{{\"appended\":{},\"duplicates\":{},\"rejected\":{}}}\n", appended,
                       duplicates, rejected);
  }

  static std::string day(std::string_view name, int first_id, int last_id) {
    std::string text;
    for (int id = first_id; id <= last_id; ++id) {
      text += fmt::format("{{\"id\":{},\"day\":\"{}\"}}\n", id, name);
    }
    return text;
  }

  Scratch scratch;
  std::string stream = scratch.path("stream");
  std::string rejects = scratch.path("rejects");
};

TEST_F(Append, AHeaderNeverChangesAnAnswer) {
  std::string input = "{\"o.v\":6}\n{\"o\":{\"v\":1},\"o.v\":9}\n{}\n";
  for (const char* value :
       {"-0", "7.0", "0.1", "9223372036854775808", "18446744073709551615", "18446744073709551616",
        "-9223372036854775809", "1e999", "1e-999", "1000000000000000000000000000000000000000000",
        "true", "null", R"("")", R"("7")", R"("18446744073709551616")", R"("x\udead")"}) {
    input += fmt::format("{{\"o\":{{\"v\":{}}}}}\n", value);
  }
  const std::vector<std::pair<std::string, int>> answers{{"o.v > 5", 8},
                                                         {"[o.v] <= 0", 3},
                                                         {"o.v = 18446744073709551615", 1},
                                                         {"o.v - 1 = 18446744073709551615", 1},
                                                         {"o.v LIKE '%'", 4},
                                                         {"o.v = 'x\uFFFD'", 1},
                                                         {"o.v IS NULL", 2},
                                                         {"o.v", 1}};
  for (const Call& append : {Call{"append"}, Call{"append", "--header", "o.v"}}) {
    stream = scratch.path(append.back());
    call(0, append, input);
    for (const auto& [condition, count] : answers) {
      EXPECT_EQ(count_where(condition), count) << condition << " after " << append.back();
    }
  }
}

TEST_F(Append, APathMeansTheSameInATagAndInAnExpression) {
  call(0, {"append", "--tag", "k8s.pod.name"},
       R"({"k8s.pod.name":"a"} {"k8s":{"pod.name":"a"}} {"k8s.pod":{"name":"a"}})"
       R"({"k8s":{"pod":{"name":"a"}},"k8s.pod.name":"b"} {"k8s":{},"k8s":{"pod.name":"a"}})");
  EXPECT_EQ(count_where("k8s.pod.name = 'a'"), 4);
  EXPECT_EQ(count_where("(k8s.pod.name = 'a') = ('k8s.pod.name:a' IN @tags)"), 5);
}

TEST_F(Append, AFilterSaysWhenAFieldHeldOnlyAnotherType) {
  call(0, {"append"}, "{\"status\":\"500\"}\n");
  EXPECT_THAT(call(0, {"read", "--where", "status >= 500"}).err,
              HasSubstr("status held only strings"));
  EXPECT_THAT(call(0, {"read", "--where", "status >= '500'"}).err, Not(HasSubstr("warning")));
}

TEST_F(Append, AnExpressionTellsTombstonesFromOtherRecords) {
  call(0, {"append", "--key", "id"}, day("mon", 1, 2));
  call(0, {"append", "--tombstones"}, day("tue", 2, 2));
  EXPECT_THAT(lines_of(call(0, {"read", "--format", "json", "--where", "@tombstone"}).out),
              testing::ElementsAre(HasSubstr("tue")));
}

TEST_F(Append, WrappedRecordsGetAHintThatNamesTheirField) {
  const std::string page = R"({"total":2,"data":{"the items":[{"n":1},{"n":2}]}})";
  EXPECT_THAT(call(0, {"append"}, page).err, HasSubstr("--records-at 'data.the items'"));
  EXPECT_THAT(call(0, {"append"}, page + page).err, Not(HasSubstr("--records-at")));
  EXPECT_EQ(call(0, {"append", "--records-at", "data.the items", "--json"}, page + page).out,
            tally(4, 0, 0));
  EXPECT_EQ(call(0, {"append", "--arrays", "pages", "--json"}, "[1,2]\n[3]\n").out, tally(3, 0, 0));
  call(2, {"append", "--arrays", "rows", "--records-at", "data"});
  call(2, {"append", "--format", "lines", "--records-at", "data"});
}

TEST_F(Append, AHoleInALogIsReported) {
  EXPECT_THAT(call(0, {"append"}, std::string(4096, '\0') + day("mon", 1, 3)).err,
              AllOf(HasSubstr("4096 NUL bytes"), HasSubstr("appended 3 records")));
}

TEST_F(Append, NothingOfADamagedCompressedFileIsStored) {
  const std::string text = day("mon", 1, 20'000);
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  ZSTD_CCtx* const context = ZSTD_createCCtx();
  ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
  packed.resize(ZSTD_compress2(context, packed.data(), packed.size(), text.data(), text.size()));
  ZSTD_freeCCtx(context);
  // A gzip member with one stored block, in which "1\n" has become "7\n".
  const std::string gzip =
      "\x1F\x8B\x08\0\0\0\0\0\0\x03\x01\x02\0\xFD\xFF"s + "7\n" + "\x53\xFC\x51\x67\x02\0\0\0"s;
  std::string wrong_checksum = packed;
  wrong_checksum.back() ^= 1;
  for (const std::string& bytes : {gzip, wrong_checksum, packed.substr(0, packed.size() - 1)}) {
    EXPECT_THAT(call(1, {"append", scratch.write("input", bytes), "--producer", "p"}).err,
                AllOf(HasSubstr("write the file again"), HasSubstr("No record was stored")));
  }
  call(0, {"append", scratch.write("input", packed), "--producer", "p"});
  EXPECT_EQ(call(0, {"read"}).out, text);
}

TEST_F(Append, NoFormHoldsBackASlowPipe) {
  std::string packed(100, '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), "1\n", 2, 1));
  for (const std::string& first : {"1\n"s, packed, "\xFF\xFE\x31\0\n\0"s, "[{}]\n"s, "[\n{},\n"s}) {
    Process append({"append", stream, "--acks"});
    append.write(first);
    EXPECT_NE(append.read_line(), "");
    append.signal(SIGTERM);
    EXPECT_EQ(append.wait().status, 0);
  }
  EXPECT_EQ(call(0, {"read"}).out, "1\n1\n1\n{}\n{}\n");
}

TEST_F(Append, AStopSaysWhenItLeavesHalfARecordOut) {
  for (const std::string rest : {"", "{\"n\":", "{\n \"n\": 2,\n"}) {
    Process append({"append", stream, "--acks"});
    append.write("{}\n" + rest);
    EXPECT_NE(append.read_line(), "");
    append.signal(SIGTERM);
    const Finished stopped = append.wait();
    EXPECT_EQ(stopped.status, 0);
    EXPECT_EQ(stopped.err.contains("which was not stored"), !rest.empty()) << stopped.err;
  }
  EXPECT_EQ(call(0, {"read"}).out, "{}\n{}\n{}\n");
}

TEST_F(Append, HalfASurrogatePairIsOneCharacterInTagsKeysAndExpressions) {
  call(0, {"append", "--tag", "note", "--key", "note"},
       R"({"note":"cut \ud83e","n":1} {"\udc00":0,"note":"whole","n":2})");
  EXPECT_EQ(count_where("note LIKE 'cut%' OR n = 2"), 2);
  EXPECT_EQ(count_where("note = 'cut \uFFFD' AND @key = note AND 'note:cut \uFFFD' IN @tags"), 1);
  EXPECT_EQ(count_where("[\uFFFD] = 0"), 1);
}

TEST_F(Append, ANumberThatSpellsADateIsRefusedEverywhere) {
  const auto names_both = AllOf(HasSubstr("--time-unit"), HasSubstr("--time-format"));
  EXPECT_THAT(call(1, {"append", "--time", "year"}, "{\"year\":1998}").err, names_both);
  call(0, {"append", "--time", "year", "--time-format", "%Y"}, R"({"year":1998}{"year":2003})");
  EXPECT_THAT(call(2, {"read", "--since", "2000"}).err, names_both);
  EXPECT_EQ(call(0, {"read", "--since", "2000", "--time-format", "%Y"}).out, "{\"year\":2003}\n");
}

TEST_F(Append, AlteringTheTimeUnitKeepsTheTimeFormat) {
  call(0, {"append", "--time", "at", "--time-format", "%d/%m/%Y"});
  call(0, {"alter", "--time-unit", "ms"});
  call(0, {"append"}, R"({"at":"02/01/1970"} {"at":86400000})");
  EXPECT_EQ(count_where("@time = 86400000"), 2);
}

TEST_F(Append, AProducerStopsBeforeALineThatMayBeHalfWritten) {
  const auto append = [&](int status, std::string_view input, const Call& more = {}) {
    Call arguments{"append", "--format", "lines", "--producer", "log", "--json"};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return call(status, arguments, input);
  };
  EXPECT_THAT(append(1, "one\ntw").err, AllOf(HasSubstr("line 2"), HasSubstr("--partial-line"),
                                              HasSubstr("1 record before")));
  EXPECT_EQ(append(0, "one\ntwo\nthr", {"--partial-line", "skip"}).out, tally(1, 1, 0));
  EXPECT_EQ(append(0, "one\ntwo\nthree", {"--partial-line", "keep"}).out, tally(1, 2, 0));
  EXPECT_EQ(append(0, "one\ntwo\nthree").out, tally(0, 3, 0));
  EXPECT_EQ(append(0, "one\ntwo\nthree\nfour\n").out, tally(1, 3, 0));
  EXPECT_EQ(call(0, {"read"}).out, "one\ntwo\nthree\nfour\n");
}

TEST_F(Append, HalfWrittenJsonWaitsForALaterRunToo) {
  EXPECT_THAT(call(1, {"append", "--producer", "p"}, "10\n2").err, HasSubstr("--partial-line"));
  call(0, {"append", "--producer", "p", "--partial-line", "skip"}, "10\n20\n{\"n\":");
  call(0, {"append", "--producer", "p"}, "10\n20\n{\"n\":3}");
  EXPECT_EQ(call(0, {"read"}).out, "10\n20\n{\"n\":3}\n");
}

TEST_F(Append, TombstonesAreNotDuplicatesOfTheRecordsThatTheyDelete) {
  call(0, {"append", "--key", "id", "--producer", "p"}, day("mon", 1, 3));
  call(1, {"append", "--tombstones", "--producer", "p"}, day("mon", 1, 3));
  call(0, {"append", "--producer", "q", "--id", "id"}, day("mon", 1, 3));
  call(1, {"append", "--tombstones", "--producer", "q", "--id", "id"}, day("mon", 1, 3));
}

TEST_F(Append, AMendedRejectIsNotTakenForADuplicate) {
  call(0, {"append", "--producer", "p", "--id", "id", "--rejects", rejects},
       day("mon", 1, 1) + "{\"id\":2,}\n" + day("mon", 3, 3));
  EXPECT_THAT(call(1, {"append", "--producer", "p", "--id", "id"}, day("mon", 1, 4)).err,
              AllOf(HasSubstr("line 2: --id id: 2 was never stored"),
                    HasSubstr("without --producer"), HasSubstr("No record was stored")));
  EXPECT_EQ(call(0,
                 {"append", "--producer", "p", "--id", "id", "--json", "--rejects",
                  scratch.path("again")},
                 day("mon", 1, 4))
                .out,
            tally(1, 2, 1));
  call(0, {"append", scratch.path("again")});
  EXPECT_EQ(call(0, {"read"}).out, day("mon", 1, 1) + day("mon", 3, 4) + day("mon", 2, 2));
}

// Some of the second day's ids are above their partition's last one, and could be stored.
TEST_F(Append, IdsThatStartAgainStoreNothingAndLoseNothing) {
  call(0, {"create", "--partitions", "8"});
  const Call append{"append", "--producer", "daily", "--id", "id", "--json"};
  call(0, append, day("mon", 1, 2) + day("mon", 30, 30));
  const Finished refused = call(1, append, day("tue", 1, 40));
  EXPECT_THAT(refused.err, AllOf(HasSubstr("line 1: --id id: 1 was stored with other content"),
                                 HasSubstr("new --producer name")));
  EXPECT_EQ(count_where("day = 'tue'"), 0);

  call(0, {"append", "--producer", "daily", "--id", "id", "--rejects", rejects}, day("tue", 1, 40));
  call(0, {"append", rejects});
  EXPECT_THAT(lines_of(call(0, {"read", "--where", "day = 'tue'"}).out),
              testing::UnorderedElementsAreArray(lines_of(day("tue", 1, 40))));
}

TEST_F(Append, AResendWithIdsFillsInThePartitionsThatLagged) {
  constexpr int kLastId = 60'000;
  int stored = 0;
  {
    const Stream crashed = Engine::start().value().create(stream, {.partitions = 2}).value();
    Producer producer = crashed.producer({.name = "p"}).value();
    const Stream whole =
        Engine::start().value().create(scratch.path("whole"), {.partitions = 2}).value();
    Batch all;
    std::uint64_t id = 0;
    for (const std::string& line : lines_of(day("mon", 1, kLastId))) {
      ASSERT_TRUE(all.add({.body = line, .publishing_id = ++id}));
    }
    ASSERT_TRUE(whole.producer({.name = "p"}).value().append(std::move(all)));
    ASSERT_TRUE(whole.close());
    Batch share;
    for (const std::string& line :
         lines_of(run_sluice({"read", scratch.path("whole"), "--partition", "0"}).out)) {
      ASSERT_TRUE(share.add({.body = line, .publishing_id = std::stoull(line.substr(6))}));
      ++stored;
    }
    ASSERT_TRUE(producer.append(std::move(share)));
    ASSERT_TRUE(crashed.close());
  }
  EXPECT_EQ(
      call(0, {"append", "--producer", "p", "--id", "id", "--json"}, day("mon", 1, kLastId)).out,
      tally(kLastId - stored, stored, 0));
  EXPECT_TRUE(call(0, {"read", "--partition", "1"}).out ==
              run_sluice({"read", scratch.path("whole"), "--partition", "1"}).out);
}

TEST_F(Append, ARejectIsNotAddedAgainAfterARenameOrAMend) {
  const std::string input = "{}\n{\"n\":1,}\n{}\n";
  call(0, {"append", scratch.write("app.log", input), "--producer", "p", "--rejects", rejects});
  std::string mended = scratch.read("rejects");
  mended.erase(mended.rfind(','), 1);
  scratch.write("rejects", mended);
  call(0, {"append", scratch.write("app.log.1", input), "--producer", "p", "--rejects", rejects});
  EXPECT_EQ(scratch.read("rejects"), mended);
}

TEST_F(Append, ARejectThatAKillCutShortIsAddedAgainAfterOthers) {
  call(0, {"append", "--producer", "p", "--rejects", rejects}, "{}\n{broken\n");
  const std::string whole = scratch.read("rejects");
  scratch.write("rejects", whole.substr(0, whole.size() - 3));
  call(0, {"append", "--rejects", rejects}, "{}\n{other\n");
  call(0, {"append", "--producer", "p", "--rejects", rejects}, "{}\n{broken\n");
  EXPECT_THAT(scratch.read("rejects"), testing::EndsWith(whole));
}

TEST_F(Append, ARejectThatIsLastBeforeAPauseIsWritten) {
  const Call append{"append", stream,   "--producer", "p",    "--id",
                    "id",     "--acks", "--rejects",  rejects};
  ASSERT_EQ(run_sluice(append, day("mon", 1, 1) + "{\"x\":\"first\"}\n").status, 0);
  Process again(append);
  again.write(day("mon", 2, 2) + "{\"x\":\"second\"}\n");
  EXPECT_NE(again.read_line(), "");
  EXPECT_THAT(scratch.read("rejects"), HasSubstr("second"));
  EXPECT_EQ(again.finish().status, 0);
}

}  // namespace
}  // namespace sluice::cli::test
