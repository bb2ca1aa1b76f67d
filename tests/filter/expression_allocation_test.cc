// Replaces operator new for its whole program, to count calls.
#include <gtest/gtest.h>

#include <cstdlib>
#include <new>

#include "filter/expression/evaluator.h"
#include "tests/filter/test_record.h"

namespace {

thread_local std::size_t allocation_count = 0;
thread_local bool refuse_allocations = false;

void* allocate(std::size_t size_bytes) noexcept {
  ++allocation_count;
  return refuse_allocations ? nullptr : std::malloc(size_bytes == 0 ? 1 : size_bytes);
}

}  // namespace

// A sanitizer brings its own of each form, so none can be left to its default.
void* operator new(std::size_t size) {
  if (void* memory = allocate(size)) return memory;
  throw std::bad_alloc();
}
void* operator new[](std::size_t size) { return operator new(size); }
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size);
}
void* operator new[](std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
void operator delete[](void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace sluice::filter {
namespace {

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
