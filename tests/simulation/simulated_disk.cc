#include "tests/simulation/simulated_disk.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

namespace sluice::test {
namespace {

std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('/')); }
std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool overlap(io::ByteRange one, io::ByteRange other) {
  return one.position < other.position + other.size_bytes &&
         other.position < one.position + one.size_bytes;
}

template <typename Change, typename Names>
void apply_to_names(const Change& change, Names& names) {
  if (const auto old = names.find(change.removed);
      old != names.end() && old->second == change.node) {
    names.erase(old);
  }
  if (!change.added.empty()) names[change.added] = change.node;
}

}  // namespace

class SimulatedDisk::OpenFile final : public io::File {
 public:
  OpenFile(SimulatedDisk& disk, std::string path, std::shared_ptr<Node> node, bool writable,
           std::size_t alignment_bytes)
      : File(std::move(path), alignment_bytes),
        disk_(disk),
        node_(std::move(node)),
        writable_(writable) {}

  ~OpenFile() override {
    std::erase_if(node_->locks, [&](const auto& lock) { return lock.first == this; });
  }

  SimulatedContents& contents() { return node_->contents; }

  std::int64_t read_some(std::uint64_t position, std::span<char> into) override {
    if (!aligned(position, into.data(), into.size())) return -EINVAL;
    if (disk_.fault(disk_.faults.failed_read) != 0) return -EIO;
    const std::string_view all = contents().visible();
    const std::string_view bytes = all.substr(std::min(position, all.size()), into.size());
    std::size_t count = bytes.size();
    if (comes_up_short()) {
      count = disk_.dice_.below(count / alignment_bytes() + 1) * alignment_bytes();
      if (count == 0) return -EINTR;
    }
    return static_cast<std::int64_t>(bytes.copy(into.data(), count));
  }

  std::int64_t write_some(std::uint64_t position, std::string_view bytes) override {
    if (!writable_) return -EBADF;
    if (!aligned(position, bytes.data(), bytes.size())) return -EINVAL;
    const bool was_stopped = disk_.stopped();
    if (const int error = disk_.fault(disk_.faults.failed_write)) {
      if (!was_stopped) write_in_part(position, bytes);
      return -error;
    }
    if (comes_up_short()) {
      bytes = bytes.substr(0, disk_.dice_.below(bytes.size() / kSectorBytes + 1) * kSectorBytes);
      if (bytes.empty()) return -EAGAIN;
    }
    contents().write(position, bytes, disk_.dice_);
    return std::ssize(bytes);
  }

  void write_in_part(std::uint64_t position, std::string_view bytes) {
    contents().write(position, bytes, disk_.dice_,
                     disk_.dice_.pick<std::uint64_t>({0, 50, 95, 100}));
  }

  // Returns an errno, or 0 once `flush` has been called.
  template <typename Flush>
  int try_flush(Flush flush) {
    const int error = disk_.flush_fault();
    if (node_->is_directory) {
      if (error != 0 || disk_.cheat_ == Cheat::kIgnoresDirectoryFlushes) return error;
      node_->durable_names = node_->names;
      node_->name_changes.clear();
      return 0;
    }
    if (error == 0 && disk_.cheat_ != Cheat::kIgnoresFileFlushes) flush();
    if (error != 0 && !disk_.stopped()) {
      contents().fail_flush(disk_.dice_, alignment_bytes() > 1 && disk_.dice_.percent(50));
      ++disk_.losses_;
    }
    return error;
  }

  io::Result<> sync() override {
    return outcome(try_flush([&] { contents().finish_flush(contents().begin_flush()); }), "flush");
  }

  io::Result<std::uint64_t> size_bytes() override {
    SLUICE_TRY(outcome(disk_.fault(0), "measure"));
    return contents().visible().size();
  }

  io::Result<> truncate(std::uint64_t size_bytes) override {
    SLUICE_TRY(outcome(writable_ ? disk_.fault(disk_.faults.failed_write) : EBADF, "truncate"));
    contents().resize(size_bytes);
    return {};
  }

  io::Result<> allocate(io::ByteRange range) override {
    return truncate(std::max(range.position + range.size_bytes, contents().visible().size()));
  }

  io::Result<> discard(io::ByteRange range) override {
    SLUICE_TRY(outcome(writable_ ? disk_.fault(disk_.faults.failed_write) : EBADF, "discard"));
    contents().write(range.position, std::string(range.size_bytes, '\0'), disk_.dice_);
    return {};
  }

  io::Result<bool> try_lock(io::ByteRange range) override {
    if (SLUICE_TRY(find_lock(range))) return false;
    node_->locks.emplace_back(this, range);
    return true;
  }

