// Projects one region's events, each run going on from where the last one stopped. A record that
// keeps failing is moved to a quarantine stream, and holds up no other.
//
//   sluice append events cases.jsonl --tag region --key case_id --header amount
//   projection events poison
#include <sluice/sluice.h>

#include <iostream>
#include <string>
#include <variant>

namespace {

// After a crash a record can come again, so a real one writes in a way that may be repeated.
std::expected<void, std::string> project(const sluice::RecordView& record) {
  const auto amount = record.header("amount");
  if (!amount || !std::holds_alternative<std::int64_t>(*amount)) {
    return std::unexpected("its amount is not a whole number");
  }
  // Flushed, since the position is stored once this returns.
  std::cout << record.key().value_or("-") << ' ' << std::get<std::int64_t>(*amount) << '\n'
            << std::flush;
  return {};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: projection STREAM QUARANTINE\n";
    return 2;
  }
  auto engine = sluice::Engine::start().value();
  auto stream = engine.open(argv[1], {.read_only = true}).value();  // Works beside its writer.

  const sluice::ConsumerOptions options{
      .name = "apac-amounts",
      .reading = {.filter = {.any_tag = {"region:APAC"}}, .follow = false},
      .quarantine = sluice::Quarantine{.engine = engine, .directory = argv[2], .max_tries = 3}};
  auto consumer = sluice::Consumer::join(stream, options).value();

  for (auto slice = consumer.next().value(); !slice.caught_up(); slice = consumer.next().value()) {
    if (slice.loss().records > 0) std::cerr << "missed " << slice.loss().records << " records\n";
    if (slice.kind() == sluice::Slice::Kind::kDeletionsMissed) {
      std::cerr << "missed the deletion of some keys: build the projection again\n";
    }
    consumer.process(slice, project).value();
  }
  consumer.leave().value();
  return 0;
} catch (const std::bad_expected_access<sluice::Error>& failure) {  // From value().
  std::cerr << failure.error().message << '\n';
  return 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
