#include "engine/c/handles.h"

namespace sluice::c {
namespace {

static_assert(SLUICE_BACKEND_IO_URING == static_cast<int>(IoBackend::kIoUring) &&
              SLUICE_BACKEND_POSIX == static_cast<int>(IoBackend::kPosix) &&
              SLUICE_GUESTS_ALL == static_cast<int>(GuestRights::kAll) &&
              SLUICE_GUEST_REMOVED == static_cast<int>(GuestChange::kRemoved));

EngineOptions engine_options_of(const sluice_engine_options& given) {
  const auto cpus = span_of(given.cpus, given.cpu_count, "cpus");
  EngineOptions options{.cpus = {cpus.begin(), cpus.end()},
                        .io_backend = enum_of(given.io_backend, IoBackend::kPosix, "io_backend")};
  set_unless_zero(options.write_budget_bytes, given.write_budget_bytes);
  set_or_none(options.read_budget_bytes, given.read_budget_bytes, "read_budget_bytes");
  set_or_none(options.cache_bytes, given.cache_bytes, "cache_bytes");
  set_or_none(options.flush_interval, given.flush_interval_ms, "flush_interval_ms");
  set_unless_zero(options.rewrite_bytes_per_second, given.rewrite_bytes_per_second);
  set_unless_zero(options.compaction_memory_bytes, given.compaction_memory_bytes);
  set_unless_zero(options.descriptor_limit, given.descriptor_limit);
  set_or_none(options.regroup_delay, given.regroup_delay_ms, "regroup_delay_ms");
  set_or_none(options.key_table_bytes, given.key_table_bytes, "key_table_bytes");
  set_or_none(options.scrub_bytes_per_second, given.scrub_bytes_per_second,
              "scrub_bytes_per_second");
  set_or_none(options.scrub_interval, given.scrub_interval_ms, "scrub_interval_ms");
  options.guest_rights = enum_of(given.guest_rights, GuestRights::kAll, "guest_rights");
  if (given.stores) options.open_store = given.stores->open;
  set_unless_zero(options.upload_bytes_per_second, given.upload_bytes_per_second);
  set_or_none(options.archive_cache_bytes, given.archive_cache_bytes, "archive_cache_bytes");
  if (given.on_guest_change) {
    options.on_guest_change = [call = given.on_guest_change, context = given.guest_context](
                                  const std::filesystem::path& directory, GuestChange change) {
      call(context, directory.c_str(), static_cast<std::uint32_t>(change));
    };
  }
  return options;
}

struct OwnedEngineInfo : sluice_engine_info {
  explicit OwnedEngineInfo(EngineInfo the_info)
      : sluice_engine_info(), info(std::move(the_info)), lines(pointers_to(info.notices)) {
    io_backend = static_cast<std::uint32_t>(info.io_backend);
    simd = info.simd.c_str();
    cpus = info.cpus.data();
    cpu_count = info.cpus.size();
    notices = lines.data();
    notice_count = lines.size();
  }
  const EngineInfo info;
  const std::vector<const char*> lines;
};

}  // namespace

extern "C" {

sluice_error* sluice_engine_start(const sluice_engine_options* options, sluice_engine** engine) {
  return guarded_new(engine, [&] {
    return std::make_unique<sluice_engine>(
        value_of(Engine::start(engine_options_of(read_struct(options, "options")))));
  });
}

void sluice_engine_free(sluice_engine* engine) { delete engine; }

sluice_error* sluice_engine_describe(const sluice_engine* engine, sluice_engine_info** info) {
  return guarded_new(info,
                     [&] { return std::make_unique<OwnedEngineInfo>(engine_of(engine).info()); });
}

void sluice_engine_info_free(sluice_engine_info* info) {
  delete static_cast<OwnedEngineInfo*>(info);
}

}  // extern "C"
}  // namespace sluice::c