  io::Result<> unlock(io::ByteRange range) override {
    std::erase_if(node_->locks, [&](const auto& lock) {
      return lock.first == this && overlap(lock.second, range);
    });
    return {};
  }

  io::Result<std::optional<io::ByteRange>> find_lock(io::ByteRange range) override {
    SLUICE_TRY(outcome(disk_.fault(0), "lock"));
    for (const auto& [holder, held] : node_->locks) {
      if (holder != this && overlap(held, range)) return held;
    }
    return std::nullopt;
  }

 private:
  bool aligned(std::uint64_t position, const char* address, std::size_t size_bytes) const {
    return (position | reinterpret_cast<std::uintptr_t>(address) | size_bytes) %
               alignment_bytes() ==
           0;
  }
  bool comes_up_short() { return disk_.dice_.below(1000) < disk_.faults.short_transfer; }
  io::Result<> outcome(int error, const char* action) const {
    if (error != 0) return io::fail(error, action, path());
    return {};
  }

  SimulatedDisk& disk_;
  std::shared_ptr<Node> node_;
  bool writable_;
};

class SimulatedDisk::DiskQueue final : public SimulatedQueue {
 public:
  explicit DiskQueue(SimulatedDisk& disk)
      : SimulatedQueue(disk.dice_.between(2, 16)), disk_(disk) {}

  void poll() override {
    while (!idle() && disk_.dice_.percent(50)) finish_one();
  }
  void wait(const io::Event* /*wake*/, io::Deadline /*deadline*/) override {
    if (!idle()) finish_one();
  }
  io::Result<> announce_to(const io::Event* /*event*/) override { return {}; }

  void finish_one() override {
    std::swap(started_[disk_.dice_.below(started_.size())], started_.back());
    Started started = std::move(started_.back());
    started_.pop_back();
    const std::int64_t result = run(started);
    finish(std::move(started.attempt), result);
  }

 private:
  struct Started {
    std::unique_ptr<Attempt> attempt;
    std::uint64_t flush_covers = 0;
    bool reached_device = false;
  };

  static OpenFile& file_of(const Attempt& attempt) {
    return static_cast<OpenFile&>(*attempt.request.file);
  }

  void start(std::unique_ptr<Attempt> attempt) override {
    const auto writes_here = [&](const Attempt& each) {
      return each.request.file == attempt->request.file &&
             each.request.kind != io::Request::Kind::kRead &&
             each.request.kind != io::Request::Kind::kSync;
    };
    if (writes_here(*attempt) && std::ranges::any_of(started_, [&](const Started& each) {
          return writes_here(*each.attempt);
        })) {
      ++disk_.overlapping_writes;
    }
    const std::uint64_t covers = file_of(*attempt).contents().begin_flush();
    started_.push_back({std::move(attempt), covers, !disk_.stopped()});
  }

  std::int64_t run(const Started& started) {
    using Kind = io::Request::Kind;
    const Attempt& attempt = *started.attempt;
    OpenFile& file = file_of(attempt);
    const std::string_view bytes(attempt.bytes().data(), attempt.bytes().size());
    if (attempt.request.kind == Kind::kRead)
      return file.read_some(attempt.position(), attempt.bytes());
    if (attempt.request.kind == Kind::kSync) {
      return -file.try_flush([&] { file.contents().finish_flush(started.flush_covers); });
    }
    // A write outlives the process that began it.
    if (disk_.stopped() && started.reached_device) file.write_in_part(attempt.position(), bytes);
    const std::int64_t written = file.write_some(attempt.position(), bytes);
    if (written <= 0 || attempt.request.kind == Kind::kWrite) return written;
    const int error =
        file.try_flush([&] { file.contents().flush_range(attempt.position(), written); });
    return error == 0 ? written : -error;
  }

  SimulatedDisk& disk_;
  std::vector<Started> started_;
};

SimulatedDisk::SimulatedDisk(Dice& dice, std::size_t alignment_bytes, Cheat cheat)
    : dice_(dice),
      alignment_bytes_(alignment_bytes),
      cheat_(cheat),
      root_(std::make_shared<Node>(Node{.is_directory = true})) {}

void SimulatedDisk::restart_after_power_cut() {
  faults = {};
  ++losses_;
  std::vector<const Node*> done;
  lose_power(*root_, done);
}

std::unique_ptr<SimulatedQueue> SimulatedDisk::make_queue() {
  return std::make_unique<DiskQueue>(*this);
}

