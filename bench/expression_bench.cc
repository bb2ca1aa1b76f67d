// An expression on one body field, beside bare simdjson extracting that field.
#include <benchmark/benchmark.h>
#include <simdjson.h>

#include <random>
#include <string>
#include <vector>

#include "filter/expression/evaluator.h"
#include "tests/filter/test_record.h"

namespace sluice::filter {
namespace {

// The note lies between the two fields, and sets the size of the body.
std::vector<TestRecord> events_with_note(std::size_t note_bytes) {
  constexpr int kEventCount = 1000;
  std::mt19937 random(1);
  std::vector<TestRecord> events;
  events.reserve(kEventCount);
  for (int i = 0; i < kEventCount; ++i) {
    std::string body = R"({"event_id":"e)";
    body.append(std::to_string(random()));
    body.append(R"(","region":")").append(random() % 3 == 0 ? "APAC" : "EMEA");
    body.append(R"(","data":{"note":")").append(note_bytes, 'x');
    body.append(R"(","amount":)").append(std::to_string(random() % 200)).append("}}");
    events.emplace_back(RecordParts{.body = std::move(body)});
  }
  return events;
}

void where_expression(benchmark::State& state, const char* text) {
  const std::vector<TestRecord> events = events_with_note(state.range(0));
  Evaluator evaluator(Expression::compile(text).value());
  for ([[maybe_unused]] auto iteration : state) {
    for (const TestRecord& event : events) benchmark::DoNotOptimize(evaluator.matches(event));
  }
  state.SetItemsProcessed(state.iterations() * std::ssize(events));
}

using Document = simdjson::ondemand::document;

bool is_apac(Document& event) { return event["region"].get_string().value() == "APAC"; }
bool is_large(Document& event) { return event["data"]["amount"].get_int64().value() > 100; }

void where_bare_simdjson(benchmark::State& state, bool (*matches)(Document&)) {
  const std::vector<TestRecord> events = events_with_note(state.range(0));
  simdjson::ondemand::parser parser;
  for ([[maybe_unused]] auto iteration : state) {
    for (const TestRecord& event : events) {
      const std::string_view body = event.body();
      Document document = parser.iterate(body.data(), body.size(), body.size() + kBodyPaddingBytes);
      benchmark::DoNotOptimize(matches(document));
    }
  }
  state.SetItemsProcessed(state.iterations() * std::ssize(events));
}

// Bodies of about 100 B and 1 KiB.
void note_sizes(benchmark::internal::Benchmark* family) {
  family->ArgName("note_bytes")->Arg(25)->Arg(950);
}
BENCHMARK_CAPTURE(where_expression, text, "region = 'APAC'")->Apply(note_sizes);
BENCHMARK_CAPTURE(where_bare_simdjson, text, is_apac)->Apply(note_sizes);
BENCHMARK_CAPTURE(where_expression, nested_number, "data.amount > 100")->Apply(note_sizes);
BENCHMARK_CAPTURE(where_bare_simdjson, nested_number, is_large)->Apply(note_sizes);

}  // namespace
}  // namespace sluice::filter
