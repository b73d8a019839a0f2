#pragma once

#include <array>
#include <vector>

#include "duomind/geometry/moving_spheres.hpp"

namespace duomind {

using Triangle = std::array<Eigen::Vector3d, 3>;

/// A link's surface, as triangles in a tree of boxes. It decides between two links whose spheres are too near.
///
/// As for spheres, a plane between two triangles bounds their gap over a whole stretch of motion. Only surfaces count:
/// a mesh that lies wholly inside another is apart from it.
class Mesh {
 public:
  explicit Mesh(std::vector<Triangle> triangles);

  /// The farthest vertex from the frame's origin, and from its z axis.
  [[nodiscard]] float reach() const { return reach_; }
  [[nodiscard]] float axial_reach() const { return axial_reach_; }

  /// The least gap to `other` on the way, or minus infinity if they may touch. `motion` is in this mesh's frame.
  /// The result need not be exact above `enough`, and the search ends early below `too_little`.
  [[nodiscard]] float least_gap(const Mesh& other, const MovingBody& motion, float enough, float too_little) const;
  /// The same for the body's own spheres.
  [[nodiscard]] float least_gap(const MovingBody& moving, float enough, float too_little) const;

 private:
  struct Search;
  struct Triangles {
    std::array<Vec3<Float8>, 3> corners;
    Vec3<Float8> normal;
  };
  struct Boxes {
    Vec3<Float8> centre, half;
    unsigned lanes = 0;  ///< Those in use.
  };

  std::vector<Triangles> triangles_;
  /// Box k of level 0 holds triangle k, and box k of any other level holds entry k of the level below.
  std::vector<std::vector<Boxes>> levels_;
  float reach_ = 0, axial_reach_ = 0;
};

}  // namespace duomind
