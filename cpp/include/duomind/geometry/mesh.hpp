#pragma once

#include <array>
#include <vector>

#include "duomind/geometry/convex.hpp"

namespace duomind {

/// Three indices of vertices.
using Face = std::array<int, 3>;

/// The surface of a solid that may be concave, as triangles in a tree of convex bounds.
class Mesh {
 public:
  /// Throws InputError if there is no face, or one names no vertex.
  Mesh(std::span<const Eigen::Vector3d> vertices, std::span<const Face> faces);

  /// A node of the tree, or one triangle. The default is the root.
  struct Part {
    int node = 0, triangle = -1;
    Vec3<float> centre{};
    float radius = 0;
  };
  using Parts = std::array<Part, kLanes>;

  /// Those that a node is made of, at the front of `room`.
  [[nodiscard]] std::span<Part> parts_of(const Part& whole, Parts& room) const;
  /// Around the part, and exact for a triangle, whose corners go into `room`.
  [[nodiscard]] Convex convex(const Part& part, Vec3<Float8>& room) const;

  /// One vertex of each connected shell. A shell that crosses no surface lies on the same side of it as that vertex.
  [[nodiscard]] std::span<const Vec3<float>> shell_vertices() const { return shell_vertices_; }
  [[nodiscard]] bool box_contains(const Vec3<float>& point) const;
  /// For a point that is not on the surface. Two of three rays decide, so that a mesh with holes has an inside too.
  [[nodiscard]] bool contains(const Vec3<float>& point) const;

 private:
  struct Triangle;
  struct Node {
    Vec3<float> centre, half;  ///< Of a box along the axes.
    int first, count;          ///< Its triangles.
    int second_child;          ///< The first follows the node itself.
    int box;                   ///< In `boxes_`, if it has too many corners to serve as its own bound.
  };

  int add_node(std::span<Triangle> triangles, int first);
  [[nodiscard]] int crossings(int index, const Vec3<float>& point, int axis) const;

  std::vector<Vec3<Float8>> corners_;  ///< Three entries for each eight triangles.
  std::vector<Vec3<Float8>> boxes_;
  std::vector<Node> nodes_;
  std::vector<Vec3<float>> shell_vertices_;
};

}  // namespace duomind
