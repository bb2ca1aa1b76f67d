#include <sys/eventfd.h>

#include <cerrno>
#include <condition_variable>
#include <mutex>

#include "io/support/descriptor.h"
#include "python/boundary.h"
#include "python/record_maker.h"

namespace sluice::python {
namespace {

constexpr std::chrono::milliseconds kSignalInterval{50};
constexpr std::size_t kRecordsBetweenSignals = 4096;

// Empty unless it is bytes or text. It lasts as long as the object.
std::optional<std::string_view> bytes_in(PyObject* object) {
  if (PyBytes_Check(object) != 0) {
    return std::string_view(PyBytes_AS_STRING(object), PyBytes_GET_SIZE(object));
  }
  if (PyUnicode_Check(object) == 0) return std::nullopt;
  Py_ssize_t size = 0;
  const char* const text = PyUnicode_AsUTF8AndSize(object, &size);
  if (text == nullptr) throw py::error_already_set();
  return std::string_view(text, size);
}

HeaderValue header_value_of(py::handle value) {
  if (value.is_none()) return std::monostate();
  if (py::isinstance<py::bool_>(value)) return value.cast<bool>();
  if (py::isinstance<py::float_>(value)) return value.cast<double>();
  if (py::isinstance<py::bytes>(value)) return Binary{*bytes_in(value.ptr())};
  if (py::isinstance<py::str>(value)) return *bytes_in(value.ptr());
  int overflow = 0;
  const std::int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  const std::uint64_t large = overflow != 0 ? PyLong_AsUnsignedLongLong(value.ptr()) : 0;
  if (PyErr_Occurred() == nullptr) return overflow != 0 ? HeaderValue(Unsigned{large}) : integer;
  PyErr_Clear();
  raise({ErrorCode::kInvalidArgument,
         "a header is None, a bool, an int of up to 64 bits, a float, a str or bytes"});
}

struct FillingBatch {
  // Takes bodies from the iterator, and has `add_other` add any other item. False at its end.
  bool fill(const py::iterator& items, std::size_t size_bytes, const py::function& add_other) {
    for (std::size_t count = 1; batch.size_bytes() < size_bytes; ++count) {
      const auto item = py::reinterpret_steal<py::object>(PyIter_Next(items.ptr()));
      if (!item && PyErr_Occurred() != nullptr) throw py::error_already_set();
      if (!item) return false;
      if (const auto body = bytes_in(item.ptr())) {
        value_of(maker->add(batch, {.body = *body}));
      } else {
        add_other(py::cast(this), item);
      }
      if (count % kRecordsBetweenSignals == 0) answer_signals();
    }
    return true;
  }

  void add(std::string_view body, std::optional<std::string_view> key,
           const std::vector<std::string>& tags, std::optional<std::int64_t> time_ns,
           const std::vector<std::pair<std::string, py::object>>& named_values,
           std::optional<std::uint32_t> partition, bool tombstone,
           std::optional<std::uint64_t> id) {
    std::vector<Header> headers;
    headers.reserve(named_values.size());
    for (const auto& [name, value] : named_values)
      headers.push_back({name, header_value_of(value)});
    const Record record{.body = body,
                        .key = key,
                        .time = time_ns.transform(time_of),
                        .publishing_id = id,
                        .partition = partition,
                        .tombstone = tombstone};
    value_of(maker->add(batch, record, std::vector<std::string_view>(tags.begin(), tags.end()),
                        headers));
  }

