#include "index/census.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "filter/field_set.h"
#include "io/support/bytes.h"

namespace sluice::index {
namespace {

// The estimate's standard error is one over the root of this.
constexpr std::size_t kHashesKept = 256;

void keep_if_low(std::vector<std::uint32_t>& lowest, std::uint32_t hash) {
  if (lowest.size() == kHashesKept && hash >= lowest.back()) return;
  const auto place = std::ranges::lower_bound(lowest, hash);
  if (place != lowest.end() && *place == hash) return;
  lowest.insert(place, hash);
  if (lowest.size() > kHashesKept) lowest.pop_back();
}

}  // namespace

std::uint64_t Census::Field::estimate_values() const {
  if (lowest_hashes.size() < kHashesKept) return lowest_hashes.size();
  const double estimate = (kHashesKept - 1) * 0x1p32 / (lowest_hashes.back() + 1.0);
  return std::min<std::uint64_t>(std::max<std::uint64_t>(std::llround(estimate), kHashesKept),
                                 sightings);
}

Census::Field* Census::find_or_add(std::string_view name) {
  const auto place = std::ranges::lower_bound(fields_, name, std::less(), &Field::name);
  if (place != fields_.end() && place->name == name) return &*place;
  const auto number = static_cast<std::size_t>(place - fields_.begin());
  if (number == filter::FieldSet::kMaxFields || name.size() > filter::FieldSet::kMaxNameBytes) {
    return nullptr;
  }
  fields_.insert(place, {std::string(name)});
  if (fields_.size() > filter::FieldSet::kMaxFields) fields_.pop_back();
  return &fields_[number];
}

void Census::add(std::string_view tag, filter::TagHash hash) {
  Field* const field = find_or_add(filter::field_of(tag));
  if (!field) return;
  ++field->sightings;
  keep_if_low(field->lowest_hashes, static_cast<std::uint32_t>(std::to_underlying(hash)));
}

void Census::merge(const Census& other) {
  for (const Field& theirs : other.fields_) {
    Field* const field = find_or_add(theirs.name);
    if (!field) return;
    field->sightings += theirs.sightings;
    for (const std::uint32_t hash : theirs.lowest_hashes) keep_if_low(field->lowest_hashes, hash);
  }
}

void Census::encode(std::string& to) const {
  for (const Field& field : fields_) {
    io::append_counted<std::uint8_t>(to, field.name);
    to += io::bytes_of(field.sightings);
    io::append_counted<std::uint16_t>(to, io::bytes_of(std::span(field.lowest_hashes)));
  }
}

std::optional<Census> Census::decode(std::string_view bytes) {
  Census census;
  for (io::ByteReader reader(bytes); !reader.empty();) {
    Field* const field = census.find_or_add(reader.take_counted<std::uint8_t>());
    if (!field) return std::nullopt;
    field->sightings = reader.take<std::uint64_t>();
    io::ByteReader hashes(reader.take_counted<std::uint16_t>());
    while (!hashes.empty()) keep_if_low(field->lowest_hashes, hashes.take<std::uint32_t>());
    if (!reader.ok() || !hashes.ok()) return std::nullopt;
  }
  return census;
}

}  // namespace sluice::index
