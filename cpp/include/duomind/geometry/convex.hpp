// Distances between convex shapes, which are known only by their farthest point in each direction.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "duomind/geometry/lane_tools.hpp"

namespace duomind {

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

inline constexpr Rigid<float> kIdentity{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {0, 0, 0}};

/// A view of the hull of some points, grown by `rounding`.
struct Convex {
  /// A box or a cylinder is centred on the frame, and `points` are the corners of that box, the positive one last.
  enum class Kind : std::uint8_t { kPoints, kBox, kCylinder };

  std::span<const Vec3<Float8>> points;
  Vec3<float> centre{};  ///< With `radius`, a sphere around it.
  float radius = 0;
  float rounding = 0;
  Kind kind = Kind::kPoints;

  /// Its farthest point in that direction, without the rounding.
  [[nodiscard]] Vec3<double> support(const Vec3<double>& direction) const;
};

struct PlacedConvex {
  Convex shape;
  Rigid<double> pose;

  [[nodiscard]] Vec3<double> support(const Vec3<double>& direction) const {
    return pose.apply(shape.support(pose.unrotate(direction)));
  }
};

/// Where two shapes `a` and `b` come nearest, or overlap most.
struct Proximity {
  double distance;      ///< The gap along `normal`, so never more than the true one. Negative for an overlap.
  Vec3<double> normal;  ///< The way in which `a` gets away from `b` soonest.
  Vec3<double> on_a, on_b;
};

/// Exact to about 0.1 micrometre, unless the distance is found to be at least `enough`, or under `too_little`. The same
/// arguments give the same bits, and it never allocates.
Proximity proximity(const PlacedConvex& a, const PlacedConvex& b, double enough = kUnbounded,
                    double too_little = -kUnbounded);

/// Eight to a block. Spare lanes repeat the last.
std::vector<Vec3<Float8>> in_blocks(std::span<const Eigen::Vector3d> points);

template <class To, class From>
Vec3<To> cast(const Vec3<From>& v) {
  return {static_cast<To>(v.x), static_cast<To>(v.y), static_cast<To>(v.z)};
}
template <class To, class From>
Rigid<To> cast(const Rigid<From>& pose) {
  return {cast<To>(pose.x), cast<To>(pose.y), cast<To>(pose.z), cast<To>(pose.origin)};
}

inline Vec3<float> to_floats(const Eigen::Vector3d& v) { return cast<float>(Vec3<double>{v.x(), v.y(), v.z()}); }
template <class T>
Eigen::Vector3d to_eigen(const Vec3<T>& v) {
  return {v.x, v.y, v.z};
}

/// The positive one last.
inline Vec3<Float8> box_corners(const Vec3<float>& half) {
  return {Float8{-1, 1, -1, 1, -1, 1, -1, 1} * half.x, Float8{-1, -1, 1, 1, -1, -1, 1, 1} * half.y,
          Float8{-1, -1, -1, -1, 1, 1, 1, 1} * half.z};
}

template <class T>
T length(const Vec3<T>& v) {
  return std::sqrt(dot(v, v));
}

}  // namespace duomind
