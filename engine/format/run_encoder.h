#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/format/chunk_indexer.h"
#include "engine/format/hash_numbering.h"
#include "engine/format/run_format.h"
#include "engine/format/stored_ids.h"
#include "index/page.h"

namespace sluice::engine {

// Turns records into a stored run and its index: clear, add each record, lay out, write.
// Its memory is reused, so it allocates only while it grows.
class RunEncoder {
 public:
  // Everything about a run but its records.
  struct Setting {
    ChunkSeed seed{};
    index::Generation generation{};
    index::Boundary after;       // The end of the run before it.
    std::uint64_t position = 0;  // Of its frame: `after.position`, or the next block.
    std::uint32_t offset_count = 0;
    std::uint32_t epoch = 0;
    std::int64_t append_time_ns = 0;
    std::uint64_t flushed_offset = 0;
  };

  void clear() {
    records_.clear();
    ids_.clear();
  }

  // In offset order. `stored` is an encoded record, and stays valid until write() has returned.
  // `first_tag` is the hash of its first tag, or 0 if it has none.
  void add(std::string_view stored, std::uint32_t offset_delta, filter::TagHash first_tag) {
    records_.emplace_back(stored.data(), static_cast<std::uint32_t>(stored.size()), offset_delta,
                          first_tag);
  }
  std::uint32_t record_count() const { return static_cast<std::uint32_t>(records_.size()); }

  // Where a named producer's ids are noted, as its records are added. It must then get some.
  IdList& ids_of(const std::string& producer) { return ids_[producer]; }

  // Groups the records by first tag, cuts them into chunks and compresses those. Returns the bytes
  // that write() needs.
  std::size_t lay_out(std::uint64_t first_offset, Codec codec = Codec::kNone);

  // Writes the frame and the chunks, and returns their index, whose end tells where they stop.
  index::Page write(const Setting& setting, char* to);

 private:
  struct Source {
    const char* stored;
    std::uint32_t size_bytes;
    std::uint32_t offset_delta;
    filter::TagHash first_tag;
  };
  struct Group {
    std::uint32_t end = 0;
    std::uint32_t size_bytes = 0;
  };
  struct Cut {
    std::uint32_t record_count = 0;
    std::uint32_t payload_bytes = 0;
    Codec codec = Codec::kNone;
    std::uint32_t stored_bytes = 0;
  };

  void group_by_first_tag();
  void cut_into_chunks();
  void compress_chunks(Codec codec);
  void gather(std::size_t first_record, const Cut& cut, char* to) const;

  std::vector<Source> records_;
  std::vector<Source> sorted_;
  std::vector<std::uint32_t> group_of_;
  std::vector<Group> groups_;
  std::vector<Cut> cuts_;
  RunIds ids_;
  std::string stored_ids_;
  std::string marks_;
  std::size_t content_bytes_ = 0;
  HashNumbering numbering_;
  ChunkIndexer indexer_;
  Codecs codecs_;
  std::string plain_;
  std::string compressed_;  // The payloads of the compressed chunks, end to end.
};

}  // namespace sluice::engine
