#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "io/mailbox.h"
#include "io/result.h"

namespace sluice::io {

// Memory for direct I/O. It is mapped apart from the heap, and kept out of forked children, since
// a fork during direct I/O on private memory can corrupt the data.
class Buffer {
 public:
  // This many bytes past the end can be read, for parsers that load whole SIMD registers.
  static constexpr std::size_t kPaddingBytes = 64;
  // A run in one huge page is one piece for the device, and costs one fault and one TLB entry.
  static constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

  // Aligned for any File whose alignment divides `size_bytes`.
  static Result<std::unique_ptr<Buffer>> map(std::size_t size_bytes);

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  char* data() const { return bytes_.data(); }
  std::size_t size_bytes() const { return bytes_.size(); }
  std::span<char> bytes() const { return bytes_; }
  // Its number with the queue whose pool it came from, if it is registered there.
  std::optional<int> slot() const { return slot_; }

 private:
  friend class BufferPool;
  Buffer(std::span<char> mapping, std::span<char> bytes) : mapping_(mapping), bytes_(bytes) {}
  std::span<char> mapping_;
  std::span<char> bytes_;
  std::optional<int> slot_;
};

// Where a pool registers its buffers, so that the kernel need not pin them for each transfer.
class BufferRegistry {
 public:
  virtual std::optional<int> register_buffer(std::span<char> bytes) = 0;
  virtual void unregister_buffer(int slot, std::size_t size_bytes) = 0;

 protected:
  ~BufferRegistry() = default;
};

// Threads: one caller at a time. Buffers may be dropped on any thread, and may outlive the pool.
class BufferPool {
 public:
  explicit BufferPool(BufferRegistry& registry);
  // Registers no buffer, so they suit any queue. It keeps this much for reuse.
  explicit BufferPool(std::size_t max_idle_bytes);

  // At least `size_bytes`, with unspecified contents.
  Result<std::shared_ptr<Buffer>> acquire(std::size_t size_bytes);

  // Unmaps idle buffers until they take no more than this.
  void shrink_to(std::size_t idle_bytes);

 private:
  struct Returns;

  void collect_returns();

  BufferRegistry* registry_ = nullptr;
  std::size_t max_idle_bytes_;
  std::shared_ptr<Returns> returns_;
  std::map<std::size_t, std::vector<std::unique_ptr<Buffer>>> idle_by_size_;
  std::size_t idle_bytes_ = 0;
};

}  // namespace sluice::io
