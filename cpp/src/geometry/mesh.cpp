#include "duomind/geometry/mesh.hpp"

#include <algorithm>
#include <bit>

#include "duomind/common/errors.hpp"

namespace duomind {
namespace {

/// Surfaces that are nearer than this [m] touch, as far as single precision can tell.
constexpr float kTouching = 1e-5F;
constexpr float kTiny = 1e-20F;

using Corners = std::array<Vec3<Float8>, 3>;

void set_lane(Vec3<Float8>& points, std::size_t lane, const Eigen::Vector3d& point) {
  points.x[lane] = static_cast<float>(point.x());
  points.y[lane] = static_cast<float>(point.y());
  points.z[lane] = static_cast<float>(point.z());
}

/// Halves along the longest axis at a power of two, so that each run of 8, 64, 512... lies close together.
void sort_into_runs(std::span<Triangle> triangles) {
  if (triangles.size() <= kLanes) return;
  Eigen::AlignedBox3d centres;
  for (const auto& [a, b, c] : triangles) centres.extend(a + b + c);
  int axis = 0;
  centres.sizes().maxCoeff(&axis);
  const std::size_t half = std::bit_floor(triangles.size() - 1);
  std::ranges::nth_element(triangles, triangles.begin() + static_cast<std::ptrdiff_t>(half), {},
                           [&](const Triangle& at) { return at[0][axis] + at[1][axis] + at[2][axis]; });
  sort_into_runs(triangles.first(half));
  sort_into_runs(triangles.subspan(half));
}

Vec3<Float8> magnitudes(const Vec3<Float8>& v) { return {abs(v.x), abs(v.y), abs(v.z)}; }

/// The direction of the shortest line from an edge of `a` to an edge of `b`.
Vec3<Float8> between_edges(const Corners& a, const Corners& b) {
  Vec3<Float8> shortest{};
  Float8 least_squared = splat(kInfinity);
  for (int edge = 0; edge < 9; ++edge) {
    const int ours = edge / 3, theirs = edge % 3;
    const Vec3<Float8> u = a[(ours + 1) % 3] - a[ours], v = b[(theirs + 1) % 3] - b[theirs];
    const Vec3<Float8> apart = b[theirs] - a[ours], normal = cross(u, v);
    const Float8 of_lines = as_share(dot(cross(apart, v), normal) / (dot(normal, normal) + kTiny));
    const Float8 along_v = as_share((of_lines * dot(u, v) - dot(apart, v)) / (dot(v, v) + kTiny));
    const Float8 along_u = as_share((along_v * dot(u, v) + dot(apart, u)) / (dot(u, u) + kTiny));
    const Vec3<Float8> line = apart + scaled(v, along_v) - scaled(u, along_u);
    const Int8 shorter = dot(line, line) < least_squared;
    shortest = {shorter ? line.x : shortest.x, shorter ? line.y : shortest.y, shorter ? line.z : shortest.z};
    least_squared = min(least_squared, dot(line, line));
  }
  return scaled(shortest, 1.0F / sqrt(least_squared + kTiny));
}

/// One triangle in every lane. A sphere is one whose corners coincide, and have its radius.
struct MovingTriangle {
  std::array<MovingSpheres, 3> corners;
  Vec3<Float8> normal;

  /// Any direction gives a lower bound, so an error in finding the best one costs only sharpness.
  [[nodiscard]] Float8 gap_along(const Vec3<Float8>& direction, const Corners& fixed) const {
    Float8 nearest = splat(kInfinity);
    for (const MovingSpheres& corner : corners) {
      nearest =
          min(nearest, dot(direction, corner.at) - corner.radius + corner.worst_change(dot(direction, corner.by)));
    }
    return nearest - max(max(dot(direction, fixed[0]), dot(direction, fixed[1])), dot(direction, fixed[2]));
  }

