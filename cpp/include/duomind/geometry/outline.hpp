#pragma once

#include <vector>

#include "duomind/geometry/shape.hpp"

namespace duomind {

/// A shape's main solid, as seen from above. A mesh keeps its holes and bays; a box or cylinder with walls is filled.
class Outline {
 public:
  explicit Outline(const Shape& shape);

  /// Negative inside. The depth in a concave outline is measured in 16 directions.
  [[nodiscard]] double distance(const Eigen::Vector2d& point) const;
  /// The same for its convex hull.
  [[nodiscard]] double convex_distance(const Eigen::Vector2d& point) const;
  /// The least width of its convex hull.
  [[nodiscard]] double width() const;
  /// Of the smallest circle about `centre` that holds all of the shape, with its parts.
  [[nodiscard]] static double radius(const Shape& shape, const Eigen::Vector2d& centre);

 private:
  /// A convex polygon, grown by `rounding`. It may be a segment or a point.
  struct Polygon {
    explicit Polygon(const Solid& solid);
    [[nodiscard]] double distance(const Eigen::Vector2d& point) const;

    std::vector<Eigen::Vector2d> corners;
    Eigen::AlignedBox2d box;
    double rounding = 0;
  };

  [[nodiscard]] double depth(const Eigen::Vector2d& point) const;

  Polygon hull_;
  std::vector<Polygon> pieces_;  ///< None if it is convex.
  double yaw_ = 0;               ///< Of the shape's own axes, along which its edges are likeliest to run.
};

}  // namespace duomind
