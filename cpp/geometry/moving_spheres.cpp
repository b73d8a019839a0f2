#include "geometry/moving_spheres.hpp"

#include <bit>

namespace duomind {

// These stay out of line: "no closer than now" compares two of their results, which must round alike.

[[gnu::noinline]] float least_gap(const MovingBody& a, const MovingBody& b, float enough, float too_little) {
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
      for (int other = 0; other < near_count; ++other) gap = min(gap, least_gap(sphere, near_a[other]));
      if (lane_bits(gap < too_little) != 0) return least(gap);
    }
  }
  return least(gap);
}

[[gnu::noinline]] float least_gap(const MovingBody& moving, const Solid& solid) {
  Float8 gap = splat(std::numeric_limits<float>::infinity());
  for (int block = 0; block < moving.body->block_count; ++block) gap = min(gap, least_gap(moving.block(block), solid));
  return least(gap);
}

}  // namespace duomind
