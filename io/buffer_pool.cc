#include "io/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdint>

#include "io/disk.h"
#include "io/support/bytes.h"

namespace sluice::io {
namespace {

constexpr std::size_t kSizeStepBytes = std::size_t{256} << 10;
constexpr std::size_t kHugePageBytes = Buffer::kHugePageBytes;
constexpr std::size_t kMaxIdleBytes = std::size_t{24} << 20;
// Registering a smaller buffer saves too little to be worth a slot.
constexpr std::size_t kMinRegisteredBytes = std::size_t{128} << 10;
constexpr std::size_t kMaxRegisteredBytes = std::size_t{4} << 20;

// Few sizes, so that buffers are reused.
std::size_t size_class(std::size_t size_bytes) {
  if (size_bytes > kHugePageBytes / 2 - kSizeStepBytes) return align_up(size_bytes, kHugePageBytes);
  if (size_bytes > kSizeStepBytes) return align_up(size_bytes, kSizeStepBytes);
  return std::bit_ceil(std::max(size_bytes, kMinAlignmentBytes));
}

}  // namespace

Result<std::unique_ptr<Buffer>> Buffer::map(std::size_t size_bytes) {
  const bool huge = size_bytes >= kHugePageBytes;
  const std::size_t alignment_bytes =
      huge ? kHugePageBytes
           : std::clamp(std::bit_floor(size_bytes), kMinAlignmentBytes, kMaxAlignmentBytes);
  // Whole pages, or ThreadSanitizer remembers the last one, and sees a race with a ring mapped
  // there.
  const std::size_t mapped_bytes =
      align_up(size_bytes + alignment_bytes + kPaddingBytes, kMinAlignmentBytes);
  void* const address =
      ::mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) return fail(errno, "map an I/O buffer");
  const std::span mapping(static_cast<char*>(address), mapped_bytes);
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  const std::span bytes = mapping.subspan(align_up(start, alignment_bytes) - start, size_bytes);
  std::unique_ptr<Buffer> buffer(insist([&] { return new Buffer(mapping, bytes); }));
  if (::madvise(address, mapped_bytes, MADV_DONTFORK) != 0) return fail(errno, "map an I/O buffer");
  // A hint: without huge pages it is only slower.
  if (huge) ::madvise(buffer->data(), size_bytes, MADV_HUGEPAGE);
  return buffer;
}

Buffer::~Buffer() { ::munmap(mapping_.data(), mapping_.size()); }

struct BufferPool::Returns {
  Mailbox<std::unique_ptr<Buffer>> buffers;
};

BufferPool::BufferPool(BufferRegistry& registry) : BufferPool(kMaxIdleBytes) {
  registry_ = &registry;
}

BufferPool::BufferPool(std::size_t max_idle_bytes)
    : max_idle_bytes_(max_idle_bytes), returns_(std::make_shared<Returns>()) {}

Result<std::shared_ptr<Buffer>> BufferPool::acquire(std::size_t size_bytes) {
  collect_returns();
  const std::size_t wanted_bytes = size_class(size_bytes);
  std::unique_ptr<Buffer> buffer;
  const auto fit = idle_by_size_.lower_bound(wanted_bytes);
  if (fit != idle_by_size_.end() && fit->first <= wanted_bytes + wanted_bytes / 2) {
    buffer = std::move(fit->second.back());
    fit->second.pop_back();
    if (fit->second.empty()) idle_by_size_.erase(fit);
    idle_bytes_ -= buffer->size_bytes();
    // Registering costs more than one transfer saves, so it waits for a buffer's second use.
    if (registry_ != nullptr && !buffer->slot_ && buffer->size_bytes() >= kMinRegisteredBytes &&
        buffer->size_bytes() <= kMaxRegisteredBytes) {
      buffer->slot_ = registry_->register_buffer(buffer->bytes());
    }
  } else {
    buffer = SLUICE_TRY(Buffer::map(wanted_bytes));
  }
  shrink_to(max_idle_bytes_);
  return std::shared_ptr<Buffer>(buffer.release(), [home = std::weak_ptr(returns_)](Buffer* used) {
    std::unique_ptr<Buffer> owned(used);
    if (const auto returns = home.lock()) returns->buffers.push(std::move(owned));
  });
}

void BufferPool::shrink_to(std::size_t idle_bytes) {
  collect_returns();
  while (idle_bytes_ > idle_bytes) {
    const auto most = std::ranges::max_element(
        idle_by_size_, {}, [](const auto& entry) { return entry.first * entry.second.size(); });
    const Buffer& buffer = *most->second.back();
    if (buffer.slot_) registry_->unregister_buffer(*buffer.slot_, buffer.size_bytes());
    idle_bytes_ -= buffer.size_bytes();
    most->second.pop_back();
    if (most->second.empty()) idle_by_size_.erase(most);
  }
}

void BufferPool::collect_returns() {
  returns_->buffers.drain([this](std::unique_ptr<Buffer> buffer) {
    idle_bytes_ += buffer->size_bytes();
    insist([&] { idle_by_size_[buffer->size_bytes()].push_back(std::move(buffer)); });
  });
}

}  // namespace sluice::io
