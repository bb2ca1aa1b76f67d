#include "filter/expression/expression.h"

#include <gtest/gtest.h>

#include <chrono>
#include <cmath>
#include <initializer_list>
#include <thread>

#include "filter/expression/evaluator.h"
#include "tests/filter/test_record.h"

namespace sluice::filter {
namespace {

using namespace std::string_view_literals;
using Texts = std::initializer_list<std::string>;
using Names = std::vector<std::string_view>;

Evaluator evaluator_for(std::string_view text) {
  return Evaluator(Expression::compile(text).value());
}

// "true", "false", "unknown", or the message of the refusal.
std::string outcome(const std::string& text, const RecordParts& parts = {}) {
  const auto expression = Expression::compile(text);
  if (!expression) return expression.error().message;
  const TestRecord record(parts);
  if (Evaluator(*expression).matches(record).value()) return "true";
  return evaluator_for("NOT (" + text + ")").matches(record).value() ? "false" : "unknown";
}

void expect_all(std::string_view expected, Texts texts, const RecordParts& parts = {}) {
  for (const std::string& text : texts) EXPECT_EQ(outcome(text, parts), expected) << text;
}

std::string repeat(std::string_view text, std::size_t count) {
  std::string repeated;
  for (std::size_t i = 0; i < count; ++i) repeated += text;
  return repeated;
}

TEST(Grammar, BindsOperatorsInOrder) {
  expect_all("true", {"2 + 3 * 4 = 14", "(2 + 3) * 4 = 20", "10 - 3 - 2 = 5", "12 / 2 / 3 = 2",
                      "-2 * -3 = +6", "TRUE OR TRUE AND FALSE", "NOT 1 = 2", "NOT TRUE OR TRUE",
                      "2 BETWEEN 1 AND 3 AND TRUE", "(1 < 2) = TRUE", "1+1=2", "\t1\r\n<>\n2 "});
}

TEST(Grammar, TakesKeywordsInAnyCase) {
  expect_all("true", {"true aNd not False", "x is null Or false", "1 not between 2 and 3",
                      "1 in (1)", "'%' like '!%' escape '!'", "utc() > 0", "@OFFSET = 0"});
}

TEST(Grammar, ReadsLiterals) {
  expect_all("true", {R"('it''s' = "it's")", R"('say "a"' = "say ""a""")", "'' < 'a'",
                      "0x4a4B = 'JK'", "1.5E3 = 1500", "25e-2 = 0.25", "1E+2 = 100", "007 = 7",
                      R"('\' = 0x5C)", "1" + repeat("0", 50) + " = 1E50"});
}

TEST(Grammar, HasPathsIntoArraysAndTheBody) {
  const RecordParts record{
      .body = R"({"a":[5,[6,7],{"b":[8]}],"my list":[1],"c":[1],"c[0]":2,"0":true,"o":{"0":1}})"};
  expect_all("true",
             {"a[0] = 5", "a[1][1] = 7", "a[2].b[0] = 8 AND a[0] = 5", "[my list][0] = 1",
              "c[0] = 2", "a[3] IS NULL", "o[0] IS NULL", "a[1] IS NOT NULL", "TRUE AND[0]",
              "@body LIKE '%my list%'", "@body <> ''"},
             record);
  EXPECT_TRUE(outcome("a[01] = 1").contains("expected"));
  EXPECT_TRUE(outcome("a" + repeat("[0]", 100) + " = 1").contains("at most 100 parts"));
}

TEST(Logic, HasThreeValues) {
  expect_all("true", {"TRUE OR x", "x OR TRUE", "x IS NULL", "x + 1 IS NULL", "1 IN (x, 1)"});
  expect_all("false",
             {"FALSE AND x", "x AND FALSE", "x IS NOT NULL", "1 IN (x, 2)", "1 BETWEEN x AND 0"});
  expect_all("unknown", {"x", "NOT x", "TRUE AND x", "FALSE OR x", "x = x", "x <> 1", "x IN (1)",
                         "x NOT IN (1)", "x LIKE '%'", "1 BETWEEN x AND 2", "(x = 1) = TRUE"});
}

TEST(Logic, TakesOnlyABooleanFieldAsACondition) {
  const RecordParts record{.body = R"({"yes":true,"no":false,"one":1,"text":"true"})"};
  expect_all("true", {"yes", "NOT no", "yes <> no"}, record);
  expect_all("unknown", {"one", "text"}, record);
}

TEST(Comparison, OfDifferingTypesIsFalseExceptForNotEqual) {
  expect_all("false",
             {"1 = '1'", "1 < '1'", "1 >= '1'", "TRUE = 1", "TRUE > FALSE", "TRUE <= TRUE"});
  expect_all("true", {"1 <> '1'", "TRUE != 1", "'a' = 0x61", "0xFF > 'z'", "'é' > 'z'"});
}

TEST(Comparison, OfNumbersIsExact) {
  expect_all("true",
             {"5 = 5.0", "9007199254740993 > 9007199254740992.0", "-1.5 < -1", "1 < 1.5",
              "id = 18446744073709551615", "id <> 18446744073709551614", "id < 1E300",
              "-1E300 < id", "huge - 1 = 123456789012345678901234567889", "long = 0.1"},
             {.body = R"({"id":18446744073709551615,"huge":123456789012345678901234567890,
                          "long":0.1000000000000000000000000001})"});
}

TEST(Arithmetic, FollowsItsRules) {
  const std::string lowest = "(-18446744073709551616 * 9223372036854775808)";
  expect_all("true", {"5 / 2 = 2.5", "-7 % 3 = -1", "7 % -3 = 1", lowest + " % -1 = 0",
                      lowest + " - 1 < 0", "-" + lowest + " > 0", lowest + " * 4 < -6E38"});
  expect_all("true", {"3600/60/60 = 1", "1000-50-25 = 925", "2000-10-100 = 1890",
                      "2024 - 1 - 1 = 2022", "2024-1-1.5 = 2021.5"});
  expect_all("unknown", {"1 / 0 = 1", "1 / 0.0 = 1", "1 % 0 = 1", "5.0 % 2 = 1", "'1' + 1 = 2",
                         "+'a' = 'a'", "TRUE * 1 = 1", "1E308 * 10 - 1E308 * 10 = 0"});
}

TEST(Like, MatchesWholeStringsByCharacter) {
  expect_all("true", {"'' LIKE ''", "'' LIKE '%%'", "'abab' LIKE '%ab'", "'日本' LIKE '__'",
                      "'a\nb' LIKE 'a_b'", "'a%' LIKE 'aé%' ESCAPE 'é'", "'!' LIKE '!!' ESCAPE '!'",
                      "'%' LIKE '%%' ESCAPE '%'", "'aXbXc' LIKE 'a%X_'", "'a' NOT LIKE 'b'"});
  expect_all("false", {"'abc' LIKE 'ab'", "'abc' LIKE 'ABC'", "'日' LIKE '%__'", "'a' LIKE 'a%a'",
                       "'ab' LIKE 'a!_' ESCAPE '!'", "'' LIKE '_'"});
  expect_all("unknown", {"1 LIKE '1'", "0x61 LIKE 'a'"});
}

// A matcher that backtracks would never finish this.
TEST(Like, HasNoExponentialCase) {
  expect_all("false", {"s LIKE '" + repeat("%a", 1000) + "%b'"},
             {.body = R"({"s":")" + repeat("a", 100'000) + R"("})"});
}

TEST(Names, AreHeadersBeforeBodyFields) {
  expect_all("true",
             {"region = 'header'", "n = -3", "x = 0.5", "flag", "raw = 0x00FF", "data.id = 2",
              "only = 1", "nan IS NULL", "Region IS NULL"},
             {.body = R"({"region":"body","only":1,"data":{"id":1},"nan":1})",
              .headers = {{"region", "header"sv},
                          {"n", std::int64_t{-3}},
                          {"x", 0.5},
                          {"flag", true},
                          {"raw", Binary{"\0\xff"sv}},
                          {"data.id", std::int64_t{2}},
                          {"nan", std::nan("")}}});
}

TEST(Names, ReachAnyField) {
  expect_all("true",
             {"[first name] = 1", "[x.y] = 2", "x.z = 3", "x.[a b].in = 4", "[[[0]]] = 5",
              "[and] = 6", "région = 7", "between BETWEEN 8 AND utc", "date = 9", "_id = 10",
              "x.2024 = 11", R"([q"\] = 12)", "[] = 13", "x.z = 3 AND x IS NOT NULL AND _id = 10"},
             {.body = R"({"first name":1,"x.y":2,"x":{"z":3,"a b":{"in":4},"2024":11},"[0]":5,
                          "and":6,"r\u00e9gion":7,"between":8,"utc":8,"date":9,"_id":10,
                          "q\"\\":12,"":13})"});
}

TEST(Names, KeepRabbitMqSections) {
  expect_all("true",
             {"a.region = 'APAC'", "application_properties.[region] = 'APAC'", "p.subject = 's'",
              "properties.subject = 's'", "p.to IS NULL", "h.priority = 4", "header.priority = 4",
              "[a].region IS NULL", "a.x = 1", "properties.name = 2", "header.id = 3"},
             {.body = R"({"a":{"x":1},"properties":{"name":2},"header":{"id":3}})",
              .headers = {{"region", "APAC"sv}, {"properties.subject", "s"sv}}});
  expect_all("true", {"h.priority = 9"}, {.headers = {{"header.priority", std::int64_t{9}}}});
}

TEST(Names, FindAPathWhereverItsDotsAre) {
  for (const std::string& body :
       Texts{R"({"u.v.w":1})", R"({"u":{"v.w":1}})", R"({"u.v":{"w":1}})", R"({"u":{"v":{"w":1}}})",
             R"({"u\u002ev":{"w":1}})", R"({"u":{"v":{"w":2}},"u.v.w":1})",
             R"({"u.v.w":1,"u":{"v":{"w":2}},"u.v.w":3})", R"({"u":{"v":{"w":2},"v.w":1}})",
             R"({"u":{"v":{"w":1}},"u.v":{"w":2}})", R"({"u":5,"u.vw":2,"u.v":{"w":1}})"}) {
    expect_all("true", {"u.v.w = 1", "[u.v.w] = 1", "u.[v.w] = 1 AND [u.v].w = 1"}, {.body = body});
  }
  expect_all("true", {"u = 5 AND u.v = 6 AND u.x IS NULL"}, {.body = R"({"u":5,"u.v":6})"});
}

TEST(Names, AreNotHiddenByAHeaderOfARabbitMqSection) {
  expect_all("true", {"a.x = 2", "x = 1"},
             {.body = R"({"x":1,"a":{"x":2}})", .headers = {{"x", std::int64_t{1}}}});
}

TEST(Names, ReadAWideNumberThatAHeaderHoldsAsText) {
  const RecordParts record{
      .body = R"({"id":18000000000000000001,"far":-1e400,"text":"18000000000000000001"})",
      .headers = {{"id", "18000000000000000001"sv},
                  {"far", "-1e400"sv},
                  {"text", "18000000000000000001"sv},
                  {"only", "1e400"sv}}};
  expect_all(
      "true",
      {"id = 18000000000000000001", "far < 0", "text = '18000000000000000001'", "only = '1e400'"},
      record);
}

TEST(Attributes, TakeATimeInTheirOwnUnit) {
  expect_all("true",
             {"@time = 1704067200000", "@time_ns = 1704067200000000000", "@time > 1704067200 + 0",
              "@time / 1000 = 1704067200", "@time BETWEEN 0 AND 9223372036854775807"},
             {.time_ns = 1'704'067'200'000'000'000});
}

TEST(Attributes, TellATombstone) {
  expect_all("true", {"@tombstone", "@tombstone = TRUE AND @key = 'k'"},
             {.key = "k", .tombstone = true});
  expect_all("false", {"@tombstone", "@tombstone IS NULL"});
}

TEST(Attributes, HideNoField) {
  expect_all("true",
             {"@key = 'k'", "@offset = 18446744073709551615", "@time = -2", "@time_ns = -1000001",
              "@append_time = 2", "@append_time_ns = 2999999", "key = 1", "time = 2", "[@key] = 3"},
             {.body = R"({"key":1,"time":2,"@key":3})",
              .key = "k",
              .offset = UINT64_MAX,
              .time_ns = -1'000'001,
              .append_time_ns = 2'999'999});
  expect_all("true", {"@key IS NULL"});
}

TEST(Attributes, IncludeTags) {
  const RecordParts tagged{.body = R"({"tier":"gold"})", .tags = {"region:APAC", "gold"}};
  expect_all("true",
             {R"("gold" IN @tags)", "tier IN @tags", "'gol' NOT IN @tags", "@tags LIKE 'region:%'",
              "@tags NOT LIKE 'x%'", "@tags IS NOT NULL"},
             tagged);
  expect_all("unknown", {"x IN @tags"}, tagged);
  expect_all("false", {"'gold' IN @tags", "@tags LIKE '%'", "@tags IS NOT NULL"});
}

TEST(Attributes, CompareWithUtcInMilliseconds) {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  expect_all("true", {"UTC() - @time BETWEEN -86400000 AND 86400000"}, {.time_ns = now.count()});
}

TEST(Body, FieldsAreFoundWhereverTheyLie) {
  const RecordParts record{.body = R"( { "skip":{"n":0,"l":[{"n":0}]}, "nn":0, "n" : 1 , "n":2,
      "null":null, "list":[1], "o":{"p":{"q":-2.5e0,"r":0},"s":0}, "text":"a\n\ud83d\ude00" } )"};
  expect_all("true",
             {"n = 1", "[null] IS NULL", "list IS NOT NULL", "list <> 1", "list.x IS NULL",
              "n.x IS NULL", "text = 'a\n😀' AND o.p.q = -2.5 AND n = 1"},
             record);
  expect_all("false", {"o = o"}, record);
}

