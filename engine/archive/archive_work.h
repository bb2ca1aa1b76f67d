#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/archive/holdings.h"
#include "engine/archive/membership.h"
#include "engine/archive/ready_offsets.h"
#include "engine/archive/upload.h"
#include "engine/partition/stream_log.h"

namespace sluice::engine {

// Brings a stream's archive in line with its files, one step at a time. A segment is uploaded, then
// gets its stub, then is listed in a catalog, and only then may leave the disk. An object is
// deleted only once no stub and no catalog has it. So it can be cut short anywhere. Threads: one
// caller at a time.
class ArchiveWork {
 public:
  // How far it goes before it has nothing to do.
  enum class Reach {
    kUploads,     // More are about to be ready, so the rest is done only where it pays.
    kWhatIsDue,   // The store is not asked unless something has changed.
    kBackground,  // Also saves positions and looks for garbage, now and then.
  };

  ArchiveWork(StreamLog& log, ReadyOffsets& ready, std::stop_token stop);

  // Has it save the positions and look for garbage, whatever the reach.
  void be_thorough() { wants_positions_ = wants_collection_ = true; }
  // False if there was nothing to do.
  Result<bool> step(const StreamConfig& config, Reach reach, const OnUploading& on_uploading);
  // Of another copy.
  Result<> drop_copy(std::uint64_t copy_id);

 private:
  struct Chosen {
    Holdings* holdings = nullptr;
    std::uint32_t partition = 0;
    std::shared_ptr<Segment> segment;
  };

  Result<bool> take_step(const Bucket& bucket, const StreamConfig& config, Reach reach,
                         const OnUploading& on_uploading);
  // Returns the digest of what a catalog would list now.
  Result<std::uint64_t> refresh(const StreamConfig& config);
  void note_what_is_due(const StreamConfig& config);
  Result<bool> have_positions_moved();
  Result<Chosen> choose_eviction(const StreamConfig& config);
  Chosen choose_upload();

  // Each of these is a step.
  Result<> check_membership(const Bucket& bucket, const StreamConfig& config);
  Result<> upload(const Bucket& bucket, const Chosen& chosen, const OnUploading& on_uploading);
  Result<> record_upload();
  Result<> publish(const Bucket& bucket, const StreamConfig& config, std::uint64_t digest);
  Result<> evict(const Bucket& bucket, const Chosen& chosen);
  Result<> collect(const Bucket& bucket, const StreamConfig& config);

  Result<> look_for_garbage(const Bucket& bucket, const StreamConfig& config);
  Result<> remove_some_garbage(const Bucket& bucket);

  void keep_reserve() const;

  StreamLog& log_;
  StreamContext& stream_;
  ReadyOffsets& ready_;
  const std::stop_token stop_;

  std::optional<Membership> membership_;
  std::deque<Holdings> holdings_;
  bool is_checked_ = false;  // Since it was last idle.
  bool has_published_ = false;
  bool has_failed_ = false;
  std::uint32_t next_partition_ = 0;
  std::optional<Stub> uploaded_;  // And yet to be recorded.
  std::uint64_t unpublished_bytes_ = 0;
  std::uint64_t listed_segments_ = 0;
  std::vector<std::string> garbage_;

  bool wants_positions_ = false;
  bool wants_collection_ = false;
  int uploads_before_collection_ = 1;  // While both are waiting.
  // As uptimes.
  io::Duration next_look_{};
  io::Duration next_positions_{};
  io::Duration next_collection_{};
};

}  // namespace sluice::engine
