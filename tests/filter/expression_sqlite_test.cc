// Random expressions, held to SQLite's answers wherever the two are meant to agree.
#include <gtest/gtest.h>
#include <sqlite3.h>

#include <initializer_list>
#include <memory>
#include <random>

#include "filter/expression/evaluator.h"
#include "tests/filter/test_record.h"

namespace sluice::filter {
namespace {

using Choices = std::initializer_list<std::string_view>;

// Each field keeps to one type: i, j and data.n are integers, x is any number, s and t are text,
// and f is a boolean. Operands are drawn into a list, which fixes the order of the draws.
class Generator {
 public:
  RecordParts record() {
    const auto member = [this](std::string_view name, Choices values) -> std::string {
      if (one_in(6)) return "";
      return join({"\"", name, "\":", one_in(6) ? "null" : pick(values), ","});
    };
    const Choices integers = {"-7", "-1", "0", "1", "2", "3", "12"};
    const Choices texts = {R"("")",         R"("a")",    R"("A")",  R"("ab")",
                           R"("abab")",     R"("a%b")",  R"("b_")", R"("é")",
                           R"("a\u00e9b")", R"("it's")", R"("1")"};
    RecordParts parts{
        .body = join({"{", member("i", integers), member("s", texts), R"("data":{)",
                      member("n", integers), R"("i":99},)", member("j", integers),
                      member("x", {"-2.5", "0.0", "0.1", "2", "3.0", "1e2"}), member("t", texts),
                      member("f", {"true", "false"}), R"("end":0})"})};
    if (one_in(3)) parts.headers.emplace_back("j", static_cast<std::int64_t>(random_() % 4));
    return parts;
  }

  std::string condition(int depth) {
    if (depth == 0) return test();
    switch (random_() % 5) {
      case 0:
        return join({pick({"NOT ", "not "}), condition(depth - 1)});
      case 1:
        return join({"(", condition(depth - 1), ")"});
      case 2:
        return test();
      default:
        return join(
            {condition(depth - 1), pick({" AND ", " OR ", " and ", " Or "}), condition(depth - 1)});
    }
  }

 private:
  static std::string join(Choices parts) {
    std::string joined;
    for (const std::string_view part : parts) joined += part;
    return joined;
  }

  bool one_in(unsigned count) { return random_() % count == 0; }
  std::string_view pick(Choices choices) { return choices.begin()[random_() % choices.size()]; }
  std::string_view maybe_not() { return pick({" ", " NOT "}); }
  std::string_view comparison() {
    return pick({" = ", " <> ", " != ", " < ", " <= ", " > ", " >= "});
  }
  std::string_view number_literal() {
    return pick({"0", "1", "2", "-1", "3.0", "0.1", "2.5", "1.0E2"});
  }
  std::string_view text_literal() {
    return pick({"''", "'a'", "'ab'", "'B'", "'é'", "'it''s'", "'1'"});
  }
  std::string_view text() { return one_in(3) ? text_literal() : pick({"s", "t", "[s]"}); }

  std::string integer(int depth) {
    if (depth == 0 || one_in(3)) return join({pick({"i", "j", "data.n", "0", "2", "3", "7"})});
    if (one_in(4)) return join({pick({"(", "- (", "+ ("}), integer(depth - 1), ")"});
    return join({integer(depth - 1), pick({" + ", " - ", " * ", " % "}), integer(depth - 1)});
  }

  std::string number(int depth) {
    if (one_in(3)) return join({"(", integer(2), ")"});
    if (depth == 0 || one_in(3))
      return join({one_in(2) ? number_literal() : pick({"x", "- x", "i"})});
    return join({number(depth - 1), pick({" + ", " - ", " * ", " / "}), number(depth - 1)});
  }

  std::string pattern() {
    std::string steps;
    for (auto count = random_() % 5; count > 0; --count)
      steps += pick({"%", "%", "%", "_", "_", "a", "b", "é", "!%", "!_"});
    return join({"'", steps, pick({"'", "' ESCAPE '!'"})});
  }

  std::string test() {
    switch (random_() % 11) {
      case 0:
        return join({text(), comparison(), text()});
      case 1:
        return join({text(), pick({" = ", " <> "}), number(1)});
      case 2:
        return join({pick({"i", "j", "x", "s", "f", "data.n"}), " IS", maybe_not(), "NULL"});
      case 3:
        return join({number(1), maybe_not(), "BETWEEN ", number(1), " AND ", number(1)});
      case 4:
        return join({text(), maybe_not(), "BETWEEN ", text(), " AND ", text()});
      case 5:
        return join({one_in(2) ? number(1) : join({text()}), maybe_not(), "IN (", number_literal(),
                     ", ", text_literal(), ", ", number_literal(), ")"});
      case 6:
      case 7:
        return join({text(), maybe_not(), "LIKE ", pattern()});
      case 8:
        return join({pick({"f", "f = TRUE", "f <> false", "(i < j) = f", "TRUE", "FALSE"})});
      default:
        return join({number(2), comparison(), number(2)});
    }
  }

  std::mt19937_64 random_{1};
};

// Answers are one letter a record: t, f, or u for unknown.
class Sqlite {
 public:
  Sqlite() {
    sqlite3* database = nullptr;
    EXPECT_EQ(sqlite3_open(":memory:", &database), SQLITE_OK);
    database_.reset(database);
    // Columns with no type, so that SQLite converts nothing.
    run("PRAGMA case_sensitive_like = ON; CREATE TABLE data(i, j, n, x, s, t, f)");
  }

