#include "duomind/geometry/moving_spheres.hpp"

#include <bit>

namespace duomind {
namespace {

/// Taken off the sharper bounds [m], so that rounding never lifts them above the gap at the start.
constexpr float kBoundRounding = 1e-6F;
constexpr float kTiny = 1e-12F;

/// By the tangent plane at about where the two chords come nearest.
Float8 sharper_gap(const MovingSpheres& a, const MovingSpheres& b) {
  const Vec3<Float8> apart = a.at - b.at;
  const Float8 per_a = 1.0F / (dot(a.by, a.by) + kTiny), per_b = 1.0F / (dot(b.by, b.by) + kTiny);
  const Float8 along_a = dot(apart, a.by), along_b = dot(apart, b.by), shared = dot(a.by, b.by);
  const Float8 share_b = as_share((along_b + shared * as_share((shared * 0.5F - along_a) * per_a)) * per_b);
  const Float8 share_a = as_share((shared * share_b - along_a) * per_a);
  const Vec3<Float8> nearest = apart + scaled(a.by, share_a) - scaled(b.by, share_b);
  const Vec3<Float8> normal = scaled(nearest, 1.0F / sqrt(dot(nearest, nearest) + kTiny));
  return dot(apart, normal) - a.radius - b.radius + a.worst_change(dot(normal, a.by)) +
         b.worst_change(-dot(normal, b.by)) - kBoundRounding;
}

}  // namespace

// Out of line: "no closer than now" compares distances at two of its results, which must round alike.
[[gnu::noinline]] Rigid<float> relative(const Rigid<float>& X_world_a, const Rigid<float>& X_world_b) {
  return {X_world_a.unrotate(X_world_b.x), X_world_a.unrotate(X_world_b.y), X_world_a.unrotate(X_world_b.z),
          X_world_a.unapply(X_world_b.origin)};
}

Float8 least_gap(const MovingSpheres& spheres, const Solid& solid, Float8 enough) {
  const Vec3<Float8> at = solid.frame().unapply(spheres.at);
  const Vec3<Float8> by = solid.frame().unrotate(spheres.by);
  const Solid::Distance start = solid.distance(at);
  const Float8 first_slope = dot(start.normal, by);
  const Float8 gap = start.value - spheres.radius + spheres.worst_change(first_slope);
  if (lane_bits((gap < enough) & (start.value - spheres.radius >= enough)) == 0) return gap;

  const Float8 last_slope = dot(solid.distance(at + by).normal, by);
  const Float8 share = as_share(-first_slope / max(last_slope - first_slope, splat(kTiny)));
  const Solid::Distance nearest = solid.distance(at + scaled(by, share));
  const Float8 slope = dot(nearest.normal, by);
  return max(gap, nearest.value - share * slope - spheres.radius + spheres.worst_change(slope) - kBoundRounding);
}

float least_gap(const MovingBody& a, const MovingBody& b, float enough, float too_little) {
  std::array<MovingSpheres, Body::kMaxBlocks> near_a;
  int near_count = 0;
  const MovingSpheres around_a = a.enclosing();
  for (int block = 0; block < b.body->block_count; ++block) {
    near_a[near_count] = b.block(block);
    if (lane_bits(least_gap(around_a, near_a[near_count]) < enough) != 0) ++near_count;
  }
  if (near_count == 0) return enough;

  const MovingSpheres around_b = b.enclosing();
  Float8 gap = splat(enough);
  for (int block = 0; block < a.body->block_count; ++block) {
    const MovingSpheres spheres = a.block(block);
    for (unsigned lanes = lane_bits(least_gap(spheres, around_b) < enough); lanes != 0; lanes &= lanes - 1) {
      const MovingSpheres sphere = spheres.one(std::countr_zero(lanes));
      for (const MovingSpheres& others : std::span(near_a).first(near_count)) {
        const Float8 first = least_gap(sphere, others);
        if (lane_bits(first < gap) == 0) continue;
        gap = min(gap, max(first, sharper_gap(sphere, others)));
        if (lane_bits(gap < too_little) != 0) return least(gap);
      }
    }
  }
  return least(gap);
}

float least_gap(const MovingBody& moving, const Solid& solid, float enough) {
  Float8 gap = splat(kInfinity);
  for (int block = 0; block < moving.body->block_count; ++block) {
    gap = min(gap, least_gap(moving.block(block), solid, splat(enough)));
  }
  return least(gap);
}

}  // namespace duomind
