#include "engine/guest/guest_calls.h"

#include "engine/base/progress_meter.h"
#include "engine/directory/files.h"
#include "engine/guest/writer_line.h"

namespace sluice::engine {
namespace {

// Empty for a call that takes no time.
std::string long_work_of(const AdminCall& call) {
  if (call.kind == AdminCall::Kind::kErase) return "erasure";
  if (call.kind == AdminCall::Kind::kArchive) return "upload";
  return call.kind == AdminCall::Kind::kCompact ? "compaction" : "";
}

Result<std::uint64_t> ask(WriterLine& line, const AdminCall& call, ProgressMeter& progress) {
  // If this fails, so does what follows.
  std::ignore = line.send(FieldWriter().put(Call::kAdminister, call));
  for (std::uint64_t bytes_before = 0;;) {
    while (!line.await_answer(std::chrono::milliseconds(100))) SLUICE_TRY(progress.add(0));
    bool is_progress = false;
    std::uint64_t count = 0;
    SLUICE_TRY(line.receive(is_progress, count));
    if (!is_progress) return count;
    SLUICE_TRY(progress.add(count - std::exchange(bytes_before, count)));
  }
}

}  // namespace

Result<std::uint64_t> call_writer(const StreamContext& stream, const OpenAsWriter& open_as_writer,
                                  const AdminCall& call, const OnProgress& on_progress) {
  const std::string& directory = stream.layout.directory();
  const std::string work = long_work_of(call);
  ProgressMeter progress(on_progress, work, directory);
  const auto replaced = [&] { return fail(ErrorCode::kNotFound, directory + " has been deleted"); };
  for (int tries = 1;; ++tries) {
    if (auto line = WriterLine::connect(stream.layout, GuestRights::kAdminister)) {
      if (line->stream_id() != stream.id) return replaced();
      Result<std::uint64_t> count = ask(*line, call, progress);
      const bool has_gone = !count && !progress.was_stopped() &&
                            (line->is_broken() || count.error().code == ErrorCode::kClosed);
      if (!has_gone || tries >= kLockTries) return count;
      // Its count would be wrong, and as the writer it would keep out a server that restarts.
      if (!work.empty()) {
        std::string message = "the writer of " + directory + " stopped before the ";
        return fail(ErrorCode::kClosed, message.append(work).append(" was done; repeat it"));
      }
    } else if (line.error().code != ErrorCode::kInUse) {
      return std::unexpected(line.error());
    } else if (Result<Stream> writer = open_as_writer()) {
      if (writer->id() != stream.id) return replaced();
      const std::uint64_t count = SLUICE_TRY(make_call(*writer, call, on_progress));
      SLUICE_TRY(writer->close());
      return count;
    } else if (writer.error().code != ErrorCode::kInUse || tries >= kLockTries) {
      return std::unexpected(writer.error());
    }
    pause_between_lock_tries(stream.runtime);
  }
}

Result<> have_writer_remove(const Layout& layout) {
  WriterLine line = SLUICE_TRY(WriterLine::connect(layout, GuestRights::kAll));
  SLUICE_TRY(line.send(FieldWriter().put(Call::kRemove)));
  return line.receive();
}

}  // namespace sluice::engine
