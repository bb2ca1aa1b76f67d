// Relays an outbox to a stream. Each row is stored once, however often it is sent, so the relay
// needs no memory of its own: after a crash it sends whatever the outbox still holds.
//
//   echo '1 C-17 region:APAC {"status":"opened"}' | outbox_relay events
//
// Standard input stands in for the outbox table: a row is an increasing id, a key, a tag and a
// body. A row that turns up after a higher id of its partition fails the append with kIdRefused, so
// the outbox keeps it, to be sent under a new id.
#include <sluice/sluice.h>

#include <iostream>
#include <string>
#include <vector>

namespace {

struct Row {
  std::uint64_t id = 0;
  std::string case_id;
  std::string region;
  std::string json;
};

void relay(const char* directory, const std::vector<Row>& outbox) {
  auto engine = sluice::Engine::start().value();
  auto stream = engine.open(directory, {.create_if_missing = {{.partitions = 4}}}).value();

  sluice::Batch batch;
  for (const Row& row : outbox) {
    batch.add({.body = row.json, .key = row.case_id, .publishing_id = row.id}, {row.region})
        .value();
  }
  auto producer = stream.producer({.name = "outbox-relay"}).value();  // A name deduplicates.
  auto receipt = producer.append(std::move(batch)).value();           // Returns once it is on disk.
  std::cout << receipt.stored() << " stored, " << receipt.duplicates() << " duplicates\n";

  auto reader = stream.reader({.filter = {.any_tag = {"region:APAC"}}}).value();
  for (auto slice = reader.next().value(); !slice.caught_up(); slice = reader.next().value()) {
    for (const sluice::RecordView& record : slice) std::cout << record.body() << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: outbox_relay STREAM <ROWS\n";
    return 2;
  }
  std::vector<Row> outbox;
  while (!(std::cin >> std::ws).eof()) {
    Row& row = outbox.emplace_back();
    if (!std::getline(std::cin >> row.id >> row.case_id >> row.region >> std::ws, row.json)) {
      std::cerr << "row " << outbox.size() << " is not: ID KEY TAG BODY\n";
      return 1;
    }
  }
  relay(argv[1], outbox);  // Only now may the outbox delete these rows.
  return 0;
} catch (const std::bad_expected_access<sluice::Error>& failure) {  // From value().
  std::cerr << failure.error().message << '\n';
  return 1;
}
