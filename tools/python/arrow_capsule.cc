#include <cerrno>

#include "python/boundary.h"

namespace sluice::python {
namespace {

constexpr const char* kCapsuleName = "arrow_array_stream";

// Whoever takes the capsule calls the stream without Python, so the checks go in front of it.
struct GuardedStream {
  static GuardedStream& in(ArrowArrayStream* self) {
    return *static_cast<GuardedStream*>(self->private_data);
  }

  // What a handler raises is raised again once the library that is reading returns to Python.
  static bool is_interrupted() {
    if (!is_main_thread()) return false;
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool has_raised = PyErr_CheckSignals() != 0;
    if (has_raised) {
      Py_AddPendingCall(
          [](void* raised) {
            std::unique_ptr<py::error_already_set>(static_cast<py::error_already_set*>(raised))
                ->restore();
            return -1;
          },
          new py::error_already_set());
    }
    PyGILState_Release(state);
    return has_raised;
  }

  template <typename Out>
  int forward(int (*call)(ArrowArrayStream*, Out*), Out* out) {
    if (!birth.is_here()) {
      refusal = "this read was begun before a fork; read again in this process";
    } else if (refusal == nullptr && is_interrupted()) {
      refusal = "the read was interrupted";
    }
    return refusal ? EIO : call(&inner, out);
  }

  static ArrowArrayStream wrap(std::unique_ptr<GuardedStream> guarded) {
    return {[](ArrowArrayStream* self, ArrowSchema* schema) {
              return in(self).forward(in(self).inner.get_schema, schema);
            },
            [](ArrowArrayStream* self, ArrowArray* batch) {
              return in(self).forward(in(self).inner.get_next, batch);
            },
            [](ArrowArrayStream* self) {
              GuardedStream& stream = in(self);
              return stream.refusal ? stream.refusal : stream.inner.get_last_error(&stream.inner);
            },
            [](ArrowArrayStream* self) {
              const std::unique_ptr<GuardedStream> stream(&in(self));
              if (stream->birth.is_here()) stream->inner.release(&stream->inner);
              self->release = nullptr;
            },
            guarded.release()};
  }

  ArrowArrayStream inner{};
  Birth birth;
  const char* refusal = nullptr;
};

void destroy_capsule(PyObject* capsule) {
  const std::unique_ptr<ArrowArrayStream> stream(
      static_cast<ArrowArrayStream*>(PyCapsule_GetPointer(capsule, kCapsuleName)));
  if (stream->release) stream->release(stream.get());
}

}  // namespace

py::capsule export_capsule(const Stream& stream, const ArrowOptions& options) {
  auto outer = std::make_unique<ArrowArrayStream>();
  py::capsule capsule(outer.get(), kCapsuleName, destroy_capsule);
  ArrowArrayStream& owned = *outer.release();
  auto guarded = std::make_unique<GuardedStream>();
  value_of(without_gil([&] { return export_arrow(stream, options, guarded->inner); }));
  owned = GuardedStream::wrap(std::move(guarded));
  return capsule;
}

}  // namespace sluice::python
