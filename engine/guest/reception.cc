#include "engine/guest/reception.h"

#include <utility>

#include "engine/base/errors.h"
#include "engine/guest/protocol.h"
#include "io/insist.h"
#include "io/thread.h"

namespace sluice::engine {

Reception::Reception(io::Disk& disk, io::Acceptor& acceptor, Layout layout)
    : disk_(disk),
      acceptor_(acceptor),
      layout_(std::move(layout)),
      listener_(io::listen_locally(layout_.directory(), Layout::kGuests, Layout::kConfig)) {}

Reception::~Reception() {
  stop_listening();
  see_guests_out();
}

Result<> Reception::open(Hospitality host) {
  if (!listener_) return std::unexpected(as_error(listener_.error()));
  host_ = std::move(host);
  const auto added =
      acceptor_.add(*listener_, [this](io::LocalSocket socket) { admit(std::move(socket)); });
  if (!added) stop_listening();
  SLUICE_TRY(added);
  return {};
}

void Reception::stop_listening() {
  const std::scoped_lock lock(listener_mutex_);
  if (!listener_ || !listener_->valid()) return;
  acceptor_.remove(*listener_);
  listener_ = io::Descriptor();
  std::ignore = io::insist([&] { return disk_.remove(layout_.file(Layout::kGuests)); });
}

void Reception::see_guests_out() {
  const std::scoped_lock lock(guests_mutex_);
  for (const Guest& guest : guests_) guest.socket.stop_receiving();
  for (Guest& guest : guests_) guest.thread.join();
  guests_.clear();
}

void Reception::admit(io::LocalSocket socket) {
  const std::scoped_lock lock(guests_mutex_);
  guests_.remove_if([](Guest& guest) {
    const bool has_left = guest.has_left;
    if (has_left) guest.thread.join();
    return has_left;
  });
  if (guests_.size() == limits::kMaxGuests) {
    const Error error = over_limit("the count of guests of the writer of " + layout_.directory(),
                                   guests_.size() + 1, limits::kMaxGuests)
                            .error();
    std::ignore = socket.send(FieldWriter().put(std::optional(error)).bytes());
    return;
  }
  Guest& guest = guests_.emplace_back(std::move(socket));
  auto thread = io::start_thread("sluice-guest", [this, &guest] {
    serve_guest(guest.socket, *host_);
    guest.socket.hang_up();
    guest.has_left = true;
  });
  if (thread) {
    guest.thread = *std::move(thread);
  } else {
    guests_.pop_back();
  }
}

}  // namespace sluice::engine
