#pragma once

#include <mutex>

#include "io/disk.h"

namespace sluice::io {

class DirectoryWatcher;

// The real file system.
class LinuxDisk : public Disk {
 public:
  Result<std::shared_ptr<File>> open(const std::string& path, Access access,
                                     Caching caching) override;
  Result<std::uint64_t> size_bytes(const std::string& path) override;
  Result<std::vector<std::string>> list(const std::string& directory) override;
  Result<> make_directory(const std::string& path) override;
  Result<> rename(const std::string& from, const std::string& to) override;
  Result<> remove(const std::string& path) override;
  Result<std::uint64_t> free_bytes(const std::string& path) override;
  std::uint64_t device_of(const std::string& path) override;
  Result<std::uint64_t> identity_of(const std::string& path) override;
  Result<> make_as_private(const std::string& directory, const std::string& model) override;
  Result<std::unique_ptr<Watch>> watch(const std::string& directory,
                                       std::function<void()> on_change) override;
  std::vector<std::string> notices() const override;

 private:
  mutable std::mutex watcher_mutex_;
  std::shared_ptr<DirectoryWatcher> watcher_;  // Started by the first watch.
};

}  // namespace sluice::io
