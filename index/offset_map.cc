#include "index/offset_map.h"

#include <algorithm>
#include <utility>

#include "index/make_room.h"
#include "io/support/bytes.h"
#include "io/varint.h"

namespace sluice::index {
namespace {

using Stretch = OffsetMap::Stretch;

constexpr std::size_t kStretchRecords = 512;
// So many share one byte that bounds their times.
constexpr std::size_t kRecordsPerLevel = 4;

bool has_levels(const Stretch& stretch) { return stretch.min_time_ns < stretch.max_time_ns; }

// In which 256th of the stretch's times this one lies.
std::uint8_t level_of(const Stretch& stretch, std::int64_t time_ns) {
  const auto since_first = [&](std::int64_t later_ns) {
    return static_cast<std::uint64_t>(later_ns) - static_cast<std::uint64_t>(stretch.min_time_ns);
  };
  return static_cast<std::uint8_t>(since_first(time_ns) /
                                   (since_first(stretch.max_time_ns) / 256 + 1));
}

}  // namespace

const Stretch* OffsetMap::find(std::span<const Stretch> stretches, const Wanted& wanted) {
  for (const Stretch& stretch : stretches) {
    if (stretch.first_offset >= wanted.end_offset) break;
    if (stretch.end_offset() > wanted.from_offset && stretch.max_time_ns >= wanted.min_time_ns) {
      return &stretch;
    }
  }
  return nullptr;
}

std::optional<OffsetMap::Spot> OffsetMap::locate(const Stretch& stretch, std::string_view bytes,
                                                 const Wanted& wanted) {
  io::ByteReader reader(bytes);
  const std::string_view zones = reader.take_bytes(stretch.record_count);
  const std::string_view levels = reader.take_bytes(
      has_levels(stretch) ? (stretch.record_count + kRecordsPerLevel - 1) / kRecordsPerLevel : 0);
  if (!reader.ok() || stretch.zone_bytes == 0) return std::nullopt;
  const bool by_time = has_levels(stretch) && wanted.min_time_ns > stretch.min_time_ns;
  std::uint8_t min_level = by_time ? level_of(stretch, wanted.min_time_ns) : 0;

  Spot spot{.zone_bytes = stretch.zone_bytes,
            .end_offset = std::min(stretch.end_offset(), wanted.end_offset)};
  std::size_t left = std::max<std::size_t>(wanted.record_count, by_time ? kRecordsPerLevel : 1);
  std::uint64_t offset = stretch.first_offset;
  for (std::size_t number = 0; number < zones.size(); ++number, ++offset) {
    if (stretch.offset_count != stretch.record_count) offset += io::take_varint(reader);
    if (offset >= spot.end_offset) break;
    if (offset < wanted.from_offset) continue;
    if (min_level > 0 && static_cast<std::uint8_t>(levels[number / kRecordsPerLevel]) < min_level) {
      continue;
    }
    min_level = 0;  // A reader that starts here wants those after it, whatever their times.
    spot.zones.set(static_cast<std::uint8_t>(zones[number]));
    if (--left == 0) spot.end_offset = offset + 1;
  }
  return reader.ok() ? std::optional(spot) : std::nullopt;
}

std::vector<Stretch> OffsetMap::decode_stretches(std::string_view stored) {
  std::vector<Stretch> stretches(stored.size() / sizeof(Stretch));
  io::ByteReader reader(stored);
  for (Stretch& stretch : stretches) stretch = reader.take<Stretch>();
  return stretches;
}

void OffsetMap::clear() {
  stretches_.clear();
  settled_count_ = 0;
  bytes_.clear();
}

void OffsetMap::add_run(std::span<const Record> records, std::uint32_t zone_bytes) {
  bytes_.reserve(bytes_.size() + records.size() + records.size() / kRecordsPerLevel + 1);
  for (std::size_t first = 0; first < records.size(); first += kStretchRecords) {
    add_stretch(records.subspan(first, std::min(kStretchRecords, records.size() - first)),
                zone_bytes);
  }
}

void OffsetMap::add_stretch(std::span<const Record> records, std::uint32_t zone_bytes) {
  Stretch stretch{.first_offset = records.front().offset_delta,
                  .offset_count = records.back().offset_delta - records.front().offset_delta + 1,
                  .zone_bytes = zone_bytes,
                  .position = static_cast<std::uint32_t>(bytes_.size()),
                  .record_count = static_cast<std::uint16_t>(records.size())};
  bytes_.resize(bytes_.size() + records.size());
  char* zone = &bytes_[stretch.position];
  for (const Record& record : records) {
    *zone++ = static_cast<char>(record.zone);
    stretch.min_time_ns = std::min(stretch.min_time_ns, record.time_ns);
    stretch.max_time_ns = std::max(stretch.max_time_ns, record.time_ns);
  }
  for (std::size_t first = 0; has_levels(stretch) && first < records.size();
       first += kRecordsPerLevel) {
    const auto some = records.subspan(first, std::min(kRecordsPerLevel, records.size() - first));
    bytes_ +=
        static_cast<char>(level_of(stretch, std::ranges::max(some, {}, &Record::time_ns).time_ns));
  }
  if (stretch.offset_count != stretch.record_count) {
    std::uint32_t next_delta = records.front().offset_delta;
    for (const Record& record : records) {
      io::append_varint(bytes_,
                        record.offset_delta - std::exchange(next_delta, record.offset_delta + 1));
    }
  }
  stretch.size_bytes = static_cast<std::uint16_t>(bytes_.size() - stretch.position);
  stretches_.push_back(stretch);
}

void OffsetMap::begin_run_at(std::uint64_t first_offset) {
  for (; settled_count_ < stretches_.size(); ++settled_count_) {
    stretches_[settled_count_].first_offset += first_offset;
  }
}

void OffsetMap::set_time(std::int64_t time_ns) {
  for (Stretch& stretch : stretches_) stretch.min_time_ns = stretch.max_time_ns = time_ns;
}

void OffsetMap::append(const OffsetMap& later) {
  make_room(stretches_, later.stretches_.size());
  make_room(bytes_, later.bytes_.size());
  for (const Stretch& stretch : later.stretches_) {
    stretches_.emplace_back(stretch).position += static_cast<std::uint32_t>(bytes_.size());
  }
  settled_count_ = stretches_.size();
  bytes_ += later.bytes_;
}

std::optional<OffsetMap::Spot> OffsetMap::locate(const Wanted& wanted) const {
  const Stretch* const stretch = find(stretches_, wanted);
  if (stretch == nullptr || stretch->position > bytes_.size()) return std::nullopt;
  return locate(*stretch, bytes().substr(stretch->position, stretch->size_bytes), wanted);
}

void OffsetMap::assign(std::vector<Stretch> stretches, std::string_view bytes) {
  stretches_ = std::move(stretches);
  settled_count_ = stretches_.size();
  bytes_ = bytes;
}

}  // namespace sluice::index