TEST(Body, HalfASurrogatePairIsTheReplacementCharacter) {
  expect_all("true",
             {"high = 'a�' AND n = 1", "low = '�b'", "both = '��😀'", "next = '�A'", "[k�] = 2",
              R"(plain = '\ud800' AND high LIKE 'a_')"},
             {.body = R"({"high":"a\ud800","low":"\uDFFFb","both":"\udc00\ud83d\ud83d\ude00",
                          "next":"\ud800\u0041","plain":"\\ud800","k\udbff":2,"n":1})"});
}

TEST(Body, ANumberBeyondADoubleIsInfinityOrZero) {
  expect_all(
      "true",
      {"big > 1E308 AND n = 1", "low < -1E308", "tiny = 0", "long > 1E308", "thin = 0", "far = 0"},
      {.body = R"({"big":1e999,"low":-0.5E+400,"tiny":12e-999,"far":1e-99999999999,"long":1)" +
               repeat("0", 400) + R"(,"thin":0.)" + repeat("0", 400) + R"(1,"n":1})"});
}

TEST(Body, ThatIsNotAJsonObjectHasNoFieldsAndIsCountedOnce) {
  Evaluator evaluator = evaluator_for("n IS NULL AND m IS NULL");
  std::uint64_t count = 0;
  for (const std::string& body :
       Texts{"", " ", "text", "[1]", "12", R"({"n":1)", R"({"n":1,"m":tru})", R"({"n":1x})",
             R"({"n" 1})", R"({"n":1,})", R"({"n":"\q"})", "{\"n\":\"\xff\"}", R"({"n":1.})"}) {
    EXPECT_FALSE(evaluator.matches(TestRecord({.body = R"({"n":1})"})).value());
    EXPECT_TRUE(evaluator.matches(TestRecord({.body = body})).value()) << body;
    EXPECT_EQ(evaluator.non_json_bodies(), ++count) << body;
  }
}

