#include "duomind/geometry/mesh.hpp"

#include <bit>
#include <numeric>

#include "duomind/common/errors.hpp"
#include "geometry/median_split.hpp"

namespace duomind {
namespace {

/// Up to this many triangles are bounded by their own hull, and more by a box.
constexpr int kMostInHull = 64;
/// More than a box's corners lose to rounding [m].
constexpr float kCornerRounding = 2e-6F;

/// The least and the greatest coordinates of the points along these axes.
std::array<Vec3<float>, 2> extremes(std::span<const Vec3<Float8>> points, const Rigid<float>& axes) {
  Vec3<Float8> low = axes.unrotate(points.front()), high = low;
  for (const Vec3<Float8>& eight : points) {
    const Vec3<Float8> at = axes.unrotate(eight);
    low = {min(low.x, at.x), min(low.y, at.y), min(low.z, at.z)};
    high = {max(high.x, at.x), max(high.y, at.y), max(high.z, at.z)};
  }
  return {{{least(low.x), least(low.y), least(low.z)}, {greatest(high.x), greatest(high.y), greatest(high.z)}}};
}

/// Along the longest edge and the normal of a triangle.
Rigid<float> axes_of(const std::array<Vec3<float>, 3>& corners) {
  const auto edge = [&](int from) { return cast<double>(corners[(from + 1) % 3]) - cast<double>(corners[from]); };
  const Vec3<double> normal = cross(edge(0), edge(1));
  if (length(normal) < 1e-12) return kIdentity;
  const Vec3<double> longest = std::ranges::max({edge(0), edge(1), edge(2)}, {}, length<double>);
  const Vec3<double> x = scaled(longest, 1 / length(longest)), z = scaled(normal, 1 / length(normal));
  return {cast<float>(x), cast<float>(cross(z, x)), cast<float>(z), {}};
}

std::vector<Vec3<float>> one_of_each_shell(std::span<const Eigen::Vector3d> vertices, std::span<const Face> faces) {
  std::vector<int> parents(vertices.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root = [&](int vertex) {
    while (parents[vertex] != vertex) vertex = parents[vertex] = parents[parents[vertex]];
    return vertex;
  };
  for (const auto& [a, b, c] : faces) {
    const int shell = root(a);
    parents[root(b)] = shell;
    parents[root(c)] = shell;
  }
  std::vector<Vec3<float>> found;
  std::vector<bool> seen(vertices.size());
  for (const Face& face : faces) {
    const int shell = root(face[0]);
    if (!seen[shell]) found.push_back(to_floats(vertices[shell]));
    seen[shell] = true;
  }
  return found;
}

}  // namespace

struct Mesh::Triangle {
  std::array<Vec3<float>, 3> corners;
  Vec3<float> sum;
  float area;
};

Mesh::Mesh(std::span<const Eigen::Vector3d> vertices, std::span<const Face> faces) {
  if (faces.empty()) throw InputError("a mesh needs at least one triangle");
  std::vector<Triangle> triangles;
  triangles.reserve(faces.size());
  for (const Face& face : faces) {
    if (!std::ranges::all_of(face,
                             [&](int at) { return at >= 0 && at < std::ssize(vertices) && vertices[at].allFinite(); }))
      throw InputError("a mesh has a face whose vertex is missing or not finite");
    const Vec3<float> a = to_floats(vertices[face[0]]), b = to_floats(vertices[face[1]]),
                      c = to_floats(vertices[face[2]]);
    triangles.push_back({{a, b, c}, a + b + c, length(cross(b - a, c - a))});
  }
  corners_.resize(3 * ((triangles.size() + kLanes - 1) / kLanes));
  add_node(triangles, 0);
  shell_vertices_ = one_of_each_shell(vertices, faces);
}

int Mesh::add_node(std::span<Triangle> triangles, int first) {
  const int index = static_cast<int>(nodes_.size()), count = static_cast<int>(triangles.size());
  nodes_.emplace_back();
  Node node{{}, {}, first, count, -1, -1};
  const auto corners = std::span(corners_).subspan(3L * (first / kLanes), 3L * ((count + kLanes - 1) / kLanes));
  if (count > kLanes) {
    const std::size_t half = half_in_blocks(triangles.size());
    split_at(triangles, half, [](const Triangle& triangle) { return triangle.sum; });
    add_node(triangles.first(half), first);
    node.second_child = add_node(triangles.subspan(half), first + static_cast<int>(half));
  } else {
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int corner = 0; corner < 3; ++corner)
        set_lane(corners[corner], lane, triangles[std::min(lane, count - 1)].corners[corner]);
    }
  }
  const auto [least_corner, greatest_corner] = extremes(corners, kIdentity);
  node.centre = scaled(least_corner + greatest_corner, 0.5F);
  node.half = greatest_corner - node.centre + Vec3<float>{kCornerRounding, kCornerRounding, kCornerRounding};
  if (count > kMostInHull) {
    // The largest triangle shows which way a flat or machined patch lies.
    const Rigid<float> axes = axes_of(std::ranges::max_element(triangles, {}, &Triangle::area)->corners);
    const auto [low, high] = extremes(corners, axes);
    const Vec3<float> half = scaled(high - low, 0.5F) + Vec3<float>{kCornerRounding, kCornerRounding, kCornerRounding};
    node.box = static_cast<int>(boxes_.size());
    boxes_.push_back(axes.rotate(in_all_lanes(scaled(low + high, 0.5F)) + box_corners(half)));
  }
  nodes_[index] = node;
  return index;
}

