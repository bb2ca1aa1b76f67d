#include "engine/archive/archive_restore.h"

#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "engine/archive/archive_calls.h"
#include "engine/archive/membership.h"
#include "engine/backup/restored_directory.h"
#include "engine/base/progress_meter.h"
#include "engine/remote/directory_store.h"
#include "engine/remote/stub.h"

namespace sluice::engine {
namespace {

constexpr int kMaxPinTries = 20;
constexpr std::size_t kStubsFetchedAtOnce = 32;
constexpr std::size_t kMaxCopiesNamed = 20;

// Even by a trim, which may have been a drill's.
bool lacks_some_of(const Catalog& catalog, const Catalog& other) {
  if (catalog.partitions.size() != other.partitions.size()) return true;
  for (std::size_t number = 0; number < catalog.partitions.size(); ++number) {
    const CatalogPartition& ours = catalog.partitions[number];
    const CatalogPartition& theirs = other.partitions[number];
    std::set<std::uint64_t> tokens;
    for (const CatalogSegment& segment : ours.segments) tokens.insert(segment.key.token);
    const auto is_lacking = [&](const CatalogSegment& segment) {
      return !tokens.contains(segment.key.token);
    };
    if (std::ranges::any_of(theirs.segments, is_lacking)) return true;
  }
  return false;
}

// The last written, unless another has what that lacks.
Result<CopyCatalog> choose_copy(std::vector<CopyCatalog> copies, const std::string& url,
                                std::optional<std::uint64_t> wanted) {
  const auto is_other = [&](const CopyCatalog& copy) {
    return wanted && copy.key.copy_id != wanted;
  };
  std::erase_if(copies, is_other);
  if (copies.empty()) {
    return fail(ErrorCode::kNotFound,
                url + (wanted ? " has no copy " + hex_id(*wanted) : " holds no stream") +
                    "; check the URL, and that something has been uploaded");
  }
  const auto differs = [&](const CopyCatalog& copy) {
    return copy.key.stream_id != copies.front().key.stream_id ||
           lacks_some_of(copies.front().catalog, copy.catalog);
  };
  if (std::ranges::none_of(copies, differs)) return std::move(copies.front());
  std::string message = url + " holds several streams or copies, so choose one; the newest first:";
  for (const CopyCatalog& copy :
       std::span(copies).first(std::min(copies.size(), kMaxCopiesNamed))) {
    message += (message.ends_with(':') ? " " : ", ") + hex_id(copy.key.copy_id) + " (" +
               copy.catalog.directory + ")";
  }
  return fail(ErrorCode::kConflict,
              copies.size() > kMaxCopiesNamed ? message + ", and more" : message);
}

class ArchiveRestore {
 public:
  ArchiveRestore(Stores& stores, Bucket bucket, const Layout& layout, CopyCatalog source,
                 const OnProgress& on_progress)
      : runtime_(stores.runtime()),
        disk_(runtime_.disk()),
        bucket_(std::move(bucket)),
        layout_(layout),
        source_(std::move(source)),
        progress_(on_progress, "restore", layout.directory()) {}

  Result<BackupTotals> run(const RestoredDirectory& directory, const StoredConfig& stored) {
    if (const auto root = directory_of_archive(stored.config.archive)) {
      SLUICE_TRY(disk_.make_as_private(
          layout_.directory(), *root + '/' + stream_prefix(kCatalogsFolder, stored.stream_id)));
    }
    SLUICE_TRY(pin());
    const Catalog& catalog = source_.catalog;
    if (catalog.partitions.size() != stored.config.partitions) return too_new(source_.key.text());
    std::vector<PartitionState> states;
    for (const CatalogPartition& partition : catalog.partitions) {
      SLUICE_TRY(restore_partition(static_cast<std::uint32_t>(states.size()), partition));
      states.push_back(restored_state(partition.state, runtime_.now()));
    }
    SLUICE_TRY(directory.finish(states, catalog.anchor, catalog.position_files));
    return BackupTotals{log_bytes_, progress_.bytes(), damaged_records_};
  }