TEST(Body, IsLeftAloneWhenHeadersSuffice) {
  Evaluator evaluator = evaluator_for("flag AND @offset = 0");
  EXPECT_TRUE(evaluator.matches(TestRecord({.body = "text", .headers = {{"flag", true}}})).value());
  EXPECT_EQ(evaluator.non_json_bodies(), 0U);
}

TEST(Evaluator, TellsWhichNamesWereInNoRecord) {
  Evaluator evaluator = evaluator_for("region = APAC AND FALSE AND skipped = data.[x y] + APAC");
  EXPECT_FALSE(evaluator.matches(TestRecord({.body = R"({"region":"APAC"})"})).value());
  EXPECT_EQ(evaluator.names_in_no_record(), (Names{"APAC", "skipped", "data.[x y]"}));
  EXPECT_FALSE(evaluator.matches(TestRecord({.body = R"({"skipped":null})"})).value());
  EXPECT_EQ(evaluator.names_in_no_record(), (Names{"APAC", "data.[x y]"}));
}

TEST(Evaluator, TellsWhichNamesHeldOnlyAnotherType) {
  const TestRecord record({.body = R"({"s":"3","n":3,"b":true,"list":[3],"nil":null})"});
  const auto hints = [&](std::string_view text) {
    Evaluator evaluator = evaluator_for(text);
    EXPECT_TRUE(evaluator.matches(record));
    return evaluator.type_hints();
  };
  for (const auto* text : {"s <= 3", "3 = s", "s IN (1, 2)", "s BETWEEN 1 AND 4", "s + 1 > 0", "s",
                           "FALSE AND NOT s", "n = '3'", "n LIKE '3%'", "b = 'true'", "list = 3"}) {
    EXPECT_EQ(hints(text).size(), 1U) << text;
  }
  for (const auto* text :
       {"s = '3'", "s = 3 OR s = '3'", "s = n", "list IS NULL", "nil = 1", "absent = 1", "b"}) {
    EXPECT_TRUE(hints(text).empty()) << text;
  }

  Evaluator evaluator = evaluator_for("s <= 3");
  EXPECT_FALSE(evaluator.matches(record).value());
  EXPECT_EQ(evaluator.type_hints().at(0),
            "s held only strings, but the expression needs numbers there; compare it with a "
            "string, in quotes");
  EXPECT_TRUE(evaluator.matches(TestRecord({.body = R"({"s":2})"})).value());
  EXPECT_TRUE(evaluator.type_hints().empty());
}

