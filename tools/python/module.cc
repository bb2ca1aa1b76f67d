// sluice._native: the engine as the package's own modules use it. _native.pyi describes it.
#include "ingest/input/time_parser.h"
#include "python/boundary.h"

PYBIND11_MODULE(_native, module) {
  using namespace sluice::python;
  Birth::count_forks();
  module.attr("VERSION") = sluice::version();
  module.def("parse_time_ns", [](std::string_view text) {
    const sluice::cli::ParsedTime time = sluice::cli::parse_time(text);
    if (!time) {
      raise({sluice::ErrorCode::kInvalidArgument,
             time.error() + ". From Python, give a datetime, or a timedelta for so long ago"});
    }
    return time->time_since_epoch().count();
  });
  add_records(module);
  add_reading(module);
  add_appending(module);
  add_streams(module);
}
