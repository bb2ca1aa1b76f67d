#include "engine/archive/archive_calls.h"

#include <algorithm>
#include <filesystem>

#include "engine/archive/garbage.h"
#include "engine/archive/membership.h"
#include "engine/remote/directory_store.h"
#include "engine/segment/listing.h"

namespace sluice::engine {
namespace {

// Of a file:/// archive; otherwise none.
std::vector<std::string> directories_in(const std::string& url, std::uint64_t stream_id) {
  const std::optional<std::string> root = directory_of_archive(url);
  if (!root) return {};
  const auto of = [&](std::string_view folder) {
    return layout_of(*root + '/' + stream_prefix(folder, stream_id)).value().directory();
  };
  return {of(kSegmentsFolder), of(kCatalogsFolder)};
}

Result<> leave_archive(Stores& stores, const Layout& layout, const StoredConfig& stored) {
  const Membership membership =
      SLUICE_TRY(Membership::load(stores.runtime(), layout, stored.stream_id));
  const std::optional<std::uint64_t> copy_id = membership.copy_id();
  if (!copy_id || stored.config.archive.empty()) return {};
  const std::shared_ptr<ObjectStore> store = SLUICE_TRY(stores.open(stored.config.archive));
  const Bucket bucket{*store, stores.stop_token()};
  const std::vector<ListedCatalog> listed = SLUICE_TRY(list_catalogs(bucket, stored.stream_id));
  if (membership.has_rival(listed)) return {};
  if (listed.empty() && membership.has_catalog())
    return not_in_archive(layout, stored.config.archive);
  const auto remove_segments = [&]() -> Result<> {
    const auto needs_none = [](const SegmentKey&) { return false; };
    for (const std::string& key :
         SLUICE_TRY(find_garbage(bucket, stored.stream_id, *copy_id, needs_none))) {
      SLUICE_TRY(store->remove(key, bucket.stop));
    }
    return {};
  };
  // The catalog goes late, so that a second try can tell that it has the right store.
  SLUICE_TRY(remove_segments());
  SLUICE_TRY(remove_catalogs(bucket, stored.stream_id, *copy_id));
  // For what another copy, which was deleted meanwhile, has left to this one.
  if (listed.size() > 1) SLUICE_TRY(remove_segments());
  if (!SLUICE_TRY(list_catalogs(bucket, stored.stream_id)).empty()) return {};
  for (const std::string& directory : directories_in(stored.config.archive, stored.stream_id)) {
    std::ignore = stores.runtime().disk().remove(directory);
  }
  return {};
}

}  // namespace

// Always one key, so that failures leave at most one.
Result<> probe_archive(Stores& stores, const Layout& stream, const std::string& url) {
  if (const std::optional<std::string> directory = directory_of_archive(url)) {
    const Layout root = SLUICE_TRY(layout_of(*directory));
    if (root.file("").starts_with(stream.file(""))) {
      return fail(ErrorCode::kInvalidArgument, "an archive cannot lie in its stream's directory");
    }
    // Or a slip in a mount's name would put the archive on this disk.
    const std::string parent = std::filesystem::path(root.directory()).parent_path();
    if (!stores.runtime().disk().list(parent)) {
      return fail(ErrorCode::kInvalidArgument,
                  "the archive " + root.directory() + " would be in " + parent +
                      ", which is no directory that can be read; check the path and the mount");
    }
  }
  constexpr std::string_view kKey = "probe.empty";
  const std::shared_ptr<ObjectStore> store = SLUICE_TRY(stores.open(url));
  const auto nothing = [](std::uint64_t, std::span<char>) { return Result<>(); };
  SLUICE_TRY(store->put(kKey, 0, nothing, stores.stop_token()));
  SLUICE_TRY(store->list(kKey, stores.stop_token()));
  return store->remove(kKey, stores.stop_token());
}

std::unexpected<Error> not_in_archive(const Layout& layout, const std::string& url) {
  return fail(ErrorCode::kUnavailable,
              url + " has nothing of " + layout.directory() +
                  ", which it should have; check the endpoint or the mount, or if it is gone for "
                  "good, trim what was only there and remove " +
                  layout.file(Layout::kArchive));
}

Result<> prepare_archive_change(const StreamLog& log, const StreamConfig& old_config,
                                const std::string& new_url) {
  Stores& stores = log.archive().stores();
  const StreamContext& stream = log.context();
  if (!new_url.empty()) SLUICE_TRY(probe_archive(stores, stream.layout, new_url));
  std::vector<std::string> keys;
  if (!new_url.empty()) {
    const std::shared_ptr<ObjectStore> store = SLUICE_TRY(stores.open(new_url));
    for (ObjectStore::Object& object :
         SLUICE_TRY(store->list(stream_prefix(kSegmentsFolder, stream.id), stores.stop_token()))) {
      keys.push_back(std::move(object.key));
    }
    std::ranges::sort(keys);
  }
  bool has_stubs = false;
  for (const auto& partition : log.partitions()) {
    const SegmentContext& context = *partition->context();
    for (const SegmentName& name : SLUICE_TRY(list_segments(context)).stubs) {
      const auto stub = SLUICE_TRY(context.source->read_stub(context.partition, name));
      has_stubs = true;
      if (!stub || std::ranges::binary_search(keys, stub->key.text())) continue;
      return fail(ErrorCode::kInvalidArgument,
                  stream.layout.directory() + " has segments in its archive" +
                      (new_url.empty() ? "; to do without one, copy it to a new stream"
                                       : " that the new one lacks; first copy every object there"));
    }
  }
  if (has_stubs) return {};
  SLUICE_TRY(leave_archive(stores, stream.layout, {stream.id, old_config}));
  SLUICE_TRY(remove_if_present(stream.disk, stream.layout.file(Layout::kReserve)));
  return remove_if_present(stream.disk, stream.layout.file(Layout::kArchive));
}

Result<> keep_archive_private(const StreamContext& stream, const std::string& url) {
  for (const std::string& directory : directories_in(url, stream.id)) {
    SLUICE_TRY(make_directories(stream.disk, directory));
    SLUICE_TRY(stream.disk.make_as_private(directory, stream.layout.directory()));
  }
  return {};
}

Result<std::vector<ArchiveCopy>> list_archive_copies(const StreamLog& log) {
  const StreamContext& stream = log.context();
  const std::shared_ptr<ObjectStore> store = SLUICE_TRY(log.archive().store());
  const std::optional<std::uint64_t> own_id =
      SLUICE_TRY(Membership::load(stream.runtime, stream.layout, stream.id)).copy_id();
  std::vector<ArchiveCopy> copies;
  for (const CopyCatalog& copy :
       SLUICE_TRY(read_catalogs({*store, log.archive().stores().stop_token()}, stream.id))) {
    copies.push_back({copy.key.copy_id, copy.catalog.directory,
                      Time(std::chrono::nanoseconds(copy.catalog.written_ns)),
                      copy.key.copy_id == own_id});
  }
  return copies;
}

LeaveArchive archive_leaver(Stores& stores) {
  return [&stores](const Layout& layout, const StoredConfig& stored) {
    Result<> left = leave_archive(stores, layout, stored);
    if (!left) {
      left.error().message =
          printable(layout.directory() + " is no stream now, but may still have objects in " +
                    stored.config.archive + ", until it is deleted again: ") +
          left.error().message;
    }
    return left;
  };
}

}  // namespace sluice::engine
