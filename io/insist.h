// For the small steps that nobody could be told the failure of, such as handing work to another
// thread or reporting its outcome. When memory runs out they wait, while the larger work fails and
// frees some.
#pragma once

#include <chrono>
#include <concepts>
#include <functional>
#include <new>
#include <thread>
#include <type_traits>
#include <utility>

namespace sluice::io {

// Repeats `step` for as long as it runs out of memory, so it must then be safe to repeat.
template <typename Step>
// NOLINTNEXTLINE(bugprone-exception-escape): any other exception is a bug.
auto insist(Step&& step) noexcept -> decltype(step()) {
  while (true) {
    try {
      return step();
    } catch (const std::bad_alloc&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

template <typename T>
T sure_copy(const T& value) noexcept {
  return insist([&] { return value; });
}

// A std::move_only_function whose making cannot fail. It allocates before it moves its target.
template <typename Signature>
class SureFunction : public std::move_only_function<Signature> {
  using Base = std::move_only_function<Signature>;

 public:
  SureFunction() = default;
  template <typename Target>
    requires(!std::same_as<std::remove_cvref_t<Target>, SureFunction> &&
             std::constructible_from<Base, Target>)
  SureFunction(Target&& target) noexcept  // NOLINT(google-explicit-constructor)
      : Base(insist([&] { return Base(std::forward<Target>(target)); })) {}
};

}  // namespace sluice::io
