// Composition and interpolation of transforms whose quaternions have unit length.
#pragma once

#include <cmath>

#include "duomind/frames/transform.hpp"

namespace duomind {

inline double dot(const Quaternion& a, const Quaternion& b) { return a.x * b.x + a.y * b.y + (a.z * b.z + a.w * b.w); }

inline Quaternion operator*(const Quaternion& a, const Quaternion& b) {
  return {a.w * b.x + a.x * b.w + (a.y * b.z - a.z * b.y), a.w * b.y + a.y * b.w + (a.z * b.x - a.x * b.z),
          a.w * b.z + a.z * b.w + (a.x * b.y - a.y * b.x), a.w * b.w - a.x * b.x - (a.y * b.y + a.z * b.z)};
}

inline Translation operator*(const Quaternion& q, const Translation& v) {
  const Translation c{2 * (q.y * v.z - q.z * v.y), 2 * (q.z * v.x - q.x * v.z), 2 * (q.x * v.y - q.y * v.x)};
  return {v.x + q.w * c.x + (q.y * c.z - q.z * c.y), v.y + q.w * c.y + (q.z * c.x - q.x * c.z),
          v.z + q.w * c.z + (q.x * c.y - q.y * c.x)};
}

inline Transform operator*(const Transform& X_a_b, const Transform& X_b_c) {
  const Translation turned = X_a_b.rotation * X_b_c.translation;
  const Translation& origin = X_a_b.translation;
  return {{origin.x + turned.x, origin.y + turned.y, origin.z + turned.z}, X_a_b.rotation * X_b_c.rotation};
}

inline Transform inverse(const Transform& X) {
  const Quaternion back{-X.rotation.x, -X.rotation.y, -X.rotation.z, X.rotation.w};
  return {back * Translation{-X.translation.x, -X.translation.y, -X.translation.z}, back};
}

using Double2 = double __attribute__((vector_size(16)));

/// sin(share * angle) / sin(angle) for two shares, and an angle of at most a quarter turn.
inline Double2 slerp_weights(Double2 shares, double cosine) {
  const double excess = cosine - 1;
  if (excess < -0.01) [[unlikely]] {
    const Double2 angles = shares * std::acos(cosine);
    return Double2{std::sin(angles[0]), std::sin(angles[1])} / std::sqrt(1 - cosine * cosine);
  }
  // Neighbouring samples are close. There the series in (cosine - 1) is exact to rounding, and has no pole at zero.
  Double2 sum{1, 1};
#pragma GCC unroll 6
  for (int term = 6; term > 0; --term) {
    const double scale = 1.0 / (term * (2 * term + 1));
    sum = 1 + sum * (excess * (shares * shares * scale - term * term * scale));
  }
  return shares * sum;
}

/// Linear in position, and at a steady rate along the shorter arc in rotation.
inline Transform interpolate(const Transform& from, const Transform& to, double share) {
  const auto& [p, a] = from;
  const auto& [r, b] = to;
  const double cosine = dot(a, b);
  const Double2 weights = slerp_weights(Double2{1 - share, share}, std::abs(cosine));
  const double u = weights[0], v = std::copysign(weights[1], cosine);
  return {{p.x + share * (r.x - p.x), p.y + share * (r.y - p.y), p.z + share * (r.z - p.z)},
          {u * a.x + v * b.x, u * a.y + v * b.y, u * a.z + v * b.z, u * a.w + v * b.w}};
}

/// Writes the 4x4 matrix, row by row.
inline void write_matrix(const Transform& X, double* matrix) {
  const auto& [x, y, z, w] = X.rotation;
  const double rows[4][4] = {{1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), X.translation.x},
                             {2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), X.translation.y},
                             {2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), X.translation.z},
                             {0, 0, 0, 1}};
  for (int entry = 0; entry < 16; ++entry) matrix[entry] = rows[entry / 4][entry % 4];
}

}  // namespace duomind
