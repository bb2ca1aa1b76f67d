// The input layer, from bytes to a record's attributes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <string>
#include <tuple>

#include "common/quantities.h"
#include "common/text.h"
#include "ingest/input/field_extractor.h"
#include "ingest/input/time_parser.h"
#include "tests/tools/memory_source.h"

namespace sluice::cli::test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Texts = std::vector<std::string>;

std::string gzip(std::string text) {
  z_stream stream{};
  EXPECT_EQ(deflateInit2(&stream, 6, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY), Z_OK);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string zstd(const std::string& text) {
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 3));
  return packed;
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit & 0xFF);
    bytes += static_cast<char>(big_endian ? unit & 0xFF : unit >> 8);
  }
  return bytes;
}

std::string repeat(std::string_view text, std::size_t times) {
  std::string repeated;
  for (std::size_t i = 0; i < times; ++i) repeated += text;
  return repeated;
}

// Splits twice, to show that the size of the reads changes nothing.
Split split_both_ways(std::string_view bytes, SplitOptions options = {}) {
  Split whole = split(bytes, options);
  options.read_bytes = 1;
  const Split trickled = split(bytes, options);
  EXPECT_EQ(trickled.records, whole.records);
  EXPECT_TRUE(trickled.bad == whole.bad);
  EXPECT_EQ(trickled.failure, whole.failure);
  return whole;
}

// The first thing that a user would be told.
std::string complaint(std::string_view bytes, const SplitOptions& options = {}) {
  const Split result = split_both_ways(bytes, options);
  if (result.bad.empty()) return result.failure;
  return fmt::format("line {}: {}", result.bad.front().line, result.bad.front().reason);
}

TEST(InputForms, AllGiveTheSameRecords) {
  const std::string a = R"({"n":1,"s":"é😀 \"}"})";
  const std::string b = R"({"n":[2,{}]})";
  const std::string lines = a + "\n" + b + "\n";
  const std::u16string wide = u"\uFEFF{\"n\":1,\"s\":\"é😀 \\\"}\"}\r\n{\"n\":[2,{}]}\r\n";
  const std::string indented_a = "{\n  \"n\": 1,\n  \"s\": \"é😀 \\\"}\"\n}";
  const std::string indented_b = "{\r\n\t\"n\": [\r\n\t\t2,\r\n\t\t{}\r\n\t]\r\n}";
  const std::vector<std::pair<std::string, std::string>> forms{
      {"JSON Lines", lines},
      {"byte-order mark", "\xEF\xBB\xBF" + lines},
      {"marked files joined", "\xEF\xBB\xBF" + a + "\n\xEF\xBB\xBF" + b},
      {"CRLF", a + "\r\n" + b + "\r\n"},
      {"CR", a + "\r" + b + "\r"},
      {"blank lines", "\n \n" + a + "\n\r\n\t\n" + b + "\n\n"},
      {"no last newline", a + "\n" + b},
      {"no newline at all", a + b},
      {"UTF-16LE", utf16(wide, false)},
      {"UTF-16BE", utf16(wide, true)},
      {"gzip", gzip(lines)},
      {"gzip members", gzip(a + "\n") + gzip(b)},
      {"gzip of UTF-16", gzip(utf16(wide, false))},
      {"zstd", zstd(lines)},
      {"zstd frames", zstd(a + "\n") + zstd(b)},
      {"array on one line", "[" + a + ", " + b + "]\n"},
      {"array of lines", "\n[\n" + a + ",\n" + b + "\n]"},
      {"indented array", "[\n" + indented_a + ",\n" + indented_b + "\n]\n"},
      {"indented arrays", "[\n" + indented_a + "\n]\n[]\n[\n" + indented_b + "\n]\n"},
      {"indented documents", indented_a + "\n" + indented_b + "\n"},
      {"lines and documents", a + "\n" + indented_b},
      {"a mended rejects file", "# rejected {}\n" + a + "\n# rejected {}\n" + indented_b},
  };
  for (const auto& [name, bytes] : forms) {
    SCOPED_TRACE(name);
    EXPECT_EQ(split_both_ways(bytes).records, (Texts{a, b}));
    EXPECT_EQ(complaint(bytes), "");
  }
}

