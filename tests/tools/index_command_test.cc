// `read --key`, `read --explain`, `tags`, and what `info` says of the index.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "common/value_counts.h"
#include "sluice/sluice.h"
#include "tests/tools/stream_commands.h"

namespace sluice::cli::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Indexed : public StreamCommands {
 protected:
  // Of about 1 KB each.
  static std::string events(int count) {
    std::string text;
    for (int n = 0; n < count; ++n) {
      text += fmt::format(R"({{"id":"k{}","region":"r{}","env":"live","n":{},"at":{},"pad":"{}"}})",
                          n % 100, n % 5, n, 1'700'000'000 + n, std::string(1000, '.')) +
              '\n';
    }
    return text;
  }

  // The number after the first `key` in a text of JSON.
  static std::uint64_t number_at(const std::string& json, const std::string& key) {
    return std::stoull(json.substr(json.find('"' + key + "\":") + key.size() + 3));
  }

  // Tags that `append` cannot make.
  void append_tags(const std::vector<std::vector<std::string_view>>& records) const {
    Batch batch;
    for (const auto& tags : records) ASSERT_TRUE(batch.add({.body = "x"}, std::span(tags)));
    const Result<Stream> created = Engine::start()->create(stream);
    ASSERT_TRUE(created && created->producer()->append(std::move(batch)));
  }
};

TEST_F(Indexed, KeysSelectRecordsAndSkipTheRest) {
  call({"create", "--partitions", "4"});
  call({"append", "--key", "id", "--tag", "region"}, events(1000) + R"({"id":""} {"id":"{}"} {})");
  const auto count = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"read", "--count"});
    return std::stoi(call(flags).out);
  };
  EXPECT_EQ(count({"--key", "k7"}), 10);
  EXPECT_EQ(count({"--key", "k7", "--key", "k8", "--key", "k7", "--key", "absent"}), 20);
  EXPECT_EQ(count({"--key", "k7", "--key", "k8", "--tag", "region:r2"}), 10);
  EXPECT_EQ(count({"--key", "k7", "--where", "n < 200"}), 2);
  EXPECT_EQ(call({"read", "--key", ""}).out, "{\"id\":\"\"}\n");
  EXPECT_EQ(call({"read", "--key", "{}"}).out, "{\"id\":\"{}\"}\n");
  EXPECT_LE(number_at(call({"read", "--key", "absent", "--stats"}).err, "chunks_read"), 2U);
}

TEST_F(Indexed, AConsumerRemembersItsKeys) {
  call({"append", "--key", "id"}, R"({"id":"a"} {"id":"b"} {"id":"c"})");
  EXPECT_EQ(lines_of(call({"read", "--consumer", "c", "--key", "a", "--key", "b"}).out).size(), 2U);
  EXPECT_EQ(call({"read", "--consumer", "c", "--key", "b", "--key", "a"}).out, "");
  for (const char* other : {"c", "a --key b"}) {
    EXPECT_THAT(call({"read", "--consumer", "c", "--key", other}, {}, 2).err,
                HasSubstr("[--key a --key b]"));
  }
}

TEST_F(Indexed, SeveralTagsMakeLargerBatches) {
  const std::string input = scratch.write("input", events(2800));
  EXPECT_GE(lines_of(call({"append", input, "--acks", "--tag", "region"}).out).size(), 3U);
  call({"alter", "--tag", "region", "--tag", "env"});
  EXPECT_EQ(call({"append", input, "--acks"}).out, "0 2800 5599\n");
}

