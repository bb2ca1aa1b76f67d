#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/archive/catalog.h"
#include "engine/directory/layout.h"
#include "io/runtime.h"

namespace sluice::engine {

// Which of an archive's copies a stream's directory is.
//
// A directory can be copied, or rolled back with its disk, and must then not act as the copy that
// it was. So its file names the directory it was written in, and each catalog before that is put.
// Any other catalog under its id, or the lack of its last one, shows that the id is not its own.
class Membership {
 public:
  // Of a catalog's parts, to tell whether they have changed.
  struct Digests {
    std::uint64_t segments = 0;
    std::uint64_t positions = 0;
  };
  // What its file holds.
  struct Stored {
    std::uint64_t copy_id = 0;
    std::uint64_t place = 0;
    std::optional<CatalogKey> last;
    std::vector<CatalogKey> tried;           // Since `last`.
    Digests digests;                         // Of `last`.
    std::vector<std::uint64_t> end_offsets;  // Of its partitions.
  };

  static Result<Membership> load(io::Runtime& runtime, const Layout& layout,
                                 std::uint64_t stream_id);

  // Empty if the directory has none, or has brought one along from elsewhere.
  std::optional<std::uint64_t> copy_id() const;
  bool has_catalog() const { return stored_ && stored_->last; }
  Digests digests() const { return stored_ ? stored_->digests : Digests(); }

  // How far a restore from its last catalog would go.
  std::uint64_t end_offset_of(std::uint32_t partition) const {
    return stored_ && partition < stored_->end_offsets.size() ? stored_->end_offsets[partition] : 0;
  }

  // Whether another directory has written under its id.
  bool has_rival(std::span<const ListedCatalog> listed) const;
  // If not, it must join anew before it changes anything.
  bool is_own(std::span<const ListedCatalog> listed) const;
  Result<> join_anew();

  // False if the id has turned out not to be its own.
  Result<bool> publish(const Bucket& bucket, const Catalog& catalog, Digests digests);
  Result<> remove_earlier(const Bucket& bucket, std::span<const ListedCatalog> listed) const;

 private:
  Membership(io::Runtime& runtime, Layout layout, std::uint64_t stream_id, std::uint64_t place)
      : runtime_(&runtime), layout_(std::move(layout)), stream_id_(stream_id), place_(place) {}

  Result<> store(Stored stored);

  io::Runtime* runtime_;
  Layout layout_;
  std::uint64_t stream_id_;
  std::uint64_t place_;
  std::optional<Stored> stored_;
};

}  // namespace sluice::engine
