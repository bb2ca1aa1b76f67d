#include "engine/stream/open_stream.h"

#include <tuple>

#include "engine/archive/archive_calls.h"
#include "engine/directory/stream_directory.h"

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
  std::ignore = without_exceptions([&] { return close(); });
}

void OpenStream::admit_guests(std::unique_ptr<Reception> the_reception,
                              const std::filesystem::path& path) {
  reception = std::move(the_reception);
  const StreamContext& context = log->context();
  const auto close_and_remove = [this, &context] {
    stop_serving();
    std::optional<WriterLock> lock;
    std::ignore = writer->close(&lock);
    return remove_stream_directory(context.runtime, context.layout, archive_leaver(core->stores()),
                                   std::move(lock));
  };
  // The guests have gone before this does.
  const std::shared_ptr<OpenStream> unowned(std::shared_ptr<void>(), this);
  const GuestRights rights =
      context.is_replicated ? GuestRights::kAdminister : core->options().guest_rights;
  const Result<> opened = reception->open(
      {detail::Access::make_shared<Stream>(path, unowned), rights, close_and_remove,
       [this] { return writer->flush(); }, context.losses, core->options().on_guest_change});
  if (!opened) {
    log->context().notices.add(
        "other processes cannot change the stream while this one writes it: " +
        opened.error().message);
  }
}

Result<> OpenStream::check_writable() const {
  const std::string& directory = log->context().layout.directory();
  if (writer) return {};
  if (!guest)
    return fail(ErrorCode::kReadOnly, directory + " is open read-only; open it for writing");
  return fail(
      ErrorCode::kInUse,
      directory + " is in use by a writer, which does not do that for a guest; stop it first");
}

void OpenStream::take_config(StreamConfig new_config) {
  const std::scoped_lock lock(config_mutex);
  max_record_bytes = new_config.max_record_bytes;
  config = std::move(new_config);
}

Result<> OpenStream::close() {
  stop_serving();
  Result<> closed = writer ? writer->close() : Result<>();
  if (reception) reception->see_guests_out();
  if (guest && guest->appender) guest->appender->close();
  return closed;
}

void OpenStream::stop_serving() {
  core->scrubber().remove(log);
  if (reception) reception->stop_listening();
}

Result<Reader> make_reader(const OpenStream& stream, const ReaderOptions& options) {
  return detail::Access::make_unique<Reader>(
      stream.core, SLUICE_TRY(Replay::start(stream.log, stream.core->read_pool(), options)));
}

}  // namespace sluice::engine