std::span<Mesh::Part> Mesh::parts_of(const Part& whole, Parts& room) const {
  const Node& node = nodes_[whole.node];
  if (node.count > kLanes) {
    const auto part = [&](int index) { return Part{index, -1, nodes_[index].centre, length(nodes_[index].half)}; };
    room[0] = part(whole.node + 1);
    room[1] = part(node.second_child);
    return std::span(room).first(2);
  }
  const Vec3<Float8>* corners = &corners_[3L * (node.first / kLanes)];
  const Vec3<Float8> centres = scaled(corners[0] + corners[1] + corners[2], 1.0F / 3);
  Float8 squares{};
  for (int corner = 0; corner < 3; ++corner)
    squares = max(squares, dot(corners[corner] - centres, corners[corner] - centres));
  const Float8 radii = sqrt(squares);
  for (int lane = 0; lane < node.count; ++lane)
    room[lane] = {whole.node, node.first + lane, lane_of(centres, lane), radii[lane]};
  return std::span(room).first(node.count);
}

Convex Mesh::convex(const Part& part, Vec3<Float8>& room) const {
  const Node& node = nodes_[part.node];
  if (node.box >= 0) return {{&boxes_[node.box], 1}, part.centre, part.radius};
  const auto corners =
      std::span(corners_).subspan(3L * (node.first / kLanes), 3L * ((node.count + kLanes - 1) / kLanes));
  if (part.triangle < 0) return {corners, part.centre, part.radius};
  const auto corner = [&](int which) { return in_all_lanes(lane_of(corners[which], part.triangle % kLanes)); };
  const Vec3<Float8> a = corner(0), b = corner(1), c = corner(2);
  const auto mixed = [&](Float8 Vec3<Float8>::* axis) {
    return __builtin_shufflevector(__builtin_shufflevector(a.*axis, b.*axis, 0, 9, 2, 3, 4, 5, 6, 7), c.*axis, 0, 1, 10,
                                   3, 4, 5, 6, 7);
  };
  room = {mixed(&Vec3<Float8>::x), mixed(&Vec3<Float8>::y), mixed(&Vec3<Float8>::z)};
  return {{&room, 1}, part.centre, part.radius};
}

/// Of the ray from the point along an axis: those that leave the solid, less those that enter it.
int Mesh::crossings(int index, const Vec3<float>& point, int axis) const {
  const Node& node = nodes_[index];
  const Vec3<float> offset = point - node.centre;
  const auto along = kAxes[axis], first = kAxes[(axis + 1) % 3], second = kAxes[(axis + 2) % 3];
  if (offset.*along > node.half.*along || std::abs(offset.*first) > node.half.*first ||
      std::abs(offset.*second) > node.half.*second)
    return 0;
  if (node.count > kLanes) return crossings(index + 1, point, axis) + crossings(node.second_child, point, axis);
  const Vec3<Float8>* corners = &corners_[3L * (node.first / kLanes)];
  const Vec3<Float8> a = corners[0] - in_all_lanes(point), b = corners[1] - in_all_lanes(point),
                     c = corners[2] - in_all_lanes(point);
  const auto lanes_axis = std::array{&Vec3<Float8>::x, &Vec3<Float8>::y, &Vec3<Float8>::z}[axis];
  const Float8 u = cross(b, c).*lanes_axis, v = cross(c, a).*lanes_axis, w = cross(a, b).*lanes_axis;
  const Float8 ahead = u * a.*lanes_axis + v * b.*lanes_axis + w * c.*lanes_axis;
  const auto count = [&](Int8 hits) { return std::popcount(lane_bits(hits) & ((1U << node.count) - 1)); };
  return count(min(min(u, v), min(w, ahead)) > 0) - count(max(max(u, v), max(w, ahead)) < 0);
}

bool Mesh::box_contains(const Vec3<float>& point) const {
  const Vec3<float> offset = point - nodes_[0].centre;
  return std::ranges::all_of(kAxes, [&](auto axis) { return std::abs(offset.*axis) <= nodes_[0].half.*axis; });
}

bool Mesh::contains(const Vec3<float>& point) const {
  // A symmetric part would otherwise often put an edge right in a ray's way.
  const Vec3<float> nudged = point + Vec3<float>{1.3e-6F, 3.1e-6F, -4.7e-6F};
  const auto inside = [&](int axis) { return crossings(0, nudged, axis) != 0; };
  const bool first = inside(0);
  return first == inside(1) ? first : inside(2);
}

}  // namespace duomind
