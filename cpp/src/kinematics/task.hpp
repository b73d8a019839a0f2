// The task "put the tool on this pose", linearised at one configuration, for doubles and SIMD lanes.
#pragma once

#include <array>

#include "kinematics/forward.hpp"

namespace duomind {

/// Along the base frame's axes.
template <class T>
struct Twist {
  Triple<T> linear, angular;

  friend Twist operator-(const Twist& a, const Twist& b) { return {a.linear - b.linear, a.angular - b.angular}; }
  friend Twist operator*(const Twist& a, const T& factor) {
    return {scaled(a.linear, factor), scaled(a.angular, factor)};
  }
  friend T inner(const Twist& a, const Twist& b) { return sum_of_dots(a.linear, b.linear, a.angular, b.angular); }

  [[nodiscard]] std::array<T, 6> entries() const {
    const Vec3<T> v = unpack(linear), w = unpack(angular);
    return {v.x, v.y, v.z, w.x, w.y, w.z};
  }
};

/// One value for each joint. Only the chain's first size() are used.
template <class T>
using PerJoint = std::array<T, kMaxJoints>;

/// Turns a column for each link into one for each free joint.
template <class T>
[[gnu::noinline]] void add_up_couplings(const Chain& chain, Twist<T>* columns) {
  PerJoint<Twist<T>> of_links;
  std::copy_n(columns, chain.link_count(), of_links.begin());
  std::fill_n(columns, chain.size(), Twist<T>{});
  for (int link = 0; link < chain.link_count(); ++link) {
    const Coupling& coupling = chain.coupling(link);
    columns[coupling.joint] = columns[coupling.joint] - of_links[link] * filled<T>(-coupling.multiplier);
  }
}

/// Fills the Jacobian's columns, with lengths multiplied by `per_metre`, and returns the tool's pose. It needs room for
/// a column for each link.
template <class T>
[[gnu::always_inline]] inline PackedRigid<T> jacobian_columns(const Chain& chain, const T* q, T per_metre,
                                                              Twist<T>* columns) {
  const PackedRigid<T> tool = forward_frames(
      chain, q, [&](int index, const PackedRigid<T>& frame) { columns[index] = {frame.origin, frame.z}; });
  for (int index = 0, size = chain.link_count(); index < size; ++index) {
    const Triple<T> pivot = columns[index].linear, axis = columns[index].angular;
    if (chain.link_joint(index).prismatic) [[unlikely]] {
      columns[index] = {scaled(axis, per_metre), Triple<T>{}};
    } else {
      columns[index].linear = scaled(cross(axis, tool.origin - pivot), per_metre);
    }
  }
  if (chain.has_mimics()) [[unlikely]]
    add_up_couplings(chain, columns);
  return tool;
}

/// The unit quaternion (x, y, z, w), with w >= 0, of the turn that takes `from`'s axes onto `to`'s.
template <class T>
[[gnu::always_inline]] inline std::array<T, 4> turn_between(const PackedRigid<T>& from, const Rigid<ScalarOf<T>>& to) {
  const auto row = [&](auto a, auto b, auto c) -> Vec3<T> {
    return unpack(scaled(from.x, a) + scaled(from.y, b) + scaled(from.z, c));
  };
  // The rows of the turn's matrix.
  const Vec3<T> x = row(to.x.x, to.y.x, to.z.x), y = row(to.x.y, to.y.y, to.z.y), z = row(to.x.z, to.y.z, to.z.z);
  // Each candidate is the quaternion times four times one of its own entries. The largest is well conditioned at
  // every angle, half turns included.
  std::array<T, 4> best{z.y - y.z, x.z - z.x, y.x - x.y, 1 + x.x + y.y + z.z};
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
  const T size = sqrt(largest) * (filled<T>(0.5) / largest);
  const T scale = best[3] < 0 ? -size : size;
  return {best[0] * scale, best[1] * scale, best[2] * scale, best[3] * scale};
}

/// The length that counts as much as one radian. It grows with the arm, so that one tuning suits every size.
inline double lever(const Chain& chain) { return std::max(0.3 * chain.reach(), 0.01); }

/// Lengths are in levers.
template <class T>
struct Task {
  Task(const Chain& chain, const T* q, const Rigid<ScalarOf<T>>& X_base_target, Match match = Match::kPose)
      : size(chain.size()) {
    const T per_metre = filled<T>(1 / lever(chain));
    const PackedRigid<T> tool = jacobian_columns(chain, q, per_metre, columns.data());
    const auto [x, y, z, w] = turn_between(tool, X_base_target);
    // The series of 2 asin(s) / s: the angle where precision matters, and four fifths of it at a half turn.
    const T square = x * x + y * y + z * z;
    const T stretch = 2 + square * (filled<T>(1.0 / 3) + square * filled<T>(0.15));
    error = {scaled(pack<T>(X_base_target.origin) - tool.origin, per_metre), scaled(Triple<T>{x, y, z}, stretch)};
    if (match == Match::kPosition) [[unlikely]] {
      error.angular = Triple<T>{};
      for (int joint = 0; joint < size; ++joint) columns[joint].angular = Triple<T>{};
    }
  }

  /// Shortens the error to at most `longest`, keeping its direction, and returns its new squared length.
  T clamp_error(double longest) {
    const T square = inner(error, error);
    const T most = filled<T>(longest * longest);
    if (any(square > most)) error = error * sqrt(most / max(square, most));
    return min(square, most);
  }

  int size;
  PerJoint<Twist<T>> columns;
  Twist<T> error;
};

}  // namespace duomind
