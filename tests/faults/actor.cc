// The other process of process_test.cc and race_test.cc. It tells what it does on its standard
// output.
//
//   fault_actor write STREAM io_uring|posix PAUSE_US BATCHES
//       appends numbered records, and holds the stream until it is killed
//   fault_actor observe STREAM
//       follows them, without write permission, until the stream is deleted
//   fault_actor race STREAM KEY_TABLE_BYTES
//       has 16 threads append commands to 100 keys, each on a condition, until it is killed
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <iostream>
#include <numeric>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tests/faults/confinement.h"
#include "tests/faults/numbered.h"

namespace sluice::test {
namespace {

// One write, so that a line is whole or absent whichever thread says it and whenever the kill
// comes.
void say(std::string line) {
  line += '\n';
  if (::write(STDOUT_FILENO, line.data(), line.size()) < 0) ::_exit(1);
}

// A batch may have reached only some partitions, so it goes on from the one that is furthest
// behind.
std::uint64_t resume_offset(const Producer& producer, std::uint32_t partitions) {
  const std::vector<ProducerMark> marks = ok(producer.marks());
  if (marks.size() < partitions) return 0;
  return std::ranges::min(marks, {}, &ProducerMark::publishing_id).publishing_id + 1;
}

// Says "END_OFFSET STEADY_CLOCK_NS" for each confirm. Every batch has 3 records for each partition.
[[noreturn]] void keep_writing(const std::string& path, IoBackend backend,
                               std::chrono::microseconds pause, int batches) {
  const Engine engine = ok(Engine::start({.io_backend = backend, .write_budget_bytes = 32 << 10}));
  say("opening");
  const Stream stream = ok(engine.open(path));
  const std::uint32_t partitions = stream.config().partitions;
  Producer producer = ok(stream.producer({.name = "actor"}));
  for (std::uint64_t offset = resume_offset(producer, partitions); batches-- > 0; offset += 3) {
    ok(producer.append(numbered_batch(offset, 3, partitions), [offset](Result<Receipt> receipt) {
      ok(std::move(receipt));
      say(std::to_string(offset + 3) + ' ' +
          std::to_string(std::chrono::steady_clock::now().time_since_epoch().count()));
    }));
    std::this_thread::sleep_for(pause);
  }
  while (true) ::pause();
}

// A command is 1 to 3 records, each "COMMAND RECORDS_LEFT AFTER", where AFTER is the offset of the
// key's last record as the thread read it, or -1. It says "COMMAND" at a confirm, or "conflict".
[[noreturn]] void race(const Stream& stream) {
  std::mt19937_64 random(std::random_device{}());
  Producer producer = ok(stream.producer());
  while (true) {
    const std::string key = std::to_string(random() % 100);
    const std::string command = std::to_string(random());
    const Slice last = ok(stream.newest(key));
    const auto after = last.empty() ? std::nullopt : std::optional(last.begin()->offset());
    Batch batch;
    ok(batch.expect_key_at(key, after));
    for (std::uint64_t left = 1 + random() % 3; left-- > 0;) {
      ok(batch.add({.body = command + ' ' + std::to_string(left) + ' ' +
                            (after ? std::to_string(*after) : "-1"),
                    .key = key}));
    }
    const Result<Receipt> receipt = producer.append(std::move(batch));
    if (!receipt && receipt.error().code != ErrorCode::kConflict) ok(receipt);
    say(receipt ? command : "conflict");
  }
}

[[noreturn]] void keep_racing(const std::string& path, std::size_t key_table_bytes) {
  const Stream stream = ok(ok(Engine::start({.key_table_bytes = key_table_bytes})).open(path));
  for (int thread = 1; thread < 16; ++thread) std::thread(race, stream).detach();
  race(stream);
}

// Neither may know less than the follower has read.
void check_info_and_verify(const Stream& stream, const std::vector<std::uint64_t>& next_offsets) {
  const StreamInfo info = ok(stream.info());
  for (const PartitionInfo& partition : info.partitions) {
    if (partition.next_offset < next_offsets.at(partition.partition)) {
      throw std::runtime_error("info is behind the follower");
    }
  }
  if (verify_clean(stream) < std::reduce(next_offsets.begin(), next_offsets.end())) {
    throw std::runtime_error("verify is behind the follower");
  }
}

// Says how many records it has seen in all, each time that it has checked some more.
void observe(const std::string& path) {
  const Engine engine = ok(Engine::start());
  const Stream stream = ok(engine.open(path, {.read_only = true}));
  Reader reader = ok(stream.reader());
  std::vector<std::uint64_t> next_offsets(stream.config().partitions);
  say("0");
  Result<Slice> slice;
  while ((slice = reader.next(std::chrono::minutes(1)))) {
    if (slice->caught_up()) throw std::runtime_error("the follower was not woken");
    for (; !slice->caught_up(); slice = ok(reader.next())) {
      check_numbered(*slice, next_offsets.at(slice->partition()));
    }
    check_info_and_verify(stream, next_offsets);
    verify_clean(ok(engine.open(path, {.read_only = true})));
    say(std::to_string(std::reduce(next_offsets.begin(), next_offsets.end())));
  }
  if (slice.error().code != ErrorCode::kNotFound) throw std::runtime_error(slice.error().message);
  say(slice.error().message);
}

}  // namespace
}  // namespace sluice::test

int main(int argc, char** argv) try {
  using namespace sluice::test;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  check_call(::prctl(PR_SET_PDEATHSIG, SIGKILL), "ask to die with the test");
  if (arguments.at(0) == "race") keep_racing(arguments.at(1), std::stoul(arguments.at(2)));
  if (arguments.at(0) == "write") {
    keep_writing(
        arguments.at(1),
        arguments.at(2) == "posix" ? sluice::IoBackend::kPosix : sluice::IoBackend::kIoUring,
        std::chrono::microseconds(std::stoi(arguments.at(3))), std::stoi(arguments.at(4)));
  }
  become_nobody();
  // For when the test is not root, and so the files are this user's own.
  refuse_open_flags(O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, EACCES);
  observe(arguments.at(1));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "fault_actor: " << error.what() << '\n';
  return 1;
}
