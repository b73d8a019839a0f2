#include "geometry/posed_body.hpp"

#include <bit>

#include "geometry/body_extent.hpp"
#include "geometry/gjk.hpp"

namespace duomind {
namespace {

/// For each block of a body's spheres, the poses in which it may be too near.
class DoubtfulBlocks {
 public:
  void add(int block, unsigned lanes) {
    bits_ |= std::uint64_t{lanes} << (block * kLanes);
    lanes_ |= lanes;
  }
  [[nodiscard]] unsigned lanes() const { return lanes_; }
  /// Whether `holds(block)` for one of those in that pose.
  template <class Holds>
  bool any(int lane, Holds&& holds) const {
    for (std::uint64_t blocks = bits_ >> lane & 0x0101010101010101U; blocks != 0; blocks &= blocks - 1) {
      if (holds(std::countr_zero(blocks) / kLanes)) return true;
    }
    return false;
  }

 private:
  std::uint64_t bits_ = 0;
  unsigned lanes_ = 0;
};

std::span<const SphereBlock> spheres_of(const Body& body) { return std::span(body.blocks).first(body.block_count); }

MovingBody standing(const Body& body, const Rigid<float>& pose, WidthRange widths) {
  return {&body, pose, pose, 0, 0, widths};
}

/// Whether all of the body's outline is there at this width. A cylinder's is the corners of its box, which are not.
bool has_true_outline(const Pieces& pieces, WidthRange widths) {
  return std::ranges::none_of(pieces.solids, [](const Solid& piece) { return piece.kind() == SolidKind::kCylinder; }) &&
         std::ranges::all_of(pieces.tags, [&](const PieceTag& tag) { return tag.widths.overlaps(widths); });
}

/// Most are decided by a tangent plane of the solid, or by one of the body's vertices.
bool is_near(const MovingBody& placed, const Solid& solid, float distance) {
  if (solid.kind() == SolidKind::kHull) return !keeps_gap(placed, solid, distance);
  const Body& body = *placed.body;
  const Rigid<float> X_solid_body = relative(solid.frame(), placed.start),
                     X_solid_pieces = X_solid_body * body.X_body_pieces;
  const Solid::Distance from_centre = solid.distance(in_all_lanes(X_solid_body.apply(body.centre)));
  const Vec3<float> normal = lane_of(from_centre.normal, 0);
  const float plane = dot(normal, X_solid_body.apply(body.centre)) - from_centre.value[0];
  if (-extent_along(body, X_solid_body, scaled(normal, -1.0F)) - plane >= distance) return false;
  const auto has_near_vertex = [&](const SphereBlock& vertices) {
    return solid.lanes_within(X_solid_pieces.apply(vertices.centre), vertices.radius + distance) != 0;
  };
  const Pieces& pieces = *body.pieces;
  return (has_true_outline(pieces, placed.widths) && std::ranges::any_of(pieces.outline, has_near_vertex)) ||
         !keeps_gap(placed, solid, distance);
}

/// One bit for each of the points that is within its `reach` of that one of the spheres.
unsigned lanes_near(const Vec3<Float8>& points, Float8 reach, const SphereBlock& spheres, int which) {
  return lanes_within(points - in_all_lanes(lane_of(spheres.centre, which)), reach + spheres.radius[which]);
}

DoubtfulBlocks blocks_near(const PosedBody& posed, const Body& other, float distance, unsigned lanes) {
  DoubtfulBlocks doubtful;
  for (int ours = 0; ours < posed.body.block_count; ++ours) {
    const Vec3<Float8> centres = posed.poses.apply(lane_of(posed.body.around_blocks.centre, ours));
    const Float8 reach = splat(posed.body.around_blocks.radius[ours] + distance);
    unsigned blocks = 0, near = 0;
    for (int theirs = 0; theirs < other.block_count; ++theirs)
      blocks |= static_cast<unsigned>((lanes_near(centres, reach, other.around_blocks, theirs) & lanes) != 0) << theirs;
    for (; blocks != 0; blocks &= blocks - 1) {
      for (int which = 0; which < kLanes; ++which)
        near |= lanes_near(centres, reach, other.blocks[std::countr_zero(blocks)], which);
    }
    doubtful.add(ours, near & lanes);
  }
  return doubtful;
}

/// Whether a sphere of that block is within `distance` of one of the other body's.
bool spheres_meet(const Body& body, int block, const Rigid<float>& X_other_body, const Body& other, float distance) {
  const Vec3<Float8> centres = X_other_body.apply(body.blocks[block].centre);
  const Vec3<Float8> middle = in_all_lanes(X_other_body.apply(lane_of(body.around_blocks.centre, block)));
  const float reach = body.around_blocks.radius[block] + distance;
  unsigned near = 0;
  for (const SphereBlock& theirs : spheres_of(other)) {
    for (unsigned lanes = lanes_within(theirs.centre - middle, theirs.radius + reach); lanes != 0; lanes &= lanes - 1)
      near |= lanes_near(centres, body.blocks[block].radius + distance, theirs, std::countr_zero(lanes));
  }
  return near != 0;
}

/// The farthest point of the body's outline along a unit direction.
Vec3<double> outermost(const Body& body, const Rigid<float>& X_world_pieces, const Vec3<double>& direction) {
  const Vec3<float> local = X_world_pieces.unrotate(cast<float>(direction));
  Float8 most = splat(-kInfinity);
  Int8 best_block{}, block{};
  for (const SphereBlock& spheres : body.pieces->outline) {
    const Float8 extent = dot(spheres.centre, local) + spheres.radius;
    best_block = extent > most ? block : best_block;
    most = max(most, extent);
    block += 1;
  }
  const int lane = std::countr_zero(lane_bits(most == greatest(most))) % kLanes;
  const SphereBlock& spheres = body.pieces->outline[best_block[lane]];
  return cast<double>(X_world_pieces.apply(lane_of(spheres.centre, lane) + scaled(local, spheres.radius[lane])));
}

/// From points in the body's frame to its spheres. The normals are not of unit length.
Solid::Distance distance_to_spheres(const Body& body, const Vec3<Float8>& points) {
  Solid::Distance nearest{splat(kInfinity), {}};
  for (const SphereBlock& spheres : spheres_of(body)) {
    for (int which = 0; which < kLanes; ++which) {
      const Vec3<Float8> apart = points - in_all_lanes(lane_of(spheres.centre, which));
      const Float8 value = sqrt(dot(apart, apart)) - spheres.radius[which];
      const Int8 nearer = value < nearest.value;
      const Vec3<Float8>& kept = nearest.normal;
      nearest = {min(value, nearest.value),
                 {nearer ? apart.x : kept.x, nearer ? apart.y : kept.y, nearer ? apart.z : kept.z}};
    }
  }
  return nearest;
}

template <class Measure>
SphereContact least_gap_by(const Body& body, const Rigid<float>& pose, Measure&& distance_from) {
  SphereContact deepest;
  for (const SphereBlock& spheres : spheres_of(body)) {
    const Vec3<Float8> centres = pose.apply(spheres.centre);
    const Solid::Distance found = distance_from(centres);
    const Float8 gaps = found.value - spheres.radius;
    const float gap = least(gaps);
    if (!(gap < deepest.gap)) continue;
    const int lane = std::countr_zero(lane_bits(gaps == gap)) % kLanes;
    deepest = {gap, lane_of(centres, lane), lane_of(found.normal, lane)};
  }
  deepest.normal = scaled(deepest.normal, 1 / (length(deepest.normal) + 1e-9F));
  return deepest;
}

}  // namespace

int first_near(const PosedBody& posed, const Solid& solid, float distance, unsigned lanes, unsigned exact) {
  const Body& body = posed.body;
  const Rigid<Float8> X_solid_body = relative(solid.frame(), posed.poses);
  DoubtfulBlocks doubtful;
  for (int block = 0; block < body.block_count; ++block) {
    const Vec3<Float8> centres = X_solid_body.apply(lane_of(body.around_blocks.centre, block));
    doubtful.add(block, solid.lanes_within(centres, splat(body.around_blocks.radius[block] + distance)));
  }
  for (lanes &= doubtful.lanes(); lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    const Rigid<float> pose = lane_of(X_solid_body, lane);
    bool undecided = false;
    const auto is_surely_near = [&](int block) {
      const Vec3<Float8> centres = pose.apply(body.blocks[block].centre);
      if (solid.lanes_within(centres, body.blocks[block].radius + distance) == 0) return false;
      undecided = true;
      return (exact >> lane & 1U) == 0 || has_ball_within(body, block, centres, solid, distance);
    };
    if (doubtful.any(lane, is_surely_near)) return lane;
    const WidthRange widths{posed.widths[lane], posed.widths[lane]};
    if (undecided && is_near(standing(body, lane_of(posed.poses, lane), widths), solid, distance)) return lane;
  }
  return kLanes;
}

int NearBody::first_near(const PosedBody& other, unsigned lanes) {
  if (offset_ < kInfinity) {
    const unsigned behind = lanes & lanes_behind_plane(other);
    if (behind == 0) return kLanes;
    if (behind == lanes) offset_ = kInfinity;
    lanes = behind;
  }
  const DoubtfulBlocks doubtful = blocks_near(other, *body_, distance_, lanes);
  for (lanes = doubtful.lanes(); lanes != 0;) {
    const int lane = std::countr_zero(lanes);
    lanes &= lanes - 1;
    const Rigid<float> pose = lane_of(other.poses, lane);
    if (!doubtful.any(lane, [&](int block) { return spheres_meet(other.body, block, pose, *body_, distance_); }))
      continue;
    if (finds_plane(other.body, pose)) {
      lanes &= lanes_behind_plane(other);
      continue;
    }
    const WidthRange widths{other.widths[lane], other.widths[lane]};
    if (!keeps_gap(standing(other.body, pose, widths), standing(*body_, kIdentity, widths_.value_or(widths)), distance_,
                   options_))
      return lane;
  }
  return kLanes;
}

bool NearBody::finds_plane(const Body& other, const Rigid<float>& pose) {
  // A plane that shows most of the gap serves for more postures than the first that would do.
  constexpr double kShareOfGap = 0.8, kRounding = 1e-5;
  const Rigid<float> X_pieces = pose * other.X_body_pieces;
  const auto probe_along = [&](const Vec3<double>& direction) {
    const Vec3<double> on_other = outermost(other, X_pieces, scaled(direction, -1.0));
    const Vec3<double> apart = on_other - outermost(*body_, body_->X_body_pieces, direction);
    return Probe{{apart, on_other}, dot(direction, apart)};
  };
  const Vec3<double> guess = cast<double>(pose.apply(other.centre) - body_->centre) + Vec3<double>{0, 0, 1e-9};
  const double needed = distance_ + kRounding;
  const GjkResult found = gjk(probe_along, scaled(guess, 1 / length(guess)), 0, [&](double lower, double upper) {
    return upper < needed || lower >= std::max(needed, kShareOfGap * upper);
  });
  if (found.lower < needed) return false;
  normal_ = cast<float>(found.normal);
  offset_ = extent_along(*body_, kIdentity, normal_) + distance_;
  return true;
}

unsigned NearBody::lanes_behind_plane(const PosedBody& other) const {
  const auto [blocks, X_body_blocks] = outer_points(other.body);
  const Vec3<Float8> in_body = other.poses.unrotate(normal_), local = X_body_blocks.unrotate(in_body);
  // Two running minima, so that neither waits for itself.
  std::array lowest{splat(kInfinity), splat(kInfinity)};
  for (const SphereBlock& spheres : blocks) {
    for (int which = 0; which < kLanes; ++which)
      lowest[which % 2] = min(lowest[which % 2], dot(local, lane_of(spheres.centre, which)) - spheres.radius[which]);
  }
  return lane_bits(min(lowest[0], lowest[1]) + dot(other.poses.origin, normal_) + dot(in_body, X_body_blocks.origin) <
                   offset_);
}

SphereContact deepest_sphere(const Body& body, const Rigid<float>& X_solid_body, const Solid& solid) {
  return least_gap_by(body, X_solid_body, [&](const Vec3<Float8>& centres) { return solid.distance(centres); });
}

SphereContact deepest_sphere(const Body& body, const Rigid<float>& X_other_body, const Body& other) {
  return least_gap_by(body, X_other_body,
                      [&](const Vec3<Float8>& centres) { return distance_to_spheres(other, centres); });
}

}  // namespace duomind
