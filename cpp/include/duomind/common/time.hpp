#pragma once

#include <cstdint>

namespace duomind {

/// Nanoseconds, on the caller's clock.
using Stamp = std::int64_t;

/// A count of ticks since the controller started.
using Tick = std::int64_t;

inline constexpr Stamp kTickNanoseconds = 20'000'000;
inline constexpr double kTickSeconds = 0.02;

}  // namespace duomind
