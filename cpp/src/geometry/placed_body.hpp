// Distances between bodies that stand still.
#pragma once

#include "duomind/geometry/body.hpp"

namespace duomind {

/// A body in one of eight poses.
struct PlacedBody {
  const Body* body;
  const Rigid<Float8>* poses;
  int lane;
};

/// From one sphere to each of eight.
inline Float8 gaps(const Vec3<float>& centre, float radius, const SphereBlock& others) {
  const Vec3<Float8> apart{others.centre.x - centre.x, others.centre.y - centre.y, others.centre.z - centre.z};
  return sqrt(dot(apart, apart)) - others.radius - radius;
}

/// The gap between the bodies, or `enough` if that is less. Any `toward` gives the same gap, and one that points from
/// `a` to `b` gives it soonest.
float least_gap(const PlacedBody& a, const PlacedBody& b, const Vec3<float>& toward, float enough);

}  // namespace duomind
