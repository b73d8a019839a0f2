#include "duomind/geometry/triangle_tree.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <queue>

#include "duomind/common/errors.hpp"
#include "duomind/geometry/convex.hpp"

namespace duomind {
namespace {

using Eigen::Vector3d;
using Corners = TriangleTree::Corners;

constexpr int kLeafSize = 4;
/// From this many times its reach, a node's triangles count as one.
constexpr double kFarAway = 2;
/// The winding number is a half in the plane of a hole, which is to count as inside.
constexpr double kInside = 0.4 * 4 * std::numbers::pi;
constexpr double kOnSurface = 1e-9;  // m
constexpr double kRelativeError = 0.1;

Vector3d area_of(const Corners& t) { return (t[1] - t[0]).cross(t[2] - t[0]) / 2; }

Vector3d nearest_in_segment(const Vector3d& a, const Vector3d& b, const Vector3d& point) {
  const double squared = (b - a).squaredNorm();
  return squared > 0 ? a + std::clamp((point - a).dot(b - a) / squared, 0.0, 1.0) * (b - a) : a;
}

Vector3d nearest_in_triangle(const Corners& triangle, const Vector3d& point) {
  const Vector3d normal = area_of(triangle);
  const bool has_area = normal.squaredNorm() > 1e-36;
  Vector3d nearest = triangle[0];
  bool over_face = has_area;
  for (int side = 0; side < 3; ++side) {
    const Vector3d& from = triangle[side];
    const Vector3d& to = triangle[(side + 1) % 3];
    if (has_area && (to - from).cross(point - from).dot(normal) > 0) continue;
    over_face = false;
    const Vector3d candidate = nearest_in_segment(from, to, point);
    if ((candidate - point).squaredNorm() < (nearest - point).squaredNorm()) nearest = candidate;
  }
  return over_face ? point - normal * (normal.dot(point - triangle[0]) / normal.squaredNorm()) : nearest;
}

/// A part of one of the triangles that `farthest` searches.
struct Patch {
  Corners corners;
  std::array<double, 3> distances;
  std::array<int, 3> nearest;
  int source;
  double bound;

