#include "tests/support/counted_new.h"

#include <cstdlib>
#include <new>

namespace {

void* allocate(std::size_t size_bytes) noexcept {
  sluice::test::allocation_count.fetch_add(1, std::memory_order_relaxed);
  return sluice::test::refuse_allocations ? nullptr : std::malloc(size_bytes == 0 ? 1 : size_bytes);
}

}  // namespace

// A sanitizer brings its own of each form, so none can be left to its default.
void* operator new(std::size_t size) {
  if (void* memory = allocate(size)) return memory;
  throw std::bad_alloc();
}
void* operator new[](std::size_t size) { return operator new(size); }
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size);
}
void* operator new[](std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
void operator delete[](void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
