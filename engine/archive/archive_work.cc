#include "engine/archive/archive_work.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "engine/archive/archive_calls.h"
#include "engine/archive/garbage.h"
#include "io/checksum.h"

namespace sluice::engine {
namespace {

// For what a failure left, or a request that took effect long after it was given up.
constexpr auto kCollectionInterval = std::chrono::hours(1);
constexpr io::Duration kShortestLookInterval = std::chrono::minutes(1);
constexpr int kUploadsBetweenCollections = 16;
constexpr std::size_t kRemovalsInOneStep = 16;
// While uploads are waiting, catalogs add at most a few hundredths to them.
constexpr std::uint64_t kUploadedBytesPerListed = std::uint64_t{4} << 10;
constexpr std::uint64_t kReserveBytes = std::uint64_t{256} << 10;

std::uint64_t digest_of(const std::vector<SavedFile>& files) {
  return io::checksum(FieldWriter().put(files).bytes(), 0);
}

}  // namespace

ArchiveWork::ArchiveWork(StreamLog& log, ReadyOffsets& ready, std::stop_token stop)
    : log_(log), stream_(log.context()), ready_(ready), stop_(std::move(stop)) {
  for (const auto& partition : log.partitions()) holdings_.emplace_back(*partition);
}

Result<bool> ArchiveWork::step(const StreamConfig& config, Reach reach,
                               const OnUploading& on_uploading) {
  Result<bool> more = without_exceptions([&]() -> Result<bool> {
    const std::shared_ptr<ObjectStore> store = SLUICE_TRY(log_.archive().store());
    return take_step({*store, stop_}, config, reach, on_uploading);
  });
  if (!more.value_or(false)) is_checked_ = false;
  if (more) return more;
  has_failed_ = wants_collection_ = true;
  if (more.error().code == ErrorCode::kDiskFull &&
      io::insist([&] { return stream_.disk.remove(stream_.layout.file(Layout::kReserve)); })) {
    return true;
  }
  return more;
}

Result<bool> ArchiveWork::take_step(const Bucket& bucket, const StreamConfig& config, Reach reach,
                                    const OnUploading& on_uploading) {
  const std::uint64_t digest = SLUICE_TRY(refresh(config));
  if (reach == Reach::kBackground) note_what_is_due(config);
  const Chosen eviction = SLUICE_TRY(choose_eviction(config));
  const Chosen next = choose_upload();
  const bool is_thorough = reach != Reach::kUploads;
  // Only a catalog of its own proves that no rival is at work, whose uploads would look like
  // garbage.
  const bool is_stale = digest != membership_->digests().segments ||
                        (!garbage_.empty() && !has_published_) ||
                        SLUICE_TRY(have_positions_moved());
  const bool is_worth_publishing = has_failed_ || (is_thorough && !next.segment) ||
                                   unpublished_bytes_ > listed_segments_ * kUploadedBytesPerListed;
  const bool publishes =
      is_stale && is_worth_publishing && std::ranges::none_of(holdings_, &Holdings::has_hole);
  // Retention makes garbage at each roll, and a look lists every object.
  const bool may_look =
      reach != Reach::kBackground || stream_.runtime.uptime().elapsed >= next_look_;
  const bool collects =
      is_thorough && !is_stale && ((wants_collection_ && may_look) || !garbage_.empty());
  // Or a store that is full would stay so.
  const bool collects_first = collects && uploads_before_collection_ == 0;
  if (!eviction.segment && !uploaded_ && !next.segment && !publishes && !collects) {
    if (!is_stale || reach != Reach::kWhatIsDue) return false;
    return fail(ErrorCode::kUnavailable,
                stream_.layout.directory() + " has changed while it was being archived; try again");
  }

  if (!is_checked_) {
    SLUICE_TRY(check_membership(bucket, config));
  } else if (eviction.segment) {
    SLUICE_TRY(evict(bucket, eviction));
  } else if (uploaded_) {
    SLUICE_TRY(record_upload());
  } else if (publishes || !membership_->has_catalog()) {
    SLUICE_TRY(publish(bucket, config, digest));
  } else if (next.segment && !collects_first) {
    const int uploads_left = std::exchange(uploads_before_collection_, 0);
    SLUICE_TRY(upload(bucket, next, on_uploading));
    uploads_before_collection_ = std::max(uploads_left - 1, 0);
  } else {
    SLUICE_TRY(collect(bucket, config));
  }
  return true;
}

Result<std::uint64_t> ArchiveWork::refresh(const StreamConfig& config) {
  if (!membership_) {
    membership_ = SLUICE_TRY(Membership::load(stream_.runtime, stream_.layout, stream_.id));
  }
  std::uint64_t digest =
      io::checksum(encode_config(stream_.id, config) + stream_.layout.directory(), 0);
  for (std::uint32_t partition = 0; partition < holdings_.size(); ++partition) {
    Holdings& holdings = holdings_[partition];
    wants_collection_ |= SLUICE_TRY(holdings.refresh(membership_->end_offset_of(partition)));
    ready_.set_owed(partition, holdings.has_hole() ? holdings.owed_offset() : 0);
    SLUICE_TRY(holdings.check_whole());
    digest = holdings.extend_digest(digest);
  }
  if (digest == membership_->digests().segments) {
    std::ranges::for_each(holdings_, &Holdings::note_all_in_catalog);
  }
  return digest;
}

void ArchiveWork::note_what_is_due(const StreamConfig& config) {
  const io::Duration now = stream_.runtime.uptime().elapsed;
  if (now >= next_positions_) {
    wants_positions_ = true;
    next_positions_ = now + config.archive_delay;
  }
  if (now >= next_collection_) {
    wants_collection_ = true;
    next_collection_ = now + kCollectionInterval;
  }
}

Result<bool> ArchiveWork::have_positions_moved() {
  if (!wants_positions_) return false;
  return wants_positions_ =
             digest_of(SLUICE_TRY(read_position_files(stream_.disk, stream_.layout))) !=
             membership_->digests().positions;
}

Result<ArchiveWork::Chosen> ArchiveWork::choose_eviction(const StreamConfig& config) {
  for (std::uint32_t partition = 0; partition < holdings_.size(); ++partition) {
    if (auto segment = SLUICE_TRY(holdings_[partition].next_to_evict(config))) {
      return Chosen{&holdings_[partition], partition, std::move(segment)};
    }
  }
  return Chosen();
}

// The partitions take turns.
ArchiveWork::Chosen ArchiveWork::choose_upload() {
  for (std::size_t tried = 0; tried < holdings_.size(); ++tried) {
    const auto partition = static_cast<std::uint32_t>((next_partition_ + tried) % holdings_.size());
    if (auto segment = holdings_[partition].next_to_upload(ready_.of(partition))) {
      return {&holdings_[partition], partition, std::move(segment)};
    }
  }
  return {};
}

Result<> ArchiveWork::check_membership(const Bucket& bucket, const StreamConfig& config) {
  const std::vector<ListedCatalog> listed = SLUICE_TRY(list_catalogs(bucket, stream_.id));
  if (listed.empty() &&
      (membership_->has_catalog() || std::ranges::any_of(holdings_, &Holdings::has_evicted))) {
    return not_in_archive(stream_.layout, config.archive);
  }
  if (!membership_->is_own(listed)) {
    uploaded_.reset();
    garbage_.clear();
    // Their objects may be a rival's to delete.
    for (std::uint32_t partition = 0; partition < holdings_.size(); ++partition) {
      ready_.raise(partition, SLUICE_TRY(holdings_[partition].drop_stubs_of_local()));
    }
    SLUICE_TRY(membership_->join_anew());
    if (!listed.empty()) {
      stream_.notices.add(stream_.layout.directory() +
                          " has been copied, restored or dropped, so it is now the copy " +
                          hex_id(*membership_->copy_id()) + " in " + config.archive +
                          "; what the others there need stays until they are dropped");
    }
  }
  is_checked_ = true;
  return {};
}

Result<> ArchiveWork::upload(const Bucket& bucket, const Chosen& chosen,
                             const OnUploading& on_uploading) {
  PartitionLog& log = *log_.partitions()[chosen.partition];
  next_partition_ = chosen.partition + 1;
  Result<Stub> stub = upload_segment(bucket, *log.context(), *chosen.segment,
                                     chosen.holdings->end_offset_of(*chosen.segment),
                                     *membership_->copy_id(), on_uploading);
  // It has just been trimmed or replaced.
  if (!stub && SLUICE_TRY(log.snapshot()).stretch_at(chosen.segment->base_offset()).segment !=
                   chosen.segment) {
    wants_collection_ = true;
    return {};
  }
  uploaded_ = SLUICE_TRY(std::move(stub));
  return {};
}

Result<> ArchiveWork::record_upload() {
  wants_collection_ |= !SLUICE_TRY(holdings_[uploaded_->key.partition].record(*uploaded_));
  unpublished_bytes_ += std::exchange(uploaded_, std::nullopt)->position_in_object();
  return {};
}

Result<> ArchiveWork::publish(const Bucket& bucket, const StreamConfig& config,
                              std::uint64_t digest) {
  Catalog catalog{stream_.layout.directory(), stream_.runtime.now().time_since_epoch().count(),
                  encode_config(stream_.id, config),
                  SLUICE_TRY(stream_.state.read_header())
                      .anchor.value_or(AgeClock::first_anchor(stream_.runtime))};
  catalog.position_files = SLUICE_TRY(read_position_files(stream_.disk, stream_.layout));
  listed_segments_ = 0;
  for (Holdings& holdings : holdings_) {
    std::optional<CatalogPartition> partition = SLUICE_TRY(holdings.describe());
    if (!partition) return {};
    listed_segments_ += 1 + partition->segments.size();
    catalog.partitions.push_back(*std::move(partition));
  }
  if (!has_published_) SLUICE_TRY(keep_archive_private(stream_, config.archive));
  is_checked_ = SLUICE_TRY(
      membership_->publish(bucket, catalog, {digest, digest_of(catalog.position_files)}));
  if (!is_checked_) return {};
  std::ranges::for_each(holdings_, &Holdings::note_all_in_catalog);
  // The last writer may have left some.
  wants_collection_ |= !std::exchange(has_published_, true) && garbage_.empty();
  has_failed_ = wants_positions_ = false;
  unpublished_bytes_ = 0;
  keep_reserve();
  return {};
}

Result<> ArchiveWork::evict(const Bucket& bucket, const Chosen& chosen) {
  if (SLUICE_TRY(chosen.holdings->evict(bucket, *chosen.segment))) return {};
  ready_.raise(chosen.partition, chosen.holdings->end_offset_of(*chosen.segment));
  wants_collection_ = true;
  return chosen.holdings->drop_stub(chosen.segment->name());
}

Result<> ArchiveWork::collect(const Bucket& bucket, const StreamConfig& config) {
  uploads_before_collection_ = 1;  // If this fails.
  SLUICE_TRY(garbage_.empty() ? look_for_garbage(bucket, config) : remove_some_garbage(bucket));
  uploads_before_collection_ = garbage_.empty() ? kUploadsBetweenCollections : 0;
  return {};
}

Result<> ArchiveWork::look_for_garbage(const Bucket& bucket, const StreamConfig& config) {
  std::vector<std::map<SegmentName, std::optional<std::uint64_t>>> tokens;
  tokens.reserve(holdings_.size());
  for (const Holdings& holdings : holdings_)
    tokens.push_back(SLUICE_TRY(holdings.durable_tokens()));
  const auto is_needed = [&](const SegmentKey& key) {
    if (key.partition >= tokens.size()) return false;
    const auto found = tokens[key.partition].find(key.name);
    return found != tokens[key.partition].end() && found->second.value_or(key.token) == key.token;
  };
  std::vector<std::string> garbage =
      SLUICE_TRY(find_garbage(bucket, stream_.id, *membership_->copy_id(), is_needed));
  // After the listing, in case a rival has uploaded some of those.
  const std::vector<ListedCatalog> listed = SLUICE_TRY(list_catalogs(bucket, stream_.id));
  is_checked_ = membership_->is_own(listed);
  if (!is_checked_) return {};
  SLUICE_TRY(membership_->remove_earlier(bucket, listed));
  garbage_ = std::move(garbage);
  wants_collection_ = false;
  next_look_ =
      stream_.runtime.uptime().elapsed + std::min(kShortestLookInterval, config.archive_delay);
  return {};
}

Result<> ArchiveWork::remove_some_garbage(const Bucket& bucket) {
  for (std::size_t removed = 0; removed < kRemovalsInOneStep && !garbage_.empty(); ++removed) {
    SLUICE_TRY(bucket.store.remove(garbage_.back(), bucket.stop));
    garbage_.pop_back();
  }
  return {};
}

Result<> ArchiveWork::drop_copy(std::uint64_t copy_id) {
  if (!membership_ || !membership_->has_catalog() || membership_->copy_id() == copy_id) {
    return fail(ErrorCode::kInvalidArgument, "the copy " + hex_id(copy_id) + " is " +
                                                 stream_.layout.directory() +
                                                 " itself; to be rid of it, delete the stream");
  }
  const std::shared_ptr<ObjectStore> store = SLUICE_TRY(log_.archive().store());
  wants_collection_ = true;
  if (SLUICE_TRY(remove_catalogs({*store, stop_}, stream_.id, copy_id))) return {};
  return fail(ErrorCode::kNotFound, "the archive of " + stream_.layout.directory() +
                                        " has no copy " + hex_id(copy_id) + "; list its copies");
}

// Without it, a disk that filled up while the store was down could never be emptied.
void ArchiveWork::keep_reserve() const {
  io::Disk& disk = stream_.disk;
  const std::string path = stream_.layout.file(Layout::kReserve);
  if (disk.size_bytes(path).value_or(0) == kReserveBytes ||
      disk.free_bytes(stream_.layout.directory()).value_or(0) < 2 * kReserveBytes) {
    return;
  }
  const auto file = disk.open(path, io::Access::kCreate, io::Caching::kCached);
  if (file) std::ignore = (*file)->allocate({0, kReserveBytes});
}

}  // namespace sluice::engine
