#include "common/batch_size.h"
#include "python/boundary.h"
#include "python/record_maker.h"
#include "sluice/s3.h"

namespace sluice::python {
namespace {

using OwnedStream = Owned<Stream>;
using ColumnList = std::vector<std::pair<std::string, int>>;

// Started at first use, and again in a forked child. It is never stopped: that would have to come
// after Python's last object, and its threads end with the process.
Engine shared_engine() {
  static Birth birth;
  static const Engine* engine = nullptr;
  if (engine == nullptr || !birth.is_here()) {
    engine = new Engine(value_of(
        Engine::start({.guest_rights = GuestRights::kAdminister, .open_store = s3::open})));
    birth = {};
  }
  return *engine;
}

template <typename Call>
auto call_stream(const OwnedStream& self, const Call& call) {
  const Stream& stream = self.get();
  return value_of(without_gil([&] { return call(stream); }));
}

// For a call that takes an OnProgress, which Ctrl-C then stops.
template <typename Call>
auto call_at_length(const OwnedStream& self, const Call& call) {
  const Stream& stream = self.get();
  std::optional<py::error_already_set> raised;
  const OnProgress on_progress = [&](std::uint64_t /*bytes*/) {
    if (!is_main_thread() || raised) return !is_main_thread();
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) raised.emplace();
    return !raised;
  };
  auto result = without_gil([&] { return call(stream, on_progress); });
  if (raised) throw py::error_already_set(*raised);
  return value_of(std::move(result));
}

OwnedStream open_stream(const std::string& path, bool read_only,
                        const std::optional<StreamConfig>& create_if_missing) {
  const Engine engine = shared_engine();
  OpenOptions options;
  options.read_only = read_only;
  options.create_if_missing = create_if_missing;
  options.briefly = create_if_missing.has_value();  // It is made, and closed.
  if (!read_only) options.guest = GuestRights::kAll;
  return OwnedStream(value_of(without_gil([&] { return engine.open(path, options); })));
}

template <typename Enum>
void add_enum_setting(py::class_<StreamConfig>& type, const char* name,
                      Enum StreamConfig::* member) {
  type.def_property(
      name, [member](const StreamConfig& config) { return std::to_underlying(config.*member); },
      [member](StreamConfig& config, int number) { config.*member = static_cast<Enum>(number); });
}

void add_age_setting(py::class_<StreamConfig>& type, const char* name,
                     std::optional<std::chrono::nanoseconds> StreamConfig::* member) {
  type.def_property(
      name,
      [member](const StreamConfig& config) {
        return (config.*member).transform([](auto age) { return age.count(); });
      },
      [member](StreamConfig& config, std::int64_t age_ns) {
        config.*member = std::chrono::nanoseconds(age_ns);
      });
}

void add_config(py::module_& module) {
  py::class_<StreamConfig> type(module, "StreamConfig");
  type.def(py::init<>())
      .def_readwrite("partitions", &StreamConfig::partitions)
      .def_readwrite("max_record_bytes", &StreamConfig::max_record_bytes)
      .def_readwrite("max_bytes", &StreamConfig::max_bytes)
      .def_readwrite("compact", &StreamConfig::compact)
      .def_readwrite("archive", &StreamConfig::archive)
      .def_readwrite("local_max_bytes", &StreamConfig::local_max_bytes)
      .def("batch_bytes", cli::batch_bytes_for);
  add_age_setting(type, "max_age_ns", &StreamConfig::max_age);
  add_age_setting(type, "local_max_age_ns", &StreamConfig::local_max_age);
  add_enum_setting(type, "durability", &StreamConfig::durability);
  add_enum_setting(type, "compression", &StreamConfig::compression);

  py::class_<cli::Fields>(module, "Fields")
      .def(py::init([](std::vector<std::string> tags, std::optional<std::string> key,
                       std::optional<std::string> time, std::vector<std::string> headers) {
        cli::Fields fields;
        fields.tags = std::move(tags);
        fields.key = std::move(key);
        fields.time = std::move(time);
        fields.headers = std::move(headers);
        value_of(cli::check_fields(fields));
        return fields;
      }));
}

cli::Fields completed(const Stream& stream, const cli::Fields& given, const cli::Fields& found) {
  return value_of(cli::complete_fields(given, found, stream.path().native()));
}

std::shared_ptr<RecordMaker> remember_fields(const OwnedStream& self, const cli::Fields& given) {
  const cli::Fields found = cli::remembered_fields(self.get().config());
  const cli::Fields fields = completed(self.get(), given, found);
  call_stream(
      self, [&](const Stream& stream) { return cli::remember_for_append(stream, fields, found); });
  return std::make_shared<RecordMaker>(fields);
}

std::vector<Column> columns_in(const ColumnList& list) {
  std::vector<Column> columns;
  for (const auto& [name, type] : list) columns.push_back({name, static_cast<ColumnType>(type)});
  return columns;
}

// With the types that an export would choose now.
ColumnList with_types(const OwnedStream& self, const ReaderOptions& reading, ColumnList fields) {
  ArrowOptions options;
  options.reading = reading;
  options.fields = columns_in(fields);
  ArrowArrayStream table{};
  ArrowSchema schema{};
  call_stream(self, [&](const Stream& stream) { return export_arrow(stream, options, table); });
  const int error = table.get_schema(&table, &schema);
  table.release(&table);
  if (error != 0) throw std::bad_alloc();
  constexpr std::string_view kFormatsByType = " blguz";
  for (std::size_t i = 0; i < fields.size(); ++i) {
    fields[i].second =
        static_cast<int>(kFormatsByType.find(schema.children[options.parts.size() + i]->format));
  }
  schema.release(&schema);
  return fields;
}

Owned<Consumer> join(const OwnedStream& self, const std::string& name, const ReaderOptions& reading,
                     const std::optional<std::string>& filter_label, bool until_moves) {
  ConsumerOptions options;
  options.name = name;
  options.reading = reading;
  options.filter_label = filter_label;
  options.auto_store.reset();
  options.until_moves = until_moves ? UntilMoves::kWithTheClock : UntilMoves::kNever;
  return Owned(
      call_stream(self, [&](const Stream& stream) { return Consumer::join(stream, options); }));
}

void add_reads(py::class_<OwnedStream>& type) {
  type.def("reader",
           [](const OwnedStream& self, const ReaderOptions& options) {
             return Owned(
                 call_stream(self, [&](const Stream& stream) { return stream.reader(options); }));
           })
      .def("join", join)
      .def("with_types", with_types)
      .def("export_arrow",
           [](const OwnedStream& self, const ReaderOptions& reading, const ColumnList& parts,
              const ColumnList& fields) {
             ArrowOptions options;
             options.reading = reading;
             options.parts = columns_in(parts);
             options.fields = columns_in(fields);
             return export_capsule(self.get(), options);
           })
      .def("get",
           [](const OwnedStream& self, std::uint32_t partition, std::uint64_t offset) {
             return iterate_records(
                 call_stream(self,
                             [&](const Stream& stream) { return stream.get(partition, offset); }),
                 true);
           })
      .def("newest",
           [](const OwnedStream& self, const std::string& key) {
             return iterate_records(
                 call_stream(self, [&](const Stream& stream) { return stream.newest(key); }), true);
           })
      .def("offsets", [](const OwnedStream& self, std::uint32_t partition) {
        const OffsetRange range =
            call_stream(self, [&](const Stream& stream) { return stream.offsets(partition); });
        return std::pair(range.first, range.next);
      });
}

void add_changes(py::class_<OwnedStream>& type) {
  type.def("remember_fields", remember_fields)
      .def("producer",
           [](const OwnedStream& self, const std::string& name) {
             return Owned(call_stream(
                 self, [&](const Stream& stream) { return stream.producer({.name = name}); }));
           })
      .def("trim",
           [](const OwnedStream& self, std::uint32_t partition, std::uint64_t before_offset) {
             call_stream(
                 self, [&](const Stream& stream) { return stream.trim(partition, before_offset); });
           })
      .def("compact",
           [](const OwnedStream& self) {
             return call_at_length(self, [](const Stream& stream, const OnProgress& on_progress) {
               return stream.compact(on_progress);
             });
           })
      .def("archive",
           [](const OwnedStream& self) {
             return call_at_length(self, [](const Stream& stream, const OnProgress& on_progress) {
               return stream.archive({.on_progress = on_progress});
             });
           })
      .def("erase", [](const OwnedStream& self, const Filter& filter) {
        return call_at_length(self, [&](const Stream& stream, const OnProgress& on_progress) {
          return stream.erase(filter, {.on_progress = on_progress});
        });
      });
}

}  // namespace

void add_streams(py::module_& module) {
  add_config(module);
  py::class_<OwnedStream> type(module, "Stream");
  type.def(py::init(&open_stream))
      .def("id", [](const OwnedStream& self) { return self.get().id(); })
      .def("config", [](const OwnedStream& self) { return self.get().config(); })
      .def("notices", [](const OwnedStream& self) { return self.get().notices(); })
      .def("check_fields",
           [](const OwnedStream& self, const cli::Fields& given) {
             completed(self.get(), given, cli::remembered_fields(self.get().config()));
           })
      .def("close", [](const OwnedStream& self) {
        call_stream(self, [](const Stream& stream) { return stream.close(); });
      });
  add_reads(type);
  add_changes(type);
}

}  // namespace sluice::python
