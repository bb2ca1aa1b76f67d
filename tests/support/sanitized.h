#pragma once

namespace sluice::test {

// The longest sweeps run in full in the optimized build, and as a sample under a sanitizer.
#ifdef SLUICE_SANITIZED
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

}  // namespace sluice::test
