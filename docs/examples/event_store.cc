// An event store with optimistic concurrency: accounts that are never overdrawn, without a lock.
//
//   event_store bank alice 100       # Deposits.
//   event_store bank alice -70 -70   # Each amount is a command, and they all run at once.
//
// An aggregate is a key, and its version is the offset of its last event. A command's events are
// one batch, so they are all stored or none is.
#include <sluice/sluice.h>

#include <future>
#include <iostream>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace {

struct Account {
  long balance = 0;
  std::optional<std::uint64_t> version;  // Empty until it has an event.
};

Account load(const sluice::Stream& stream, const std::string& id) {
  Account account;
  auto reader = stream.reader({.filter = {.keys = {id}}, .follow = false}).value();
  for (auto slice = reader.next().value(); !slice.caught_up(); slice = reader.next().value()) {
    for (const sluice::RecordView& event : slice) {
      if (event.body() != "opened") account.balance += std::stol(std::string(event.body()));
      account.version = event.offset();
    }
  }
  return account;
}

// False if the account cannot afford it.
bool transfer(const sluice::Stream& stream, const std::string& id, long amount) {
  auto producer = stream.producer().value();
  while (true) {
    const Account account = load(stream, id);
    if (account.balance + amount < 0) return false;

    sluice::Batch events;
    events.expect_key_at(id, account.version).value();
    if (!account.version) events.add({.body = "opened", .key = id}).value();
    events.add({.body = std::to_string(amount), .key = id}).value();
    const auto receipt = producer.append(std::move(events));
    // After a conflict, another command has come first: decide again.
    if (receipt || receipt.error().code != sluice::ErrorCode::kConflict) {
      return receipt.value().stored() > 0;
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: event_store STREAM ACCOUNT [AMOUNT...]\n";
    return 2;
  }
  const auto engine = sluice::Engine::start().value();
  const auto stream = engine.open(argv[1], {.create_if_missing = {{.partitions = 16}}}).value();
  std::vector<std::future<bool>> commands;
  for (const char* amount : std::span(argv + 3, argv + argc)) {
    commands.push_back(
        std::async(std::launch::async, transfer, stream, argv[2], std::stol(amount)));
  }
  int refused = 0;
  for (std::future<bool>& command : commands) refused += command.get() ? 0 : 1;
  std::cout << refused << " refused, balance " << load(stream, argv[2]).balance << '\n';
  return 0;
} catch (const std::bad_expected_access<sluice::Error>& failure) {  // From value().
  std::cerr << failure.error().message << '\n';
  return 1;
} catch (const std::logic_error&) {  // From stol.
  std::cerr << "an amount is not a whole number\n";
  return 1;
}
