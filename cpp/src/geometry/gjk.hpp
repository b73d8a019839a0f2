// The search of Gilbert, Johnson and Keerthi for the point of a convex difference a - b that is nearest to the origin.
//
// Each direction that it tries gives a lower bound by itself. So an error in the search costs sharpness, never safety.
#pragma once

#include <array>

#include "duomind/geometry/convex.hpp"

namespace duomind {

/// Lower and upper bounds this close [m] have met, as far as vertices in single precision can tell.
inline constexpr double kConverged = 5e-8;

/// A point of a - b, and the point of a that it comes from.
struct DifferencePoint {
  Vec3<double> at, on_a;
};

class Simplex {
 public:
  /// Keeps only the corners that the point nearest to the origin lies between, and returns that point.
  Vec3<double> add(const DifferencePoint& corner);
  /// That point.
  [[nodiscard]] DifferencePoint nearest() const;

 private:
  std::array<DifferencePoint, 4> corners_;
  std::array<double, 4> weights_;
  int size_ = 0;
};

/// The least point of a - b along a unit direction, and the gap that this direction proves.
struct Probe {
  DifferencePoint point;
  double gap;
};

struct GjkResult {
  double lower = -kUnbounded, upper = kUnbounded;
  Vec3<double> normal{};  ///< Which proves `lower`.
  bool overlaps = false;  ///< Even without the rounding.
  Simplex simplex;
};

/// Starts along the unit `direction`. It ends when the bounds meet, or `decided(lower, upper)`.
template <class Probing, class Decided>
GjkResult gjk(Probing&& probe_along, Vec3<double> direction, double rounding, Decided&& decided) {
  constexpr int kMaxSteps = 64;
  constexpr double kOrigin = 1e-9;
  GjkResult result;
  double distance = kUnbounded;
  for (int step = 0; step < kMaxSteps; ++step) {
    const Probe probe = probe_along(direction);
    if (probe.gap > result.lower) {
      result.lower = probe.gap;
      result.normal = direction;
    }
    if (step > 0 && (distance - dot(direction, probe.point.at) < kConverged || decided(result.lower, result.upper)))
      break;
    const Vec3<double> nearest = result.simplex.add(probe.point);
    distance = length(nearest);
    result.upper = std::min(result.upper, distance - rounding);
    result.overlaps = distance < kOrigin;
    if (result.overlaps || result.upper - result.lower < kConverged || decided(result.lower, result.upper)) break;
    direction = scaled(nearest, 1 / distance);
  }
  return result;
}

inline Probe probe(const PlacedConvex& a, const PlacedConvex& b, const Vec3<double>& direction) {
  const Vec3<double> on_a = a.support(scaled(direction, -1.0)), apart = on_a - b.support(direction);
  return {{apart, on_a}, dot(direction, apart) - a.shape.rounding - b.shape.rounding};
}

/// Roughly the way from the shape to the point: from its centre, or from its box, since a table's centre says little.
Vec3<double> offset_from(const PlacedConvex& placed, const Vec3<double>& point);

/// A unit guess at the normal from `b` to `a`.
Vec3<double> first_direction(const PlacedConvex& a, const PlacedConvex& b);

/// For shapes that overlap: it grows a polytope inside a - b toward the nearest face. `known` is the best so far.
Proximity penetration(const PlacedConvex& a, const PlacedConvex& b, Proximity known, double enough);

}  // namespace duomind
