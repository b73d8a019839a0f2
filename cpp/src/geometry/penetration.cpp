// The expanding polytope algorithm. As in the search for a distance, each direction tried gives a bound by itself.
#include <algorithm>

#include "geometry/gjk.hpp"

namespace duomind {
namespace {

using Point = Vec3<double>;

constexpr int kMaxCorners = 128, kMaxFaces = 2 * kMaxCorners;
/// A difference that is thinner than this [m] has no inside.
constexpr double kFlat = 1e-9;

Point unit(const Point& v) { return scaled(v, 1 / (length(v) + 1e-300)); }

Point square_to(const Point& v) {
  return unit(std::abs(v.x) > std::abs(v.z) ? Point{-v.y, v.x, 0} : Point{0, -v.z, v.y});
}

/// Convex, and inside a - b. It need not hold the origin at first.
class ExpandingPolytope {
 public:
  struct Face {
    std::array<int, 3> corners;
    Point normal;   ///< Outward.
    double offset;  ///< From the origin.
  };

  /// The fourth corner lies behind the face of the first three.
  explicit ExpandingPolytope(const std::array<DifferencePoint, 4>& corners) {
    std::ranges::copy(corners, corners_.begin());
    for (const auto& face : {std::array{0, 1, 2}, {1, 0, 3}, {2, 1, 3}, {0, 2, 3}}) add_face(face);
  }

  [[nodiscard]] Face nearest_face() const {
    return *std::ranges::min_element(std::span(faces_).first(face_count_), {}, &Face::offset);
  }

  /// Replaces the faces that the point lies beyond. False if there is no room.
  bool grow(const DifferencePoint& point) {
    if (corner_count_ == kMaxCorners) return false;
    corners_[corner_count_++] = point;
    std::array<std::array<int, 2>, std::size_t{3} * kMaxFaces> rim;
    int rim_count = 0;
    for (int index = face_count_ - 1; index >= 0; --index) {
      const Face face = faces_[index];
      // Faces in whose plane it lies stay, however they round.
      if (dot(face.normal, point.at) <= face.offset + kFlat / 10) continue;
      faces_[index] = faces_[--face_count_];
      for (int side = 0; side < 3; ++side) {
        const int from = face.corners[side], to = face.corners[(side + 1) % 3];
        const auto shared = std::find(rim.begin(), rim.begin() + rim_count, std::array{to, from}) - rim.begin();
        if (shared == rim_count) {
          rim[rim_count++] = {from, to};
        } else {
          rim[shared] = rim[--rim_count];
        }
      }
    }
    if (rim_count == 0 || face_count_ + rim_count > kMaxFaces) return false;
    for (const auto& [from, to] : std::span(rim).first(rim_count)) add_face({from, to, corner_count_ - 1});
    return true;
  }

  /// The point of `a` under the origin's foot on the nearest face. Faces in one plane tie, so it is sought among them.
  [[nodiscard]] Point foot_on_a(const Point& foot) const {
    Point on_a = corners_[0].on_a;
    double least_miss = kUnbounded;
    for (const Face& face : std::span(faces_).first(face_count_)) {
      if (face.offset - dot(face.normal, foot) > 1e-5) continue;
      const DifferencePoint &a = corners_[face.corners[0]], &b = corners_[face.corners[1]],
                            &c = corners_[face.corners[2]];
      const auto weight = [&](const DifferencePoint& from, const DifferencePoint& to) {
        return std::max(dot(cross(from.at - foot, to.at - foot), face.normal), 1e-300);
      };
      const double u = weight(b, c), v = weight(c, a), w = weight(a, b);
      const auto mixed = [&](Point DifferencePoint::* of) {
        return scaled(scaled(a.*of, u) + scaled(b.*of, v) + scaled(c.*of, w), 1 / (u + v + w));
      };
      if (const double miss = length(mixed(&DifferencePoint::at) - foot); miss < least_miss) {
        least_miss = miss;
        on_a = mixed(&DifferencePoint::on_a);
      }
    }
    return on_a;
  }

 private:
  void add_face(const std::array<int, 3>& corners) {
    const Point& first = corners_[corners[0]].at;
    const Point normal = unit(cross(corners_[corners[1]].at - first, corners_[corners[2]].at - first));
    // A face without area has no normal, and is never the nearest.
    faces_[face_count_++] = {corners, normal, dot(normal, normal) > 0.5 ? dot(normal, first) : kUnbounded};
  }

  std::array<DifferencePoint, kMaxCorners> corners_;
  std::array<Face, kMaxFaces> faces_;
  int corner_count_ = 4, face_count_ = 0;
};

}  // namespace

Proximity penetration(const PlacedConvex& a, const PlacedConvex& b, Proximity known, double enough) {
  const auto farthest = [&](const Point& outward) {
    const Point normal = scaled(outward, -1.0);
    const Probe found = probe(a, b, normal);
    if (found.gap > known.distance) {
      known.distance = found.gap;
      known.normal = normal;
    }
    return found.point;
  };
  // Each corner lies off the point, line or plane of those before. If none does, that direction is the answer.
  std::array<DifferencePoint, 4> corners{farthest(known.normal)};
  Point across = known.normal;
  for (int index = 1; index < 4; ++index) {
    const DifferencePoint one = farthest(across), other = farthest(scaled(across, -1.0));
    const double ahead = dot(one.at - corners[0].at, across), behind = dot(corners[0].at - other.at, across);
    if (std::max(ahead, behind) < kFlat) return known;
    corners[index] = ahead > behind ? one : other;
    const Point edge = corners[1].at - corners[0].at;
    if (index == 3 && ahead > behind) std::swap(corners[0], corners[1]);
    across = index == 1 ? square_to(edge) : unit(cross(edge, corners[2].at - corners[0].at));
  }

  ExpandingPolytope polytope(corners);
  const double rounding = static_cast<double>(a.shape.rounding) + b.shape.rounding;
  ExpandingPolytope::Face face = polytope.nearest_face();
  for (; face.offset < kUnbounded; face = polytope.nearest_face()) {
    const DifferencePoint point = farthest(face.normal);
    if (known.distance >= enough || -(known.distance + rounding) - face.offset < kConverged || !polytope.grow(point))
      break;
  }
  const Point foot = scaled(face.normal, face.offset);
  known.on_a = polytope.foot_on_a(foot);
  known.on_b = known.on_a - foot;
  return known;
}

}  // namespace duomind
