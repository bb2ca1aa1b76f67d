#include "engine/archive/membership.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "engine/base/errors.h"
#include "engine/directory/files.h"
#include "io/envelope.h"

namespace sluice::engine {

template <>
struct Fields<Membership::Stored> {
  static auto of(auto& each) {
    return std::tie(each.copy_id, each.place, each.last, each.tried, each.digests,
                    each.end_offsets);
  }
};

namespace {

constexpr io::EnvelopeKind kMembershipKind{"SLUICEar"};
constexpr std::size_t kMaxTriedCatalogs = 1024;
constexpr std::uint64_t kMaxMembershipBytes = std::uint64_t{2} << 20;

}  // namespace

// One that is damaged counts as none.
Result<Membership> Membership::load(io::Runtime& runtime, const Layout& layout,
                                    std::uint64_t stream_id) {
  io::Disk& disk = runtime.disk();
  Membership membership(runtime, layout, stream_id,
                        SLUICE_TRY(disk.identity_of(layout.file(Layout::kLock))));
  const std::string path = layout.file(Layout::kArchive);
  const std::string bytes =
      SLUICE_TRY(read_if_present(disk, path, kMaxMembershipBytes)).value_or("");
  const auto unwrapped = io::unwrap_either(kMembershipKind, bytes, bytes.size() / 2);
  if (!unwrapped && unwrapped.error() == io::EnvelopeFault::kTooNew) return too_new(path);
  if (Stored stored; unwrapped && FieldReader(unwrapped->payload).take(stored) &&
                     stored.place == membership.place_) {
    membership.stored_ = std::move(stored);
  }
  return membership;
}

std::optional<std::uint64_t> Membership::copy_id() const {
  return stored_ ? std::optional(stored_->copy_id) : std::nullopt;
}

bool Membership::has_rival(std::span<const ListedCatalog> listed) const {
  return stored_ && std::ranges::any_of(listed, [&](const ListedCatalog& each) {
           return each.key.copy_id == stored_->copy_id &&
                  each.key.number > stored_->last.value_or(CatalogKey()).number &&
                  std::ranges::count(stored_->tried, each.key) == 0;
         });
}

bool Membership::is_own(std::span<const ListedCatalog> listed) const {
  return stored_ && !has_rival(listed) &&
         (!stored_->last || std::ranges::count(listed, *stored_->last, &ListedCatalog::key) > 0);
}

Result<> Membership::join_anew() { return store({runtime_->random(), place_}); }

Result<bool> Membership::publish(const Bucket& bucket, const Catalog& catalog, Digests digests) {
  const std::string bytes = SLUICE_TRY(catalog.encode());
  Stored next = *stored_;
  const CatalogKey before =
      next.tried.empty() ? next.last.value_or(CatalogKey()) : next.tried.back();
  const CatalogKey key{stream_id_, next.copy_id, before.number + 1, runtime_->random()};
  if (next.tried.size() == kMaxTriedCatalogs) next.tried.erase(next.tried.begin());
  next.tried.push_back(key);
  SLUICE_TRY(store(next));
  const auto source = [&](std::uint64_t position, std::span<char> into) {
    bytes.copy(into.data(), into.size(), position);
    return Result<>();
  };
  SLUICE_TRY(bucket.store.put(key.text(), bytes.size(), source, bucket.stop));

  // Of two rivals that both put one and then look, at least one sees the other's.
  const std::vector<ListedCatalog> listed = SLUICE_TRY(list_catalogs(bucket, stream_id_));
  if (!is_own(listed)) {
    SLUICE_TRY(bucket.store.remove(key.text(), bucket.stop));
    return false;
  }
  const auto found = std::ranges::find(listed, key, &ListedCatalog::key);
  if (found == listed.end() || found->size_bytes != bytes.size()) {
    return fail(ErrorCode::kUnavailable, "the archive does not list " + key.text() +
                                             " as it was just stored, so it cannot be relied on");
  }
  next = {next.copy_id, place_, key, {}, digests};
  for (const CatalogPartition& partition : catalog.partitions) {
    next.end_offsets.push_back(partition.state.confirmed_offset);
  }
  SLUICE_TRY(store(std::move(next)));
  SLUICE_TRY(remove_earlier(bucket, listed));
  return true;
}

Result<> Membership::remove_earlier(const Bucket& bucket,
                                    std::span<const ListedCatalog> listed) const {
  const CatalogKey last = stored_->last.value_or(CatalogKey());
  for (const ListedCatalog& each : listed) {
    if (each.key.copy_id != last.copy_id || each.key.number > last.number || each.key == last) {
      continue;
    }
    // A process that was killed may have left the file's name in the cache alone.
    SLUICE_TRY(runtime_->disk().sync_directory(layout_.directory()));
    SLUICE_TRY(bucket.store.remove(each.key.text(), bucket.stop));
  }
  return {};
}

Result<> Membership::store(Stored stored) {
  FieldWriter fields;
  const std::size_t size_bytes = io::kEnvelopeBytes + fields.put(stored).bytes().size();
  SLUICE_TRY(replace_file(runtime_->disk(), layout_.directory(), layout_.file(Layout::kArchive),
                          io::wrap_twice(kMembershipKind, fields.bytes(), size_bytes),
                          io::Caching::kCached, Layout::kNextArchive));
  stored_ = std::move(stored);
  return {};
}

}  // namespace sluice::engine
