// The task "put the tool on this pose", linearised at one configuration, for doubles and SIMD lanes.
#pragma once

#include <array>

#include "kinematics/forward.hpp"

namespace duomind {

/// Linear, then angular, along the base frame's axes.
template <class T>
using Twist = std::array<T, 6>;

/// One value for each joint. Only the chain's first size() are used.
template <class T>
using PerJoint = std::array<T, kMaxJoints>;

template <class T>
T inner(const Twist<T>& a, const Twist<T>& b) {
  return (a[0] * b[0] + a[1] * b[1] + a[2] * b[2]) + (a[3] * b[3] + a[4] * b[4] + a[5] * b[5]);
}

/// Fills the Jacobian's columns, with lengths multiplied by `per_metre`, and returns the tool's pose.
template <class T>
Rigid<T> jacobian_columns(const Chain& chain, const T* q, T per_metre, Twist<T>* columns) {
  const Rigid<T> tool = forward(chain, q, [&](int index, const Rigid<T>& frame) {
    columns[index] = {frame.origin.x, frame.origin.y, frame.origin.z, frame.z.x, frame.z.y, frame.z.z};
  });
  for (int index = 0; index < chain.size(); ++index) {
    Twist<T>& column = columns[index];
    const Vec3<T> axis{column[3], column[4], column[5]};
    if (chain.joint(index).prismatic) {
      column = {axis.x * per_metre, axis.y * per_metre, axis.z * per_metre, T{}, T{}, T{}};
    } else {
      const Vec3<T> linear = cross(axis, tool.origin - Vec3<T>{column[0], column[1], column[2]});
      column[0] = linear.x * per_metre;
      column[1] = linear.y * per_metre;
      column[2] = linear.z * per_metre;
    }
  }
  return tool;
}

/// The unit quaternion (x, y, z, w), with w >= 0, of the turn that takes `from`'s axes onto `to`'s.
template <class T, class U>
std::array<T, 4> turn_between(const Rigid<T>& from, const Rigid<U>& to) {
  const auto image_of = [&](const T& x, const T& y, const T& z) { return to.rotate(Vec3<T>{x, y, z}); };
  const Vec3<T> x = image_of(from.x.x, from.y.x, from.z.x);
  const Vec3<T> y = image_of(from.x.y, from.y.y, from.z.y);
  const Vec3<T> z = image_of(from.x.z, from.y.z, from.z.z);
  // Each candidate is the quaternion times four times one of its own entries. The largest is well conditioned at
  // every angle, half turns included.
  std::array<T, 4> best{y.z - z.y, z.x - x.z, x.y - y.x, 1 + x.x + y.y + z.z};
  const auto [wx, wy, wz, ww] = best;
  T largest = ww;
  const auto consider = [&](const T& size, const std::array<T, 4>& candidate) {
    const auto larger = size > largest;
    for (int entry = 0; entry < 4; ++entry) best[entry] = larger ? candidate[entry] : best[entry];
    largest = max(size, largest);
  };
  if (any(ww < 1)) {
    const T xx = 1 + x.x - y.y - z.z, yy = 1 - x.x + y.y - z.z, zz = 1 - x.x - y.y + z.z;
    const T xy = x.y + y.x, xz = x.z + z.x, yz = y.z + z.y;
    consider(xx, {xx, xy, xz, wx});
    consider(yy, {xy, yy, yz, wy});
    consider(zz, {xz, yz, zz, wz});
  }
  const T size = 1 / sqrt(best[0] * best[0] + best[1] * best[1] + best[2] * best[2] + best[3] * best[3]);
  const T scale = best[3] < 0 ? -size : size;
  return {best[0] * scale, best[1] * scale, best[2] * scale, best[3] * scale};
}

/// The length that counts as much as one radian. It grows with the arm, so that one tuning suits every size.
inline double lever(const Chain& chain) { return std::max(0.3 * chain.reach(), 0.01); }

/// Lengths are in levers.
template <class T>
struct Task {
  Task(const Chain& chain, const T* q, const Rigid<ScalarOf<T>>& X_base_target) : size(chain.size()) {
    const T per_metre = filled<T>(1 / lever(chain));
    const Rigid<T> tool = jacobian_columns(chain, q, per_metre, columns.data());
    const auto [x, y, z, w] = turn_between(tool, X_base_target);
    // The series of 2 asin(s) / s: the angle where precision matters, and four fifths of it at a half turn.
    const T square = x * x + y * y + z * z;
    const T stretch = 2 + square * (filled<T>(1.0 / 3) + square * filled<T>(0.15));
    error = {(X_base_target.origin.x - tool.origin.x) * per_metre,
             (X_base_target.origin.y - tool.origin.y) * per_metre,
             (X_base_target.origin.z - tool.origin.z) * per_metre,
             x * stretch,
             y * stretch,
             z * stretch};
  }

  /// Shortens the error to at most `longest`, keeping its direction, and returns its new length.
  T clamp_error(double longest) {
    const T length = sqrt(inner(error, error));
    const T scale = filled<T>(longest) / max(length, filled<T>(longest));
    for (T& entry : error) entry *= scale;
    return min(length, filled<T>(longest));
  }

  int size;
  PerJoint<Twist<T>> columns;
  Twist<T> error;
};

}  // namespace duomind
