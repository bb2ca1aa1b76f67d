// The two types that a read makes and drops for every record. They are written on Python's C API,
// since one of pybind11's objects costs several times as much as all the rest of a replay.
#include <array>
#include <new>
#include <variant>

#include "python/boundary.h"

namespace sluice::python {
namespace {

struct SliceObject {
  PyObject base;
  Birth birth;
  Slice slice;
  std::size_t next;
  bool with_tombstones;
};

struct RecordObject {
  PyObject base;
  SliceObject* owner;
  const RecordView* view;
};

// Set once, and kept for the life of the process.
py::handle epoch;
py::handle make_timedelta;
py::handle parse_json;
PyTypeObject* slice_type = nullptr;
PyTypeObject* record_type = nullptr;

RecordObject& record_in(PyObject* object) { return *reinterpret_cast<RecordObject*>(object); }

template <typename Make>
PyObject* or_null(const Make& make) noexcept {
  try {
    return py::object(make()).release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const std::exception&) {
    PyErr_NoMemory();
  }
  return nullptr;
}

void free_object(PyObject* object) {
  PyTypeObject* const type = Py_TYPE(object);
  PyObject_Free(object);
  Py_DECREF(type);
}

void destroy_slice(PyObject* object) {
  auto& self = *reinterpret_cast<SliceObject*>(object);
  if (self.birth.is_here()) self.slice.~Slice();
  free_object(object);
}

PyObject* next_record(PyObject* object) {
  auto& self = *reinterpret_cast<SliceObject*>(object);
  if (!self.birth.is_here()) return or_null([&] { return self.birth.check(), py::none(); });
  for (const auto records = self.slice.records(); self.next < records.size();) {
    const RecordView& view = records[self.next++];
    if (!self.with_tombstones && view.tombstone()) continue;
    RecordObject* const record = PyObject_New(RecordObject, record_type);
    if (record == nullptr) return nullptr;
    Py_INCREF(object);
    record->owner = &self;
    record->view = &view;
    return &record->base;
  }
  return nullptr;
}

void destroy_record(PyObject* object) {
  Py_DECREF(&record_in(object).owner->base);
  free_object(object);
}

struct HeaderObjectMaker {
  py::object operator()(std::monostate /*null*/) const { return py::none(); }
  py::object operator()(std::string_view text) const { return text_of(text); }
  py::object operator()(Binary binary) const { return py::bytes(binary.bytes); }
  py::object operator()(Unsigned large) const { return py::int_(large.value); }
  py::object operator()(auto value) const { return py::cast(value); }
};

py::object datetime_of(Time time) {
  const auto microseconds =
      std::chrono::floor<std::chrono::microseconds>(time.time_since_epoch()).count();
  return epoch + make_timedelta(0, 0, microseconds);
}

py::object body_of(const RecordObject& record) { return py::bytes(record.view->body()); }
py::object decoded_body_of(const RecordObject& record) { return py::str(record.view->body()); }
py::object offset_of(const RecordObject& record) { return py::int_(record.view->offset()); }
py::object partition_of(const RecordObject& record) {
  return py::int_(record.owner->slice.partition());
}
py::object own_time_of(const RecordObject& record) { return datetime_of(record.view->time()); }
py::object time_ns_of(const RecordObject& record) {
  return py::int_(record.view->time().time_since_epoch().count());
}
py::object append_time_of(const RecordObject& record) {
  return datetime_of(record.view->append_time());
}
py::object tombstone_of(const RecordObject& record) { return py::bool_(record.view->tombstone()); }

py::object key_of(const RecordObject& record) {
  const std::optional<std::string_view> key = record.view->key();
  return key ? py::object(text_of(*key)) : py::none();
}

py::list tags_of(const RecordObject& record) {
  py::list tags;
  for (const std::string_view tag : record.view->tags()) tags.append(text_of(tag));
  return tags;
}

py::dict headers_of(const RecordObject& record) {
  py::dict headers;
  for (const Header header : record.view->headers()) {
    const py::str name = text_of(header.name);
    if (!headers.contains(name)) headers[name] = std::visit(HeaderObjectMaker(), header.value);
  }
  return headers;
}

py::object json_of(const RecordObject& record) { return parse_json(decoded_body_of(record)); }

py::object description_of(const RecordObject& record) {
  const std::string_view body = record.view->body();
  constexpr std::size_t kShownBytes = 60;
  return py::str("<sluice.Record partition={} offset={} key={!r} body={!r}{}>")
      .format(partition_of(record), offset_of(record), key_of(record),
              py::bytes(body.substr(0, kShownBytes)), body.size() > kShownBytes ? "..." : "");
}

// As a getter, a method or a slot, whatever else that is given.
template <auto Make, typename... Ignored>
PyObject* part(PyObject* object, Ignored... /*ignored*/) {
  return or_null([&] {
    record_in(object).owner->birth.check();
    return Make(record_in(object));
  });
}

PyObject* view_of_body(PyObject* object, void* /*closure*/) {
  return PyMemoryView_FromObject(object);
}

int lend_body(PyObject* object, Py_buffer* buffer, int flags) {
  const RecordObject& record = record_in(object);
  if (!record.owner->birth.is_here()) {
    buffer->obj = part<body_of>(object);  // Raises.
    return -1;
  }
  const std::string_view body = record.view->body();
  return PyBuffer_FillInfo(buffer, object, const_cast<char*>(body.begin()),
                           static_cast<Py_ssize_t>(body.size()), /*readonly=*/1, flags);
}

template <typename Function>
PyType_Slot slot(int number, Function* function) {
  return {number, reinterpret_cast<void*>(function)};
}

PyTypeObject* make_type(const char* name, std::size_t size_bytes, std::vector<PyType_Slot> slots) {
  slots.push_back({});
  PyType_Spec spec{
      name, static_cast<int>(size_bytes), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
      slots.data()};
  PyObject* const type = PyType_FromSpec(&spec);
  if (type == nullptr) throw py::error_already_set();
  return reinterpret_cast<PyTypeObject*>(type);
}

}  // namespace

py::object iterate_records(Slice slice, bool with_tombstones) {
  SliceObject* const object = PyObject_New(SliceObject, slice_type);
  if (object == nullptr) throw py::error_already_set();
  new (&object->birth) Birth();
  new (&object->slice) Slice(std::move(slice));
  object->next = 0;
  object->with_tombstones = with_tombstones;
  return py::reinterpret_steal<py::object>(&object->base);
}

void add_records(py::module_& module) {
  static auto parts = std::to_array<PyGetSetDef>(
      {{"body", part<body_of, void*>, nullptr, "A copy of the body."},
       {"text", part<decoded_body_of, void*>, nullptr, "The body, decoded as UTF-8."},
       {"view", view_of_body, nullptr, "The body where it lies. It keeps its buffer alive."},
       {"offset", part<offset_of, void*>},
       {"partition", part<partition_of, void*>},
       {"key", part<key_of, void*>},
       {"tags", part<tags_of, void*>},
       {"headers", part<headers_of, void*>, nullptr, "Of two with one name, the first."},
       {"time", part<own_time_of, void*>, nullptr, "In UTC, to the microsecond."},
       {"time_ns", part<time_ns_of, void*>},
       {"append_time", part<append_time_of, void*>},
       {"tombstone", part<tombstone_of, void*>},
       {}});
  static auto methods = std::to_array<PyMethodDef>(
      {{"json", part<json_of, PyObject*>, METH_NOARGS, "The body, parsed as JSON."}, {}});
  const py::module_ datetime = py::module_::import("datetime");
  epoch = datetime.attr("datetime")(1970, 1, 1, 0, 0, 0, 0, datetime.attr("UTC")).release();
  make_timedelta = py::object(datetime.attr("timedelta")).release();
  parse_json = py::object(py::module_::import("json").attr("loads")).release();
  slice_type = make_type("sluice._native.Records", sizeof(SliceObject),
                         {slot(Py_tp_dealloc, destroy_slice), slot(Py_tp_iter, PyObject_SelfIter),
                          slot(Py_tp_iternext, next_record)});
  record_type = make_type("sluice.Record", sizeof(RecordObject),
                          {slot(Py_tp_dealloc, destroy_record),
                           slot(Py_tp_repr, part<description_of>),
                           slot(Py_bf_getbuffer, lend_body),
                           {Py_tp_getset, parts.data()},
                           {Py_tp_methods, methods.data()}});
  module.attr("Record") = py::handle(reinterpret_cast<PyObject*>(record_type));
}

}  // namespace sluice::python