TEST(InputForms, OneLineRecordsAreKeptByteForByte) {
  const Texts records{"[1, 2]",
                      R"( { "a" : 1.50 } )",
                      R"({"big":123456789012345678901234567890,"huge":-1e999})",
                      R"({"half":"\ud83d","pair":"\ud83d\ude00"})",
                      "42",
                      R"("text")"};
  EXPECT_EQ(split_both_ways(join(records, "\n")).records, records);
}

TEST(InputForms, NothingGivesNoRecords) {
  for (const std::string& bytes : {""s, "\n \r\n"s, "\xEF\xBB\xBF"s, "[]"s, "[\n]\n"s, gzip("")}) {
    EXPECT_THAT(split(bytes).records, IsEmpty());
    EXPECT_EQ(complaint(bytes), "");
  }
}

TEST(InputForms, AnArrayMayBeFarLargerThanTheRecordLimit) {
  const std::string array = "[" + repeat(R"({"a":"]"},)", 50'000) + "7]";
  for (const std::string& bytes : {array, gzip(array), zstd(array)}) {
    const Split result = split(bytes, {.max_record_bytes = 16});
    EXPECT_EQ(result.failure, "");
    ASSERT_EQ(result.records.size(), 50'001U);
    EXPECT_EQ(result.records.back(), "7");
  }
}

TEST(InputRefusals, LinesOfArraysAreNotSplitUnnoticedWhenTheFirstIsTooLarge) {
  const std::string first = "[" + repeat("1,", 100) + "1]\n";
  const Split result = split_both_ways(first + "[2,3]\n", {.max_record_bytes = 64});
  EXPECT_THAT(result.failure, AllOf(HasSubstr("line 1"), HasSubstr("more follows")));
  EXPECT_EQ(result.records, Texts(101, "1"));
  EXPECT_THAT(split_both_ways(first + " \n", {.max_record_bytes = 64}).failure, IsEmpty());
}

TEST(InputForms, ArraysOfObjectsArePagesAndOtherArraysAreRows) {
  const Texts records{R"({"n":1})", R"({"n":2})", R"({"n":3})"};
  for (const std::string between : {"", "\n", " []\r\n\n", "\n\xEF\xBB\xBF"}) {
    for (const std::string before : {"", "[]\n[ ]"}) {
      const Split result =
          split_both_ways(fmt::format(R"({}[{{"n":1}},{{"n":2}}]{}[{{"n":3}}])", before, between));
      EXPECT_EQ(result.records, records) << before << between;
    }
  }
  EXPECT_EQ(split_both_ways("[{\"n\":1}]\n{\"n\":2}\n[{\"n\":3}]\n").records, records);
  for (const Texts& rows :
       {Texts{"[1,2]", "[3]"}, Texts{"[]", "[\"a\"]"}, Texts{"[{},1]", "[{},2]"},
        Texts{"[[1]]", "[[2]]"}, Texts{"{}", "[{},{}]"}}) {
    EXPECT_EQ(split_both_ways(join(rows, "\n")).records, rows);
    EXPECT_EQ(split_both_ways(join(rows, "")).records.size(), rows.size());
  }
}

TEST(InputForms, TheUserCanSayWhatArraysAre) {
  const std::string indented = "[\n 1,\n 2\n]\n[\n 3\n]\n";
  EXPECT_THAT(split_both_ways(indented).records, IsEmpty());
  EXPECT_THAT(complaint(indented), AllOf(HasSubstr("--arrays pages"), HasSubstr("--arrays rows")));
  const SplitOptions pages{.layout = {.arrays = ArrayUse::kPages}};
  const SplitOptions rows{.layout = {.arrays = ArrayUse::kRows}};
  EXPECT_EQ(split_both_ways(indented, pages).records, (Texts{"1", "2", "3"}));
  EXPECT_EQ(split_both_ways(indented, rows).records, (Texts{"[1,2]", "[3]"}));
  EXPECT_EQ(split_both_ways("[{},{}]\n", rows).records, Texts{"[{},{}]"});
  EXPECT_EQ(split_both_ways("# rejected {}\n[{},{}]\n").records, Texts{"[{},{}]"});
}

TEST(InputForms, RecordsAreFoundInsideDocumentsOfAnySize) {
  const SplitOptions options{.layout = {.records_at = "hits.all"}, .max_record_bytes = 16};
  const std::string large = "\"" + repeat("]}", 5000) + "\"";
  for (
      const std::string& bytes :
      {R"({"hits":{"all":[1,{"all":[]},3]}})"s,
       fmt::format("{{{0}:{0}{1}", large,
                   R"(,"all":[9],"hits":{"n":2,"all":[1,{"all":[]},3],"x":{"all":[9]}},"z":null})"),
       "{\"hits.all\":[1]}\n{\"hits\":{\"all\":null}}{\n \"h\\u0069ts\": {\n \"all\": [\n {\n \"all\": []\n },\n 3\n ]\n }\n}\n"s,
       R"([{"hits":{"all":[1]}}, {"hits":{"all":[{"all":[]},3]}}])"s}) {
    const Split result = split_both_ways(bytes, options);
    EXPECT_EQ(result.records, (Texts{"1", R"({"all":[]})", "3"}));
    EXPECT_EQ(result.failure, "");
  }
  const std::vector<std::pair<std::string, std::string>> refused{
      {"{\"hits.all\":[]}\n{\"error\":\"slow down\"}",
       "line 2: the document has no field 'hits.all'"},
      {R"({"hits":{"all":{}}})", "'hits.all' is not an array"},
      {R"({"hits":{"all":[1,)", "the array 'hits.all' is cut short"},
      {R"({"hits":{"all":[1]})", "cut short"},
      {R"([{"hits.all":[1]})", "cut short"},
      {"id,name\n", "needs JSON objects, but found 'id,name'"}};
  for (const auto& [bytes, expected] : refused)
    EXPECT_THAT(complaint(bytes, options), HasSubstr(expected));
  EXPECT_THAT(complaint("{\"all\":" + large + "}", {.max_record_bytes = 16}),
              HasSubstr("--records-at"));
}

TEST(InputForms, NulsBetweenRecordsAreSkippedWithOneNotice) {
  const std::string hole(5000, '\0');
  const Split result = split_both_ways(
      hole + "{\"n\":1}" + hole + "\n" + hole + "2\n{\"n\":\"cu" + hole + "{\"n\":3}\n" + hole,
      {.max_record_bytes = 64});
  EXPECT_EQ(result.records, (Texts{R"({"n":1})", "2", R"({"n":3})"}));
  EXPECT_THAT(result.notices, ElementsAre(HasSubstr("5000 NUL bytes")));
  ASSERT_EQ(result.bad.size(), 1U);
  EXPECT_EQ(result.bad.front().text, "{\"n\":\"cu" + hole);
  EXPECT_THAT(result.bad.front().reason, HasSubstr("NUL bytes cut it short"));
  EXPECT_THAT(complaint(utf16(u"{\"a\":1}\n", true)),
              HasSubstr("UTF-16 without a byte-order mark"));
}

TEST(InputForms, EachTextOfAJsonSequenceIsARecord) {
  const Split result = split_both_ways(
      "\x1e[{},{}]\n\x1e{\"cut\":\x1e"
      "7\n\x1e{\"cut\":\n\x1e{\n \"n\": 1\n}\n");
  EXPECT_EQ(result.records, (Texts{"[{},{}]", "7", R"({"n":1})"}));
  EXPECT_EQ(result.bad.size(), 2U);
}

TEST(InputForms, PaddingAndSkippableFramesAreNoDamage) {
  const std::string zeros(700, '\0');
  Texts inputs{gzip("1\n") + zeros + gzip("2\n") + zeros};
  for (char first = 0x50; first <= 0x5F; ++first) {
    inputs.push_back(first + "\x2A\x4D\x18\x02\0\0\0ab"s + zstd("1\n2\n"));
  }
  for (const std::string& bytes : inputs) {
    EXPECT_EQ(split_both_ways(bytes).records, (Texts{"1", "2"}));
    EXPECT_EQ(complaint(bytes), "");
  }
}

TEST(InputRefusals, DamagedGzipNeverPassesForWhole) {
  std::string wrong_crc = gzip("{}\n");
  wrong_crc[wrong_crc.size() - 8] ^= 1;
  for (const std::string& bytes : {wrong_crc, gzip("{}\n") + gzip("{}\n").substr(1)}) {
    EXPECT_THAT(complaint(bytes), HasSubstr("the gzip data is damaged"));
  }
}

TEST(InputForms, ByteOrderMarksTellTheEncoding) {
  const std::u16string half = u"\uFEFF\"a"s + char16_t{0xD83D} + u"\"\n";
  EXPECT_EQ(split_both_ways(utf16(half, false)).records, Texts{"\"a\uFFFD\""});
  EXPECT_EQ(split_both_ways("\xFF\xFE\0\0\x37\0\0\0"s).records, Texts{"7"});
  EXPECT_EQ(split_both_ways("\0\0\xFE\xFF\0\0\0\x37"s).records, Texts{"7"});
  EXPECT_EQ(split_both_ways("+/v8AB+/\n", {.lines = true}).records, Texts{"+/v8AB+/"});
  const std::u16string many = u"\uFEFF" + std::u16string(400'000, u'東');
  EXPECT_TRUE(split(utf16(many, true), {.lines = true, .max_record_bytes = 1 << 21}).records ==
              Texts{repeat("東", 400'000)});
}

TEST(InputForms, LinesTakesAnyText) {
  EXPECT_EQ(split_both_ways("a,b\r\n\n{\xFF\0 \nlast"s, {.lines = true}).records,
            (Texts{"a,b", "", "{\xFF\0 "s, "last"}));
}

TEST(InputRefusals, NameTheLineTheCauseAndTheWayOut) {
  const std::string packed = gzip("{}\n{}\n");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"id,name\n1,a\n", "line 1: 'id,name' is not JSON; for a table give --format csv"},
      {"\"id\";\"name\"\n", "--format csv"},
      {"id,name\n", "--format lines"},
      {"<?xml version=\"1.0\"?>\n", "store each line as text with --format lines"},
      {"[2026-11-07 08:30] started\n", "--format lines"},
      {utf16(u"{\"a\":1}\n", false), "UTF-16 without a byte-order mark"},
      {"// made today, by hand\n{}\n", "no comments or Markdown fences: remove such lines"},
      {"```json\n{}\n```\n", "no comments or Markdown fences: remove such lines"},
      {"PK\x03\x04....", "a zip archive"},
      {"\xFD\x37zXZ....", "xz -dc"},
      {"BZh11AY&SY....", "bzip2 -dc"},
      {gzip(packed), "compressed twice"},
      {packed.substr(0, packed.size() - 3), "the gzip data is cut short"},
      {packed + "junk", "the gzip data is damaged"},
      {zstd("{}\n{}\n").substr(0, 10), "the zstd data is cut short"},
      {utf16(u"\uFEFF{}\n", false) + "x", "the UTF-16LE data is cut short"},
      {"{}\n\n{\"a\":1\n{}\n", "line 3: not valid JSON: a closing quote or bracket is missing"},
      {"{}\n{\"a\":\"x", "line 2: not valid JSON: a closing quote or bracket is missing"},
      {"{}\nhello\n", "line 2: not valid JSON: 'hello'"},
      {"{},\n{}\n", "line 1: not valid JSON: ',' follows the end of the value"},
      {"{\"a\":1,}\n", "line 1: not valid JSON: it has a comma before a closing bracket"},
      {"{\"a\":-Infinity}\n", "NaN or Infinity"},
      {"{'a':1}\n", "single quotes"},
      {"{\"a\":\"\\\"NaN\" /* b */}\n", "it has a comment"},
      {"{\n\"a\": 1 2\n}\n", "line 1: not valid JSON: a comma, colon"},
      {"{\"a\":01}\n", "a number is malformed"},
      {"{\"a\":1e999,\"b\":1.}\n", "a number is malformed"},
      {"{\"a\":\"\\q\"}\n", "a bad backslash escape"},
      {"{\"a\":\"\t\"}\n", "control character"},
      {"{\"a\":nil}\n", "neither true, false, null"},
      {"{\"a\":\"caf\xE9\"}\n", "it is not UTF-8"},
      {"[{},\n{}", "line 2: the top-level array is cut short"},
      {"[1,23", "the top-level array is cut short"},
      {"[{}\n{}]", "line 2: the top-level array is not valid JSON: a comma or a closing bracket"},
      {"[{},]", "a comma has no record after it"},
  };
  for (const auto& [bytes, expected] : cases) EXPECT_THAT(complaint(bytes), HasSubstr(expected));
}

TEST(InputRefusals, ABadRecordCostsNoOtherAndKeepsItsText) {
  for (const std::string bad : {"{\"a\":\n", "{\"a\":[1,\n", "{\"a\":\"x\n", "}\n", "{} x\n",
                                "{\n  \"a\": \"x,\n  \"b\": {\n  }\n}\n", "{\n  \"a\": 1\n"}) {
    const Split result =
        split_both_ways(fmt::format("{{\"n\":1}}\n{}{{\"n\":2}}\n{{\"n\":3}}\n", bad));
    EXPECT_EQ(result.records, (Texts{R"({"n":1})", R"({"n":2})", R"({"n":3})"})) << bad;
    EXPECT_EQ(result.lines.back(), 3U + std::ranges::count(bad, '\n'));
    ASSERT_EQ(result.bad.size(), 1U) << bad;
    EXPECT_EQ(result.bad.front().text, bad);
  }
}

TEST(InputLimits, TheRecordLimitIsExactInEveryForm) {
  const std::string fits = R"({"a":"12345678"})";
  const std::string over = R"({"a":"123456789"})";
  const SplitOptions options{.max_record_bytes = fits.size()};
  const std::string lines = over + "\r\n" + fits + "\r\n";
  const std::string array = "[" + over + "," + fits + "]";
  for (const std::string& bytes :
       {lines, array, "{\n \"a\": \"123456789\"\n}\n{\n \"a\": \"12345678\"\n}"s}) {
    EXPECT_EQ(split(bytes, options).records, Texts{fits});
    EXPECT_THAT(complaint(bytes, options),
                AllOf(HasSubstr("line 1: it is larger than the stream's record limit of 16 bytes"),
                      HasSubstr("--max-record-bytes")));
  }
  const SplitOptions as_lines{.lines = true, .max_record_bytes = fits.size()};
  EXPECT_EQ(split(lines, as_lines).records, Texts{fits});
  EXPECT_THAT(complaint(lines, as_lines), HasSubstr("line 1: it is larger"));
}

// Its opening, and then its filler for ever.
class EndlessSource final : public ByteSource {
 public:
  EndlessSource(std::string_view opening, char filler, std::size_t& bytes_read)
      : opening_(opening), filler_(filler), bytes_read_(bytes_read) {}

  Outcome<std::size_t> read(std::span<char> into) override {
    std::ranges::fill(into, filler_);
    if (bytes_read_ == 0) opening_.copy(into.data(), into.size());
    bytes_read_ += into.size();
    return into.size();
  }

 private:
  std::string_view opening_;
  char filler_;
  std::size_t& bytes_read_;
};

TEST(InputLimits, AnEndlessRecordIsRefusedAfterABoundedRead) {
  const std::vector<std::pair<std::string, char>> cases{
      {R"({"a":")", 'x'}, {R"([{"a":")", 'x'}, {"{\n", ' '}, {"", '['}, {"", 'x'}};
  for (const auto& [opening, filler] : cases) {
    JsonParser parser;
    std::size_t bytes_read = 0;
    const auto splitter = split_json(
        InputBuffer(std::make_unique<EndlessSource>(opening, filler, bytes_read)), 4096, parser);
    EXPECT_NE(splitter->next().value().reason, "") << opening << filler;
    EXPECT_LT(bytes_read, 1U << 20);
  }
}

TEST(InputLimits, NestingIsLimited) {
  const auto nested = [](std::size_t depth) {
    return repeat(R"({"a":)", depth) + "1" + repeat("}", depth);
  };
  EXPECT_EQ(split(nested(kMaxJsonDepth)).records.size(), 1U);
  for (const std::string& bytes : {nested(kMaxJsonDepth + 1), repeat("[", 5000)}) {
    EXPECT_THAT(complaint(bytes), HasSubstr("nested deeper than the limit of 1000 levels"));
  }
}

class Extraction : public testing::Test {
 protected:
  const Attributes& extract(std::string_view json, const Fields& fields, bool envelope = false,
                            const std::optional<std::string>& id_field = {}) {
    EXPECT_TRUE(parser.parse(json));
    faults.clear();
    return extractor.emplace(fields, id_field, envelope).extract(parser, faults);
  }

  JsonParser parser;
  std::optional<FieldExtractor> extractor;
  Texts faults;
};

TEST_F(Extraction, TagsComeFromEveryKindOfScalar) {
  const Attributes& found =
      extract(R"({"s":"Z\u00fcrich \"東京\"","i":-7,"b":true,"nil":null,"f":1.50,)"
              R"("list":["x",null,20.0,12345678901234567890123]})",
              {.tags = {"s", "i", "b", "nil", "absent", "f", "list"}, .key = "i"});
  EXPECT_THAT(found.tags, ElementsAre("s:Zürich \"東京\"", "i:-7", "b:true", "f:1.50", "list:x",
                                      "list:20", "list:12345678901234567890123"));
  EXPECT_EQ(found.key.value(), "-7");
  EXPECT_THAT(faults, IsEmpty());
}

TEST_F(Extraction, NamesMayHoldSpacesDotsAndEscapes) {
  const Attributes& found = extract(R"({"case id":1,"a":{"b":2,"c.d":{"e":3}},"a.b":4,"\u00e9":5})",
                                    {.tags = {"case id", "a.b", "a.c.d.e", "é", "case id.x"}});
  EXPECT_THAT(found.tags, ElementsAre("case id:1", "a.b:4", "a.c.d.e:3", "é:5"));
}

TEST_F(Extraction, HeadersKeepTheirTypesAndTimesTheirDigits) {
  const Attributes& found = extract(
      R"({"b":false,"i":7,"d":0.5,"s":"7","u":18446744073709551615,"t":1794040200.000000001})",
      {.time = "t", .headers = {"b", "i", "d", "s", "u"}}, false, "u");
  const std::vector<Header> expected{
      {"b", false}, {"i", 7}, {"d", 0.5}, {"s", "7"}, {"u", Unsigned{UINT64_MAX}}};
  EXPECT_TRUE(std::ranges::equal(found.headers, expected));
  const Time day = std::chrono::sys_days(std::chrono::year(2026) / 11 / 7);
  EXPECT_EQ(found.time.value(), day + 8h + 30min + 1ns);
  EXPECT_EQ(found.id.value(), UINT64_MAX);
}

TEST_F(Extraction, EveryUnusableFieldIsReported) {
  extract(fmt::format(R"({{"o":{{}},"t":true,"long":"{}","many":[{}0],"id":-1}})",
                      std::string(5000, 'x'), repeat("0,", 64)),
          {.tags = {"o", "long", "many"}, .key = "long", .time = "t", .headers = {"many"}}, false,
          "id");
  EXPECT_THAT(join(faults, "\n"),
              AllOf(HasSubstr("--tag o: it holds an object"),
                    HasSubstr("--tag long: the tag would be longer than the limit of 1024 bytes"),
                    HasSubstr("--tag many: the record would have more than the limit of 64 tags"),
                    HasSubstr("--key long: it is longer than the limit of 4096 bytes"),
                    HasSubstr("--time t: it holds a boolean"),
                    HasSubstr("--header many: it holds an array"),
                    HasSubstr("--id id: '-1' is not a whole number")));
}

TEST_F(Extraction, AnEnvelopesViolationsAreReportedTogetherAndOnce) {
  extract(R"({"event_id":"e","event_type":"case.note_added","occurred_at":"2026-11-07T08:30Z",)"
          R"("data":{}})",
          {}, true);
  EXPECT_THAT(faults, IsEmpty());
  extract(R"({"event_id":"","event_type":"Case.Opened","occurred_at":"soon","data":[]})",
          {.time = "occurred_at"}, true);
  EXPECT_EQ(faults,
            (Texts{"event_id must be a non-empty string, but is ''",
                   "event_type must be lower-case words joined by dots, such as case.opened, but "
                   "is 'Case.Opened'",
                   "occurred_at must be an ISO 8601 time, such as 2026-11-07T08:30:00Z, but is "
                   "'soon'",
                   "data must be an object, but is an array"}));
  extract(R"({"event_type":"case..x","occurred_at":"7 Nov 2026 08:30"})", {}, true);
  EXPECT_EQ(faults.size(), 4U);
}

TEST(Quantities, SizesAndDurationsAreExactOrRefused) {
  EXPECT_EQ(parse_size_bytes("500MB").value(), 500'000'000U);
  EXPECT_EQ(parse_size_bytes("1.5 gib").value(), 3U << 29);
  EXPECT_EQ(parse_size_bytes("4096").value(), 4096U);
  for (const char* text : {"", "MB", "-1", "5M", "1MB2", "99999999999TiB"}) {
    EXPECT_FALSE(parse_size_bytes(text)) << text;
  }
  EXPECT_TRUE(parse_duration("1h30m") == 90min);
  for (const char* text : {"", "90", "1M", "-5s", "999999d"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

TEST(Text, NothingReachesATerminalAsAnEscape) {
  EXPECT_EQ(printable("é\x1b[2J\xC2\x9B\xFF\n"), "é\\x1b[2J\\xc2\\x9b\\xff\\x0a");
  EXPECT_EQ(json_string("é\"\\\n\x1b\xC2\x9B\xFF"), R"("é\"\\\n\u001b\u009b\ufffd")");
  EXPECT_EQ(shell_word("data.région"), "data.région");
  EXPECT_EQ(shell_word("it's `id`"), R"('it'\''s `id`')");
}

TEST(JsonPaths, AreFoundTogetherAsEachIsAlone) {
  JsonPaths paths;
  for (const char* path : {"a", "a.b", "a.b.c", "b", "a.b", "ab"}) paths.add(path);
  JsonParser parser;
  for (const char* text :
       {R"({"a":{"b":1},"a.b":"whole","a.b":"second"})", R"({"a":{"x":1},"a":{"b":{"c":2.50}}})",
        R"({"a":{"b":"first"},"a":{"b":"second"},"b":null,"b":3})", R"({"a.b":{"c":true},"ab":[]})",
        R"({"a":{"b":"nested"},"a.b":null,"ba":1,"b":123456789012345678901})", "[1]", "{}"}) {
    ASSERT_TRUE(parser.parse(text));
    const std::span<const JsonValue> together = parser.find_all(paths);
    for (std::size_t number = 0; number < paths.size(); ++number) {
      const JsonValue alone = parser.find(paths[number]);
      const JsonValue& found = together[number];
      EXPECT_TRUE(found.type == alone.type && found.text == alone.text &&
                  found.integer == alone.integer)
          << paths[number] << " in " << text;
    }
  }
}

}  // namespace
}  // namespace sluice::cli::test
