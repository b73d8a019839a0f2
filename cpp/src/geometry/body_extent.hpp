#pragma once

#include "duomind/geometry/moving_spheres.hpp"

namespace duomind {

/// Spheres whose hull holds the body at any width, and their frame in the body's: its vertices, unless they are many.
inline std::pair<std::span<const SphereBlock>, const Rigid<float>&> outer_points(const Body& body) {
  constexpr std::size_t kMostBlocks = 64;
  if (body.pieces->outline.size() <= kMostBlocks) return {body.pieces->outline, body.X_body_pieces};
  return {std::span(body.blocks).first(body.block_count), kIdentity};
}

/// A bound on how far the body reaches along a unit direction, at any width. It costs a fraction of an exact test.
inline float extent_along(const Body& body, const Rigid<float>& X_world_body, const Vec3<float>& direction) {
  constexpr float kRounding = 1e-5F;
  const auto [blocks, X_body_blocks] = outer_points(body);
  const Vec3<float> in_body = X_world_body.unrotate(direction), local = X_body_blocks.unrotate(in_body);
  Float8 most = splat(-kInfinity);
  for (const SphereBlock& spheres : blocks) most = max(most, dot(spheres.centre, local) + spheres.radius);
  return greatest(most) + (dot(X_world_body.origin, direction) + kRounding + dot(X_body_blocks.origin, in_body));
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

}  // namespace duomind
