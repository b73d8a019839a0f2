// Questions about shapes, concave ones too. All that goes in and comes out is in the frame of the shapes' poses.
//
// A concave shape is the union of its convex pieces. Distances to it are exact. A depth is that in one piece, so it is
// never more than the true one.
#pragma once

#include "duomind/geometry/shape.hpp"
#include "duomind/geometry/triangle_tree.hpp"

namespace duomind {

/// The farthest point along a unit direction.
Eigen::Vector3d support_point(const Solid& solid, const Eigen::Vector3d& direction);
Eigen::Vector3d support_point(const Shape& shape, const Eigen::Vector3d& direction);

/// Negative inside. It need not be exact above `enough`.
double signed_distance(const Shape& shape, const Eigen::Vector3d& point, double enough = kUnbounded);

struct ShapeProximity : Proximity {
  int piece_a, piece_b;
};

/// Of the two pieces that come nearest, or overlap most. The distance is infinite if none come within `enough`.
ShapeProximity proximity(const Shape& a, const Shape& b, double enough = kUnbounded);

/// A ray that starts inside the shape misses it, and so does one that would travel farther than `limit`.
Hit cast_ray(const Shape& shape, const Eigen::Vector3d& origin, const Eigen::Vector3d& direction,
             double limit = kUnbounded);

/// Overlaps up to this deep are taken as sliding contact [m].
inline constexpr double kGraze = 0.0005;

/// How far `moving` can go along a unit direction before it runs into `obstacle`; negative if it has gone too far
/// already. A surface that it only slides along, or moves away from, does not stop it.
Hit cast_shape(const Shape& moving, const Eigen::Vector3d& direction, const Shape& obstacle);

}  // namespace duomind
