#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "engine/base/errors.h"
#include "engine/directory/layout.h"
#include "engine/guest/protocol.h"
#include "io/local_socket.h"

namespace sluice::engine {

// A guest's connection to a stream's writer. Once that has gone, every call fails with kIo.
// Threads: one caller at a time.
class WriterLine {
 public:
  // Fails with kInUse unless a writer is there, and grants these rights, and with kTimedOut if it
  // does not answer.
  static Result<WriterLine> connect(const Layout& layout, GuestRights rights);

  std::uint64_t stream_id() const { return stream_id_; }
  bool is_broken() const { return is_broken_; }

  Result<> send(const FieldWriter& message);
  bool await_answer(std::chrono::milliseconds timeout) const {
    return socket_.await_input(timeout);
  }
  // Takes the next answer, even after a send has failed.
  template <typename... Values>
  Result<> receive(Values&... values) {
    if (is_broken_) return hang_up();
    const io::Result<std::string> bytes = socket_.receive();
    if (!bytes) return hang_up();
    FieldReader message(*bytes);
    std::optional<Error> error;
    if (message.take(error) && error) return std::unexpected(*std::move(error));
    if (message.take(values...)) return {};
    std::ignore = hang_up();
    return garbled_message();
  }
  // For when it is not known how much of a message has passed.
  std::unexpected<Error> hang_up();

 private:
  WriterLine(io::LocalSocket socket, std::string directory)
      : socket_(std::move(socket)), directory_(std::move(directory)) {}

  std::unexpected<Error> writer_has_gone() const;

  io::LocalSocket socket_;
  std::string directory_;
  std::uint64_t stream_id_ = 0;
  bool is_broken_ = false;
};

}  // namespace sluice::engine
