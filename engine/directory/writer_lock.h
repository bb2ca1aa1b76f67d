// The kernel locks on a stream's lock file, which stays empty. They go when their process does.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "engine/directory/layout.h"
#include "io/runtime.h"
#include "sluice/error.h"

namespace sluice::engine {

// Makes its holder the stream's one writer.
class WriterLock {
 public:
  // How long the holder means to keep it.
  enum class Tenure { kLasting, kBrief };

  // Fails with kInUse, naming the holder's process: at once, unless that holds it briefly.
  static Result<WriterLock> acquire(io::Runtime& runtime, const Layout& layout,
                                    Tenure tenure = Tenure::kLasting);

  WriterLock(WriterLock&&) noexcept = default;
  WriterLock& operator=(WriterLock&&) noexcept = default;
  ~WriterLock();

  // Tells other processes that recovery is done, and that the state file is now kept up to date.
  Result<> begin_publishing();

 private:
  explicit WriterLock(std::shared_ptr<io::File> file) : file_(std::move(file)) {}
  std::shared_ptr<io::File> file_;
};

// Tells a reader whether a writer is publishing.
// Threads: any number of callers at once.
class WriterProbe {
 public:
  WriterProbe(io::Disk& disk, const Layout& layout)
      : disk_(disk), path_(layout.file(Layout::kLock)) {}

  Result<bool> publishing();

 private:
  io::Disk& disk_;
  std::string path_;
  std::mutex mutex_;
  std::shared_ptr<io::File> file_;
};

}  // namespace sluice::engine
