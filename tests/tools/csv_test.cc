// Tables as spreadsheets, databases and people save them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "common/text.h"
#include "tests/tools/memory_source.h"
#include "tests/tools/stream_commands.h"

namespace sluice::cli::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using Objects = std::vector<std::string>;

// The same whatever the size of the reads.
Split table(std::string_view bytes, const CsvLayout& layout = {}) {
  Split whole = split(bytes, {.csv = layout});
  const Split pieces = split(bytes, {.csv = layout, .read_bytes = 1});
  EXPECT_EQ(pieces.records, whole.records);
  EXPECT_EQ(pieces.lines, whole.lines);
  EXPECT_EQ(pieces.bad, whole.bad);
  return whole;
}

// The values of a table's second column.
std::string second_column(const Objects& cells, char separator, const CsvLayout& layout = {}) {
  std::string text = fmt::format("a{}b\n", separator);
  for (const std::string& cell : cells) text += fmt::format("1{}\"{}\"\n", separator, cell);
  const Split result = table(text, layout);
  Objects values;
  for (const std::string& record : result.records) {
    values.push_back(record.substr(11, record.size() - 12));
  }
  return result.failure.empty() ? join(values, " ") : result.failure;
}

TEST(Csv, GivesTheSameRecordsHoweverItIsSaved) {
  const Objects clean{R"({"id":"007","name":"Zoë","sum":1234.50})",
                      R"({"id":"12","name":"Smith, Jo","sum":-7})",
                      R"({"id":"13","name":null,"sum":0.25})"};
  for (const std::string_view text : {
           "id,name,sum\n007,Zoë,1234.50\n12,\"Smith, Jo\",-7\n13,,0.25\n",
           "\xEF\xBB\xBFid,name,sum\r\n007,Zoë,1234.50\r\n12,\"Smith, Jo\",-7\r\n13,,0.25",
           "id,name,sum\r007,Zoë,1234.50\r12,\"Smith, Jo\",-7\r13,,.25\r",
           "id\tname\tsum\n007\tZoë\t1234.50\n12\tSmith, Jo\t-7\n13\t\t0.25\n",
           "id|name|sum\n007|Zoë|1'234.50\n12|Smith, Jo|\u22127\n13||0.25\n",
           "id;name;sum\n007;Zoë;1.234,50\n12;Smith, Jo;-7\n13;;0,25\n",
           "sep=;\nid;name;sum\n007;Zoë;1 234,50\n12;Smith, Jo;-7\n13;;0,25\n",
           // NOLINTNEXTLINE(bugprone-suspicious-missing-comma)
           "\"id\",\"name\",\"sum\"\n\"007\",\"Zoë\",\"1,234.50\"\n\"12\",\"Smith, Jo\",\"-7\"\n"
           "\"13\",\"\",\"0.25\"\n",
           "id, name, sum\n007, Zoë, 1234.50\n12, \"Smith, Jo\", -7\n13, , 0.25\n",
           "id,name,sum,\n007,Zoë,1234.50,\n12,\"Smith, Jo\",-7,\n13,,0.25,\n",
           "Sales,,\nAs of,2026-01-01,\n,,\nid,name,sum\n007,Zoë,1234.50\n\n  \n,,\n"
           "12,\"Smith, Jo\",-7\nid,name,sum\n13,,0.25\n\n\n",
       }) {
    const Split result = table(text);
    EXPECT_EQ(result.records, clean) << text << result.failure;
    EXPECT_TRUE(result.bad.empty()) << text;
  }
}

