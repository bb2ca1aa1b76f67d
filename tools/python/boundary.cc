#include "python/boundary.h"

#include <pthread.h>

#include "common/text.h"

namespace sluice::python {
namespace {

[[noreturn]] void raise_instance(const py::object& exception) {
  PyErr_SetObject(py::type::of(exception).ptr(), exception.ptr());
  throw py::error_already_set();
}

}  // namespace

void raise(const Error& error) {
  const py::object exception =
      py::module_::import("sluice.errors")
          .attr("error_for")(std::to_underlying(error.code), cli::printable(error.message));
  if (error.system_error != 0) exception.attr("errno") = error.system_error;
  if (error.conflict) exception.attr("actual_offset") = error.conflict->actual_offset;
  raise_instance(exception);
}

void Birth::count_forks() {
  ::pthread_atfork(nullptr, nullptr, [] { ++forks; });
}

void Birth::raise_forked() {
  raise_instance(py::module_::import("sluice.errors").attr("ForkedError")());
}

py::str text_of(std::string_view bytes) {
  PyObject* const text =
      PyUnicode_DecodeUTF8(bytes.begin(), static_cast<Py_ssize_t>(bytes.size()), "surrogateescape");
  if (text == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(text);
}

}  // namespace sluice::python
