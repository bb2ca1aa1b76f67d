#include "engine/archive/catalog.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <tuple>

#include "engine/base/errors.h"
#include "engine/remote/stub.h"
#include "io/envelope.h"

namespace sluice::engine {

template <>
struct Fields<CatalogSegment> {
  static auto of(auto& each) { return std::tie(each.key, each.end_offset, each.stub); }
};
template <>
struct Fields<CatalogPartition> {
  static auto of(auto& each) {
    return std::tie(each.state, each.next_header, each.marks, each.segments);
  }
};
template <>
struct Fields<Catalog> {
  static auto of(auto& each) {
    return std::tie(each.directory, each.written_ns, each.config_file, each.anchor,
                    each.position_files, each.partitions);
  }
};

namespace {

constexpr io::EnvelopeKind kCatalogKind{"SLUICEca"};
constexpr std::uint64_t kMaxCatalogBytes = std::uint64_t{1} << 30;
constexpr int kMaxListings = 20;

}  // namespace

Result<std::string> Catalog::encode() const {
  FieldWriter fields;
  const std::size_t size_bytes = io::kEnvelopeBytes + fields.put(*this).bytes().size();
  if (size_bytes > kMaxCatalogBytes) {
    return over_limit("the size in bytes of an archive's positions, producers and list of segments",
                      size_bytes, kMaxCatalogBytes);
  }
  return io::wrap_twice(kCatalogKind, fields.bytes(), size_bytes);
}

Result<std::vector<ListedCatalog>> list_catalogs(const Bucket& bucket,
                                                 std::optional<std::uint64_t> stream_id) {
  const std::string prefix =
      stream_id ? stream_prefix(kCatalogsFolder, *stream_id) : std::string(kCatalogsFolder);
  std::vector<ListedCatalog> catalogs;
  for (const ObjectStore::Object& object : SLUICE_TRY(bucket.store.list(prefix, bucket.stop))) {
    if (const auto key = CatalogKey::parse(object.key))
      catalogs.push_back({*key, object.size_bytes});
  }
  std::ranges::sort(catalogs, {}, [](const ListedCatalog& each) {
    return std::tuple(each.key.stream_id, each.key.copy_id, each.key.number, each.key.token);
  });
  return catalogs;
}

Result<Catalog> read_catalog(const Bucket& bucket, const ListedCatalog& listed) {
  const std::string key = listed.key.text();
  std::string bytes(std::clamp<std::uint64_t>(listed.size_bytes, 1, 2 * kMaxCatalogBytes), '\0');
  bytes.resize(SLUICE_TRY(bucket.store.get(key, 0, bytes, bucket.stop)));
  const auto stored = io::unwrap_either(kCatalogKind, bytes, bytes.size() / 2);
  if (!stored && stored.error() == io::EnvelopeFault::kTooNew) return too_new(key);
  Catalog catalog;
  if (!stored || !FieldReader(stored->payload).take(catalog) ||
      std::ranges::any_of(catalog.position_files, &SavedFile::leaves_its_directory)) {
    return fail(ErrorCode::kDamaged, "the archive's object " + key +
                                         " is damaged; archive that copy again, or drop the copy " +
                                         hex_id(listed.key.copy_id));
  }
  return catalog;
}

Result<std::vector<CopyCatalog>> read_catalogs(const Bucket& bucket,
                                               std::optional<std::uint64_t> stream_id,
                                               std::optional<std::uint64_t> left_out) {
  const auto read_all = [&]() -> Result<std::vector<CopyCatalog>> {
    const std::vector<ListedCatalog> listed = SLUICE_TRY(list_catalogs(bucket, stream_id));
    std::vector<CopyCatalog> copies;
    for (const ListedCatalog& each : listed | std::views::reverse) {
      const std::uint64_t copy_id = each.key.copy_id;
      if (copy_id == left_out || (!copies.empty() && copies.back().key.copy_id == copy_id))
        continue;
      Catalog catalog = SLUICE_TRY(read_catalog(bucket, each));
      copies.push_back({each.key, std::move(catalog)});
    }
    std::ranges::stable_sort(copies, std::greater(),
                             [](const CopyCatalog& copy) { return copy.catalog.written_ns; });
    return copies;
  };
  for (int listings = 1;; ++listings) {
    Result<std::vector<CopyCatalog>> copies = read_all();
    if (copies || copies.error().code != ErrorCode::kNotFound || listings == kMaxListings) {
      return copies;
    }
  }
}

}  // namespace sluice::engine