TEST(Csv, KeepsTextAsItIs) {
  const Split result = table("a,b\n\"x\r\ny \"\"z\"\"\",5\" disk\n\\,\t=1\n");
  EXPECT_EQ(result.records,
            (Objects{R"({"a":"x\r\ny \"z\"","b":"5\" disk"})", R"({"a":"\\","b":"=1"})"}));
  EXPECT_EQ(result.lines, (std::vector<std::uint64_t>{2, 4}));
  EXPECT_EQ(table("a\tb\n\"x\ty\"\r\n", {.no_quotes = true}).records,
            Objects{R"({"a":"\"x","b":"y\""})"});
}

TEST(Csv, AColumnHasOneType) {
  EXPECT_EQ(second_column({"12", "007"}, ','), R"("12" "007")");
  EXPECT_EQ(second_column({"1", "12345678901234567890"}, ','), R"("1" "12345678901234567890")");
  EXPECT_EQ(second_column({"9223372036854775807", "1e+3"}, ','), "9223372036854775807 1e+3");
  EXPECT_EQ(second_column({"12E345", "1E5"}, ','), R"("12E345" "1E5")");
  EXPECT_EQ(second_column({"12", "A7", "B9"}, ','), R"("12" "A7" "B9")");
  EXPECT_EQ(second_column({"TRUE", "False", ""}, ','), "true false null");
  EXPECT_EQ(second_column({"+4917012", "555 123 456"}, ','), R"("+4917012" "555 123 456")");
  EXPECT_EQ(second_column({"1", "2"}, ',', {.text_columns = {"b"}}), R"("1" "2")");
  EXPECT_THAT(table("a,b\n1,2\n3,n/a\n").notices, Contains(HasSubstr("'n/a' is not a number")));
  EXPECT_THAT(table("a,b\n1,$2\n3,$4\n").notices, Contains(HasSubstr("'$2' is not a plain")));
}

TEST(Csv, ADecimalMarkIsNeverGuessed) {
  EXPECT_THAT(second_column({"1.234"}, ';'), HasSubstr("may be 1.234 or 1234; give --decimal"));
  EXPECT_THAT(second_column({"1,234"}, '\t'), HasSubstr("may be 1234 or 1.234"));
  EXPECT_THAT(second_column({"1,5"}, ','), HasSubstr("may be text or 1.5"));
  EXPECT_EQ(second_column({"1.234", "0,5"}, ';'), "1234 0.5");
  EXPECT_EQ(second_column({"1.234", "0.5"}, ';'), "1.234 0.5");
  EXPECT_EQ(second_column({"1.234"}, ','), "1.234");
  EXPECT_EQ(second_column({"1,234"}, ',', {.decimal = DecimalMark::kComma}), "1.234");

  std::string late = "a;b\n";
  while (late.size() < kCsvSampleBytes) late += "1;2\n";
  const Split result = split(late + "1;1.234\n", {.csv = CsvLayout()});
  ASSERT_EQ(result.bad.size(), 1U);
  EXPECT_THAT(result.bad[0].reason, HasSubstr("--decimal"));
}

TEST(Csv, AnAmbiguousShapeNamesTheFlagThatSettlesIt) {
  struct Case {
    std::string_view text;
    std::string_view flag;
    CsvLayout settled;
    Objects records;
  };
  const Objects one{R"({"a":"x","b":2})"};
  const auto check = [](const Case& each) {
    EXPECT_THAT(table(each.text).failure, HasSubstr(each.flag)) << each.text;
    EXPECT_EQ(table(each.text, each.settled).records, each.records) << each.text;
  };
  CsvLayout named;
  named.columns = {"a", "b"};
  check({"x,2\n", "--columns", named, one});
  named.header_line = 1;
  check({"a,a\nx,2\n", "two columns are named 'a'", named, one});
  check({"a,2020\nx,2\n", "--header-line", {.header_line = 1}, {R"({"a":"x","2020":2})"}});
  check({"a,b\n,kg\nx,2\n", "--data-line 3", {.data_line = 3}, one});
  check({"a,b\nx,2\nTotal,2\n", "--total-row", {.total_row = TotalRow::kSkip}, one});
  check({"a,b;c\nx,y;z\n", "--separator", {.separator = ';'}, {R"({"a,b":"x,y","c":"z"})"}});
  EXPECT_EQ(table("a,b\nTotal,1\nShell,2\n").records.size(), 2U);
}

TEST(Csv, RowsAreNeverTakenForATitle) {
  for (const std::string_view text :
       {"name,city,\nAnn,Paris,\nBob,Rome,vip\nCy,Oslo,\n", "name\nSmith, John\nDoe, Jane\n",
        "name,\"size 5\" disk\",city\nAnn,big,Paris\nBob,small,Rome\n",
        "Sales, March\n\nname,city\nAnn,Paris\n", "# by foo, version x\nname,city\nAnn,Paris\n"}) {
    EXPECT_THAT(table(text).failure, HasSubstr("--header-line")) << text;
  }
  EXPECT_THAT(table("Name, Vorname;Ort\nMeier, Eva;Bonn\nKoch, Udo;Ulm\nStand: Mai, Amt\n").failure,
              HasSubstr("--separator"));
  EXPECT_THAT(table(",name,\nA,x,y\nB,z,w\n").failure, HasSubstr("--header-line"));
  EXPECT_EQ(table("id,name,\n1,a,\n2,b,call\n").records,
            (Objects{R"({"id":1,"name":"a"})", R"({"id":2,"name":"b","column_3":"call"})"}));
  EXPECT_THAT(table("a,n\nx,1\nTotal sales,1\n").failure, HasSubstr("--total-row"));
  EXPECT_THAT(table("a,n\nx,1\nSubtotal,1\ny,2\n").notices, Contains(HasSubstr("may be a total")));
  EXPECT_EQ(table("id,type\n1,class\n2,type\n").records.size(), 2U);
  EXPECT_EQ(table("a,n\nx,1\nTotal,1\n\nBy me,\n").bad.size(), 1U);
  EXPECT_THAT(table("id\ttext\n1\t\"a\n2\tb\"\n").notices, Contains(HasSubstr("--no-quotes")));
}

TEST(Csv, OneColumnNeverMakesThousandsOfAnothers) {
  for (const std::string_view text :
       {"v;w\n1.2;1,250\n", "v\tw\n8,9\t1.250\n", "v\tw\n8\t1.250\n", "v,w\n1.5,\"101,102\"\n"}) {
    EXPECT_THAT(table(text).failure, HasSubstr("--decimal")) << text;
  }
  EXPECT_EQ(table("v\tw\n0.5\t1.250\n").records, Objects{R"({"v":0.5,"w":1.250})"});
}

TEST(Csv, ABadRowCostsNoOther) {
  const Split result = table("a,b\n1,x\n2\n3,x,y\n4,\"open\n5,x\n6,\"x\"y\n7,x\n");
  EXPECT_EQ(result.lines, (std::vector<std::uint64_t>{2, 6, 8}));
  ASSERT_EQ(result.bad.size(), 4U);
  EXPECT_THAT(result.bad[0].reason, HasSubstr("--pad-rows"));
  EXPECT_THAT(result.bad[1].reason, HasSubstr("3 cells"));
  EXPECT_EQ(result.bad[2].text, "4,\"open");
  EXPECT_EQ(table("a,b\n1,x\n2\n", {.pad_rows = true}).records.back(), R"({"a":2,"b":null})");
}

TEST(Csv, AnyQuotedTextComesBack) {
  std::mt19937 dice(7);
  const Objects bits{"a", ",", ";", "\t", "\"", "\n", "\r", " ", "é", "\\", "x1"};
  for (int round = 0; round < 300; ++round) {
    std::string text = "p,q\r\n";
    Objects expected;
    for (int row = 0; row < 4; ++row) {
      std::string cell = "c";
      for (auto size = dice() % 8; size > 0; --size) cell += bits[dice() % bits.size()];
      text += "\"";
      for (const char byte : cell) text.append(byte == '"' ? 2 : 1, byte);
      text += fmt::format("\",{}\r\n", row);
      expected.push_back(fmt::format(R"({{"p":{},"q":{}}})", json_string(cell), row));
    }
    ASSERT_EQ(table(text).records, expected) << text;
  }
}

using CsvCommand = StreamCommands;

TEST_F(CsvCommand, FieldsWorkAsForJson) {
  const std::string_view text = "zip;at;sum\n007;14.03.2026;2,5\n012;15.03.2026;10\n";
  EXPECT_THAT(call({"append", "--tag", "ZIP"}, text, 1).err, HasSubstr("but has 'zip'"));
  call({"append", "--tag", "zip", "--time", "at", "--time-format", "%d.%m.%Y"}, text);
  EXPECT_EQ(call({"read", "--tag", "zip:007", "--fields", "@time,sum"}).out,
            "{\"time\":\"2026-03-14T00:00:00Z\",\"sum\":2.5}\n");
  EXPECT_EQ(call({"read", "--where", "sum > 3 AND zip = '012'", "--count"}).out, "1\n");
}

TEST_F(CsvCommand, AnotherEncodingIsNamedBeforeAnythingIsStored) {
  const std::string_view text = "a,b\n1,x\n2,Zo\xEB\n";
  EXPECT_THAT(call({"append"}, text, 1).err, HasSubstr("--encoding windows-1252. No record"));
  call({"append", "--encoding", "windows-1252"}, text);
  EXPECT_EQ(call({"read", "--from", "1"}).out, "{\"a\":2,\"b\":\"Zoë\"}\n");
  EXPECT_THAT(call({"append", "--encoding", "ascii"}, text, 1).err, HasSubstr("check --encoding"));
}

TEST_F(CsvCommand, LogsAndBrokenJsonAreNotTakenForTables) {
  for (const std::string_view text :
       {"2026-01-01 10:00:00,123 INFO a\n2026-01-01 10:00:01,456 INFO b\n", "hello, world\n",
        "a\":1,\"b\":2}\n{\"a\":1,\"b\":2}\n", "garbage, here\n[1,2]\n[3,4]\n"}) {
    call({"append"}, text, 1);
  }
  call({"append"}, "\"Sales\"\n\"a\",\"n\"\n\"x\",\"1\"\n");
  EXPECT_EQ(call({"read"}).out, "{\"a\":\"x\",\"n\":1}\n");
}

TEST_F(CsvCommand, AProducerGoesOnThoughLaterRowsChangeAColumnsType) {
  call({"append", "--producer", "p"}, "a,zip\nx,12345\n");
  EXPECT_THAT(call({"append", "--producer", "p"}, "a,zip\nx,12345\ny,00123\n").err,
              HasSubstr("appended 1 record"));
}

TEST_F(CsvCommand, APipeThatPausesIsNotKeptWaiting) {
  Process append({"append", stream, "--acks"});
  append.write("a,b\n1,2\n");
  EXPECT_EQ(append.read_line(), "0 0 0");
  append.write("3,4\n");
  EXPECT_EQ(append.read_line(), "0 1 1");
  Process headless({"append", scratch.path("other"), "--acks", "--columns", "a,b"});
  headless.write("1,2\n");
  EXPECT_EQ(headless.read_line(), "0 0 0");
}

}  // namespace
}  // namespace sluice::cli::test
