#include "engine/guest/writer_line.h"

#include <cerrno>

#include "io/event.h"

namespace sluice::engine {

Result<WriterLine> WriterLine::connect(const Layout& layout, GuestRights rights) {
  const auto not_admitted = [&] {
    return fail(ErrorCode::kInUse, layout.directory() + " has a writer that admits no such guest");
  };
  auto socket = io::LocalSocket::connect(layout.directory(), Layout::kGuests);
  if (!socket && (socket.error().number == ENOENT || socket.error().number == ECONNREFUSED)) {
    return not_admitted();
  }
  WriterLine line(SLUICE_TRY(std::move(socket)), layout.directory());
  constexpr std::chrono::seconds kPatience{10};
  for (const io::Deadline end = io::deadline_after(kPatience);
       !line.await_answer(std::chrono::seconds(1));) {
    if (std::chrono::steady_clock::now() < end) continue;
    return fail(ErrorCode::kTimedOut,
                "the writer of " + layout.directory() +
                    " does not answer; it may be suspended, or still recovering");
  }
  Greeting greeting;
  if (Result<> greeted = line.receive(greeting); !greeted) {
    if (line.is_broken()) return not_admitted();
    SLUICE_TRY(greeted);
  }
  if (greeting.version != Greeting::kVersion) return garbled_message();
  if (greeting.rights < rights) return not_admitted();
  line.stream_id_ = greeting.stream_id;
  return line;
}

Result<> WriterLine::send(const FieldWriter& message) {
  if (socket_.send(message.bytes())) return {};
  socket_.stop_sending();
  return writer_has_gone();
}

std::unexpected<Error> WriterLine::hang_up() {
  is_broken_ = true;
  socket_.hang_up();
  return writer_has_gone();
}

std::unexpected<Error> WriterLine::writer_has_gone() const {
  return fail(ErrorCode::kIo, "the process that was writing " + directory_ +
                                  " for this one has stopped, and what it had not confirmed "
                                  "may or may not be stored; open the stream again");
}

}  // namespace sluice::engine
