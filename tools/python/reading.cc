#include "python/boundary.h"

namespace sluice::python {
namespace {

using namespace py::literals;
using Texts = std::vector<std::string>;
using Seconds = std::chrono::duration<double>;

From start_named(const std::variant<std::uint64_t, std::string>& start) {
  if (const auto* offset = std::get_if<std::uint64_t>(&start)) return From::offset(*offset);
  const auto& name = std::get<std::string>(start);
  if (name == "first") return From::first();
  if (name == "last") return From::last();
  if (name == "next") return From::next();
  raise({ErrorCode::kInvalidArgument, "start is 'first', 'last', 'next' or an offset"});
}

Filter make_filter(Texts any_tag, Texts all_tags, bool untagged, Texts keys,
                   const std::optional<std::string>& where, std::optional<std::int64_t> since_ns,
                   std::optional<std::int64_t> until_ns) {
  Filter filter;
  filter.any_tag = std::move(any_tag);
  filter.all_tags = std::move(all_tags);
  filter.untagged = untagged;
  filter.keys = std::move(keys);
  filter.since = since_ns.transform(time_of);
  filter.until = until_ns.transform(time_of);
  if (where) filter.where = value_of(Expression::compile(*where));
  return filter;
}

void add_options(py::module_& module) {
  py::class_<Filter>(module, "Filter")
      .def(py::init(&make_filter), "any_tag"_a, "all_tags"_a, "untagged"_a, "keys"_a, "where"_a,
           "since_ns"_a, "until_ns"_a);
  py::class_<ReaderOptions>(module, "ReaderOptions")
      .def(py::init([](const Filter& filter, const std::variant<std::uint64_t, std::string>& start,
                       bool by_time) {
        ReaderOptions options;
        options.filter = filter;
        options.from = start_named(start);
        options.order = by_time ? Order::kTime : Order::kInTurn;
        return options;
      }))
      .def_readwrite("partitions", &ReaderOptions::partitions)
      .def_readwrite("follow", &ReaderOptions::follow)
      .def_readwrite("skip_damaged", &ReaderOptions::skip_damaged)
      .def_readwrite("to", &ReaderOptions::to)
      .def_readwrite("reverse", &ReaderOptions::reverse)
      .def_readwrite("last", &ReaderOptions::last);
}

void add_slices(py::module_& module) {
  py::class_<Position>(module, "Position").def("at", [](Position position, std::uint64_t offset) {
    position.offset = offset;
    return position;
  });
  py::class_<Owned<Slice>>(module, "Slice")
      .def_property_readonly(
          "kind", [](const Owned<Slice>& self) { return std::to_underlying(self.get().kind()); })
      .def_property_readonly("position",
                             [](const Owned<Slice>& self) { return self.get().position(); })
      .def_property_readonly("loss",
                             [](const Owned<Slice>& self) {
                               const Loss loss = self.get().loss();
                               return py::make_tuple(loss.partition, loss.first_offset,
                                                     loss.end_offset, loss.records);
                             })
      .def("records", [](const Owned<Slice>& self, bool with_tombstones) {
        return iterate_records(self.get(), with_tombstones);
      });
}

template <typename Source>
py::class_<Owned<Source>> add_source(py::module_& module, const char* name) {
  using Self = Owned<Source>;
  py::class_<Self> type(module, name);
  type.def("next",
           [](Self& self, double seconds) {
             const auto timeout = std::chrono::ceil<std::chrono::nanoseconds>(Seconds(seconds));
             return Owned(self.call_alone([&](Source& source) {
               return timeout.count() > 0 ? source.next(timeout) : source.next();
             }));
           })
      .def("try_next",
           [](Self& self) {
             return Owned(self.call_alone([](Source& source) { return source.try_next(); }));
           })
      .def("descriptor",
           [](Self& self) {
             return self.call_alone([](Source& source) { return source.descriptor(); });
           })
      .def("hints", [](Self& self) {
        return self.call_alone([](Source& source) -> Result<std::pair<Texts, Texts>> {
          if (source.stats().chunks_read == 0) return {};
          return std::pair(source.unmatched_names(), source.type_hints());
        });
      });
  return type;
}

}  // namespace

void add_reading(py::module_& module) {
  add_options(module);
  add_slices(module);
  add_source<Reader>(module, "Reader");
  add_source<Consumer>(module, "Consumer")
      .def("store",
           [](Owned<Consumer>& self, const Position& position) {
             self.call_alone([&](Consumer& consumer) { return consumer.store(position); });
           })
      .def("leave", [](Owned<Consumer>& self) {
        self.call_alone([](Consumer& consumer) { return consumer.leave(); });
      });
}

}  // namespace sluice::python
