// Tests of one body that stands still, in eight poses at once.
#pragma once

#include <optional>

#include "duomind/geometry/exact_gap.hpp"

namespace duomind {

inline constexpr unsigned kAllLanes = (1U << kLanes) - 1;

struct PosedBody {
  const Body& body;
  const Rigid<Float8>& poses;
  const Float8& widths;  ///< Of the gripper.
};

/// The first of `lanes` in which the body is within `distance` of the solid, or `kLanes`. In those that are not among
/// `exact`, it counts as its spheres, and a hull counts as the box around it.
int first_near(const PosedBody& posed, const Solid& solid, float distance, unsigned lanes, unsigned exact);

/// A body that another must keep its distance from, over a run of tests.
class NearBody {
 public:
  /// `widths` are those of its own gripper. Without any, it is a link of the same arm.
  NearBody(const Body& body, std::optional<WidthRange> widths, float distance, const GapOptions& options)
      : body_(&body), widths_(widths), distance_(distance), options_(options) {}

  [[nodiscard]] const Body& body() const { return *body_; }
  [[nodiscard]] float distance() const { return distance_; }
  /// The first of `lanes` in which the other is too near, or `kLanes`. Its poses are in the frame of this one.
  int first_near(const PosedBody& other, unsigned lanes);

 private:
  /// Whether a plane lies between the hulls around the two. It is then kept.
  bool finds_plane(const Body& other, const Rigid<float>& pose);
  [[nodiscard]] unsigned lanes_behind_plane(const PosedBody& other) const;

  const Body* body_;
  std::optional<WidthRange> widths_;
  float distance_;
  GapOptions options_;
  /// Some links are near each other in most postures, and one plane then serves for many of them.
  Vec3<float> normal_{};
  float offset_ = kInfinity;
};

/// Where a body's spheres reach deepest into something, in the frame of that thing.
struct SphereContact {
  float gap = kInfinity;
  Vec3<float> centre{};  ///< Of that sphere.
  Vec3<float> normal{};  ///< The way out.
};
SphereContact deepest_sphere(const Body& body, const Rigid<float>& X_solid_body, const Solid& solid);
SphereContact deepest_sphere(const Body& body, const Rigid<float>& X_other_body, const Body& other);

/// The poses of `b` in the frame of `a`.
template <class T>
Rigid<Float8> relative(const Rigid<T>& X_world_a, const Rigid<Float8>& X_world_b) {
  return {X_world_a.unrotate(X_world_b.x), X_world_a.unrotate(X_world_b.y), X_world_a.unrotate(X_world_b.z),
          X_world_a.unapply(X_world_b.origin)};
}

}  // namespace duomind
