// Compiles and evaluates. The input is an expression, then optionally a NUL and a record's body.
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "filter/expression/evaluator.h"
#include "tests/filter/test_record.h"

namespace sluice::filter {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

TestRecord record_with(std::string_view body) {
  return TestRecord({.body = std::string(body),
                     .headers = {{"b", true}, {"i", INT64_MIN}, {"d", 0.5}, {"r", Binary{"\xff"}}},
                     .key = "key",
                     .tags = {"a", "région"},
                     .offset = UINT64_MAX,
                     .time_ns = INT64_MIN,
                     .append_time_ns = INT64_MAX});
}

// Few random texts compile, so every body also meets an expression that does.
void check_body(const TestRecord& record) {
  static const Expression expression =
      Expression::compile("x > 1 OR s LIKE '%a_' OR o.x = o.o.x").value();
  Evaluator evaluator(expression);
  const bool matched = evaluator.matches(record).value();
  require(!matched || evaluator.non_json_bodies() == 0);
  require(evaluator.matches(record_with(R"({"x":2})")).value());
  require(evaluator.matches(record).value() == matched);
}

void check_expression(std::string_view text, const TestRecord& record) {
  const auto expression = Expression::compile(text);
  if (!expression) {
    require(expression.error().position_bytes <= text.size());
    return;
  }
  const bool holds = Evaluator(*expression).matches(record).value();
  // The negation may pass a limit, and UTC() may move between the two evaluations.
  const auto negation = Expression::compile("NOT (" + std::string(text) + ")");
  if (negation && !text.contains(')'))
    require(!holds || !Evaluator(*negation).matches(record).value());
}

}  // namespace
}  // namespace sluice::filter

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer fixes the name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sluice::filter;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::size_t split = input.find('\0');
  const TestRecord record =
      record_with(split == std::string_view::npos ? R"({"x":3,"s":"abc","o":{"x":null}})"
                                                  : input.substr(split + 1));
  check_body(record);
  check_expression(input.substr(0, split), record);
  return 0;
}
