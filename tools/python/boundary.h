// What every call from Python into the engine needs: errors, the GIL, and safety after a fork.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "common/outcome.h"
#include "sluice/sluice.h"

namespace sluice::python {

namespace py = pybind11;

// Throws the exception that sluice.errors has for it.
[[noreturn]] void raise(const Error& error);

template <typename T>
T value_of(Result<T>&& result) {
  if (!result) raise(result.error());
  return std::move(result).value();
}

template <typename T>
T value_of(cli::Outcome<T>&& outcome) {
  if (!outcome) {
    const bool is_wrong = outcome.error().kind == cli::Failure::Kind::kWrongCall;
    raise({is_wrong ? ErrorCode::kInvalidArgument : ErrorCode::kIo, outcome.error().message});
  }
  return std::move(outcome).value();
}

// For a call that may wait, and touches no Python object.
template <typename Call>
auto without_gil(const Call& call) {
  // Not in a destructor: at exit, Python ends a daemon thread by unwinding it from here.
  PyThreadState* const thread = PyEval_SaveThread();
  std::optional<decltype(call())> result;
  std::exception_ptr failure;
  try {
    result.emplace(call());
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  PyEval_RestoreThread(thread);
  if (failure) std::rethrow_exception(failure);
  return *std::move(result);
}

// Runs Python's signal handlers, and throws what they raise.
inline void answer_signals() {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// The only one on which Python handles signals, and which it never ends by force.
inline bool is_main_thread() { return ::gettid() == ::getpid(); }

// Tells whether something was made in this process, or in one that it was forked from.
class Birth {
 public:
  static void count_forks();

  bool is_here() const noexcept { return forks_then_ == forks; }
  void check() const {
    if (!is_here()) raise_forked();
  }

 private:
  [[noreturn]] static void raise_forked();

  static inline std::uint64_t forks = 0;  // Changes only while a new child has one thread.
  std::uint64_t forks_then_ = forks;
};

// A handle of the engine's. A forked child has neither its threads nor its buffers, so there it can
// be neither used nor destroyed.
template <typename Handle>
class Owned {
 public:
  explicit Owned(Handle handle) : handle_(std::make_unique<Handle>(std::move(handle))) {}
  Owned(Owned&&) noexcept = default;
  Owned& operator=(Owned&&) = delete;
  ~Owned() {
    if (!birth_.is_here()) std::ignore = handle_.release();
  }

  Handle& get() const {
    birth_.check();
    return *handle_;
  }

  // For a handle that takes one caller at a time.
  template <typename Call>
  auto call_alone(const Call& call) {
    Handle& handle = get();
    if (std::exchange(is_busy_, true)) raise({ErrorCode::kInUse, "another thread is using it"});
    auto result = without_gil([&] { return call(handle); });
    is_busy_ = false;
    return value_of(std::move(result));
  }

 private:
  Birth birth_;
  std::unique_ptr<Handle> handle_;
  bool is_busy_ = false;  // Guarded by the GIL.
};

// Bytes that are not UTF-8 come as lone surrogates, as in a file's name.
py::str text_of(std::string_view bytes);

inline Time time_of(std::int64_t time_ns) { return Time(std::chrono::nanoseconds(time_ns)); }

void add_records(py::module_& module);
void add_reading(py::module_& module);
void add_appending(py::module_& module);
void add_streams(py::module_& module);

// The slice as an iterator of its records.
py::object iterate_records(Slice slice, bool with_tombstones);

// A capsule as __arrow_c_stream__ returns it.
py::capsule export_capsule(const Stream& stream, const ArrowOptions& options);

}  // namespace sluice::python
