#pragma once

#include "duomind/geometry/moving_spheres.hpp"

namespace duomind {

/// A bound on how far the body reaches along a unit direction, at any width. It costs a fraction of an exact test.
inline float extent_along(const Body& body, const Rigid<float>& X_world_body, const Vec3<float>& direction) {
  constexpr std::size_t kMostBlocks = 64;
  constexpr float kRounding = 1e-5F;
  Vec3<float> local = X_world_body.unrotate(direction);
  float offset = dot(X_world_body.origin, direction) + kRounding;
  std::span<const SphereBlock> blocks = std::span(body.blocks).first(body.block_count);
  if (body.pieces->outline.size() <= kMostBlocks) {
    blocks = body.pieces->outline;
    offset += dot(body.X_body_pieces.origin, local);
    local = body.X_body_pieces.unrotate(local);
  }
  Float8 most = splat(-kInfinity);
  for (const SphereBlock& spheres : blocks) most = max(most, dot(spheres.centre, local) + spheres.radius);
  return greatest(most) + offset;
}

/// Whether a ball inside the body is nearer than `distance` to the solid, so that no exact test is needed. `centres`
/// are those of that block of its spheres, in the solid's frame.
inline bool has_ball_within(const Body& body, int block, const Vec3<Float8>& centres, const Solid& solid,
                            float distance) {
  const Float8 radii = body.pieces->inner_radii[block];
  // A hull counts as the box around it here, which shows only what is far from it.
  return solid.kind() != SolidKind::kHull &&
         (solid.lanes_within(centres, radii + distance) & lane_bits(radii + distance > 0)) != 0;
}

/// The same for any of its blocks.
inline bool has_ball_within(const Body& body, const Rigid<float>& X_world_body, const Solid& solid, float distance) {
  const Rigid<float> X_solid_body = relative(solid.frame(), X_world_body);
  for (int block = 0; block < body.block_count; ++block) {
    if (has_ball_within(body, block, X_solid_body.apply(body.blocks[block].centre), solid, distance)) return true;
  }
  return false;
}

/// A lower bound on the gap between two bodies that stand still: that between their shadows on a line from `a` to `b`.
inline float gap_along(const MovingBody& a, const MovingBody& b, const Vec3<float>& toward) {
  const Vec3<float> line = scaled(toward, 1 / std::sqrt(dot(toward, toward) + 1e-12F));
  return -extent_along(*a.body, a.start, line) - extent_along(*b.body, b.start, scaled(line, -1.0F));
}

}  // namespace duomind
