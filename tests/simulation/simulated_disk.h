#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/disk.h"
#include "io/queue.h"
#include "tests/simulation/simulated_file.h"
#include "tests/support/dice.h"

namespace sluice::test {

struct Faults {
  // Chances in a thousand, for each call that could have one.
  std::uint64_t failed_write = 0;  // Also of creating, renaming, removing and resizing.
  std::uint64_t short_transfer = 0;
  std::uint64_t failed_flush = 0;
  std::uint64_t failed_read = 0;
  // After this many more calls the machine stops: every call fails and changes nothing.
  std::optional<std::uint64_t> calls_until_stop;
  // After this many more flushes, of files or directories, one fails with `flush_error`.
  std::optional<std::uint64_t> flushes_until_failure;
  int flush_error = EIO;
};

// Ways for a disk to break its word, which show that the simulation would notice an engine that
// forgot to ask.
enum class Cheat { kNone, kIgnoresFileFlushes, kIgnoresDirectoryFlushes };

// A queue whose requests finish when, and in the order that, the simulation chooses.
class SimulatedQueue : public io::Queue {
 public:
  virtual void finish_one() = 0;

 protected:
  using Queue::Queue;
};

// A file system in memory that keeps only what POSIX promises: after a power cut, any subset of the
// sectors and the directory changes that were not flushed.
class SimulatedDisk final : public io::Disk {
 public:
  SimulatedDisk(Dice& dice, std::size_t alignment_bytes, Cheat cheat);

  Faults faults;
  std::uint64_t overlapping_writes = 0;  // Begun while another to their file was under way.

  bool stopped() const { return faults.calls_until_stop == 0; }
  // The machine goes on, with no faults. Every file has been closed.
  void restart_after_kill() { faults = {}; }
  void restart_after_power_cut();
  // Power cuts and failed flushes so far: what may take back a write that was not flushed.
  std::uint64_t losses() const { return losses_; }

  std::unique_ptr<SimulatedQueue> make_queue();

  io::Result<std::shared_ptr<io::File>> open(const std::string& path, io::Access access,
                                             io::Caching caching) override;
  io::Result<std::uint64_t> size_bytes(const std::string& path) override;
  io::Result<std::vector<std::string>> list(const std::string& directory) override;
  io::Result<> make_directory(const std::string& path) override;
  io::Result<> rename(const std::string& from, const std::string& to) override;
  io::Result<> remove(const std::string& path) override;
  io::Result<std::uint64_t> free_bytes(const std::string& path) override;
  io::Result<std::unique_ptr<io::Watch>> watch(const std::string& directory,
                                               std::function<void()> on_change) override;

 private:
  class OpenFile;
  class DiskQueue;
  struct Node;
  using Names = std::map<std::string, std::shared_ptr<Node>>;

  // Atomic: a rename has both names.
  struct NameChange {
    std::string removed;
    std::string added;
    std::shared_ptr<Node> node;
  };

  struct Node {
    bool is_directory = false;
    SimulatedContents contents;
    std::vector<std::pair<const OpenFile*, io::ByteRange>> locks;
    Names names;
    Names durable_names;
    std::vector<NameChange> name_changes;
  };

  // Counts a call, and returns its errno if it is to fail, else 0.
  int fault(std::uint64_t chance_in_thousand);
  int flush_fault();
  std::shared_ptr<Node> find(const std::string& path) const;
  io::Result<std::shared_ptr<Node>> reach(const std::string& path, std::uint64_t fault_chance);
  io::Result<> change_names(const std::string& path, const NameChange& change);
  void lose_power(Node& node, std::vector<const Node*>& done);

  Dice& dice_;
  const std::size_t alignment_bytes_;
  const Cheat cheat_;
  std::shared_ptr<Node> root_;
  std::uint64_t losses_ = 0;
};

}  // namespace sluice::test
