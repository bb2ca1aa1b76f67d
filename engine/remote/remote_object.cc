#include "engine/remote/remote_object.h"

#include <algorithm>
#include <utility>

#include "engine/base/errors.h"

namespace sluice::engine {
namespace {

thread_local RemoteTraffic thread_traffic;

void count_request(const Fetch& fetch) {
  ++thread_traffic.requests;
  thread_traffic.bytes += fetch.bytes.size();
}

}  // namespace

RemoteTraffic remote_traffic_of_this_thread() { return thread_traffic; }

Result<std::shared_ptr<Fetch>> RemoteObject::fetch(
    io::ByteRange range, const std::function<io::ByteRange()>& widen) const {
  io::Runtime& runtime = link_->stores().runtime();
  std::shared_ptr<Fetch> found = cache_->find(key_.token, range);
  // An engine's own threads never wait for each other.
  if (found && (found->done.is_open() || !runtime.on_own_thread())) {
    runtime.wait(found->done, io::kNever);
  } else {
    found = SLUICE_TRY(make_fetch(widen()));
    count_request(*found);
    run(found, /*keep=*/true);
  }
  SLUICE_TRY(found->filled_bytes);
  return found;
}

void RemoteObject::prefetch(io::ByteRange range,
                            const std::function<io::ByteRange()>& widen) const {
  if (link_->stores().runtime().on_own_thread() || cache_->find(key_.token, range)) return;
  const std::shared_ptr<Fetch> made = make_fetch(widen()).value_or(nullptr);
  if (made && cache_->keep(made)) run_aside(made, /*keep=*/false, [] {});
}

std::shared_ptr<Fetch> RemoteObject::fetch_into(std::uint64_t position,
                                                std::shared_ptr<io::Buffer> buffer,
                                                std::span<char> bytes, io::Task on_done) const {
  auto made = std::make_shared<Fetch>(key_.token, position, std::move(buffer), bytes);
  const auto found = cache_->find(key_.token, {position, bytes.size()});
  if (!found || !found->done.is_open()) {
    run_aside(made, /*keep=*/true, std::move(on_done));
    return made;
  }
  std::ranges::copy(found->bytes.subspan(position - found->position, bytes.size()), bytes.begin());
  made->filled_bytes = bytes.size();
  made->done.open();
  return made;
}

Result<std::shared_ptr<Fetch>> RemoteObject::make_fetch(io::ByteRange range) const {
  const std::shared_ptr<io::Buffer> buffer = SLUICE_TRY(io::Buffer::map(range.size_bytes));
  return std::make_shared<Fetch>(key_.token, range.position, buffer,
                                 buffer->bytes().first(range.size_bytes));
}

void RemoteObject::run(const std::shared_ptr<Fetch>& fetch, bool keep) const {
  if (!fetch->is_abandoned) fetch->filled_bytes = without_exceptions([&] { return get(*fetch); });
  if (keep && fetch->filled_bytes == fetch->bytes.size()) io::insist([&] { cache_->keep(fetch); });
  fetch->done.open();
}

void RemoteObject::run_aside(const std::shared_ptr<Fetch>& fetch, bool keep,
                             io::Task on_done) const {
  count_request(*fetch);
  io::Runtime& runtime = link_->stores().runtime();
  const auto errand = [&] {
    return runtime.run_errand(io::Errand::kFetch,
                              [self = *this, fetch, keep, on_done = std::move(on_done)]() mutable {
                                self.run(fetch, keep);
                                on_done();
                              });
  };
  if (runtime.on_own_thread() || !errand()) run(fetch, keep);
}

Result<std::size_t> RemoteObject::get(const Fetch& fetch) const {
  const std::shared_ptr<ObjectStore> store = SLUICE_TRY(link_->store());
  Result<std::size_t> filled_bytes =
      store->get(key_.text(), fetch.position, fetch.bytes, link_->stores().stop_token());
  if (filled_bytes) return filled_bytes;
  link_->doubt_url();
  const bool is_missing = filled_bytes.error().code == ErrorCode::kNotFound;
  return fail(is_missing ? ErrorCode::kNotFound : ErrorCode::kUnavailable,
              "cannot read the archived records from offset " +
                  std::to_string(key_.name.base_offset) + " of partition " +
                  std::to_string(key_.partition) + ": " + filled_bytes.error().message);
}

}  // namespace sluice::engine
