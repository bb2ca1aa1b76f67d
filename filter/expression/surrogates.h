#pragma once

#include <span>

namespace sluice::filter::sql {

// Overwrites each JSON escape of half a surrogate pair with the escape of U+FFFD.
void replace_lone_surrogates(std::span<char> json) noexcept;

}  // namespace sluice::filter::sql
