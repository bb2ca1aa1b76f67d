// Asio's types, for the files of this folder alone: they are slow to compile.
#pragma once

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <string>

#include "server/net/event_loop.h"

namespace sluice::server {

// Naming the executor spares every operation the type-erased one.
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<asio::ip::tcp, Executor>;

struct PeerSocket {
  Socket socket;
  std::string peer;  // Its address, for the log.
};

// Tells a Transport's caller how a read or a write has ended.
struct Moved {
  Transport::Done done;
  void operator()(const std::error_code& error, std::size_t bytes) { done(error ? 0 : bytes); }
};

}  // namespace sluice::server