TEST_F(Indexed, AnExplanationAgreesWithTheRead) {
  call({"append", "--key", "id", "--tag", "region"}, events(1000));
  const std::string where = "region = 'r1' AND pad LIKE '.%'";
  const std::string json = call({"read", "--where", where, "--explain", "--format", "json"}).out;
  const std::string stats = call({"read", "--where", where, "--count", "--stats"}).err;
  const std::uint64_t chunks = number_at(stats, "chunks");
  const std::uint64_t read = number_at(stats, "chunks_read");
  EXPECT_LT(read, chunks / 3);
  EXPECT_THAT(
      json,
      testing::StartsWith(fmt::format(
          R"({{"chunks":{0},"chunks_to_read":{1},"partitions":[0],"parts":[)"
          R"({{"text":"region = 'r1'","prunes_by":["tag"],"chunks_to_read":{1},"advice":null}},)"
          R"({{"text":"pad LIKE '.%'","prunes_by":[],"chunks_to_read":{0},"advice":"only = and IN)",
          chunks, read)));
  EXPECT_THAT(call({"read", "--where", where, "--explain"}).out,
              AllOf(HasSubstr(fmt::format("chunks to read  {} of {}\n", read, chunks)),
                    ContainsRegex(fmt::format("\ntag +{} +region = 'r1'\n", read)),
                    ContainsRegex(fmt::format("\nonly filters +{} +pad LIKE", chunks)),
                    Not(HasSubstr("....."))));
}

TEST_F(Indexed, AnExplanationSaysWhatWouldPrune) {
  call({"create", "--binding-keys", "a,b,c,d,e"});
  call({"append", "--key", "id"}, R"({"id":"a","n":1} {"id":"e","n":2})");
  const auto explained = [&](const std::string& where) {
    return call({"read", "--explain", "--where", where}).out;
  };
  EXPECT_THAT(explained("data.[first name] in ('a')"), HasSubstr("--tag 'data.first name'\n"));
  EXPECT_THAT(explained("n >= 2"), HasSubstr("--header n\n"));
  EXPECT_THAT(explained("n <> 2"), HasSubstr("only = and IN"));
  EXPECT_THAT(explained("@offset % 2 = 0"), Not(HasSubstr("--")));
  EXPECT_THAT(explained("n = '\x1b[2J'"), Not(HasSubstr("\x1b")));
  EXPECT_THAT(
      call({"read", "--explain", "--key", "a", "--key", "b", "--key", "c", "--key", "e"}).out,
      ContainsRegex("in partitions +0-2, 4\n"));
  call({"alter", "--tag", "n"});
  EXPECT_THAT(explained("n = 2"), HasSubstr("sluice compact"));
}

TEST_F(Indexed, AnExplanationSaysHowToNameAFieldThatLooksLikeAnAmqpSection) {
  call({"append", "--tag", "a.r"}, R"({"a":{"r":"x"}})");
  EXPECT_THAT(call({"read", "--explain", "--where", "a.r = 'y'"}).out,
              HasSubstr("[a.r] would prune"));
  EXPECT_THAT(call({"read", "--explain", "--where", "[a.r] = 'y'"}).out, HasSubstr(" 0 of 1\n"));
}

TEST_F(Indexed, AFieldWithAColonInItsNameStillPrunesOnceRewritten) {
  call({"append", "--tag", "dc:kind"}, R"({"dc:kind":"book"} {"dc:kind":"map"})");
  call({"compact"});
  EXPECT_THAT(call({"read", "--explain", "--where", "[dc:kind] = 'film'"}).out,
              HasSubstr(" 0 of 1\n"));
  EXPECT_EQ(call({"read", "--count", "--where", "[dc:kind] = 'map'"}).out, "1\n");
}

TEST_F(Indexed, AnExplanationRefusesFlagsThatItWouldIgnore) {
  call({"append"}, "{}");
  for (const char* flag : {"--from", "--partition", "--limit", "--consumer"}) {
    EXPECT_THAT(call({"read", "--explain", flag, "0"}, {}, 2).err, HasSubstr("excludes"));
  }
}

