#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "engine/stream/open_stream.h"

namespace sluice::engine {

// The work of Engine::create and Engine::open.
class Opener {
 public:
  Opener(std::shared_ptr<Core> core, std::filesystem::path path, Layout layout, OpenOptions options)
      : core_(std::move(core)),
        path_(std::move(path)),
        layout_(std::move(layout)),
        options_(std::move(options)) {}

  // For the calls of replica.h, which alone may write a replicated stream.
  Opener& as_replica() {
    is_replica_ = true;
    return *this;
  }

  Result<Stream> create(const StreamConfig& config,
                        std::optional<std::uint64_t> stream_id = {}) const;
  Result<Stream> open() const;

 private:
  Result<Stream> open_for_writing() const;
  Result<Stream> join(WriterLine line) const;
  // With a lock, as the writer.
  Result<std::unique_ptr<OpenStream>> load(std::optional<WriterLock> lock) const;
  Result<Stream> as_handle(Result<std::unique_ptr<OpenStream>> stream) const;

  std::shared_ptr<Core> core_;
  std::filesystem::path path_;
  Layout layout_;
  OpenOptions options_;
  bool is_replica_ = false;
};

}  // namespace sluice::engine