io::Result<std::shared_ptr<io::File>> SimulatedDisk::open(const std::string& path,
                                                          io::Access access, io::Caching caching) {
  if ((access == io::Access::kCreate || access == io::Access::kReplace) && !find(path)) {
    SLUICE_TRY(change_names(path, {.added = name_of(path), .node = std::make_shared<Node>()}));
  }
  auto node = SLUICE_TRY(reach(path, 0));
  if (access == io::Access::kReplace) node->contents.resize(0);
  return std::make_shared<OpenFile>(*this, path, std::move(node), access != io::Access::kRead,
                                    caching == io::Caching::kDirect ? alignment_bytes_ : 1);
}

io::Result<std::uint64_t> SimulatedDisk::size_bytes(const std::string& path) {
  return SLUICE_TRY(reach(path, 0))->contents.visible().size();
}

io::Result<std::vector<std::string>> SimulatedDisk::list(const std::string& directory) {
  const auto node = SLUICE_TRY(reach(directory, 0));
  std::vector<std::string> names;
  for (const auto& entry : node->names) names.push_back(entry.first);
  return names;
}

io::Result<> SimulatedDisk::make_directory(const std::string& path) {
  if (find(path)) return io::fail(EEXIST, "create", path);
  return change_names(
      path, {.added = name_of(path), .node = std::make_shared<Node>(Node{.is_directory = true})});
}

io::Result<> SimulatedDisk::rename(const std::string& from, const std::string& to) {
  auto node = SLUICE_TRY(reach(from, 0));
  return change_names(to, {name_of(from), name_of(to), std::move(node)});
}

io::Result<> SimulatedDisk::remove(const std::string& path) {
  auto node = SLUICE_TRY(reach(path, 0));
  if (!node->names.empty()) return io::fail(ENOTEMPTY, "remove", path);
  return change_names(path, {.removed = name_of(path), .node = std::move(node)});
}

io::Result<std::uint64_t> SimulatedDisk::free_bytes(const std::string& /*path*/) {
  return dice_.pick<std::uint64_t>(
      {0, std::uint64_t{1} << 20, std::uint64_t{1} << 30, std::uint64_t{1} << 30});
}

io::Result<std::unique_ptr<io::Watch>> SimulatedDisk::watch(const std::string& directory,
                                                            std::function<void()> /*on_change*/) {
  return io::fail(ENOSYS, "watch", directory);  // On one thread, nothing can wait for a change.
}

int SimulatedDisk::fault(std::uint64_t chance_in_thousand) {
  if (stopped()) return EIO;
  if (faults.calls_until_stop && --*faults.calls_until_stop == 0) return EIO;
  if (chance_in_thousand == 0 || dice_.below(1000) >= chance_in_thousand) return 0;
  return dice_.pick({EIO, ENOSPC, EROFS});
}

int SimulatedDisk::flush_fault() {
  if (const int error = fault(faults.failed_flush)) return error;
  if (!faults.flushes_until_failure || (*faults.flushes_until_failure)-- > 0) return 0;
  faults.flushes_until_failure.reset();
  return faults.flush_error;
}

std::shared_ptr<SimulatedDisk::Node> SimulatedDisk::find(const std::string& path) const {
  if (path.empty() || path == "/") return root_;
  const auto parent = find(parent_of(path));
  if (!parent) return nullptr;
  const auto entry = parent->names.find(name_of(path));
  return entry == parent->names.end() ? nullptr : entry->second;
}

io::Result<std::shared_ptr<SimulatedDisk::Node>> SimulatedDisk::reach(const std::string& path,
                                                                      std::uint64_t fault_chance) {
  if (const int error = fault(fault_chance)) return io::fail(error, "reach", path);
  auto node = find(path);
  if (!node) return io::fail(ENOENT, "reach", path);
  return node;
}

io::Result<> SimulatedDisk::change_names(const std::string& path, const NameChange& change) {
  const auto directory = SLUICE_TRY(reach(parent_of(path), faults.failed_write));
  apply_to_names(change, directory->names);
  directory->name_changes.push_back(change);
  return {};
}

void SimulatedDisk::lose_power(Node& node, std::vector<const Node*>& done) {
  if (std::ranges::find(done, &node) != done.end()) return;
  done.push_back(&node);
  node.contents.lose_power(dice_);
  for (const NameChange& change : std::exchange(node.name_changes, {})) {
    if (dice_.percent(50)) apply_to_names(change, node.durable_names);
  }
  node.names = node.durable_names;
  for (const auto& entry : node.names) lose_power(*entry.second, done);
}

}  // namespace sluice::test
