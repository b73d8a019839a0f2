#include "duomind/geometry/queries.hpp"

#include <algorithm>

namespace duomind {
namespace {

using Eigen::Vector3d;

constexpr double kCastTolerance = 2e-7;  // m
constexpr double kBoundsError = 1e-4;    // m; `Bounds` are in single precision
constexpr int kMaxSteps = 64;
/// The cosine, between a contact's normal and the motion, below which the contact slides.
constexpr double kSliding = 0.1;

Vec3<double> to_vec3(const Vector3d& v) { return {v.x(), v.y(), v.z()}; }

PlacedConvex placed_point(const Vector3d& point) {
  static const Vec3<Float8> origin{};
  return {{{&origin, 1}}, {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, to_vec3(point)}};
}

bool near(const Bounds& a, const Bounds& b, double distance) {
  return distance == kUnbounded || a.within(static_cast<float>(std::max(distance, 0.0) + kBoundsError), b);
}

/// In the frame of the box around the solid.
Vector3d in_box(const Solid& solid, const Vector3d& point) { return solid.pose().inverse() * point - solid.centre(); }

/// How far along a ray the box around the solid begins; infinite if the ray misses it.
double box_entry(const Solid& solid, const Vector3d& origin, const Vector3d& direction) {
  const Vector3d reach = solid.half_extents().array() + kBoundsError;
  return ray_entry({-reach, reach}, in_box(solid, origin), solid.pose().linear().transpose() * direction);
}

/// Moves `a` until it is `depth` deep in `b`. Their signed distance is convex in the travel, so Newton's method never
/// oversteps. The result is the travel at which they first touch.
Hit advance(PlacedConvex a, const Vector3d& direction, const PlacedConvex& b, double depth, double limit) {
  const Vec3<double> start = a.pose.origin;
  double travel = 0;
  Vector3d normal;
  for (int step = 0; step < kMaxSteps && travel < limit; ++step) {
    a.pose.origin = start + to_vec3(travel * direction);
    const Proximity found = proximity(a, b);
    const double left = found.distance + depth;
    // On an edge any of several normals may be found, and the one that led there is the one to keep.
    if (step == 0 || left > kCastTolerance) normal = to_eigen(found.normal);
    const double closing = -normal.dot(direction);
    if (left <= kCastTolerance) {
      if (step == 0 && closing < kSliding) return {};
      return {travel + found.distance / std::max(closing, kSliding), normal};
    }
    if (closing <= 1e-9) return {};
    travel += left / closing;
  }
  return {};
}

/// No two points of the shapes are farther apart.
double span(const Shape& a, const Shape& b) {
  Eigen::AlignedBox3d box;
  double radius = 0;
  for (const Shape* shape : {&a, &b}) {
    for (const Solid& piece : shape->pieces()) {
      box.extend(piece.pose() * piece.centre());
      radius = std::max(radius, piece.half_extents().norm());
    }
  }
  return box.diagonal().norm() + 2 * radius;
}

Bounds swept_bounds(const Solid& solid, const Vector3d& shift) {
  const Vector3d middle = solid.pose() * solid.centre();
  const Vector3d reach = solid.pose().linear().cwiseAbs() * solid.half_extents();
  return {cast<float>(to_vec3(middle - reach + shift.cwiseMin(0))),
          cast<float>(to_vec3(middle + reach + shift.cwiseMax(0)))};
}

}  // namespace

Vector3d support_point(const Solid& solid, const Vector3d& direction) {
  if (solid.kind() == SolidKind::kHull) return solid.support(direction);
  // The guard keeps sizes in single precision. These are the sizes as given, so that a table's top is at 0 exactly.
  const Vector3d local = solid.pose().linear().transpose() * direction;
  Vector3d unit = local.cwiseSign();
  if (solid.kind() == SolidKind::kSphere) unit = local.normalized();
  if (solid.kind() == SolidKind::kCylinder) unit.head<2>() = local.head<2>().normalized();
  return solid.pose() * unit.cwiseProduct(solid.half_extents());
}

Vector3d support_point(const Shape& shape, const Vector3d& direction) {
  Vector3d farthest = support_point(shape.pieces().front(), direction);
  for (const Solid& piece : shape.pieces().subspan(1)) {
    const Vector3d point = support_point(piece, direction);
    if (point.dot(direction) > farthest.dot(direction)) farthest = point;
  }
  return farthest;
}

double signed_distance(const Shape& shape, const Vector3d& point, double enough) {
  double least = kUnbounded;
  for (const Solid& piece : shape.pieces()) {
    double distance = piece.distance(in_all_lanes(cast<float>(to_vec3(in_box(piece, point))))).value[0];
    if (const double wanted = std::min(least, enough); piece.kind() == SolidKind::kHull && distance < wanted) {
      distance = std::max(distance, proximity(placed_point(point), piece.placed(), wanted).distance);
    }
    least = std::min(least, distance);
  }
  return least;
}

ShapeProximity proximity(const Shape& a, const Shape& b, double enough) {
  ShapeProximity nearest{{kUnbounded, {}, {}, {}}, -1, -1};
  for (int first = 0; first < std::ssize(a.pieces()); ++first) {
    const Solid& piece = a.pieces()[first];
    if (!near(piece.bounds(), b.bounds(), enough)) continue;
    for (int second = 0; second < std::ssize(b.pieces()); ++second) {
      if (!near(piece.bounds(), b.pieces()[second].bounds(), enough)) continue;
      const Proximity found = proximity(piece, b.pieces()[second], enough);
      if (found.distance >= enough) continue;
      nearest = {found, first, second};
      enough = found.distance;
    }
  }
  return nearest;
}

Hit cast_ray(const Shape& shape, const Vector3d& origin, const Vector3d& direction, double limit) {
  Hit first;
  for (const Solid& piece : shape.pieces()) {
    const double nearest = std::min(limit, first.distance);
    const double entry = box_entry(piece, origin, direction);
    if (entry >= nearest) continue;
    const PlacedConvex start = placed_point(origin + entry * direction);
    if (entry == 0 && proximity(start, piece.placed(), 0).distance < -kCastTolerance) return {};
    const double through = 2 * (piece.half_extents().norm() + 2 * kBoundsError);
    const Hit hit = advance(start, direction, piece.placed(), 0, std::min(nearest - entry, through));
    if (entry + hit.distance < nearest) first = {std::max(entry + hit.distance, 0.0), hit.normal};
  }
  return first;
}

Hit cast_shape(const Shape& moving, const Vector3d& direction, const Shape& obstacle) {
  Hit first;
  double limit = span(moving, obstacle);
  for (const Solid& piece : moving.pieces()) {
    const Bounds swept = swept_bounds(piece, limit * direction);
    if (!near(swept, obstacle.bounds(), 0)) continue;
    for (const Solid& other : obstacle.pieces()) {
      if (!near(swept, other.bounds(), 0)) continue;
      const Hit hit = advance(piece.placed(), direction, other.placed(), kGraze, limit);
      if (hit.distance >= first.distance) continue;
      first = hit;
      limit = std::max(hit.distance, 0.0) + kGraze / kSliding;
    }
  }
  return first;
}

}  // namespace duomind
