#pragma once

#include <algorithm>
#include <cstddef>

namespace sluice::index {

// Grows `items` as adding `count` more would, so that adding them cannot fail.
template <typename Items>
void make_room(Items& items, std::size_t count) {
  if (items.size() + count > items.capacity()) {
    items.reserve(items.size() + std::max(items.size(), count));
  }
}

}  // namespace sluice::index
