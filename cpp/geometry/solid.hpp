#pragma once

#include <cstdint>

#include "common/simd.hpp"
#include "kinematics/rigid.hpp"

namespace duomind {

/// Bounds along the world's axes.
struct Bounds {
  Vec3<float> low, high;

  [[nodiscard]] bool within(float distance, const Bounds& other) const {
    return low.x - other.high.x < distance && other.low.x - high.x < distance && low.y - other.high.y < distance &&
           other.low.y - high.y < distance && low.z - other.high.z < distance && other.low.z - high.z < distance;
  }
};

enum class SolidKind : std::uint8_t { kBox, kCylinder, kSphere };

/// A convex primitive, centred on its frame. A cylinder's axis is z.
class Solid {
 public:
  Solid(SolidKind kind, const Eigen::Vector3d& half_extents, const Pose& pose);

  [[nodiscard]] SolidKind kind() const { return kind_; }
  [[nodiscard]] const Eigen::Vector3d& half_extents() const { return half_extents_; }
  [[nodiscard]] const Pose& pose() const { return pose_; }
  [[nodiscard]] const Rigid<float>& frame() const { return frame_; }
  [[nodiscard]] const Bounds& bounds() const { return bounds_; }
  [[nodiscard]] Solid moved_to(const Pose& pose) const { return {kind_, half_extents_, pose}; }

  struct Distance {
    Float8 value;         ///< Negative inside.
    Vec3<Float8> normal;  ///< The direction in which it grows fastest.
  };

  /// From points in the solid's own frame.
  [[nodiscard]] Distance distance(const Vec3<Float8>& point) const {
    const Float8 zero{};
    const auto sign = [&](Float8 value) { return value < zero ? splat(-1) : splat(1); };
    Vec3<Float8> outward{sign(point.x), sign(point.y), sign(point.z)};
    Vec3<Float8> excess{abs(point.x) - core_.x, abs(point.y) - core_.y, abs(point.z) - core_.z};
    if (kind_ == SolidKind::kCylinder) {
      const Float8 radial = max(sqrt(point.x * point.x + point.y * point.y), splat(kTiny));
      outward.x = point.x / radial;
      outward.y = point.y / radial;
      excess.x = radial - core_.x;
      excess.y = splat(-kHuge);
    }
    const Float8 deepest = max(excess.x, max(excess.y, excess.z));
    const Vec3<Float8> outside{max(excess.x, zero), max(excess.y, zero), max(excess.z, zero)};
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

 private:
  static constexpr float kTiny = 1e-9F, kHuge = 1e9F;

  SolidKind kind_;
  Eigen::Vector3d half_extents_;
  Pose pose_;
  Rigid<float> frame_;
  Vec3<float> core_;  ///< A sphere is a box of no size, rounded.
  float rounding_;
  Bounds bounds_;
};

}  // namespace duomind
