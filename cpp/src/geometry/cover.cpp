// Encloses solids in spheres. A polytope around each is cut into cells, and each sphere holds all corners of its cell.
// So enclosure holds by construction, and the search decides only how far the spheres stick out.
#include <bit>

#include "duomind/geometry/body.hpp"
#include "geometry/median_split.hpp"

namespace duomind {
namespace {

using Point = Vec3<double>;

constexpr std::size_t kMostSpheres = 32, kMostGroups = 8, kMostFaces = 54;
/// Spheres need not be added once they stick out by less than this [m], or than this share of the body's size.
constexpr double kCloseEnough = 0.006, kCloseShare = 0.04;
/// More than single precision loses of a sphere [m].
constexpr double kSphereRounding = 1e-6;

struct Plane {
  Point normal;  ///< Outward.
  double offset;

  [[nodiscard]] double height(const Point& point) const { return dot(normal, point) - offset; }
};

/// A convex polytope. Each corner lies on three numbered planes, and those that share two are the ends of an edge.
class Polytope {
 public:
  struct Corner {
    Point at;
    std::array<std::uint64_t, 2> planes;
  };

  explicit Polytope(const Point& half) {
    for (unsigned index = 0; index < 8; ++index) {
      const auto side = [&](unsigned axis) { return (index >> axis & 1U) != 0 ? 1.0 : -1.0; };
      corners_.push_back({{side(0) * half.x, side(1) * half.y, side(2) * half.z}, {index | (~index & 7U) << 3, 0}});
    }
  }

  [[nodiscard]] const std::vector<Corner>& corners() const { return corners_; }

  /// What lies behind the plane.
  [[nodiscard]] Polytope clipped(const Plane& plane) const {
    Polytope rest;
    rest.plane_count_ = plane_count_ + 1;
    rest.corners_.reserve(corners_.size() + kLanes);
    for (const Corner& corner : corners_) {
      if (plane.height(corner.at) <= 0) rest.corners_.push_back(corner);
    }
    const std::size_t kept = rest.corners_.size();
    for (const Corner& outer : corners_) {
      const double above = plane.height(outer.at);
      for (std::size_t index = 0; above > 0 && index < kept; ++index) {
        const Corner& inner = rest.corners_[index];
        std::array shared{inner.planes[0] & outer.planes[0], inner.planes[1] & outer.planes[1]};
        if (std::popcount(shared[0]) + std::popcount(shared[1]) < 2) continue;
        shared[plane_count_ / 64] |= std::uint64_t{1} << plane_count_ % 64;
        const double share = above / (above - plane.height(inner.at));
        rest.corners_.push_back({outer.at + scaled(inner.at - outer.at, share), shared});
      }
    }
    return rest;
  }

 private:
  Polytope() = default;

  std::vector<Corner> corners_;
  int plane_count_ = 6;
};
static_assert(kMostFaces + kMostSpheres <= 128);

/// A polytope around a solid, in the frame of the solid's box.
struct Wrapping {
  explicit Wrapping(const Solid& solid) : pose(solid.placed().pose), polytope(half_of(solid)) {
    const Point half = half_of(solid);
    for (const double side : {-1.0, 1.0}) {
      faces.insert(faces.end(), {{{side, 0, 0}, half.x}, {{0, side, 0}, half.y}, {{0, 0, side}, half.z}});
    }
    if (solid.kind() == SolidKind::kBox) return;
    const PlacedConvex shape{solid.convex(), cast<double>(kIdentity)};
    for (const double share : {0.12, 0.06, 0.03, 0.015}) trim(shape, share * shape.shape.radius);
  }

  static Point half_of(const Solid& solid) {
    const Eigen::Vector3d half = solid.half_extents().array() + kSphereRounding;
    return {half.x(), half.y(), half.z()};
  }

  /// Cuts off the corners that stand further out than `tolerance`, by tangent planes.
  void trim(const PlacedConvex& shape, double tolerance) {
    const Vec3<Float8> origin{};
    const std::vector<Polytope::Corner> corners = polytope.corners();
    const auto known = std::ssize(faces);
    for (const Polytope::Corner& corner : corners) {
      if (faces.size() == kMostFaces) return;
      if (std::any_of(faces.begin() + known, faces.end(),
                      [&](const Plane& face) { return face.height(corner.at) > 0; }))
        continue;
      PlacedConvex point{{{&origin, 1}}, shape.pose};
      point.pose.origin = corner.at;
      const Proximity found = proximity(point, shape, kUnbounded, tolerance);
      if (found.distance < tolerance) continue;
      faces.push_back({found.normal, dot(found.normal, corner.at) - found.distance + kSphereRounding});
      polytope = polytope.clipped(faces.back());
    }
  }

