// An archived segment's log and index, as files that can be read like the ones they were.
// Threads: any but a worker.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "engine/remote/plain_file.h"
#include "engine/remote/remote_object.h"
#include "engine/remote/stub.h"
#include "index/arrangement.h"

namespace sluice::engine {

class RemoteLog final : public PlainFile {
 public:
  // `path` is its stub's.
  RemoteLog(std::string path, const std::shared_ptr<ArchiveLink>& link, const Stub& stub);

  // The log begins it, so positions are the same.
  const RemoteObject& object() const { return object_; }

  io::Result<std::uint64_t> size_bytes() override { return size_bytes_; }
  bool is_remote() const override { return true; }

 private:
  io::Result<std::size_t> read_all(std::uint64_t position, std::span<char> into) override;

  const RemoteObject object_;
  const std::uint64_t size_bytes_;
  const std::string head_;
  std::atomic<std::uint64_t> last_end_ = 0;
};

class RemoteIndex final : public PlainFile {
 public:
  // Null if the segment has none.
  static Result<std::shared_ptr<io::File>> open(std::string path,
                                                const std::shared_ptr<ArchiveLink>& link,
                                                const Stub& stub);

  io::Result<std::uint64_t> size_bytes() override { return size_bytes_; }
  bool is_remote() const override { return true; }
  void read_ahead(io::ByteRange range) override;

 private:
  using Pieces = std::span<const index::Arrangement::Piece>;

  RemoteIndex(std::string path, const std::shared_ptr<ArchiveLink>& link, const Stub& stub);

  io::Result<std::size_t> read_all(std::uint64_t position, std::span<char> into) override;
  // Both in the object.
  io::ByteRange hull_of(Pieces pieces) const;
  io::ByteRange surroundings_of(Pieces pieces) const;

  const RemoteObject object_;
  const std::uint64_t position_in_object_;
  const std::uint64_t size_bytes_;
  const std::string tail_;
  std::optional<index::Arrangement> arrangement_;  // Empty only while its directory is read.
};

}  // namespace sluice::engine
