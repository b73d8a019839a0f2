#pragma once

#include <Eigen/Geometry>
#include <array>
#include <limits>
#include <span>
#include <vector>

namespace duomind {

/// Where a ray, or a solid that moves along one, first touches something.
struct Hit {
  double distance = std::numeric_limits<double>::infinity();  ///< [m]; infinite for a miss.
  Eigen::Vector3d normal = Eigen::Vector3d::Zero();           ///< Of the surface that is hit, against the ray.
};

/// A mesh's own triangles, in a tree of boxes. It need not be closed: the winding number says what is inside, and
/// counts a hole as capped.
class TriangleTree {
 public:
  using Corners = std::array<Eigen::Vector3d, 3>;

  /// Throws InputError if there are none.
  explicit TriangleTree(std::vector<Corners> triangles);

  struct Nearest {
    double distance;  ///< Negative inside.
    Eigen::Vector3d point;
    int triangle;  ///< In the tree's own order.
  };
  [[nodiscard]] Nearest nearest(const Eigen::Vector3d& point) const;
  /// `direction` is a unit vector. Both sides of a triangle count.
  [[nodiscard]] Hit cast_ray(const Eigen::Vector3d& origin, const Eigen::Vector3d& direction) const;

  struct Farthest {
    double bound;             ///< No point is farther outside than this.
    Eigen::Vector3d point;    ///< The farthest that was found,
    Eigen::Vector3d on_mesh;  ///< the point of the mesh that is nearest to it,
    int triangle;             ///< and which of the given triangles it lies in.
  };
  /// The one-sided Hausdorff distance from other triangles to the mesh's volume, by branch and bound. The bound is at
  /// most `resolution` [m], or a tenth more than the true distance.
  [[nodiscard]] Farthest farthest(std::span<const Corners> triangles, double resolution) const;

 private:
  struct Node {
    Eigen::AlignedBox3d box;
    Eigen::Vector3d area, centre;  ///< The sum of its triangles' area vectors, and where that acts.
    double reach;                  ///< Of its box, from `centre`.
    int first, end;                ///< Its triangles.
    int second_child;              ///< The first follows it; 0 in a leaf.
  };

  void build(int first, int end);
  void find_nearest(int index, const Eigen::Vector3d& point, Nearest& squared) const;
  void find_hit(int index, const Eigen::Vector3d& origin, const Eigen::Vector3d& direction, Hit& hit) const;
  [[nodiscard]] double solid_angle(int index, const Eigen::Vector3d& point) const;

  std::vector<Corners> triangles_;
  std::vector<Node> nodes_;
};

/// How far along a ray the box begins: 0 from inside it, and infinite for a miss.
double ray_entry(const Eigen::AlignedBox3d& box, const Eigen::Vector3d& origin, const Eigen::Vector3d& direction);

}  // namespace duomind