  [[nodiscard]] Float8 gap_across(const Vec3<Float8>& face_normal, const Corners& fixed) const {
    return gap_along(scaled(face_normal, dot(face_normal, corners[0].at - fixed[0]) < 0 ? splat(-1) : splat(1)), fixed);
  }

  [[nodiscard]] Corners at(float share) const {
    const auto place = [&](int corner) { return corners[corner].at + scaled(corners[corner].by, share); };
    return {place(0), place(1), place(2)};
  }
};

}  // namespace

/// Descends both trees at once, in the frame of the fixed mesh.
struct Mesh::Search {
  /// Entry `index` of `level` and the box around it, or at level -1 a triangle.
  struct Node {
    int level, index;
    Vec3<float> centre{}, half{kInfinity, kInfinity, kInfinity};

    [[nodiscard]] Node child(const Boxes& boxes, int lane) const {
      return {level - 1, index * kLanes + lane, lane_of(boxes.centre, lane), lane_of(boxes.half, lane)};
    }
  };

  const Mesh& fixed;
  const Mesh* other;  ///< Without one, `sphere` is what moves.
  const MovingBody& motion;
  float gap, too_little;
  MovingSpheres sphere{};

  static Node root(const Mesh& mesh) { return {static_cast<int>(mesh.levels_.size()) - 1, 0}; }
  [[nodiscard]] bool ended() const { return gap < std::max(too_little, kTouching); }
  [[nodiscard]] float result() const { return gap < kTouching ? -kInfinity : gap; }

  [[nodiscard]] unsigned lanes_near(const Boxes& boxes, const Node& node) const {
    const Vec3<Float8> apart =
        magnitudes(boxes.centre - in_all_lanes(node.centre)) - boxes.half - in_all_lanes(node.half);
    const Vec3<Float8> outside{max(apart.x, Float8{}), max(apart.y, Float8{}), max(apart.z, Float8{})};
    return boxes.lanes & lanes_within(outside, splat(gap + motion.drift + motion.bow / 4 + kTouching));
  }

  /// Around the chords of all their points.
  [[nodiscard]] Boxes swept(const Boxes& boxes) const {
    const auto extent = [&](const Rigid<float>& pose) {
      return magnitudes(scaled(pose.x, boxes.half.x)) + magnitudes(scaled(pose.y, boxes.half.y)) +
             magnitudes(scaled(pose.z, boxes.half.z));
    };
    const Vec3<Float8> start = motion.start.apply(boxes.centre), end = motion.end.apply(boxes.centre);
    const Vec3<Float8> first = extent(motion.start), last = extent(motion.end);
    const Vec3<Float8> wider{max(first.x, last.x), max(first.y, last.y), max(first.z, last.z)};
    return {scaled(start + end, 0.5F), wider + scaled(magnitudes(end - start), 0.5F), boxes.lanes};
  }

  [[nodiscard]] MovingTriangle triangle(int index) const {
    if (other == nullptr) return {std::array{sphere, sphere, sphere}, Vec3<Float8>{}};
    const Triangles& block = other->triangles_[index / kLanes];
    const auto one = [&](const Vec3<Float8>& points) { return in_all_lanes(lane_of(points, index % kLanes)); };
    const auto corner = [&](int which) { return motion.move({one(block.corners[which]), Float8{}}); };
    return {{corner(0), corner(1), corner(2)}, motion.start.rotate(one(block.normal))};
  }

  /// Out of line: "no closer than now" compares two of its results, which must round alike.
  [[gnu::noinline]] void measure(const Triangles& ours, unsigned lanes, int index) {
    const MovingTriangle theirs = triangle(index);
    // Two triangles come nearest across the face of one, or between two edges.
    Float8 gaps = max(theirs.gap_across(ours.normal, ours.corners), theirs.gap_across(theirs.normal, ours.corners));
    for (const float share : {0.0F, 0.5F, 1.0F}) {
      if ((lane_bits(gaps < gap) & lanes) == 0) return;
      gaps = max(gaps, theirs.gap_along(between_edges(ours.corners, theirs.at(share)), ours.corners));
    }
    for (; lanes != 0; lanes &= lanes - 1) gap = std::min(gap, gaps[std::countr_zero(lanes)]);
  }

