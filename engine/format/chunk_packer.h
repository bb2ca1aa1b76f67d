#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "engine/format/run_format.h"
#include "filter/bloom.h"
#include "io/support/short_bytes.h"

namespace sluice::engine {

// What a chunk's records take at most, unless it has just one.
inline constexpr std::size_t kChunkPayloadBytes = (std::size_t{16} << 10) - sizeof(ChunkHeader);

// Writes a chunk's records in the packed form, where each tag and header name is spelt out once.
class ChunkPacker {
 public:
  void begin(char* payload, std::int64_t run_append_time_ns) {
    payload_ = to_ = payload;
    run_append_time_ns_ = run_append_time_ns;
    if (has_spelt_) known_ = {};
    has_spelt_ = false;
    last_stored_tags_ = {};
    last_tag_count_ = -1;
  }

  struct Packed {
    StoredRecord record;
    bool repeats_tags = false;  // They are just those of the record before it.
  };

  // The record is in full, and fits so in what is left of kChunkPayloadBytes. Returns its copy.
  [[gnu::always_inline]] Packed add(const StoredRecord& record, std::uint32_t offset_delta) {
    RecordHeader header = record.header();
    header.offset_delta = offset_delta;
    char* const begin = to_;
    char* to = begin + sizeof(std::uint64_t);
    if (record.has(RecordHeader::kHasTime)) to = io::store(to, record.time_ns(0));
    header.flags &= ~RecordHeader::kHasAppendTime;
    if (const std::int64_t own_ns = record.append_time_ns(run_append_time_ns_);
        own_ns != run_append_time_ns_) {
      header.flags |= RecordHeader::kHasAppendTime;
      to = io::store(to, own_ns);
    }

    const char* from = record.tags_begin();
    const std::string_view body = record.body();
    const bool repeats_tags =
        header.tag_count == last_tag_count_ && from + last_stored_tags_.size() <= body.data() &&
        io::same_short_bytes({from, last_stored_tags_.size()}, last_stored_tags_);
    if (repeats_tags) {
      for (std::size_t number = 0; number < header.tag_count; ++number) {
        to = refer_to_tag(to, known_.last_tags[number]);
      }
      from += last_stored_tags_.size();
    } else {
      for (std::size_t number = 0; number < header.tag_count; ++number) {
        to = add_tag(to, StoredRecord::take_tag(from), known_.last_tags[number]);
      }
      last_stored_tags_ = {record.tags_begin(), from};
      last_tag_count_ = header.tag_count;
    }
    // The key is copied with the body, unless headers lie between them.
    const char* const headers =
        record.has(RecordHeader::kHasKey) ? StoredRecord::counted_at(from).end() : from;
    if (headers != body.data()) {
      to = add_headers(io::store_bytes(to, {from, headers}), {headers, body.begin()});
      from = body.data();
    }
    to_ = io::store_bytes(to, {from, body.end()});
    header.attribute_bytes =
        static_cast<std::uint16_t>(to_ - begin - sizeof(std::uint64_t) - body.size());
    io::store(begin, PackedHeader::from(header));
    return {StoredRecord(header, begin + sizeof(std::uint64_t), RecordForm::kPacked), repeats_tags};
  }

  std::size_t size_bytes() const { return static_cast<std::size_t>(to_ - payload_); }

 private:
  // Where something is spelt out in the payload. 0 if nowhere, since a record's header is there.
  using Place = std::uint16_t;

  // A slot keeps only the latest that fell in it. Forgetting one only has it spelt out again.
  struct Known {
    std::array<Place, limits::kMaxTags> last_tags;  // Of the last record that had as many.
    std::array<Place, 1024> tags;
    std::array<Place, 256> names;
  };

  Place place_of(const char* at) const { return static_cast<Place>(at - payload_); }

  char* add_tag(char* to, std::string_view tag, Place& last) {
    const auto holds_tag = [&](Place place) {
      return place != 0 && io::same_short_bytes(StoredRecord::counted_at(payload_ + place), tag);
    };
    if (!holds_tag(last)) {
      Place& slot = known_.tags[std::to_underlying(filter::hash_tag(tag)) % known_.tags.size()];
      if (!holds_tag(slot)) {
        has_spelt_ = true;
        last = slot = place_of(to);
        return io::store_short_bytes(io::store(to, static_cast<std::uint16_t>(tag.size())), tag);
      }
      last = slot;
    }
    return refer_to_tag(to, last);
  }

  char* refer_to_tag(char* to, Place place) const {
    return io::store(to, static_cast<std::uint16_t>(kTagIsRepeated + place_of(to) - place));
  }

  char* add_headers(char* to, std::string_view headers) {
    has_spelt_ = true;
    for (const char* from = headers.data(); from != headers.end();) {
      const char* const begin = from;
      const StoredRecord::StoredHeader stored = StoredRecord::take_header(from);
      const std::string_view name = stored.header.name;
      Place& slot = known_.names[std::to_underlying(filter::hash_tag(name)) % known_.names.size()];
      const char* const earlier = payload_ + slot;
      if (slot == 0 || name.size() <= sizeof(Place) ||
          std::string_view(earlier + 1, io::load<std::uint8_t>(earlier)) != name) {
        slot = place_of(to);
        to = io::store_bytes(to, {begin, from});
        continue;
      }
      const auto distance = static_cast<std::uint16_t>(to - earlier);
      to = io::store(io::store(to, std::uint8_t{0}),
                     static_cast<std::uint8_t>(stored.type + kNameIsRepeated));
      to = io::store_bytes(io::store(to, distance), stored.stored_value);
    }
    return to;
  }

  char* payload_ = nullptr;
  char* to_ = nullptr;
  std::int64_t run_append_time_ns_ = 0;
  std::string_view last_stored_tags_;  // In full, in the last record that was added.
  int last_tag_count_ = -1;
  Known known_{};
  bool has_spelt_ = false;
};

}  // namespace sluice::engine
