// Lower bounds on distance over a whole stretch of motion, not just at its ends.
//
// The distance to a convex shape never falls below its tangent plane. So it is enough to know the distance and the
// normal at one place, and how far the motion can carry a sphere against that normal. The plane at the start is tried
// first: it is cheap, and exact for a sphere that backs away. The plane at the nearest place is sharper in passing.
#pragma once

#include "duomind/geometry/body.hpp"

namespace duomind {

/// Eight spheres. At a share s of the way, each lies within s x drift + s(1 - s) x bow of `at` + s x `by`.
struct MovingSpheres {
  Vec3<Float8> at, by;
  Float8 radius, drift, bow;

  /// One of them, in every lane.
  [[nodiscard]] MovingSpheres one(int lane) const {
    const auto pick = [&](const Vec3<Float8>& v) { return in_all_lanes(lane_of(v, lane)); };
    return {pick(at), pick(by), splat(radius[lane]), splat(drift[lane]), splat(bow[lane])};
  }

  /// The least change in distance on the way (zero or less), given the change that a straight move would make.
  [[nodiscard]] Float8 worst_change(Float8 straight) const {
    const Float8 zero{};
    return max(min(straight - drift - bow, zero), min(straight - drift, zero) - bow * 0.25F);
  }
};

/// Holds wherever each of the two is along its own way.
inline Float8 least_gap(const MovingSpheres& a, const MovingSpheres& b) {
  const Vec3<Float8> apart = a.at - b.at;
  const Float8 distance = sqrt(dot(apart, apart));
  const Float8 inverse = 1.0F / max(distance, splat(1e-9F));
  return distance - a.radius - b.radius + a.worst_change(dot(apart, a.by) * inverse) +
         b.worst_change(-dot(apart, b.by) * inverse);
}

/// The bound is sharpened only if that could lift it to `enough`.
Float8 least_gap(const MovingSpheres& spheres, const Solid& solid, Float8 enough);

/// A body over one stretch of motion.
struct MovingBody {
  const Body* body;
  Rigid<float> start, end;
  float drift, bow;
  WidthRange widths{};  ///< That the gripper passes through.

  [[nodiscard]] MovingSpheres move(const SphereBlock& spheres) const {
    const Rigid<float> change{end.x - start.x, end.y - start.y, end.z - start.z, end.origin - start.origin};
    return {start.apply(spheres.centre), change.apply(spheres.centre), spheres.radius, splat(drift), splat(bow)};
  }
  [[nodiscard]] MovingSpheres block(int index) const { return move(body->blocks[index]); }
  [[nodiscard]] MovingSpheres enclosing() const { return move({scaled(body->centre, splat(1)), splat(body->radius)}); }
};

/// The pose of `b` in the frame of `a`.
Rigid<float> relative(const Rigid<float>& X_world_a, const Rigid<float>& X_world_b);

/// The least gap of the spheres on the way. It need not be exact above `enough`, and the search ends early below
/// `too_little`.
float least_gap(const MovingBody& a, const MovingBody& b, float enough, float too_little);
float least_gap(const MovingBody& moving, const Solid& solid, float enough);

}  // namespace duomind
