// What stays on the disk of an archived segment. Its object is the log, the index as it is
// arranged, and then these same bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "engine/base/fields.h"
#include "engine/remote/object_keys.h"
#include "io/disk.h"
#include "sluice/object_store.h"

namespace sluice::engine {

struct Stub {
  // `origin` is for messages.
  static Result<Stub> parse(std::string_view bytes, const std::string& origin);
  // Empty if there is no such file. A damaged one has no bytes, so its records read as lost.
  static Result<std::optional<Stub>> read(io::Disk& disk, const std::string& path);
  std::string encode() const;
  // Whether its object is there, and ends in it.
  Result<bool> is_in(ObjectStore& store, const std::stop_token& stop) const;

  std::uint64_t position_in_object() const { return log_bytes + index_bytes; }

  SegmentKey key;
  std::uint64_t end_offset = 0;  // So that the loss of the next one's stub is noticed.
  std::uint64_t log_bytes = 0;
  std::uint64_t index_bytes = 0;  // 0 if it has no index.
  std::string log_head;           // Its headers.
  std::string index_tail;         // Its directory, with the outline of each page.
  std::optional<Error> damage;    // Of its file.
};

inline constexpr std::uint64_t kMaxStubBytes = std::uint64_t{64} << 20;

template <>
struct Fields<SegmentKey> {
  static auto of(auto& key) {
    return std::tie(key.stream_id, key.copy_id, key.token, key.partition, key.name.base_offset,
                    key.name.revision, key.name.end_offset, key.name.is_cut);
  }
};

}  // namespace sluice::engine
