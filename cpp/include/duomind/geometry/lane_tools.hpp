// Moving numbers between SIMD lanes.
#pragma once

#include <array>
#include <limits>
#include <span>

#include "duomind/common/simd.hpp"
#include "duomind/kinematics/rigid.hpp"

namespace duomind {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline float greatest(Float8 values) { return -least(-values); }

inline Float8 as_share(Float8 value) { return min(max(value, Float8{}), splat(1)); }

inline Vec3<Float8> in_all_lanes(const Vec3<float>& point) { return {splat(point.x), splat(point.y), splat(point.z)}; }

/// One bit for each vector that is shorter than its `length`.
inline unsigned lanes_within(const Vec3<Float8>& vectors, Float8 length) {
  return lane_bits(dot(vectors, vectors) < length * length);
}

/// One lane of eight points, or of eight poses.
inline Vec3<float> lane_of(const Vec3<Float8>& points, int lane) {
  return {points.x[lane], points.y[lane], points.z[lane]};
}
inline void set_lane(Vec3<Float8>& points, int lane, const Vec3<float>& point) {
  points.x[lane] = point.x;
  points.y[lane] = point.y;
  points.z[lane] = point.z;
}
inline Rigid<float> lane_of(const Rigid<Float8>& poses, int lane) {
  return {lane_of(poses.x, lane), lane_of(poses.y, lane), lane_of(poses.z, lane), lane_of(poses.origin, lane)};
}

/// Lane j of entry i becomes lane i of entry j.
inline void transpose(std::span<Vec3<Float8>, kLanes> points) {
  for (const auto axis : {&Vec3<Float8>::x, &Vec3<Float8>::y, &Vec3<Float8>::z}) {
    std::array<Float8, kLanes> twos, fours;
    for (int row = 0; row < kLanes; row += 2) {
      twos[row] = __builtin_shufflevector(points[row].*axis, points[row + 1].*axis, 0, 8, 1, 9, 4, 12, 5, 13);
      twos[row + 1] = __builtin_shufflevector(points[row].*axis, points[row + 1].*axis, 2, 10, 3, 11, 6, 14, 7, 15);
    }
    for (int pair = 0; pair < kLanes / 2; ++pair) {
      const int row = pair / 2 * 4 + pair % 2;
      fours[2 * pair] = __builtin_shufflevector(twos[row], twos[row + 2], 0, 1, 8, 9, 4, 5, 12, 13);
      fours[2 * pair + 1] = __builtin_shufflevector(twos[row], twos[row + 2], 2, 3, 10, 11, 6, 7, 14, 15);
    }
    for (int row = 0; row < kLanes / 2; ++row) {
      points[row].*axis = __builtin_shufflevector(fours[row], fours[row + 4], 0, 1, 2, 3, 8, 9, 10, 11);
      points[row + 4].*axis = __builtin_shufflevector(fours[row], fours[row + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
  }
}

}  // namespace duomind