  bool operator<(const Patch& other) const { return bound < other.bound; }
  [[nodiscard]] double side(int from) const { return (corners[(from + 1) % 3] - corners[from]).norm(); }
};

/// A distance grows no faster than the point moves, and that to one triangle is convex, so greatest at a corner.
double bound_of(const Patch& patch, std::span<const Corners> mesh) {
  const std::array sides{patch.side(0), patch.side(1), patch.side(2)};
  double bound = std::ranges::max(patch.distances) + std::ranges::max(sides) * std::numbers::inv_sqrt3;
  for (int corner = 0; corner < 3; ++corner) {
    double greatest = std::abs(patch.distances[corner]);
    for (int other = 0; other < 3 && greatest < bound; ++other) {
      const Vector3d& point = patch.corners[other];
      const double distance = patch.nearest[other] == patch.nearest[corner]
                                  ? std::abs(patch.distances[other])
                                  : (nearest_in_triangle(mesh[patch.nearest[corner]], point) - point).norm();
      greatest = std::max(greatest, distance);
    }
    bound = std::min(bound, greatest);
  }
  return bound;
}

}  // namespace

double ray_entry(const Eigen::AlignedBox3d& box, const Vector3d& origin, const Vector3d& direction) {
  double enters = 0, leaves = kUnbounded;
  for (int axis = 0; axis < 3; ++axis) {
    const double low = box.min()[axis] - kOnSurface - origin[axis];
    const double high = box.max()[axis] + kOnSurface - origin[axis];
    if (direction[axis] == 0) {
      if (low > 0 || high < 0) return kUnbounded;
      continue;
    }
    enters = std::max(enters, std::min(low / direction[axis], high / direction[axis]));
    leaves = std::min(leaves, std::max(low / direction[axis], high / direction[axis]));
  }
  return enters <= leaves ? enters : kUnbounded;
}

TriangleTree::TriangleTree(std::vector<Corners> triangles) : triangles_(std::move(triangles)) {
  if (triangles_.empty()) throw InputError("a mesh needs at least one triangle");
  build(0, static_cast<int>(triangles_.size()));
}

void TriangleTree::build(int first, int end) {
  Node node{{}, Vector3d::Zero(), Vector3d::Zero(), 0, first, end, 0};
  Eigen::AlignedBox3d middles;
  double total = 0;
  for (const Corners& triangle : std::span(triangles_).subspan(first, end - first)) {
    for (const Vector3d& corner : triangle) node.box.extend(corner);
    const Vector3d area = area_of(triangle);
    const Vector3d middle = (triangle[0] + triangle[1] + triangle[2]) / 3;
    middles.extend(middle);
    node.area += area;
    node.centre += area.norm() * middle;
    total += area.norm();
  }
  node.centre = total > 0 ? Vector3d(node.centre / total) : Vector3d(node.box.center());
  node.reach = (node.box.max() - node.centre).cwiseMax(node.centre - node.box.min()).norm();
  const std::size_t index = nodes_.size();
  nodes_.push_back(node);
  if (end - first <= kLeafSize) return;

  int axis = 0;
  middles.sizes().maxCoeff(&axis);
  const int half = (first + end) / 2;
  const auto along = [axis](const Corners& t) { return t[0][axis] + t[1][axis] + t[2][axis]; };
  std::nth_element(triangles_.begin() + first, triangles_.begin() + half, triangles_.begin() + end,
                   [&](const Corners& a, const Corners& b) { return along(a) < along(b); });
  build(first, half);
  nodes_[index].second_child = static_cast<int>(nodes_.size());
  build(half, end);
}

TriangleTree::Nearest TriangleTree::nearest(const Vector3d& point) const {
  Nearest found{kUnbounded, point, 0};
  find_nearest(0, point, found);
  found.distance = std::sqrt(found.distance);
  if (found.distance > kOnSurface && std::abs(solid_angle(0, point)) > kInside) found.distance = -found.distance;
  return found;
}

void TriangleTree::find_nearest(int index, const Vector3d& point, Nearest& squared) const {
  const Node& node = nodes_[index];
  if (node.second_child == 0) {
    for (int triangle = node.first; triangle < node.end; ++triangle) {
      const Vector3d candidate = nearest_in_triangle(triangles_[triangle], point);
      const double distance = (candidate - point).squaredNorm();
      if (distance < squared.distance) squared = {distance, candidate, triangle};
    }
    return;
  }
  const auto entry = [&](int child) { return std::pair(nodes_[child].box.squaredExteriorDistance(point), child); };
  const auto [near, far] = std::minmax({entry(index + 1), entry(node.second_child)});
  if (near.first < squared.distance) find_nearest(near.second, point, squared);
  if (far.first < squared.distance) find_nearest(far.second, point, squared);
}

double TriangleTree::solid_angle(int index, const Vector3d& point) const {
  const Node& node = nodes_[index];
  const Vector3d offset = node.centre - point;
  if (const double distance = offset.norm(); distance > kFarAway * node.reach) {
    return node.area.dot(offset) / (distance * distance * distance);
  }
  if (node.second_child != 0) return solid_angle(index + 1, point) + solid_angle(node.second_child, point);
  double angle = 0;
  for (const Corners& triangle : std::span(triangles_).subspan(node.first, node.end - node.first)) {
    // Van Oosterom and Strackee's formula.
    const Vector3d a = triangle[0] - point, b = triangle[1] - point, c = triangle[2] - point;
    const double la = a.norm(), lb = b.norm(), lc = c.norm();
    angle += 2 * std::atan2(a.dot(b.cross(c)), la * lb * lc + a.dot(b) * lc + b.dot(c) * la + c.dot(a) * lb);
  }
  return angle;
}

Hit TriangleTree::cast_ray(const Vector3d& origin, const Vector3d& direction) const {
  Hit hit;
  find_hit(0, origin, direction, hit);
  return hit;
}

void TriangleTree::find_hit(int index, const Vector3d& origin, const Vector3d& direction, Hit& hit) const {
  const Node& node = nodes_[index];
  if (ray_entry(node.box, origin, direction) >= hit.distance) return;
  if (node.second_child != 0) {
    find_hit(index + 1, origin, direction, hit);
    find_hit(node.second_child, origin, direction, hit);
    return;
  }
  for (const Corners& triangle : std::span(triangles_).subspan(node.first, node.end - node.first)) {
    const Vector3d normal = area_of(triangle).normalized();
    const double closing = normal.dot(direction);
    if (closing == 0) continue;
    const double distance = normal.dot(triangle[0] - origin) / closing;
    if (!(distance >= 0 && distance < hit.distance)) continue;
    // With a tolerance, so that no ray slips through the edge between two triangles.
    const Vector3d point = origin + distance * direction;
    if ((nearest_in_triangle(triangle, point) - point).norm() > kOnSurface) continue;
    hit = {distance, closing < 0 ? normal : Vector3d(-normal)};
  }
}

TriangleTree::Farthest TriangleTree::farthest(std::span<const Corners> triangles, double resolution) const {
  if (!(resolution > 0)) throw InputError("resolution must be positive");
  Farthest found{0, Vector3d::Zero(), Vector3d::Zero(), 0};
  double greatest = -kUnbounded;
  const auto set_corner = [&](Patch& patch, int corner, const Vector3d& point) {
    const Nearest near = nearest(point);
    patch.corners[corner] = point;
    patch.distances[corner] = near.distance;
    patch.nearest[corner] = near.triangle;
    if (near.distance <= greatest) return;
    greatest = near.distance;
    found = {found.bound, point, near.point, patch.source};
  };
  const auto settled = [&](const Patch& patch) {
    if (patch.bound > std::max(resolution, greatest * (1 + kRelativeError))) return false;
    found.bound = std::max(found.bound, patch.bound);
    return true;
  };
  std::priority_queue<Patch> open;
  const auto add = [&](Patch& patch) {
    patch.bound = bound_of(patch, triangles_);
    if (!settled(patch)) open.push(patch);
  };

  for (int source = 0; source < std::ssize(triangles); ++source) {
    Patch patch{};
    patch.source = source;
    for (int corner = 0; corner < 3; ++corner) set_corner(patch, corner, triangles[source][corner]);
    add(patch);
  }
  while (!open.empty() && !settled(open.top())) {
    Patch first = open.top();
    open.pop();
    const int from = std::ranges::max({0, 1, 2}, {}, [&](int corner) { return first.side(corner); });
    const int to = (from + 1) % 3;
    Patch second = first;
    set_corner(first, to, (second.corners[from] + second.corners[to]) / 2);
    second.corners[from] = first.corners[to];
    second.distances[from] = first.distances[to];
    second.nearest[from] = first.nearest[to];
    add(first);
    add(second);
  }
  return found;
}

}  // namespace duomind
