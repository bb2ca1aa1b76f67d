#include "engine/stream/open_stream.h"

#include <tuple>

namespace sluice::engine {

OpenStream::OpenStream(std::shared_ptr<Core> the_core, std::shared_ptr<StreamLog> the_log,
                       const StreamConfig& the_config, std::unique_ptr<StreamWriter> the_writer)
    : core(std::move(the_core)),
      log(std::move(the_log)),
      writer(std::move(the_writer)),
      router(log->context().key_routes, core->runtime().random()),
      max_record_bytes(the_config.max_record_bytes),
      config(the_config) {}

OpenStream::~OpenStream() {
  if (writer) std::ignore = without_exceptions([&] { return writer->close(); });
}

Result<> OpenStream::check_writable() const {
  if (writer) return {};
  return fail(ErrorCode::kReadOnly,
              log->context().layout.directory() + " is open read-only; open it for writing");
}

Result<Reader> make_reader(const OpenStream& stream, const ReaderOptions& options) {
  return detail::Access::make_unique<Reader>(
      stream.core, SLUICE_TRY(Replay::start(stream.log, stream.core->read_pool(), options)));
}

}  // namespace sluice::engine
