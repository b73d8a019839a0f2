// The compiler's vector types, and the few operations that they lack.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace duomind {

inline constexpr int kLanes = 8;
using Float8 = float __attribute__((vector_size(32)));
using Int8 = std::int32_t __attribute__((vector_size(32)));
/// Without AVX, GCC aligns these to only 16 bytes. A public type that holds one asks for this, so that it is the same
/// in a program with other CPU flags than the library's.
inline constexpr std::size_t kLaneAlignment = sizeof(Float8);

inline Float8 splat(float value) { return value - Float8{}; }
inline Float8 min(Float8 a, Float8 b) { return a < b ? a : b; }
inline Float8 max(Float8 a, Float8 b) { return a > b ? a : b; }
inline Float8 abs(Float8 a) { return (Float8)((Int8)a & 0x7fffffff); }

inline Float8 sqrt(Float8 a) {
#if defined(__AVX2__)
  return _mm256_sqrt_ps(a);
#else
  for (int lane = 0; lane < kLanes; ++lane) a[lane] = std::sqrt(a[lane]);
  return a;
#endif
}

/// One bit for each lane in which a comparison held.
inline unsigned lane_bits(Int8 holds) {
#if defined(__AVX2__)
  return static_cast<unsigned>(_mm256_movemask_ps((__m256)holds));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= static_cast<unsigned>(holds[lane]) & (1U << lane);
  return bits;
#endif
}

inline float least(Float8 a) {
  a = min(a, __builtin_shufflevector(a, a, 4, 5, 6, 7, 0, 1, 2, 3));
  a = min(a, __builtin_shufflevector(a, a, 2, 3, 0, 1, 6, 7, 4, 5));
  return min(a, __builtin_shufflevector(a, a, 1, 0, 3, 2, 5, 4, 7, 6))[0];
}

}  // namespace duomind
