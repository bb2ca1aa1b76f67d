#include "tests/support/counted_new.h"

#include <cstdlib>
#include <new>

namespace {

bool is_refused() noexcept {
  using namespace sluice::test;
  static std::atomic<std::size_t> turn = 0;
  const std::size_t period = refusal_period;
  if (period == 0 || is_spared_refusals || turn++ % period >= 2) return refuse_allocations;
  ++refusal_count;
  return true;
}

void* allocate(std::size_t size_bytes) noexcept {
  sluice::test::allocation_count.fetch_add(1, std::memory_order_relaxed);
  return is_refused() ? nullptr : std::malloc(size_bytes == 0 ? 1 : size_bytes);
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
