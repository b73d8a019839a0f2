// A 3-vector in its fastest form: three doubles share one AVX register, and SIMD lanes take one each.
#pragma once

#include "common/lanes.hpp"
#include "duomind/kinematics/rigid.hpp"

namespace duomind {

template <class T>
const Vec3<T>& unpack(const Vec3<T>& v) {
  return v;  // NOLINT(bugprone-return-const-ref-from-parameter): saves copying three registers
}

#if defined(__AVX2__)

struct PackedVec3 {
  Double4 lanes;

  PackedVec3() = default;
  explicit PackedVec3(Double4 xyz0) : lanes(xyz0) {}
  PackedVec3(double x, double y, double z) : lanes{x, y, z, 0} {}

  friend PackedVec3 operator+(PackedVec3 a, PackedVec3 b) { return PackedVec3(a.lanes + b.lanes); }
  friend PackedVec3 operator-(PackedVec3 a, PackedVec3 b) { return PackedVec3(a.lanes - b.lanes); }
  friend PackedVec3 scaled(PackedVec3 a, double factor) { return PackedVec3(a.lanes * factor); }
  friend Vec3<double> unpack(const PackedVec3& a) { return {a.lanes[0], a.lanes[1], a.lanes[2]}; }
  friend PackedVec3 cross(PackedVec3 a, PackedVec3 b) {
    const auto yzx = [](Double4 v) { return __builtin_shufflevector(v, v, 1, 2, 0, 3); };
    return PackedVec3(yzx(a.lanes * yzx(b.lanes) - yzx(a.lanes) * b.lanes));
  }
  /// a · b + c · d
  friend double sum_of_dots(PackedVec3 a, PackedVec3 b, PackedVec3 c, PackedVec3 d) {
    const Double4 products = a.lanes * b.lanes + c.lanes * d.lanes;
    return products[0] + products[1] + products[2];
  }
};

template <class T>
using Triple = std::conditional_t<std::is_same_v<T, double>, PackedVec3, Vec3<T>>;

#else

template <class T>
using Triple = Vec3<T>;

#endif

template <class T>
T sum_of_dots(const Vec3<T>& a, const Vec3<T>& b, const Vec3<T>& c, const Vec3<T>& d) {
  return dot(a, b) + dot(c, d);
}

/// `v` as a Triple, in every lane.
template <class T>
Triple<T> pack(const Vec3<ScalarOf<T>>& v) {
  return {v.x - T{}, v.y - T{}, v.z - T{}};
}

/// A Rigid made of Triples.
template <class T>
struct PackedRigid {
  Triple<T> x, y, z, origin;

  static PackedRigid from(const Rigid<ScalarOf<T>>& X) {
    return {pack<T>(X.x), pack<T>(X.y), pack<T>(X.z), pack<T>(X.origin)};
  }
  [[nodiscard]] Rigid<T> rigid() const { return {unpack(x), unpack(y), unpack(z), unpack(origin)}; }

  [[gnu::always_inline]] PackedRigid operator*(const Rigid<ScalarOf<T>>& child) const {
    const auto rotate = [&](const auto& v) { return scaled(x, v.x) + scaled(y, v.y) + scaled(z, v.z); };
    const auto& shift = child.origin;
    return {rotate(child.x), rotate(child.y), rotate(child.z),
            origin + scaled(x, shift.x) + scaled(y, shift.y) + scaled(z, shift.z)};
  }
};

}  // namespace duomind