  Rigid<double> pose;
  Polytope polytope;
  std::vector<Plane> faces;
};

/// A part of a wrapping, and the sphere around it that sticks out least.
struct Cell {
  /// What the sphere sticks out by is convex in its centre, so ever shorter steps downhill find the least.
  Cell(const Wrapping& of, Polytope part) : wrapping(&of), polytope(std::move(part)) {
    constexpr int kSteps = 20;
    const auto& corners = polytope.corners();
    Point at{};
    for (const auto& corner : corners) at = at + scaled(corner.at, 1 / static_cast<double>(corners.size()));
    double step = 0;
    for (int index = 0; index < kSteps; ++index) {
      const Point outward =
          std::ranges::max(corners, {}, [&](const auto& corner) { return dot(corner.at - at, corner.at - at); }).at -
          at;
      const Plane face = std::ranges::max(of.faces, {}, [&](const Plane& plane) { return plane.height(at); });
      const double size = length(outward);
      if (size + face.height(at) < excess) {
        excess = size + face.height(at);
        centre = at;
        radius = size;
      }
      step = index == 0 ? size / 3 : step * 0.85;
      const Point downhill = scaled(outward, 1 / (size + 1e-12)) - face.normal;
      at = at + scaled(downhill, step / (length(downhill) + 1e-12));
    }
  }

  /// Across whichever axis helps most. Where none helps yet, as in a plate, the one that shrinks the spheres.
  [[nodiscard]] std::vector<Cell> halves() const {
    std::vector<Cell> best;
    double least_cost = kUnbounded;
    for (const Point& axis : {Point{1, 0, 0}, Point{0, 1, 0}, Point{0, 0, 1}}) {
      const auto along = [&](const Polytope::Corner& corner) { return dot(axis, corner.at); };
      const auto [low, high] = std::ranges::minmax(polytope.corners(), {}, along);
      const double middle = (along(low) + along(high)) / 2;
      Cell one(*wrapping, polytope.clipped({axis, middle})),
          other(*wrapping, polytope.clipped({scaled(axis, -1.0), -middle}));
      const double cost = one.excess + other.excess + (one.radius + other.radius) / 4;
      if (!(cost < least_cost)) continue;
      least_cost = cost;
      best.clear();
      best.push_back(std::move(one));
      best.push_back(std::move(other));
    }
    return best;
  }

  const Wrapping* wrapping;
  Polytope polytope;
  Point centre{};
  double radius = 0, excess = kUnbounded;
};

/// Neighbours among many solids share one hull, so that the work does not grow with their number.
void add_groups(std::span<const Solid*> solids, std::size_t most, std::vector<Solid>& groups) {
  if (solids.size() <= most) {
    for (const Solid* solid : solids) groups.push_back(*solid);
  } else if (most > 1) {
    split_at(solids, solids.size() / 2, [](const Solid* solid) { return solid->frame().origin; });
    add_groups(solids.first(solids.size() / 2), most / 2, groups);
    add_groups(solids.subspan(solids.size() / 2), most / 2, groups);
  } else {
    std::vector<Eigen::Vector3d> vertices;
    for (const Solid* solid : solids) {
      const bool round = solid->kind() == SolidKind::kSphere;
      for (const Sphere& corner :
           vertices_of(round ? Solid(SolidKind::kBox, solid->half_extents(), solid->pose()) : *solid))
        vertices.push_back(corner.centre);
    }
    groups.emplace_back(vertices, Pose::Identity());
  }
}

void sort_into_blocks(std::span<Sphere> spheres) {
  if (spheres.size() <= kLanes) return;
  const std::size_t half = half_in_blocks(spheres.size());
  split_at(spheres, half, [](const Sphere& sphere) { return to_floats(sphere.centre); });
  sort_into_blocks(spheres.first(half));
  sort_into_blocks(spheres.subspan(half));
}

}  // namespace

std::vector<Sphere> cover(std::span<const Solid> solids) {
  std::vector<const Solid*> each;
  for (const Solid& solid : solids) each.push_back(&solid);
  std::vector<Solid> groups;
  add_groups(each, kMostGroups, groups);

  std::vector<Sphere> spheres;
  std::vector<Wrapping> wrappings;
  wrappings.reserve(groups.size());
  std::vector<Cell> cells;
  double close_enough = kCloseEnough;
  for (const Solid& group : groups) {
    if (group.kind() == SolidKind::kSphere) {
      spheres.push_back(vertices_of(group).front());
      continue;
    }
    const Wrapping& wrapping = wrappings.emplace_back(group);
    cells.emplace_back(wrapping, wrapping.polytope);
    close_enough = std::max(close_enough, kCloseShare * 2 * group.convex().radius);
  }
  for (std::size_t count = groups.size(); !cells.empty() && count < kMostSpheres; ++count) {
    Cell& worst = *std::ranges::max_element(cells, {}, &Cell::excess);
    if (count % kLanes == 0 && worst.excess < close_enough) break;
    std::vector<Cell> halves = worst.halves();
    if (halves.empty()) break;
    worst = std::move(halves[0]);
    cells.push_back(std::move(halves[1]));
  }
  for (const Cell& cell : cells)
    spheres.push_back({to_eigen(cell.wrapping->pose.apply(cell.centre)), cell.radius + kSphereRounding});
  sort_into_blocks(spheres);
  return spheres;
}

}  // namespace duomind