TEST(Expression, IsSharedBetweenThreads) {
  const Expression expression = Expression::compile("s LIKE 'a%' AND n % 2 = 0").value();
  const auto read = [&expression] {
    Evaluator evaluator(expression);
    for (int n = 0; n < 200; ++n) {
      const TestRecord record({.body = R"({"s":"ab","n":)" + std::to_string(n) + "}"});
      EXPECT_EQ(evaluator.matches(record).value(), n % 2 == 0);
    }
  };
  const std::jthread other(read);
  read();
  EXPECT_EQ(expression.text(), "s LIKE 'a%' AND n % 2 = 0");
}

TEST(Refusal, SaysWhereAndWhatWasExpected) {
  struct Case {
    std::string_view text;
    std::size_t position_bytes;
    std::string_view expected;
  };
  for (const auto& [text, position_bytes, expected] : std::initializer_list<Case>{
           {"", 0, "a value, found the end"},
           {"x == 1", 3, "a value, found ="},
           {"x = 1 && y", 6, "an operator, AND, OR or the end, found &"},
           {"1 < x < 3", 6, "an operator, AND, OR or the end"},
           {"(x = 1", 6, "an operator, AND, OR or )"},
           {"x = 'a", 4, "a string with a closing quote, found 'a"},
           {"x = “a”", 4, "a value, found “"},
           {"[x = 1", 0, "a name with a closing ]"},
           {"[x\n] = 1", 0, "a name with no control character"},
           {"x. = 1", 0, "a name after the dot"},
           {"x = 10ms", 4, "a number"},
           {"x = 5.", 4, "a number"},
           {"x = 1E999", 4, "a number that a double can hold"},
           {"x = 0xABC", 4, "pairs of hex digits"},
           {"x = 0xAG", 4, "pairs of hex digits"},
           {"x = NULL", 4, "a value (test for a missing one with IS NULL)"},
           {"like = 1", 0, "a value (a name that is a keyword goes in [brackets])"},
           {"lower(x) = 'a'", 0, "a value (the only function is UTC())"},
           {"UTC(1) > 0", 4, ") after UTC("},
           {"x IS 1", 5, "NULL or NOT NULL"},
           {"x NOT 1", 6, "LIKE, IN or BETWEEN"},
           {"x IN 1", 5, "( or @tags"},
           {"x IN ()", 6, "a value"},
           {"x IN (1 2)", 8, "a comma or )"},
           {"x BETWEEN 1 OR 2", 12, "the AND of BETWEEN"},
           {"x LIKE y", 7, "a pattern in quotes"},
           {"x LIKE 'a\t'", 7, "a pattern with no control character"},
           {"x LIKE 'a!' ESCAPE '!'", 7, "a pattern that does not end in its escape"},
           {"x LIKE 'a' ESCAPE '!!'", 18, "one character"},
           {"x LIKE 'a' ESCAPE ''", 18, "one character"},
           {"@size > 1", 0, "@body, @key, @offset"},
           {"@time > 1704067200", 8, "a time in milliseconds"},
           {"@time < 1704067200.5", 8, "a time in milliseconds"},
           {"@time BETWEEN 0 AND 1704067200000000", 20, "a time in milliseconds"},
           {"@time_ns > 1704067200000", 11, "a time in milliseconds"},
           {"20240101 < @append_time", 11, "a time in milliseconds"},
           {"@key = 7", 7, "@body or @key to be compared with a string"},
           {"@offset IN (1, '2')", 15,
            "@body or @key to be compared with a string, @offset with a number"},
           {"@tags = 'a'", 6, "'tag' IN @tags"},
           {"'a' = @tags", 6, "'tag' IN @tags"},
           {"@time > '2024-01-01'", 8, "a time to be compared with a number"},
           {"@time > 2024-01-01", 8, "a date in quotes"},
           {"at >= 2024/01/01", 6, "a date in quotes"},
           {"at >= 2024/1/1", 6, "a date in quotes"},
           {"x = 'a' OR 'b'", 14, "a comparison"},
           {"1 AND x", 2, "a comparison"},
           {"NOT x + 1", 9, "a comparison"},
           {"'x = 1'", 7, "a comparison"},
           {R"("region" = 'APAC')", 0, "a name, bare or in [brackets]"},
       }) {
    const auto expression = Expression::compile(text);
    ASSERT_FALSE(expression) << text;
    const SyntaxError& error = expression.error();
    EXPECT_EQ(error.position_bytes, position_bytes) << text;
    EXPECT_TRUE(error.message.contains("expected " + std::string(expected))) << error.message;
  }
}