  std::shared_ptr<RecordMaker> maker;
  Owned<Batch> owned{Batch()};
  Batch& batch = owned.get();
};

// For an event loop: readable after a confirm.
struct Waker {
  Waker() {
    if (!event.valid()) raise({ErrorCode::kNoResources, "no descriptor is left", errno});
  }
  const io::Descriptor event{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

// A batch on its way. The engine's threads never take the GIL.
class Confirm {
 public:
  void set(Result<Receipt> receipt) {
    const std::scoped_lock lock(mutex_);
    receipt_ = std::move(receipt);
    changed_.notify_all();
  }
  bool is_done(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, timeout, [&] { return receipt_.has_value(); });
  }
  Receipt wait() {
    birth_.check();
    while (!is_done({}) && !without_gil([&] { return is_done(kSignalInterval); })) answer_signals();
    return value_of(Result<Receipt>(*receipt_));
  }

 private:
  Birth birth_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Result<Receipt>> receipt_;
};

// Repeats an append for as long as it only found no room.
template <typename Append>
auto append_patiently(const Append& append) {
  for (;; answer_signals()) {
    auto result = without_gil(append);
    if (result || result.error().code != ErrorCode::kTimedOut) return value_of(std::move(result));
  }
}

py::list shares_of(const Receipt& receipt) {
  py::list shares;
  for (const PartitionReceipt& share : receipt.partitions) {
    shares.append(
        py::make_tuple(share.partition, share.first_offset, share.stored, share.duplicates.size()));
  }
  return shares;
}

py::list append_and_wait(const Owned<Producer>& self, FillingBatch& filled) {
  Producer& producer = self.get();
  return shares_of(
      append_patiently([&] { return producer.append(std::move(filled.batch), kSignalInterval); }));
}

std::shared_ptr<Confirm> submit(const Owned<Producer>& self, FillingBatch& filled) {
  Producer& producer = self.get();
  auto confirm = std::make_shared<Confirm>();
  append_patiently([&] {
    return producer.append(
        std::move(filled.batch),
        [confirm](Result<Receipt> receipt) { confirm->set(std::move(receipt)); }, kSignalInterval);
  });
  return confirm;
}

// Null if there is no room.
std::shared_ptr<Confirm> try_submit(const Owned<Producer>& self, FillingBatch& filled,
                                    const std::shared_ptr<Waker>& waker) {
  Producer& producer = self.get();
  auto confirm = std::make_shared<Confirm>();
  Result<> accepted = without_gil([&] {
    return producer.try_append(std::move(filled.batch), [confirm, waker](Result<Receipt> receipt) {
      confirm->set(std::move(receipt));
      ::eventfd_write(waker->event.number(), 1);
    });
  });
  if (!accepted && accepted.error().code == ErrorCode::kWouldBlock) return nullptr;
  value_of(std::move(accepted));
  return confirm;
}

}  // namespace

void add_appending(py::module_& module) {
  const py::class_<RecordMaker, std::shared_ptr<RecordMaker>> maker(module, "RecordMaker");
  py::class_<FillingBatch>(module, "Batch")
      .def(py::init([](std::shared_ptr<RecordMaker> its_maker) {
        return std::make_unique<FillingBatch>(std::move(its_maker));
      }))
      .def("fill", &FillingBatch::fill)
      .def("add", &FillingBatch::add)
      .def("expect_next_offset",
           [](FillingBatch& self, std::uint64_t offset) {
             value_of(self.batch.expect_next_offset(offset));
           })
      .def("expect_key_at",
           [](FillingBatch& self, std::string_view key, std::optional<std::uint64_t> offset) {
             value_of(self.batch.expect_key_at(key, offset));
           });
  py::class_<Waker, std::shared_ptr<Waker>>(module, "Waker")
      .def(py::init<>())
      .def("fileno", [](const Waker& self) { return self.event.number(); });
  py::class_<Confirm, std::shared_ptr<Confirm>>(module, "Confirm")
      .def("is_done", [](Confirm& self) { return self.is_done({}); })
      .def("wait", [](Confirm& self) { return shares_of(self.wait()); });
  py::class_<Owned<Producer>>(module, "Producer")
      .def("append", append_and_wait)
      .def("submit", submit)
      .def("try_submit", try_submit)
      .def("last_ids", [](const Owned<Producer>& self) {
        const Producer& producer = self.get();
        std::map<std::uint32_t, std::uint64_t> ids;
        for (const ProducerMark& mark : value_of(without_gil([&] { return producer.marks(); }))) {
          ids[mark.partition] = mark.publishing_id;
        }
        return ids;
      });
}

}  // namespace sluice::python
