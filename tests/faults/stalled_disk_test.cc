#include "engine/api/states.h"
#include "tests/engine/upkeep_fixture.h"
#include "tests/faults/host_fakes.h"

namespace sluice::test {
namespace {

// Streams named "stalled" are on a device of their own, whose writes can be made to hang.
class StallingDisk final : public io::LinuxDisk {
 public:
  std::uint64_t device_of(const std::string& path) override {
    return path.contains("/stalled") ? 1 : 2;
  }

  io::Result<std::shared_ptr<io::File>> open(const std::string& path, io::Access access,
                                             io::Caching caching) override {
    auto file = LinuxDisk::open(path, access, caching);
    if (!file || device_of(path) != 1 || access == io::Access::kDirectory) return file;
    return std::make_shared<StallingFile>(*file, is_stalled);
  }

  std::atomic<bool> is_stalled = false;

 private:
  class StallingFile final : public WrappedFile {
   public:
    StallingFile(const std::shared_ptr<io::File>& real, const std::atomic<bool>& is_stalled)
        : WrappedFile(real, real->alignment_bytes()), is_stalled_(is_stalled) {}

    std::int64_t write_some(std::uint64_t position, std::string_view bytes) override {
      eventually([&] { return !is_stalled_; });
      return WrappedFile::write_some(position, bytes);
    }

   private:
    const std::atomic<bool>& is_stalled_;
  };
};

TEST(AStalledDisk, StopsNoStreamOnAnother) {
  const Scratch scratch;
  const auto disk = std::make_shared<StallingDisk>();
  const Engine engine = ok(engine::start_engine(
      disk, {.cpus = workers(1), .io_backend = IoBackend::kPosix, .write_budget_bytes = 100'000}));
  const Stream stalled = ok(engine.create(scratch / "stalled"));
  Producer stuck = ok(stalled.producer());
  append(stalled, {"first"});
  disk->is_stalled = true;
  std::atomic<int> confirmed = 0;
  int accepted = 0;
  while (stuck.try_append(live_batch(0, 100),
                          [&](const Result<Receipt>& each) { confirmed += each ? 1 : 0; })) {
    ++accepted;
  }

  const Stream healthy = ok(engine.create(scratch / "healthy", {.segment_bytes = 64 << 10}));
  append_live(healthy, 40);
  ok(healthy.trim(0, 1000));
  ok(healthy.compact());
  EXPECT_EQ(read_all(ok(engine.open(scratch / "healthy", {.read_only = true}))).size(), 1000U);
  ok(healthy.close());
  EXPECT_EQ(confirmed, 0);

  disk->is_stalled = false;
  ok(stuck.wait());
  EXPECT_EQ(confirmed, accepted);
}

}  // namespace
}  // namespace sluice::test