TEST_F(Indexed, TagsCountsWhatReadCounts) {
  call({"append", "--key", "id", "--tag", "to", "--tag", "to:day"},
       R"({"id":1,"to":["b","b","c"]} {"id":2,"to":"c"} {"id":3,"to":"a"} {"id":4})");
  call({"append", "--tombstones"}, R"({"id":3,"to":"a"} {"id":4,"to":"gone"})");
  const Finished text = call({"tags", "to"});
  EXPECT_EQ(text.out, "records  value\n2        c\n1        a\n1        b\n");
  EXPECT_THAT(text.err, HasSubstr("1 of the 4 records had no such tag"));
  EXPECT_EQ(call({"read", "--tag", "to:a", "--count"}).out, "1\n");

  call({"trim", "--before", "1"});
  call({"append"}, R"({"id":5,"to:day":"mon"})");
  EXPECT_EQ(call({"tags", "to:day", "--json"}).out,
            R"({"field":"to:day","records":4,"records_without":3,"complete":true,)"
            R"("values":[{"value":"mon","records":1}]})"
            "\n");
  const Finished absent = call({"tags", "t"});
  EXPECT_EQ(absent.out, "");
  EXPECT_THAT(absent.err, HasSubstr("no record has a tag of the field 't'"));
}

TEST_F(Indexed, TagsShowsAnyBytesAsText) {
  append_tags({{"plain", "a:\x1b[2J\n"}, {"a:\xff", "\x1b[1m:x"}});
  EXPECT_EQ(call({"tags", "a"}).out, "records  value\n1        \\x1b[2J\\x0a\n1        \\xff\n");
  EXPECT_THAT(call({"tags", "a", "--json"}).out,
              HasSubstr(R"([{"value":"\u001b[2J\n","records":1},{"value_base64":"/w==",)"));
  EXPECT_EQ(call({"tags", ""}).out, "records  value\n1        plain\n");
  for (const char* command : {"tags", "info"}) {
    EXPECT_THAT(call({command}).out, AllOf(ContainsRegex("\n'' +1 "), HasSubstr("\\x1b[1m"),
                                           ContainsRegex("\na +2 "), Not(HasSubstr("\x1b"))));
  }
}

TEST(ValueCounts, StayExactPastEitherLimit) {
  for (ValueCounts counts : {ValueCounts(2, 100), ValueCounts(100, 5)}) {
    counts.add("bb", 1);
    counts.add("aa", 2);
    EXPECT_TRUE(counts.has_every_value());
    std::uint64_t record = 2;
    for (const char* value : {"cc", "bb", "d", "cc"}) counts.add(value, ++record);
    EXPECT_FALSE(counts.has_every_value());
    EXPECT_THAT(counts.sorted(),
                testing::ElementsAre(testing::FieldsAre("bb", 2), testing::FieldsAre("aa", 1)));
  }
}

TEST_F(Indexed, InfoShowsTheTimeSpanAndWarnsOfACommonTag) {
  call({"create"});
  EXPECT_THAT(call({"info", "--json"}).out,
              HasSubstr(R"("earliest_time":null,"latest_time":null,"chunks":0,)"
                        R"("unsurveyed_chunks":0,"tags":[])"));
  EXPECT_EQ(call({"tags", "--json"}).out, "[]\n");
  call({"append", "--tag", "region", "--tag", "env", "--time", "at"}, events(10));
  EXPECT_EQ(call({"info"}).err, "");  // Too few chunks to matter.

  call({"append"}, events(1000));
  const Finished info = call({"info"});
  EXPECT_THAT(info.out,
              AllOf(ContainsRegex("time span +2023-11-14T22:13:20Z to 2023-11-14T22:29:59Z\n"),
                    ContainsRegex("\nenv +1 +100%\nregion +5 +2.%\n")));
  EXPECT_THAT(info.err, AllOf(HasSubstr("the tag 'env' reads 100%"), Not(HasSubstr("region"))));
  const std::string fields = lines_of(call({"tags", "--json"}).out).at(0);
  EXPECT_THAT(fields, testing::StartsWith(
                          R"([{"field":"env","values":1,"share_read":1.000000,"too_common":true},)"
                          R"({"field":"region","values":5,"share_read":0.2)"));
  EXPECT_THAT(call({"info", "--json"}).out,
              AllOf(HasSubstr(R"("latest_time":"2023-11-14T22:29:59Z")"), HasSubstr(fields)));
}

}  // namespace
}  // namespace sluice::cli::test
