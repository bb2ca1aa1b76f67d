#include "engine/archive/garbage.h"

#include <set>

namespace sluice::engine {

Result<std::vector<std::string>> find_garbage(
    const Bucket& bucket, std::uint64_t stream_id, std::uint64_t own_copy,
    const std::function<bool(const SegmentKey&)>& is_needed) {
  // In this order: a copy has a catalog before it uploads anything.
  const std::vector<ObjectStore::Object> objects =
      SLUICE_TRY(bucket.store.list(stream_prefix(kSegmentsFolder, stream_id), bucket.stop));
  std::set<std::uint64_t> other_copies;
  std::set<std::uint64_t> their_tokens;
  for (const CopyCatalog& copy : SLUICE_TRY(read_catalogs(bucket, stream_id, own_copy))) {
    other_copies.insert(copy.key.copy_id);
    for (const CatalogPartition& partition : copy.catalog.partitions) {
      for (const CatalogSegment& segment : partition.segments)
        their_tokens.insert(segment.key.token);
    }
  }
  for (const std::string_view folder : {kSegmentsFolder, kCatalogsFolder}) {
    SLUICE_TRY(bucket.store.discard_unfinished(
        stream_prefix(folder, stream_id) + (other_copies.empty() ? "" : hex_id(own_copy)),
        bucket.stop));
  }
  std::vector<std::string> garbage;
  for (const ObjectStore::Object& object : objects) {
    const std::optional<SegmentKey> key = SegmentKey::parse(object.key);
    if (key && !other_copies.contains(key->copy_id) && !their_tokens.contains(key->token) &&
        !is_needed(*key)) {
      garbage.push_back(object.key);
    }
  }
  return garbage;
}

// The one that counts goes last.
Result<bool> remove_catalogs(const Bucket& bucket, std::uint64_t stream_id, std::uint64_t copy_id) {
  bool had_any = false;
  for (const ListedCatalog& each : SLUICE_TRY(list_catalogs(bucket, stream_id))) {
    if (each.key.copy_id != copy_id) continue;
    SLUICE_TRY(bucket.store.remove(each.key.text(), bucket.stop));
    had_any = true;
  }
  return had_any;
}

}  // namespace sluice::engine