  // SQLite reads the JSON itself.
  void add(const RecordParts& record) {
    const std::string header =
        record.headers.empty() ? "NULL"
                               : std::to_string(std::get<std::int64_t>(record.headers[0].second));
    run("INSERT INTO data SELECT b->>'i', coalesce(" + header +
        ", b->>'j'), b->>'$.data.n', b->>'x', b->>'s', b->>'t', b->>'f' FROM (SELECT '" +
        replace(record.body, '\'', "''") + "' AS b)");
  }

  std::string answers(std::string_view condition) {
    // SQLite would divide two integers as integers.
    return run("SELECT CASE (" + replace(condition, '/', "* 1.0 /") +
               ") WHEN 1 THEN 't' WHEN 0 THEN 'f' ELSE 'u' END FROM data ORDER BY rowid");
  }

 private:
  static std::string replace(std::string_view text, char old, std::string_view replacement) {
    std::string result;
    for (const char& byte : text) result += byte == old ? replacement : std::string_view(&byte, 1);
    return result;
  }

  std::string run(const std::string& statements) {
    std::string output;
    const auto append_row = [](void* to, int, char** columns, char**) {
      static_cast<std::string*>(to)->append(columns[0]);
      return 0;
    };
    EXPECT_EQ(sqlite3_exec(database_.get(), statements.c_str(), append_row, &output, nullptr),
              SQLITE_OK)
        << sqlite3_errmsg(database_.get()) << " in " << statements;
    return output;
  }

  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database_{nullptr, sqlite3_close};
};

std::string our_answers(const std::string& condition, const std::vector<TestRecord>& records) {
  const auto expression = Expression::compile(condition);
  if (!expression) return expression.error().message;
  Evaluator holds(*expression);
  Evaluator fails(Expression::compile("NOT (" + condition + ")").value());
  std::string answers;
  for (const TestRecord& record : records) {
    const char otherwise = fails.matches(record).value() ? 'f' : 'u';
    answers += holds.matches(record).value() ? 't' : otherwise;
  }
  return answers;
}

TEST(Expression, AgreesWithSqlite) {
  constexpr int kRecords = 40;
  constexpr int kExpressions = 5000;
  Generator generator;
  Sqlite sqlite;
  std::vector<TestRecord> records;
  for (int i = 0; i < kRecords; ++i) {
    const RecordParts parts = generator.record();
    sqlite.add(parts);
    records.emplace_back(parts);
  }
  int with_all_three_answers = 0;
  for (int i = 0; i < kExpressions; ++i) {
    const std::string condition = generator.condition(i % 4);
    const std::string expected = sqlite.answers(condition);
    ASSERT_EQ(our_answers(condition, records), expected) << condition;
    if (expected.contains('t') && expected.contains('f') && expected.contains('u'))
      ++with_all_three_answers;
  }
  // Agreement would mean little if most expressions were constant.
  EXPECT_GT(with_all_three_answers, kExpressions / 3);
}

}  // namespace
}  // namespace sluice::filter
