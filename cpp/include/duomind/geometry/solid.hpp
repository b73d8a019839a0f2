#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "duomind/geometry/mesh.hpp"

namespace duomind {

/// Bounds along the world's axes.
class alignas(kLaneAlignment) Bounds {
 public:
  Bounds() = default;
  Bounds(const Vec3<float>& low, const Vec3<float>& high)
      : faces_{low.x, low.y, low.z, -kInfinity, -high.x, -high.y, -high.z, -kInfinity} {}

  /// One comparison, as each arm asks this of everything in the cell on every tick.
  [[nodiscard]] bool within(float distance, const Bounds& other) const {
    const Float8 opposite = __builtin_shufflevector(faces_, faces_, 4, 5, 6, 7, 0, 1, 2, 3);
    return lane_bits(other.faces_ >= distance - opposite) == 0;
  }

  void include(const Bounds& other) { faces_ = min(faces_, other.faces_); }

 private:
  Float8 faces_{};
};

enum class SolidKind : std::uint8_t { kBox, kCylinder, kSphere, kHull };

/// A convex shape: a primitive that is centred on its pose, or the hull of some points. A cylinder's axis is z.
class Solid {
 public:
  Solid(SolidKind kind, const Eigen::Vector3d& half_extents, const Pose& pose);
  /// The hull of `vertices`, which are given in the frame `pose`. Throws InputError if there are none, or one is not
  /// finite.
  Solid(std::span<const Eigen::Vector3d> vertices, const Pose& pose);
  /// A closed mesh, which may be concave. `corners` are those of its hull, which it counts as except in the guard's
  /// exact tests.
  Solid(std::span<const Eigen::Vector3d> corners, std::vector<Eigen::Vector3d> vertices, std::span<const Face> faces,
        const Pose& pose);

  /// Throws InputError, with that name, for a pose or a size that is not finite.
  void check(const std::string& name) const;

  [[nodiscard]] SolidKind kind() const { return kind_; }
  /// With `half_extents`, the box around it, in the frame `pose`. Only a hull's centre is not zero.
  [[nodiscard]] const Eigen::Vector3d& centre() const { return centre_; }
  [[nodiscard]] const Eigen::Vector3d& half_extents() const { return half_extents_; }
  [[nodiscard]] const Pose& pose() const { return pose_; }
  /// That of the box around it.
  [[nodiscard]] const Rigid<float>& frame() const { return frame_; }
  [[nodiscard]] const Bounds& bounds() const { return bounds_; }
  /// Of a sphere around it, at the origin of `frame`.
  [[nodiscard]] float radius() const { return radius_; }
  /// In `frame`. Null for a convex solid.
  [[nodiscard]] const Mesh* mesh() const { return mesh_.get(); }
  /// It never allocates.
  [[nodiscard]] Solid moved_to(const Pose& pose) const;

  /// In `frame`. It must not outlive this.
  [[nodiscard]] Convex convex() const;
  [[nodiscard]] PlacedConvex placed() const;
  /// Its farthest point along a unit direction. Both are in the frame that `pose` is given in.
  [[nodiscard]] Eigen::Vector3d support(const Eigen::Vector3d& direction) const;

  struct Distance {
    Float8 value;         ///< Negative inside.
    Vec3<Float8> normal;  ///< The direction in which it grows fastest.
  };

  /// From points in `frame`. A hull counts as the box around it, here and in `lanes_within`.
  [[nodiscard]] Distance distance(const Vec3<Float8>& point) const {
    const Float8 zero{};
    const auto sign = [&](Float8 value) { return value < zero ? splat(-1) : splat(1); };
    Vec3<Float8> outward{sign(point.x), sign(point.y), sign(point.z)};
    const Vec3<Float8> excess = excess_of(point);
    if (kind_ == SolidKind::kCylinder) {
      const Float8 radial = max(from_axis(point), splat(kTiny));
      outward.x = point.x / radial;
      outward.y = point.y / radial;
    }
    const Float8 deepest = max(excess.x, max(excess.y, excess.z));
    const Vec3<Float8> outside = positive(excess);
    const Float8 length = sqrt(dot(outside, outside));
    const Int8 inside = length < kTiny;
    const Vec3<Float8> away = scaled(outside, 1.0F / max(length, splat(kTiny)));
    const Int8 through_x = excess.x == deepest;
    const Int8 through_y = ~through_x & (excess.y == deepest);
    const auto share = [&](Int8 through, Float8 from_outside) {
      return inside ? (through ? splat(1) : zero) : from_outside;
    };
    const Float8 share_x = share(through_x, away.x);
    const Float8 share_y = kind_ == SolidKind::kCylinder ? share_x : share(through_y, away.y);
    return {(inside ? deepest : length) - rounding_,
            {outward.x * share_x, outward.y * share_y, outward.z * share(~(through_x | through_y), away.z)}};
  }

  /// One bit for each of the points, in `frame`, that is nearer than its `reach`.
  [[nodiscard]] unsigned lanes_within(const Vec3<Float8>& point, Float8 reach) const {
    return duomind::lanes_within(positive(excess_of(point)), reach + rounding_);
  }

 private:
  void place(const Pose& pose);

  /// How far past each pair of faces. A cylinder's side counts as x.
  [[nodiscard]] Vec3<Float8> excess_of(const Vec3<Float8>& point) const {
    const Float8 along = abs(point.z) - core_.z;
    if (kind_ == SolidKind::kCylinder) return {from_axis(point) - core_.x, splat(-kHuge), along};
    return {abs(point.x) - core_.x, abs(point.y) - core_.y, along};
  }
  static Float8 from_axis(const Vec3<Float8>& point) { return sqrt(point.x * point.x + point.y * point.y); }
  static Vec3<Float8> positive(const Vec3<Float8>& v) {
    return {max(v.x, Float8{}), max(v.y, Float8{}), max(v.z, Float8{})};
  }

  static constexpr float kTiny = 1e-9F, kHuge = 1e9F;

  SolidKind kind_;
  Eigen::Vector3d centre_ = Eigen::Vector3d::Zero(), half_extents_;
  Pose pose_;
  Rigid<float> frame_;
  Vec3<float> core_;  ///< A sphere is a box of no size, rounded.
  float rounding_;
  float radius_;
  Bounds bounds_;
  Vec3<Float8> corners_;                                       ///< Of the core.
  std::shared_ptr<const std::vector<Vec3<Float8>>> vertices_;  ///< Of a hull, in `frame`.
  std::shared_ptr<const Mesh> mesh_;
};

inline Proximity proximity(const Solid& a, const Solid& b, double enough = kUnbounded) {
  return proximity(a.placed(), b.placed(), enough);
}

}  // namespace duomind