  void descend(const Node& ours, const Node& theirs) {
    if (theirs.level >= 0 && (ours.level == 0 || dot(theirs.half, theirs.half) > dot(ours.half, ours.half))) {
      const Boxes boxes = swept(other->levels_[theirs.level][theirs.index]);
      for (unsigned lanes = lanes_near(boxes, ours); lanes != 0 && !ended(); lanes &= lanes - 1) {
        descend(ours, theirs.child(boxes, std::countr_zero(lanes)));
      }
      return;
    }
    const Boxes& boxes = fixed.levels_[ours.level][ours.index];
    unsigned lanes = lanes_near(boxes, theirs);
    if (ours.level == 0) {
      if (lanes != 0) measure(fixed.triangles_[ours.index], lanes, theirs.index);
      return;
    }
    for (; lanes != 0 && !ended(); lanes &= lanes - 1) descend(ours.child(boxes, std::countr_zero(lanes)), theirs);
  }
};

Mesh::Mesh(std::vector<Triangle> triangles) {
  if (triangles.empty()) throw InputError("a mesh needs at least one triangle");
  sort_into_runs(triangles);
  triangles_.resize((triangles.size() + kLanes - 1) / kLanes);
  std::vector<Eigen::AlignedBox3d> boxes(triangles.size());
  for (std::size_t index = 0; index < triangles.size(); ++index) {
    const Triangle& corners = triangles[index];
    Triangles& block = triangles_[index / kLanes];
    set_lane(block.normal, index % kLanes, (corners[1] - corners[0]).cross(corners[2] - corners[0]).normalized());
    for (int corner = 0; corner < 3; ++corner) {
      if (!corners[corner].allFinite()) throw InputError("a mesh has a vertex that is not finite");
      set_lane(block.corners[corner], index % kLanes, corners[corner]);
      boxes[index].extend(corners[corner]);
      reach_ = std::max(reach_, static_cast<float>(corners[corner].norm()));
      axial_reach_ = std::max(axial_reach_, static_cast<float>(corners[corner].head<2>().norm()));
    }
  }
  while (levels_.empty() || boxes.size() > 1) {
    std::vector<Boxes>& level = levels_.emplace_back((boxes.size() + kLanes - 1) / kLanes);
    std::vector<Eigen::AlignedBox3d> parents(level.size());
    for (std::size_t index = 0; index < boxes.size(); ++index) {
      Boxes& entry = level[index / kLanes];
      set_lane(entry.centre, index % kLanes, boxes[index].center());
      set_lane(entry.half, index % kLanes, boxes[index].sizes() / 2);
      entry.lanes |= 1U << index % kLanes;
      parents[index / kLanes].extend(boxes[index]);
    }
    boxes = std::move(parents);
  }
}

float Mesh::least_gap(const Mesh& other, const MovingBody& motion, float enough, float too_little) const {
  Search search{*this, &other, motion, std::max(enough, kTouching), too_little};
  search.descend(Search::root(*this), Search::root(other));
  return search.result();
}

float Mesh::least_gap(const MovingBody& moving, float enough, float too_little) const {
  Search search{*this, nullptr, moving, std::max(enough, kTouching), too_little};
  for (int block = 0; block < moving.body->block_count; ++block) {
    const MovingSpheres spheres = moving.block(block);
    const Vec3<Float8> halfway = scaled(spheres.by, 0.5F);
    const Boxes boxes{spheres.at + halfway,
                      magnitudes(halfway) + Vec3<Float8>{spheres.radius, spheres.radius, spheres.radius}};
    for (int lane = 0; lane < kLanes && !search.ended(); ++lane) {
      search.sphere = spheres.one(lane);
      search.descend(Search::root(*this), Search::Node{0, 0}.child(boxes, lane));
    }
  }
  return search.result();
}

}  // namespace duomind
