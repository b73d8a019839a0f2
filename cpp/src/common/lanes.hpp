// What lets one formula serve a double, four doubles and eight floats.
#pragma once

#include <concepts>
#include <type_traits>

#include "duomind/common/simd.hpp"

namespace duomind {

inline constexpr int kDoubleLanes = 4;
using Double4 = double __attribute__((vector_size(32)));

template <class T>
using ScalarOf = std::conditional_t<std::is_same_v<T, Float8>, float, double>;

/// `value` in every lane.
template <class T>
T filled(double value) {
  return static_cast<ScalarOf<T>>(value) - T{};
}

template <std::floating_point T>
T min(T a, T b) {
  return a < b ? a : b;
}
template <std::floating_point T>
T max(T a, T b) {
  return a > b ? a : b;
}
template <std::floating_point T>
T sqrt(T a) {
  return std::sqrt(a);
}

inline bool any(bool holds) { return holds; }
inline bool any(Int8 holds) { return lane_bits(holds) != 0; }

}  // namespace duomind
