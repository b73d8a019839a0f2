#pragma once

#include <memory>
#include <span>
#include <vector>

#include "duomind/geometry/outline.hpp"
#include "duomind/geometry/queries.hpp"

namespace duomind {

/// Shapes at their poses, with what is known of each there. A copy shares all that has not moved, so a planner can
/// branch cheaply. Threads may query one set at the same time.
class ShapeSet {
 public:
  struct Entry {
    explicit Entry(Shape placed);

    Shape shape;
    Outline outline;
    Eigen::Vector3d centre;  ///< Of the box around its main solid.
    double top, bottom;      ///< Of its main solid.
    double radius;           ///< Of the smallest upright cylinder about `centre` that holds all of it.
    double width;            ///< The least of its outline.
  };

  explicit ShapeSet(std::span<const Shape> shapes);

  [[nodiscard]] int size() const { return static_cast<int>(entries_.size()); }
  /// Throws InputError for an index out of range, as does `move`.
  [[nodiscard]] const Entry& at(int index) const;
  void move(int index, const Pose& pose);

  struct FirstHit : Hit {
    int shape = -1;
  };
  /// The first of the shapes `among` that the ray meets.
  [[nodiscard]] FirstHit cast_ray(const Eigen::Vector3d& origin, const Eigen::Vector3d& direction,
                                  std::span<const int> among) const;

  struct Overlap : ShapeProximity {
    int shape_a, shape_b;
  };
  /// Each pair of a shape of this set and one of `others` that overlap by more than `depth` [m]. If `others` is this
  /// set, each pair comes once, with the later shape first.
  [[nodiscard]] std::vector<Overlap> overlaps(const ShapeSet& others, double depth) const;

 private:
  std::vector<std::shared_ptr<const Entry>> entries_;
};

}  // namespace duomind
