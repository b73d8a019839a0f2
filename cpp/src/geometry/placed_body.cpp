#include "geometry/placed_body.hpp"

#include <bit>

namespace duomind {
namespace {

/// Keeps rounding from ruling out the nearest pair [m].
constexpr float kRounding = 1e-5F;

/// How far each of a body's spheres reaches along a direction, from the frame's origin.
struct Extents {
  Extents(const Body& body, const Vec3<float>& direction) : block_count(body.block_count) {
    Float8 most = splat(-kInfinity);
    for (int block = 0; block < block_count; ++block) {
      each[block] = dot(body.blocks[block].centre, direction) + body.blocks[block].radius;
      most = max(most, each[block]);
    }
    farthest = greatest(most);
  }

  /// One bit for each sphere that reaches this far.
  [[nodiscard]] std::uint64_t reaching(float extent) const {
    std::uint64_t spheres = 0;
    for (int block = 0; block < block_count; ++block) {
      spheres |= std::uint64_t{lane_bits(each[block] >= extent)} << (block * kLanes);
    }
    return spheres;
  }

  std::array<Float8, Body::kMaxBlocks> each;
  int block_count;
  float farthest;
};

}  // namespace

float least_gap(const PlacedBody& a, const PlacedBody& b, const Vec3<float>& toward, float enough) {
  // No two spheres are nearer than their shadows on a line are.
  const Vec3<float> line = scaled(toward, 1 / std::sqrt(dot(toward, toward) + 1e-12F));
  const Rigid<float> X_world_a = lane_of(*a.poses, a.lane);
  const Rigid<float> X_world_b = lane_of(*b.poses, b.lane);
  const Extents ours(*a.body, X_world_a.unrotate(line));
  const Extents theirs(*b.body, X_world_b.unrotate(scaled(line, -1.0F)));
  const float between = dot(X_world_b.origin - X_world_a.origin, line) - theirs.farthest - kRounding;
  if (between - ours.farthest >= enough) return enough;

  std::array<SphereBlock, Body::kMaxBlocks> others;
  for (int block = 0; block < theirs.block_count; ++block) {
    const SphereBlock& spheres = b.body->blocks[block];
    others[block] = {X_world_a.unapply(X_world_b.apply(spheres.centre)), spheres.radius};
  }
  Float8 gap = splat(enough);
  const auto include = [&](int index) {
    const SphereBlock& spheres = a.body->blocks[index / kLanes];
    for (int block = 0; block < theirs.block_count; ++block) {
      gap = min(gap, gaps(lane_of(spheres.centre, index % kLanes), spheres.radius[index % kLanes], others[block]));
    }
  };
  const int foremost = std::countr_zero(ours.reaching(ours.farthest));
  include(foremost);
  std::uint64_t rest = ours.reaching(between - least(gap)) & ~(std::uint64_t{1} << foremost);
  for (; rest != 0; rest &= rest - 1) include(std::countr_zero(rest));
  return least(gap);
}

}  // namespace duomind
