#include "duomind/geometry/outline.hpp"

#include <algorithm>
#include <numbers>
#include <utility>

namespace duomind {
namespace {

using Eigen::Vector2d;
using Eigen::Vector3d;

constexpr double kUpright = 0.9999;  // the vertical part of a cylinder's axis, above which its ends are circles
constexpr int kRimCorners = 32;
constexpr int kDepthLines = 8;
constexpr double kSeam = 1e-5;  // m; pieces this near each other are joined

double cross(const Vector2d& a, const Vector2d& b) { return a.x() * b.y() - a.y() * b.x(); }

/// Points whose hull, grown by the result, is the solid as seen from above.
double project(const Solid& solid, std::vector<Vector2d>& points) {
  const Vector3d& half = solid.half_extents();
  const auto add = [&](const Vector3d& local) { points.emplace_back((solid.pose() * local).head<2>()); };
  if (solid.kind() == SolidKind::kSphere) {
    add(Vector3d::Zero());
    return half.x();
  }
  if (solid.kind() == SolidKind::kBox) {
    for (int corner = 0; corner < 8; ++corner) {
      add(Eigen::AlignedBox3d(-half, half).corner(static_cast<Eigen::AlignedBox3d::CornerType>(corner)));
    }
  } else if (solid.kind() == SolidKind::kCylinder) {
    const Vector3d up = solid.pose().linear().row(2);
    if (std::abs(up.z()) > kUpright) {
      for (const double end : {-half.z(), half.z()}) add({0, 0, end});
      return half.x();
    }
    for (int corner = 0; corner < kRimCorners; ++corner) {
      const double angle = std::atan2(up.y(), up.x()) + 2 * std::numbers::pi * corner / kRimCorners;
      for (const double end : {-half.z(), half.z()}) add({half.x() * std::cos(angle), half.x() * std::sin(angle), end});
    }
  } else {
    for (const Vec3<Float8>& eight : solid.convex().points) {
      for (int lane = 0; lane < kLanes; ++lane) {
        add(solid.centre() + Vector3d(eight.x[lane], eight.y[lane], eight.z[lane]));
      }
    }
  }
  return solid.convex().rounding;
}

/// Andrew's monotone chain.
std::vector<Vector2d> convex_hull(std::vector<Vector2d>& points) {
  std::ranges::sort(points, {}, [](const Vector2d& point) { return std::pair(point.x(), point.y()); });
  std::vector<Vector2d> hull;
  hull.reserve(points.size() + 1);
  for (int half = 0; half < 2; ++half) {
    const std::size_t fixed = hull.size();
    for (const Vector2d& point : points) {
      while (hull.size() >= fixed + 2 && cross(hull.back() - hull.end()[-2], point - hull.back()) <= 0) hull.pop_back();
      hull.push_back(point);
    }
    if (hull.size() > 1) hull.pop_back();
    std::ranges::reverse(points);
  }
  return hull;
}

}  // namespace

Outline::Polygon::Polygon(const Solid& solid) {
  std::vector<Vector2d> points;
  points.reserve(kLanes);
  rounding = project(solid, points);
  corners = convex_hull(points);
  for (const Vector2d& corner : corners) box.extend(corner);
}

double Outline::Polygon::distance(const Vector2d& point) const {
  double squared = kUnbounded;
  bool inside = false;  // by the parity of crossings, which edges of almost no length cannot upset
  Vector2d from = corners.back() - point;
  for (const Vector2d& corner : corners) {
    const Vector2d to = corner - point, edge = to - from;
    const double share = std::clamp(-from.dot(edge) / (edge.squaredNorm() + 1e-300), 0.0, 1.0);
    squared = std::min(squared, (from + share * edge).squaredNorm());
    if ((from.y() > 0) != (to.y() > 0) && (cross(from, to) > 0) == (edge.y() > 0)) inside = !inside;
    from = to;
  }
  return (inside ? -1 : 1) * std::sqrt(squared) - rounding;
}

Outline::Outline(const Shape& shape) : hull_(shape.main()) {
  if (shape.main().kind() != SolidKind::kHull || shape.pieces().size() == 1) return;
  for (const Solid& piece : shape.pieces()) pieces_.emplace_back(piece);
  int level_axis = 0;
  shape.pose().linear().row(2).cwiseAbs().minCoeff(&level_axis);
  yaw_ = std::atan2(shape.pose()(1, level_axis), shape.pose()(0, level_axis));
}

double Outline::distance(const Vector2d& point) const {
  if (pieces_.empty()) return hull_.distance(point);
  double least = kUnbounded;
  for (const Polygon& piece : pieces_) {
    if (piece.box.exteriorDistance(point) - piece.rounding > std::max(least, 0.0)) continue;
    least = std::min(least, piece.distance(point));
  }
  return least > kSeam ? least : std::min(least, -depth(point));
}

double Outline::convex_distance(const Vector2d& point) const { return hull_.distance(point); }

double Outline::depth(const Vector2d& point) const {
  double least = kUnbounded;
  std::vector<std::pair<double, double>> chords;
  for (int line = 0; line < kDepthLines; ++line) {
    const double angle = yaw_ + std::numbers::pi * line / kDepthLines;
    const Vector2d along(std::cos(angle), std::sin(angle));
    chords.clear();
    for (const Polygon& piece : pieces_) {
      if (piece.box.exteriorDistance(point) > least) continue;
      double enters = kUnbounded, leaves = -kUnbounded;
      Vector2d from = piece.corners.back() - point;
      for (const Vector2d& corner : piece.corners) {
        const Vector2d to = corner - point;
        const double before = cross(along, from), after = cross(along, to);
        if (std::abs(after) <= kSeam || before * after < 0) {
          const double at = along.dot(std::abs(after) <= kSeam ? to : from + before / (before - after) * (to - from));
          enters = std::min(enters, at);
          leaves = std::max(leaves, at);
        }
        from = to;
      }
      if (enters <= leaves) chords.emplace_back(enters, leaves);
    }
    // Ahead, and then behind.
    for (int way = 0; way < 2; ++way) {
      std::ranges::sort(chords);
      double reached = 0;
      for (auto& [enters, leaves] : chords) {
        if (enters <= reached + kSeam) reached = std::max(reached, leaves);
        enters = -std::exchange(leaves, -enters);
      }
      least = std::min(least, reached);
    }
  }
  return least;
}

double Outline::width() const {
  double least = kUnbounded;
  Vector2d from = hull_.corners.back();
  for (const Vector2d& to : hull_.corners) {
    const Vector2d along = (to - from).normalized();
    double low = 0, high = 0;
    for (const Vector2d& corner : hull_.corners) {
      low = std::min(low, cross(along, corner - to));
      high = std::max(high, cross(along, corner - to));
    }
    if (!along.isZero()) least = std::min(least, high - low);
    from = to;
  }
  return (least == kUnbounded ? 0 : least) + 2 * hull_.rounding;
}

double Outline::radius(const Shape& shape, const Vector2d& centre) {
  double radius = 0;
  std::vector<Vector2d> points;
  points.reserve(kLanes);
  for (const Solid& piece : shape.pieces()) {
    points.clear();
    const double rounding = project(piece, points);
    for (const Vector2d& point : points) radius = std::max(radius, (point - centre).norm() + rounding);
  }
  return radius;
}

}  // namespace duomind
