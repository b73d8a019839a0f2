// Sines and cosines in SIMD lanes, several times faster than the C library's.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <numbers>

#include "common/lanes.hpp"

namespace duomind {
namespace detail {

constexpr double inverse_factorial(int n) { return n == 0 ? 1 : inverse_factorial(n - 1) / n; }

/// The Taylor series 1/kPower! - x²/(kPower + 2)! + ..., up to the term in 1/kLastPower!. Taking the terms in pairs
/// halves the chain of operations that wait for each other.
template <int kPower, int kLastPower, class T>
[[gnu::always_inline]] inline T alternating_series(T square) {
  constexpr double kFirst = inverse_factorial(kPower), kSecond = inverse_factorial(kPower + 2);
  T sum = filled<T>(kFirst);
  if constexpr (kPower + 2 <= kLastPower) sum -= square * filled<T>(kSecond);
  if constexpr (kPower + 4 <= kLastPower) sum += square * square * alternating_series<kPower + 4, kLastPower>(square);
  return sum;
}

template <class T>
[[gnu::always_inline]] inline void sine_cosine_by_quadrant(T angle, T& sine, T& cosine) {
  using Bits = decltype(angle < angle);
  constexpr bool kFloat = std::is_same_v<T, Float8>;
  constexpr int kSignBit = kFloat ? 31 : 63;
  // Adding this rounds to a whole number, and leaves it in the low bits.
  const T rounder = filled<T>(kFloat ? 0x1.8p23 : 0x1.8p52);
  // pi/2 in two parts. The first is short, so that its whole multiples are exact.
  const T head = filled<T>(kFloat ? 0x1.922p0 : 0x1.921fb544p0);
  const T tail = filled<T>(kFloat ? -4.454455103380769e-6 : 6.077100506506192e-11);

  const T shifted = angle * filled<T>(2 / std::numbers::pi) + rounder;
  const T quadrant = shifted - rounder;
  const T rest = (angle - quadrant * head) - quadrant * tail;
  const T square = rest * rest;
  const T odd = rest - rest * square * alternating_series<3, (kFloat ? 9 : 15)>(square);
  const T even = alternating_series<0, (kFloat ? 8 : 16)>(square);

  const Bits count = (Bits)shifted;
  const Bits swap = ((Bits)odd ^ (Bits)even) & -(count & 1);
  sine = (T)((Bits)odd ^ swap ^ ((count & 2) << (kSignBit - 1)));
  cosine = (T)((Bits)even ^ swap ^ (((count + 1) & 2) << (kSignBit - 1)));
}

}  // namespace detail

/// To 1.5e-7, for angles up to 5,000 rad.
[[gnu::always_inline]] inline void sine_cosine(Float8 angle, Float8& sine, Float8& cosine) {
  detail::sine_cosine_by_quadrant(angle, sine, cosine);
}

inline void sine_cosine(double angle, double& sine, double& cosine) {
  sine = std::sin(angle);
  cosine = std::cos(angle);
}

/// To 3e-16, for any angle.
[[gnu::always_inline]] inline void sine_cosine(Double4 angle, Double4& sine, Double4& cosine) {
  constexpr double kLargestExactAngle = 1e6;
  detail::sine_cosine_by_quadrant(angle, sine, cosine);
  const Double4 square = angle * angle;
  if (square[0] + square[1] + square[2] + square[3] > kLargestExactAngle * kLargestExactAngle) [[unlikely]] {
    for (int lane = 0; lane < kDoubleLanes; ++lane) {
      sine[lane] = std::sin(angle[lane]);
      cosine[lane] = std::cos(angle[lane]);
    }
  }
}

template <class T>
void sines_cosines(const T* angles, int count, T* sines, T* cosines) {
  for (int index = 0; index < count; ++index) sine_cosine(angles[index], sines[index], cosines[index]);
}

/// Works four at a time, so the results need room for `count` rounded up to a multiple of four.
inline void sines_cosines(const double* angles, int count, double* sines, double* cosines) {
  for (int first = 0; first < count; first += kDoubleLanes) {
    const auto angle = [&](int lane) { return angles[std::min(first + lane, count - 1)]; };
    Double4 sine, cosine;
    sine_cosine(Double4{angle(0), angle(1), angle(2), angle(3)}, sine, cosine);
    std::memcpy(sines + first, &sine, sizeof sine);
    std::memcpy(cosines + first, &cosine, sizeof cosine);
  }
}

}  // namespace duomind