 private:
  struct StubFetch {
    explicit StubFetch(const CatalogSegment& the_segment) : segment(the_segment) {}

    const CatalogSegment& segment;
    Result<std::string> bytes;
    io::Latch done;
  };

  // Lists the objects in a catalog of its own, so that no other copy deletes them. If the source
  // has moved on meanwhile, it may have deleted some before it could see that.
  Result<> pin() {
    const std::uint64_t stream_id = source_.key.stream_id;
    Membership membership = SLUICE_TRY(Membership::load(runtime_, layout_, stream_id));
    SLUICE_TRY(membership.join_anew());
    for (int tries = 0; tries < kMaxPinTries; ++tries) {
      Catalog pinned = source_.catalog;
      pinned.directory = layout_.directory();
      --pinned.written_ns;  // So that a restore which is begun again does not choose this one.
      const Result<bool> published = membership.publish(bucket_, pinned, {});
      // Whoever may only read the archive can still restore from it.
      if (!published && (published.error().code == ErrorCode::kPermissionDenied ||
                         published.error().code == ErrorCode::kReadOnly)) {
        SLUICE_TRY(disk_.remove(layout_.file(Layout::kArchive)));
        return {};
      }
      SLUICE_TRY(published);
      std::vector<CopyCatalog> copies = SLUICE_TRY(read_catalogs(bucket_, stream_id));
      CopyCatalog now =
          SLUICE_TRY(choose_copy(std::move(copies), "the archive", source_.key.copy_id));
      if (now.key == source_.key) return {};
      source_ = std::move(now);
    }
    return fail(ErrorCode::kInUse,
                "the archived stream changes too fast to be restored; try again");
  }

  Result<> restore_partition(std::uint32_t number, const CatalogPartition& partition) {
    const std::uint64_t end_offset = partition.state.confirmed_offset;
    const auto is_in_a_row = [&](const CatalogSegment& segment) {
      return segment.key.name.base_offset < partition.state.segment_base;
    };
    std::span segments(partition.segments.begin(),
                       std::ranges::find_if_not(partition.segments, is_in_a_row));
    if (segments.empty() && partition.marks.empty()) return {};
    SLUICE_TRY(make_directory_if_missing(disk_, layout_.partition(number)));
    while (!segments.empty()) {
      const std::size_t count = std::min(segments.size(), kStubsFetchedAtOnce);
      SLUICE_TRY(restore_stubs(number, segments.first(count)));
      segments = segments.subspan(count);
    }

    // The last segment is always on the disk, and carries the marks and the bounds on times.
    SegmentHeader header = partition.next_header;
    header.stream_id = source_.key.stream_id;
    header.generation = index::Generation{runtime_.random()};
    header.base_offset = end_offset;
    header.partition = number;
    header.epoch = partition.state.epoch;
    header.append_time_ns = std::min(header.append_time_ns, header.earlier_append_time_ns);
    header.rewritten_end_offset = header.producers_file_offset = 0;
    ProducerTable producers;
    apply_marks(partition.marks, end_offset, producers);
    std::string start = encode_segment_start(header, producers);
    start.resize(io::align_up(start.size(), io::kMinAlignmentBytes));
    const SegmentName name{end_offset, partition.state.revision};
    SLUICE_TRY(write_new_file(disk_, layout_.segment(number, name, Layout::kLogSuffix), start));
    const auto index_file =
        SLUICE_TRY(disk_.open(layout_.segment(number, name, Layout::kIndexSuffix),
                              io::Access::kReplace, io::Caching::kCached));
    SLUICE_TRY(index::SegmentIndex(header.generation, header.start()).store_all(*index_file));
    SLUICE_TRY(disk_.sync_directory(layout_.partition(number)));
    return {};
  }

