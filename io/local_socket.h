// Messages between the processes of one machine, through a socket in a directory. All of it blocks.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "io/result.h"
#include "io/support/descriptor.h"

namespace sluice::io {

// Threads: one that sends and receives, and any that calls stop_receiving.
class LocalSocket {
 public:
  static constexpr std::size_t kMaxMessageBytes = std::size_t{1} << 30;

  static Result<LocalSocket> connect(const std::string& directory, std::string_view name);
  explicit LocalSocket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  Result<> send(std::string_view message) const;
  // Fails with ECONNRESET once the other end has gone.
  Result<std::string> receive() const;
  // False if nothing has come in that time.
  bool await_input(std::chrono::milliseconds timeout) const;
  void stop_sending() const;
  // What has arrived can still be received, and answered.
  void stop_receiving() const;
  // The other end finds it gone, though the descriptor stays.
  void hang_up() const;

 private:
  Result<> send_bytes(std::string_view bytes) const;
  Result<> receive_bytes(char* into, std::size_t size_bytes) const;

  Descriptor descriptor_;
};

// Takes the place of any socket with that name. Only those who may write the file `model`, in the
// same directory, may connect. The descriptor does not block.
Result<Descriptor> listen_locally(const std::string& directory, std::string_view name,
                                  std::string_view model);

}  // namespace sluice::io
