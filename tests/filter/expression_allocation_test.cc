// What an expression allocates, and what it does when it cannot.
#include <gtest/gtest.h>

#include <new>

#include "filter/expression/evaluator.h"
#include "tests/filter/test_record.h"
#include "tests/support/counted_new.h"

namespace sluice::filter {
namespace {

using test::allocation_count;
using test::refuse_allocations;

TestRecord record_with_text(std::size_t text_bytes) {
  return TestRecord(
      {.body = R"({"s":")" + std::string(text_bytes, 'x') + R"(\n","\u006f":{"n":1.5}})",
       .headers = {{"flag", true}},
       .tags = {"gold"}});
}

TEST(Evaluator, AllocatesNothingPerRecord) {
  Evaluator evaluator(Expression::compile("s LIKE '%x_' AND o.n * 2 IN (1, 3) AND flag AND "
                                          "'gold' IN @tags AND absent IS NULL")
                          .value());
  const std::size_t at_start = allocation_count;
  ASSERT_TRUE(evaluator.matches(record_with_text(1)).value());
  ASSERT_GT(allocation_count, at_start);
  for (std::size_t text_bytes = 2; text_bytes < 2000; ++text_bytes) {
    const TestRecord record = record_with_text(text_bytes);
    const std::size_t before = allocation_count;
    const bool matched = evaluator.matches(record).value();
    ASSERT_EQ(allocation_count, before);
    ASSERT_TRUE(matched);
  }
}

TEST(Evaluator, ReportsLackOfMemoryInsteadOfAMismatch) {
  Evaluator evaluator(Expression::compile("o.n = 1.5").value());
  const TestRecord small = record_with_text(1);
  const TestRecord large = record_with_text(100'000);
  ASSERT_TRUE(evaluator.matches(small).value());
  refuse_allocations = true;
  const auto result = evaluator.matches(large);
  refuse_allocations = false;
  ASSERT_FALSE(result.has_value());
  EXPECT_EQ(result.error(), std::errc::not_enough_memory);
  EXPECT_TRUE(evaluator.matches(small).value());
  EXPECT_TRUE(evaluator.matches(large).value());
}

}  // namespace
}  // namespace sluice::filter
