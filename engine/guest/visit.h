#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "io/local_socket.h"
#include "sluice/engine.h"

namespace sluice::engine {

// What a guest's calls are made on.
struct Hospitality {
  Stream stream;  // It does not keep the stream open.
  GuestRights rights = GuestRights::kNone;
  std::function<Result<>()> close_and_remove;
  std::function<Result<>()> flush;
  // How often a failed flush has taken back confirmed records.
  std::shared_ptr<const std::atomic<unsigned>> losses;
  std::function<void(const std::filesystem::path&, GuestChange)> on_change;
};

// Answers one guest's calls until it goes, or says what cannot be understood.
void serve_guest(const io::LocalSocket& socket, const Hospitality& host) noexcept;

}  // namespace sluice::engine
