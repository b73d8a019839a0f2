#include "duomind/geometry/convex.hpp"

#include <algorithm>
#include <bit>

#include "geometry/gjk.hpp"

namespace duomind {
namespace {

using Point = Vec3<double>;

/// A point between the corners of a simplex.
struct Combination {
  Point at;
  std::array<double, 4> weights;
};

Combination nearer(const Combination& one, const Combination& other) {
  return dot(other.at, other.at) < dot(one.at, one.at) ? other : one;
}

// Corner 0 is the newest, which the nearest point always involves.

Combination on_edge(const std::array<DifferencePoint, 4>& corners, int other) {
  const Point &start = corners[0].at, edge = corners[other].at - start;
  const double share = std::clamp(-dot(start, edge) / (dot(edge, edge) + 1e-300), 0.0, 1.0);
  Combination nearest{start + scaled(edge, share), {1 - share, 0, 0, 0}};
  nearest.weights[other] = share;
  return nearest;
}

Combination on_face(const std::array<DifferencePoint, 4>& corners, int second, int third) {
  const Point &start = corners[0].at, u = corners[second].at - start, v = corners[third].at - start;
  const Point normal = cross(u, v);
  const double area = dot(normal, normal), along_u = dot(cross(v, start), normal),
               along_v = dot(cross(start, u), normal);
  if (along_u <= 0 || along_v <= 0 || along_u + along_v > area || area < 1e-24 * dot(u, u) * dot(v, v))
    return nearer(on_edge(corners, second), on_edge(corners, third));
  Combination nearest{scaled(normal, dot(normal, start) / area), {1 - (along_u + along_v) / area, 0, 0, 0}};
  nearest.weights[second] = along_u / area;
  nearest.weights[third] = along_v / area;
  return nearest;
}

Combination in_tetrahedron(const std::array<DifferencePoint, 4>& corners) {
  const Point& start = corners[0].at;
  const std::array edges{corners[1].at - start, corners[2].at - start, corners[3].at - start};
  const double volume = dot(edges[0], cross(edges[1], edges[2]));
  const bool flat =
      volume * volume <= 1e-26 * dot(edges[0], edges[0]) * dot(edges[1], edges[1]) * dot(edges[2], edges[2]);
  Combination inside{{0, 0, 0}, {1, 0, 0, 0}}, outside{{kUnbounded, 0, 0}, {}};
  for (int left_out = 0; left_out < 3; ++left_out) {
    const int second = (left_out + 1) % 3, third = (left_out + 2) % 3;
    const double weight = flat ? -1 : -dot(start, cross(edges[second], edges[third])) / volume;
    if (weight < 0) outside = nearer(outside, on_face(corners, second + 1, third + 1));
    inside.weights[left_out + 1] = weight;
    inside.weights[0] -= weight;
  }
  return outside.at.x == kUnbounded ? inside : outside;
}

}  // namespace

Point Simplex::add(const DifferencePoint& corner) {
  for (int index = size_++; index > 0; --index) corners_[index] = corners_[index - 1];
  corners_[0] = corner;
  Combination nearest{corner.at, {1, 0, 0, 0}};
  if (size_ == 2) nearest = on_edge(corners_, 1);
  if (size_ == 3) nearest = on_face(corners_, 1, 2);
  if (size_ == 4) nearest = in_tetrahedron(corners_);
  int kept = 0;
  for (int index = 0; index < size_; ++index) {
    if (nearest.weights[index] == 0) continue;
    corners_[kept] = corners_[index];
    weights_[kept++] = nearest.weights[index];
  }
  size_ = kept;
  return nearest.at;
}

DifferencePoint Simplex::nearest() const {
  DifferencePoint sum{};
  for (int index = 0; index < size_; ++index) {
    sum = {sum.at + scaled(corners_[index].at, weights_[index]),
           sum.on_a + scaled(corners_[index].on_a, weights_[index])};
  }
  return sum;
}

Point Convex::support(const Point& direction) const {
  if (kind != Kind::kPoints) {
    const Point half = cast<double>(lane_of(points[0], kLanes - 1));
    const double z = std::copysign(half.z, direction.z);
    if (kind == Kind::kBox) return {std::copysign(half.x, direction.x), std::copysign(half.y, direction.y), z};
    const double scale = half.x / std::sqrt(direction.x * direction.x + direction.y * direction.y + 1e-300);
    return {direction.x * scale, direction.y * scale, z};
  }
  const Vec3<Float8> along = in_all_lanes(cast<float>(direction));
  Float8 most = splat(-kInfinity);
  Int8 best_block{}, block{};
  for (const Vec3<Float8>& eight : points) {
    const Float8 extent = dot(eight, along);
    best_block = extent > most ? block : best_block;
    most = max(most, extent);  // In this order it does not wait for the comparison above.
    block += 1;
  }
  // No lane matches if the direction is not a number.
  const int lane = std::countr_zero(lane_bits(most == greatest(most))) % kLanes;
  return cast<double>(lane_of(points[best_block[lane]], lane));
}

Point offset_from(const PlacedConvex& placed, const Point& point) {
  if (placed.shape.kind == Convex::Kind::kPoints) return point - placed.pose.apply(placed.shape.centre);
  const Point local = placed.pose.unapply(point), half = cast<double>(lane_of(placed.shape.points[0], kLanes - 1));
  const auto excess = [](double at, double limit) { return at - std::clamp(at, -limit, limit); };
  return placed.pose.rotate(Point{excess(local.x, half.x), excess(local.y, half.y), excess(local.z, half.z)});
}

Point first_direction(const PlacedConvex& a, const PlacedConvex& b) {
  const Point centre_a = a.pose.apply(a.shape.centre), centre_b = b.pose.apply(b.shape.centre);
  const Point from_larger =
      b.shape.radius >= a.shape.radius ? offset_from(b, centre_a) : scaled(offset_from(a, centre_b), -1.0);
  for (const Point& guess : {from_larger, centre_a - centre_b}) {
    if (const double size = length(guess); size > 1e-9) return scaled(guess, 1 / size);
  }
  return {0, 0, 1};
}

// Out of line: "no closer than now" compares two of its results, which must round alike.
[[gnu::noinline]] Proximity proximity(const PlacedConvex& a, const PlacedConvex& b, double enough, double too_little) {
  const double rounding = static_cast<double>(a.shape.rounding) + b.shape.rounding;
  const GjkResult found =
      gjk([&](const Point& direction) { return probe(a, b, direction); }, first_direction(a, b), rounding,
          [&](double lower, double upper) { return lower >= enough || upper < too_little - kConverged; });
  const auto [apart, on_a] = found.simplex.nearest();
  Proximity result{found.lower, found.normal, on_a, on_a - apart};
  if (found.overlaps && found.lower < enough && found.upper >= too_little - kConverged)
    result = penetration(a, b, result, enough);
  result.on_a = result.on_a - scaled(result.normal, a.shape.rounding);
  result.on_b = result.on_b + scaled(result.normal, b.shape.rounding);
  return result;
}

std::vector<Vec3<Float8>> in_blocks(std::span<const Eigen::Vector3d> points) {
  std::vector<Vec3<Float8>> blocks((points.size() + kLanes - 1) / kLanes);
  for (std::size_t index = 0; index < blocks.size() * kLanes; ++index) {
    const Eigen::Vector3d& point = points[std::min(index, points.size() - 1)];
    set_lane(blocks[index / kLanes], static_cast<int>(index % kLanes), to_floats(point));
  }
  return blocks;
}

}  // namespace duomind
