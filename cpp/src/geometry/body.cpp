#include "duomind/geometry/body.hpp"

#include <algorithm>
#include <bit>
#include <string>

#include "duomind/common/errors.hpp"

namespace duomind {
namespace {

std::vector<SphereBlock> in_blocks(std::span<const Sphere> spheres) {
  std::vector<SphereBlock> blocks((spheres.size() + kLanes - 1) / kLanes);
  for (int index = 0; index < std::ssize(blocks) * kLanes; ++index) {
    const Sphere& sphere = spheres[std::min<std::size_t>(index, spheres.size() - 1)];
    set_lane(blocks[index / kLanes].centre, index % kLanes, to_floats(sphere.centre));
    blocks[index / kLanes].radius[index % kLanes] = static_cast<float>(sphere.radius);
  }
  return blocks;
}

/// Steps toward the farthest sphere by ever less, which converges on the centre of the smallest enclosing one.
std::pair<Vec3<float>, float> enclose(std::span<const SphereBlock> blocks) {
  constexpr int kSteps = 100;
  Vec3<float> centre = lane_of(blocks.front().centre, 0);
  for (int step = 1;; ++step) {
    Float8 most = splat(-kInfinity);
    Int8 farthest{}, index{};
    for (const SphereBlock& spheres : blocks) {
      const Vec3<Float8> apart = spheres.centre - in_all_lanes(centre);
      const Float8 extent = sqrt(dot(apart, apart)) + spheres.radius;
      farthest = extent > most ? index : farthest;
      most = max(extent, most);
      index += 1;
    }
    if (step == kSteps) return {centre, greatest(most)};
    const int lane = std::countr_zero(lane_bits(most == greatest(most))) % kLanes;
    centre = centre + scaled(lane_of(blocks[farthest[lane]].centre, lane) - centre, 1 / static_cast<float>(step + 1));
  }
}

bool comes_and_goes(const PieceTag& tag) { return std::isfinite(tag.widths.low) || std::isfinite(tag.widths.high); }

/// Only a convex solid that is there at every width counts, and only a few are looked at.
std::vector<Float8> inner_radii(std::span<const SphereBlock> blocks, std::span<const Solid> solids,
                                std::span<const PieceTag> tags) {
  constexpr std::size_t kMostSolids = 8;
  constexpr double kDepthError = 5e-4;  // More than that of a round shape's depth [m].
  std::vector<Float8> radii(blocks.size(), splat(-kInfinity));
  const Vec3<Float8> origin{};
  PlacedConvex point{{{&origin, 1}}, cast<double>(kIdentity)};
  for (std::size_t piece = 0; piece < std::min(solids.size(), kMostSolids); ++piece) {
    if (solids[piece].mesh() != nullptr || comes_and_goes(tags[piece])) continue;
    const PlacedConvex solid = solids[piece].placed();
    for (std::size_t block = 0; block < blocks.size(); ++block) {
      for (int lane = 0; lane < kLanes; ++lane) {
        point.pose.origin = cast<double>(lane_of(blocks[block].centre, lane));
        const double depth = -proximity(point, solid, 0).distance - kDepthError;
        if (depth > 0) radii[block][lane] = std::max(radii[block][lane], static_cast<float>(depth));
      }
    }
  }
  return radii;
}

}  // namespace

Body::Body(const std::vector<Sphere>& spheres) {
  if (spheres.size() > kMaxSpheres) {
    throw InputError("a body has " + std::to_string(spheres.size()) + " spheres; the limit is " +
                     std::to_string(kMaxSpheres));
  }
  std::vector<Solid> solids;
  solids.reserve(spheres.size());
  for (const auto& [at, size] : spheres) {
    solids.emplace_back(SolidKind::kSphere, Eigen::Vector3d::Constant(size), Pose(Eigen::Translation3d(at)));
  }
  set(spheres, std::move(solids), {});
}

Body::Body(std::vector<Solid> solids, std::vector<PieceTag> tags) {
  if (!tags.empty() && tags.size() != solids.size()) throw InputError("a body needs a tag for each piece, or none");
  if (!std::ranges::all_of(tags, [](const PieceTag& tag) { return tag.widths.low <= tag.widths.high; }))
    throw InputError("a piece's range of widths must run from low to high");
  for (const Solid& solid : solids) solid.check("a piece of a body");
  const std::vector<Sphere> spheres = cover(solids);
  set(spheres, std::move(solids), std::move(tags));
}

void Body::set(std::span<const Sphere> spheres, std::vector<Solid> solids, std::vector<PieceTag> tags) {
  if (solids.empty()) return;
  std::vector<Sphere> corners;
  for (const Solid& solid : solids) std::ranges::copy(vertices_of(solid), std::back_inserter(corners));
  tags.resize(solids.size());
  const std::vector<SphereBlock> sphere_blocks = in_blocks(spheres);
  std::vector<Float8> radii = inner_radii(sphere_blocks, solids, tags);
  pieces =
      std::make_shared<const Pieces>(Pieces{std::move(solids), std::move(tags), in_blocks(corners), std::move(radii)});
  std::tie(centre, radius) = enclose(pieces->outline);
  for (const SphereBlock& block : sphere_blocks) {
    const auto [middle, size] = enclose({&block, 1});
    set_lane(around_blocks.centre, block_count, middle);
    around_blocks.radius[block_count] = size;
    blocks[block_count++] = block;
  }
  measure_reach();
}

void Body::measure_reach() {
  Float8 squares{}, axial_squares{};
  const auto include = [&](const Vec3<Float8>& at) {
    squares = max(squares, dot(at, at));
    axial_squares = max(axial_squares, at.x * at.x + at.y * at.y);
  };
  for (const SphereBlock& spheres : std::span(blocks).first(block_count)) include(spheres.centre);
  for (const SphereBlock& corners : pieces->outline) include(X_body_pieces.apply(corners.centre));
  reach = std::sqrt(greatest(squares));
  axial_reach = std::sqrt(greatest(axial_squares));
}

bool Body::changes_with_width() const { return pieces && std::ranges::any_of(pieces->tags, comes_and_goes); }

Body Body::moved(const Pose& X_new_old) const {
  Body body = *this;
  if (empty()) return body;
  const auto pose = to_rigid<float>(X_new_old);
  body.centre = pose.apply(centre);
  for (SphereBlock& spheres : body.blocks) spheres.centre = pose.apply(spheres.centre);
  body.around_blocks.centre = pose.apply(around_blocks.centre);
  body.X_body_pieces = pose * X_body_pieces;
  body.measure_reach();
  return body;
}

std::vector<Sphere> vertices_of(const Solid& solid) {
  if (solid.kind() == SolidKind::kSphere) return {{solid.pose().translation(), solid.half_extents().x()}};
  const auto [shape, pose] = solid.placed();
  std::vector<Sphere> corners;
  for (const Vec3<Float8>& eight : shape.points) {
    for (int lane = 0; lane < kLanes; ++lane) corners.push_back({to_eigen(pose.apply(lane_of(eight, lane))), 0});
  }
  return corners;
}

}  // namespace duomind
