// Points and rigid transforms over any number type, so that one formula serves doubles and SIMD lanes.
#pragma once

#include <Eigen/Geometry>

namespace duomind {

/// It converts to and from Eigen::Isometry3d, whose alignment changes with the CPU flags.
using Pose = Eigen::Transform<double, 3, Eigen::Isometry, Eigen::DontAlign>;

/// For the alignment, see `kLaneAlignment`.
template <class T>
struct alignas(sizeof(T)) Vec3 {
  T x, y, z;

  friend Vec3 operator+(const Vec3& a, const Vec3& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
  friend Vec3 operator-(const Vec3& a, const Vec3& b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
};

template <class A, class B>
auto scaled(const Vec3<A>& a, const B& factor) -> Vec3<decltype(a.x * factor)> {
  return {a.x * factor, a.y * factor, a.z * factor};
}

template <class A, class B>
auto dot(const Vec3<A>& a, const Vec3<B>& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <class T>
Vec3<T> cross(const Vec3<T>& a, const Vec3<T>& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

/// A frame's axes and origin, in its parent.
template <class T>
struct Rigid {
  Vec3<T> x, y, z, origin;

  template <class U>
  [[nodiscard]] auto rotate(const Vec3<U>& v) const {
    return scaled(x, v.x) + scaled(y, v.y) + scaled(z, v.z);
  }
  template <class U>
  [[nodiscard]] auto apply(const Vec3<U>& point) const {
    auto turned = rotate(point);
    return decltype(turned){turned.x + origin.x, turned.y + origin.y, turned.z + origin.z};
  }
  template <class U>
  [[nodiscard]] auto unrotate(const Vec3<U>& v) const -> Vec3<decltype(dot(x, v))> {
    return {dot(x, v), dot(y, v), dot(z, v)};
  }
  template <class U>
  [[nodiscard]] auto unapply(const Vec3<U>& point) const {
    return unrotate(Vec3<decltype(point.x - origin.x)>{point.x - origin.x, point.y - origin.y, point.z - origin.z});
  }
  template <class U>
  Rigid operator*(const Rigid<U>& child) const {
    return {rotate(child.x), rotate(child.y), rotate(child.z), apply(child.origin)};
  }
};

template <class T>
Rigid<T> to_rigid(const Pose& pose) {
  const auto column = [&](int index) {
    return Vec3<T>{static_cast<T>(pose(0, index)), static_cast<T>(pose(1, index)), static_cast<T>(pose(2, index))};
  };
  return {column(0), column(1), column(2), column(3)};
}

inline Pose to_pose(const Rigid<double>& rigid) {
  Pose pose = Pose::Identity();
  pose.affine() << rigid.x.x, rigid.y.x, rigid.z.x, rigid.origin.x, rigid.x.y, rigid.y.y, rigid.z.y, rigid.origin.y,
      rigid.x.z, rigid.y.z, rigid.z.z, rigid.origin.z;
  return pose;
}

/// A pose as NumPy holds it: 16 numbers, row by row.
inline constexpr int kPoseSize = 16;
using RowMajorPose = Eigen::Matrix<double, 4, 4, Eigen::RowMajor>;

inline Pose load_pose(const double* rows) {
  Pose pose;
  pose.affine() = Eigen::Map<const RowMajorPose>(rows).topRows<3>();
  return pose;
}

inline void store_pose(const Pose& pose, double* rows) { Eigen::Map<RowMajorPose>{rows} = pose.matrix(); }

}  // namespace duomind