TEST(Refusal, CountsCharactersNotBytes) {
  EXPECT_EQ(outcome("région ="), "at character 9: expected a value, found the end");
}

TEST(Limits, AreExact) {
  const auto nested = [](std::size_t depth) {
    return repeat("(", depth) + "TRUE" + repeat(")", depth);
  };
  const std::string too_deep = "expected at most 100 levels of nesting";
  EXPECT_EQ(outcome(nested(100)), "true");
  EXPECT_EQ(outcome(nested(101)), "at character 101: " + too_deep + ", found (");
  EXPECT_TRUE(outcome(repeat("NOT ", 4000) + "x").contains(too_deep));
  EXPECT_TRUE(outcome(repeat("-", 16000) + "x").contains(too_deep));

  const RecordParts deep{.body = repeat(R"({"x":)", 100) + "true" + repeat("}", 100)};
  EXPECT_EQ(outcome("x" + repeat(".x", 99), deep), "true");
  EXPECT_TRUE(outcome("x" + repeat(".x", 100)).contains("a path of at most 100 parts"));

  const std::string longest = "8189=1" + repeat("+1", 8188) + "  ";
  ASSERT_EQ(longest.size(), kMaxExpressionBytes);
  EXPECT_EQ(outcome(longest), "true");
  EXPECT_TRUE(outcome(longest + " ").contains("expected at most 16384 bytes, found 16385"));
}

}  // namespace
}  // namespace sluice::filter