  Result<> restore_stubs(std::uint32_t partition, std::span<const CatalogSegment> segments) {
    std::deque<StubFetch> fetches;
    for (const CatalogSegment& segment : segments) fetches.emplace_back(segment);
    for (StubFetch& fetch : fetches) {
      const auto errand = [this, &fetch] {
        fetch.bytes = without_exceptions([&] { return fetch_stub(fetch.segment); });
        fetch.done.open();
      };
      if (!runtime_.run_errand(io::Errand::kFetch, errand)) errand();
    }
    for (StubFetch& fetch : fetches) runtime_.wait(fetch.done, io::kNever);
    for (const StubFetch& fetch : fetches) {
      const std::string bytes = SLUICE_TRY(fetch.bytes);
      const Stub stub = SLUICE_TRY(stub_from(bytes, fetch.segment));
      SLUICE_TRY(write_new_file(
          disk_, layout_.segment(partition, stub.key.name, Layout::kStubSuffix), stub.encode()));
      log_bytes_ += stub.log_bytes;
      SLUICE_TRY(progress_.add(bytes.size()));
    }
    return {};
  }

  // An object that is lost must not keep the rest from being restored. It gets a stub of no bytes,
  // so that its records read as damaged.
  Result<Stub> stub_from(std::string_view bytes, const CatalogSegment& segment) {
    Result<Stub> stub = Stub::parse(bytes, segment.key.text());
    if (stub ? stub->key.text() == segment.key.text() : stub.error().code != ErrorCode::kDamaged) {
      return stub;
    }
    damaged_records_ += segment.end_offset - segment.key.name.base_offset;
    return Stub{segment.key, segment.end_offset};
  }

  Result<std::string> fetch_stub(const CatalogSegment& segment) const {
    std::string bytes(std::min(segment.stub.size_bytes, kMaxStubBytes), '\0');
    Result<std::size_t> size_bytes =
        bucket_.store.get(segment.key.text(), segment.stub.position, bytes, bucket_.stop);
    if (!size_bytes && size_bytes.error().code == ErrorCode::kNotFound) return "";
    bytes.resize(SLUICE_TRY(std::move(size_bytes)));
    return bytes;
  }

  io::Runtime& runtime_;
  io::Disk& disk_;
  const Bucket bucket_;
  const Layout& layout_;
  CopyCatalog source_;
  ProgressMeter progress_;
  std::uint64_t log_bytes_ = 0;
  std::uint64_t damaged_records_ = 0;
};

}  // namespace

Result<BackupTotals> restore_from_archive(Stores& stores, const std::string& url,
                                          const Layout& layout, std::optional<std::uint64_t> copy,
                                          const OnProgress& on_progress) {
  const std::shared_ptr<ObjectStore> store = SLUICE_TRY(stores.open(url));
  const Bucket bucket{*store, stores.stop_token()};
  std::vector<CopyCatalog> copies = SLUICE_TRY(read_catalogs(bucket, {}));
  CopyCatalog source = SLUICE_TRY(choose_copy(std::move(copies), url, copy));
  auto stored = parse_config(source.catalog.config_file);
  if (!stored || stored->stream_id != source.key.stream_id) return too_new(source.key.text());
  stored->config.archive = url;

  io::Runtime& runtime = stores.runtime();
  const LeaveArchive leave = archive_leaver(stores);
  RestoredDirectory directory =
      SLUICE_TRY(RestoredDirectory::claim(runtime, layout, *stored, leave));
  Result<BackupTotals> totals =
      ArchiveRestore(stores, bucket, layout, std::move(source), on_progress)
          .run(directory, *stored);
  // Or its catalog would keep objects from being deleted.
  if (!totals)
    std::ignore = remove_stream_directory(runtime, layout, leave, std::move(directory).take_lock());
  return totals;
}

}  // namespace sluice::engine
