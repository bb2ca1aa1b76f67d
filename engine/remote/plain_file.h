#pragma once

#include <cerrno>
#include <string>
#include <utility>

#include "io/disk.h"

namespace sluice::engine {

// A File that the kernel does not know. It has only a size and read_all, unless more is overridden.
class PlainFile : public io::File {
 public:
  std::int64_t read_some(std::uint64_t /*position*/, std::span<char> /*into*/) override {
    return -EBADF;
  }
  std::int64_t write_some(std::uint64_t /*position*/, std::string_view /*bytes*/) override {
    return -EBADF;
  }
  io::Result<> sync() override { return refuse(); }
  io::Result<> truncate(std::uint64_t /*size_bytes*/) override { return refuse(); }
  io::Result<> allocate(io::ByteRange /*range*/) override { return refuse(); }
  io::Result<bool> try_lock(io::ByteRange /*range*/) override { return refuse(); }
  io::Result<> unlock(io::ByteRange /*range*/) override { return refuse(); }
  io::Result<std::optional<io::ByteRange>> find_lock(io::ByteRange /*range*/) override {
    return refuse();
  }
  bool has_name() const override { return false; }

 protected:
  explicit PlainFile(std::string path) : File(std::move(path), 1) {}

 private:
  std::unexpected<io::Error> refuse() const { return io::fail(EBADF, "change", path()); }
};

}  // namespace sluice::engine
