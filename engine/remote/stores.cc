#include "engine/remote/stores.h"

#include "engine/base/errors.h"
#include "engine/directory/stream_directory.h"
#include "engine/remote/directory_store.h"

namespace sluice::engine {

Result<std::shared_ptr<ObjectStore>> Stores::open(const std::string& url) {
  SLUICE_TRY(check_archive_url(url));
  const std::scoped_lock lock(mutex_);
  std::erase_if(by_url_, [](const auto& each) { return each.second.expired(); });
  std::shared_ptr<ObjectStore> store = by_url_[url].lock();
  if (store) return store;
  if (const std::optional<std::string> directory = directory_of_archive(url)) {
    store = make_directory_store(runtime_, SLUICE_TRY(layout_of(*directory)));
  } else if (open_store_) {
    store = SLUICE_TRY(open_store_(url));
  }
  if (!store) {
    return fail(ErrorCode::kUnsupported, "this program has no store for the archive " + url +
                                             "; give its engine one, as open_store");
  }
  by_url_[url] = store;
  return store;
}

Result<std::shared_ptr<ObjectStore>> ArchiveLink::store() {
  const std::scoped_lock lock(mutex_);
  if (!is_doubted_.exchange(false) && store_) return store_;
  const std::shared_ptr<ObjectStore> kept_meanwhile = std::exchange(store_, nullptr);
  const std::string url = SLUICE_TRY(read_config(stores_.runtime().disk(), layout_)).config.archive;
  if (url.empty()) {
    return fail(ErrorCode::kInvalidArgument,
                layout_.directory() + " has no archive; alter it to give it one");
  }
  return store_ = SLUICE_TRY(stores_.open(url));
}

}  // namespace sluice::engine
