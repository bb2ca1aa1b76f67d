#include "engine/remote/remote_object.h"

#include <algorithm>
#include <utility>

#include "engine/base/errors.h"

namespace sluice::engine {
namespace {

thread_local RemoteTraffic thread_traffic;
thread_local Impatience* thread_impatience = nullptr;

void count_request(const Fetch& fetch) {
  ++thread_traffic.requests;
  thread_traffic.bytes += fetch.bytes.size();
}

}  // namespace

RemoteTraffic remote_traffic_of_this_thread() { return thread_traffic; }

Impatience::Impatience(std::vector<std::shared_ptr<Fetch>>& awaited,
                       std::shared_ptr<const io::Event> wake)
    : awaited_(awaited), wake_(std::move(wake)) {
  thread_impatience = this;
}

Impatience::~Impatience() { thread_impatience = nullptr; }

Result<std::shared_ptr<Fetch>> RemoteObject::fetch(
    io::ByteRange range, const std::function<io::ByteRange()>& widen) const {
  std::shared_ptr<Fetch> found;
  if (thread_impatience != nullptr) {
    for (const std::shared_ptr<Fetch>& each : thread_impatience->awaited_) {
      if (each->object == key_.token && each->covers(range)) found = each;
    }
  }
  const bool is_awaited = found != nullptr;
  if (!found) found = cache_->find(key_.token, range);
  if (!found) {
    found = SLUICE_TRY(make_fetch(widen()));
    count_request(*found);
  }
  if (thread_impatience != nullptr && !found->done.is_open()) {
    if (!is_awaited) await_aside(found, *thread_impatience);
    if (!found->done.is_open()) return fail(ErrorCode::kWouldBlock, "a fetch is under way");
  }
  finish(found);
  SLUICE_TRY(found->filled_bytes);
  return found;
}

void RemoteObject::prefetch(io::ByteRange range,
                            const std::function<io::ByteRange()>& widen) const {
  if (cache_->find(key_.token, range)) return;
  const std::shared_ptr<Fetch> made = make_fetch(widen()).value_or(nullptr);
  if (!made) return;
  made->is_kept = true;
  if (cache_->keep(made)) run_aside(made, [] {});
}

std::shared_ptr<Fetch> RemoteObject::fetch_into(std::uint64_t position,
                                                std::shared_ptr<io::Buffer> buffer,
                                                std::span<char> bytes, io::Task on_done) const {
  auto made = std::make_shared<Fetch>(key_.token, position, std::move(buffer), bytes);
  const auto found = cache_->find(key_.token, {position, bytes.size()});
  if (!found || !found->done.is_open()) {
    run_aside(made, std::move(on_done));
    return made;
  }
  std::ranges::copy(found->bytes.subspan(position - found->position, bytes.size()), bytes.begin());
  made->filled_bytes = bytes.size();
  made->is_claimed = true;
  made->done.open();
  return made;
}

Result<std::shared_ptr<Fetch>> RemoteObject::make_fetch(io::ByteRange range) const {
  const std::shared_ptr<io::Buffer> buffer = SLUICE_TRY(io::Buffer::map(range.size_bytes));
  return std::make_shared<Fetch>(key_.token, range.position, buffer,
                                 buffer->bytes().first(range.size_bytes));
}

void RemoteObject::await_aside(const std::shared_ptr<Fetch>& fetch, Impatience& impatience) const {
  impatience.awaited_.push_back(fetch);
  const auto errand = [self = *this, fetch, wake = impatience.wake_] {
    self.finish(fetch);
    wake->set();
  };
  if (!link_->stores().runtime().run_errand(io::Errand::kFetch, errand)) finish(fetch);
}

void RemoteObject::finish(const std::shared_ptr<Fetch>& fetch) const {
  run_unless_claimed(fetch);
  fetch->done.wait(io::kNever);
}

void RemoteObject::run_unless_claimed(const std::shared_ptr<Fetch>& fetch) const {
  if (fetch->is_claimed.exchange(true)) return;
  fetch->filled_bytes = without_exceptions([&] { return get(*fetch); });
  if (!fetch->is_kept && fetch->filled_bytes == fetch->bytes.size()) {
    io::insist([&] { cache_->keep(fetch); });
  }
  fetch->done.open();
}

void RemoteObject::run_aside(const std::shared_ptr<Fetch>& fetch, io::Task on_done) const {
  count_request(*fetch);
  // One that everybody has dropped by its turn is not made.
  auto errand = [self = *this, weak = std::weak_ptr(fetch),
                 on_done = std::move(on_done)]() mutable {
    if (const auto wanted = weak.lock()) self.run_unless_claimed(wanted);
    on_done();
  };
  if (!link_->stores().runtime().run_errand(io::Errand::kFetch, std::move(errand))) finish(fetch);
}

Result<std::size_t> RemoteObject::get(const Fetch& fetch) const {
  const std::shared_ptr<ObjectStore> store = SLUICE_TRY(link_->store());
  Result<std::size_t> filled_bytes =
      store->get(key_.text(), fetch.position, fetch.bytes, link_->stores().stop_token());
  if (filled_bytes) return filled_bytes;
  link_->doubt_url();
  // Another process may have moved the archive, and the object only seems to be lost.
  if (SLUICE_TRY(link_->store()) != store) return get(fetch);
  const bool is_missing = filled_bytes.error().code == ErrorCode::kNotFound;
  return fail(is_missing ? ErrorCode::kNotFound : ErrorCode::kUnavailable,
              "cannot read the archived records from offset " +
                  std::to_string(key_.name.base_offset) + " of partition " +
                  std::to_string(key_.partition) + ": " + filled_bytes.error().message);
}

}  // namespace sluice::engine
